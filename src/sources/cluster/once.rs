//! Reading objects once, as documents, for the commands that only look.

use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};

use super::is_name;
use super::watch::{Failure, LONGEST_REQUEST, request};
use crate::model::key::Key;
use crate::sources::manifest::Document;

const PAGE: u32 = 500;

pub struct Reader {
    pub client: Client,
    pub resource: ApiResource,
}

impl Reader {
    pub fn of<K: kube::Resource<DynamicType = ()>>(client: &Client) -> Self {
        Self { client: client.clone(), resource: ApiResource::erase::<K>(&()) }
    }

    pub async fn list(&self, namespace: Option<&str>, labels: Option<&str>) -> Result<Vec<Document>, Failure> {
        let api = self.api(namespace);
        let mut params = ListParams { label_selector: labels.map(Into::into), ..ListParams::default().limit(PAGE) };
        let mut documents = Vec::new();
        loop {
            let page = request(api.list(&params), 4 * LONGEST_REQUEST).await;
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
        let found = request(self.api(Some(&key.namespace)).get_opt(&key.name), LONGEST_REQUEST).await;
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

    /// The items of a list come without their kind.
    fn document(&self, mut object: DynamicObject) -> Document {
        object.metadata.managed_fields = None;
        object.types = DynamicObject::new("", &self.resource).types;
        Document::without_lines("", serde_json::to_value(object).unwrap_or_default())
    }
}
