//! The operator's calls to the API server, each with a deadline, and its own watches.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use kube::core::Status;
use kube::{Api, Resource};
use kube_runtime::reflector::store::Writer;
use kube_runtime::watcher::{self, Event};

use crate::sources::cluster::{Step, Watch, Watchable};

const DEADLINE: Duration = Duration::from_secs(15);
pub const FIELD_MANAGER: &str = "tidegate";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {code}: {message}")]
    Refused { code: u16, message: String },
    #[error("the namespace is being deleted")]
    NamespaceTerminating,
    #[error(transparent)]
    Kube(kube::Error),
    #[error("the API server did not answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        let is_terminating = |status: &Status| {
            let mut causes = status.details.iter().flat_map(|details| &details.causes);
            causes.any(|cause| cause.reason == "NamespaceTerminating")
        };
        match error {
            kube::Error::Api(status) if is_terminating(&status) => Self::NamespaceTerminating,
            kube::Error::Api(status) => Self::Refused {
                code: status.code,
                message: status.message,
            },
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

/// Makes a call, and gives up on it at the deadline.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(DEADLINE, request).await??)
}

/// Each state of one object; `None` while it does not exist. Failures are logged and retried, so it never ends.
pub fn watch_named<K: Watchable>(what: &'static str, api: &Api<K>, name: &str) -> BoxStream<'static, Option<K>> {
    let named = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let watch = Watch::new(what, api.clone(), named);
    let states = stream::unfold(watch, async |mut watch| Some((next_state(&mut watch).await, watch)));
    states.boxed()
}

async fn next_state<K: Watchable>(watch: &mut Watch<K>) -> Option<K> {
    let mut is_listing = false;
    loop {
        match watch.next().await {
            Step::Seen(object) => return Some(object),
            Step::Deleted(_) => return None,
            Step::Listing => is_listing = true,
            // A whole list has gone by without the object.
            Step::Listed if is_listing => return None,
            Step::Listed | Step::Failed(_) | Step::Unavailable => {}
        }
    }
}

/// Keeps a store current, and never ends. `changed` gets each object that changes, and `None` after a whole list.
pub async fn reflect<K>(mut watch: Watch<K>, mut store: Writer<K>, mut changed: impl FnMut(Option<&K>))
where
    K: Watchable + Resource<DynamicType = ()>,
{
    let mut is_listing = false;
    loop {
        let event = match watch.next().await {
            Step::Listing => Event::Init,
            Step::Seen(object) if is_listing => Event::InitApply(object),
            Step::Listed => Event::InitDone,
            Step::Seen(object) => Event::Apply(object),
            Step::Deleted(object) => Event::Delete(object),
            Step::Failed(_) | Step::Unavailable => continue,
        };
        store.apply_watcher_event(&event);
        is_listing = matches!(event, Event::Init | Event::InitApply(_));
        match &event {
            Event::Apply(object) | Event::Delete(object) => changed(Some(object)),
            Event::InitDone => changed(None),
            Event::Init | Event::InitApply(_) => {}
        }
    }
}
