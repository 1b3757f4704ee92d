//! Reading objects once, as documents, for the commands that only look.

use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};

use super::is_name;
use super::request::{Failure, REQUEST_TIMEOUT, request, retry_delay};
use crate::base::key::Key;
use crate::sources::manifest::Document;

const PAGE: u32 = 500;
const MAX_RETRIES: u32 = 7;

pub struct Reader {
    pub client: Client,
    pub resource: ApiResource,
}

impl Reader {
    pub fn of<K: kube::Resource<DynamicType = ()>>(client: &Client) -> Self {
        Self {
            client: client.clone(),
            resource: ApiResource::erase::<K>(&()),
        }
    }

    pub async fn list(&self, namespace: Option<&str>, labels: Option<&str>) -> Result<Vec<Document>, Failure> {
        let api = self.api(namespace);
        let mut params = ListParams {
            label_selector: labels.map(Into::into),
            ..ListParams::default().limit(PAGE)
        };
        let mut documents = Vec::new();
        loop {
            let page = retry_while_busy(|| api.list(&params), 4 * REQUEST_TIMEOUT).await;
            let page = page.map_err(|failure| failure.within(format_args!("cannot list {}", self.resource.plural)))?;
            documents.extend(page.items.into_iter().map(|item| self.document(item)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(documents);
            }
        }
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Document>, Failure> {
        if !is_name(key) {
            return Ok(None);
        }
        let api = self.api(Some(&key.namespace));
        let found = retry_while_busy(|| api.get_opt(&key.name), REQUEST_TIMEOUT).await;
        let found =
            found.map_err(|failure| failure.within(format_args!("cannot read {} {key}", self.resource.kind)))?;
        Ok(found.map(|object| self.document(object)))
    }

    fn api(&self, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &self.resource),
            None => Api::all_with(self.client.clone(), &self.resource),
        }
    }

    /// Makes a document of an object, and gives it its kind, which the items of a list lack.
    fn document(&self, mut object: DynamicObject) -> Document {
        object.metadata.managed_fields = None;
        object.types = DynamicObject::new("", &self.resource).types;
        Document::without_lines("", serde_json::to_value(object).unwrap_or_default())
    }
}

/// Tries again while the API server says that it is busy. A user who waits is told of any other failure at once.
async fn retry_while_busy<T, F>(call: impl Fn() -> F, limit: Duration) -> Result<T, Failure>
where
    F: Future<Output = kube::Result<T>>,
{
    for failures in 0..MAX_RETRIES {
        match request(call(), limit).await {
            Err(Failure {
                status: Some(429 | 503),
                ..
            }) => tokio::time::sleep(retry_delay(failures)).await,
            result => return result,
        }
    }
    request(call(), limit).await
}
