//! Calls and watches with the operator's manners: a deadline on each call, and backoff on each watch.

use std::fmt::Debug;
use std::future::ready;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use kube::{Api, Resource};
use kube_runtime::{WatchStreamExt, watcher};
use serde::de::DeserializeOwned;

const DEADLINE: Duration = Duration::from_secs(15);
pub const FIELD_MANAGER: &str = "tidegate";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {code}: {message}")]
    Refused { code: u16, message: String },
    #[error(transparent)]
    Kube(kube::Error),
    #[error("the API server did not answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused { code: status.code, message: status.message },
            other => Self::Kube(other),
        }
    }
}

impl Error {
    /// The HTTP status, if the API server refused the call.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(DEADLINE, request).await??)
}

/// The successes of a watch. Failures are logged and retried, so it never ends.
pub fn persist<K, T>(watch: impl Stream<Item = watcher::Result<T>> + Send + 'static) -> BoxStream<'static, T>
where
    K: Resource<DynamicType = ()>,
    T: Send + 'static,
{
    let kind = K::kind(&());
    let succeeded = move |item: watcher::Result<T>| {
        ready(item.inspect_err(|error| tracing::warn!(%kind, %error, "a watch failed; retrying")).ok())
    };
    watch.default_backoff().filter_map(succeeded).boxed()
}

/// Each state of one object; `None` while it does not exist.
pub fn watch_named<K>(api: &Api<K>, name: &str) -> BoxStream<'static, Option<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    persist::<K, _>(watcher::watch_object(api.clone(), name))
}
