//! A watch that outlasts outages.

use std::fmt::{Debug, Display};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::{Api, Resource};
use kube_runtime::watcher::{self, Config, Error, Event};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until, timeout};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// A connection that died in silence is noticed when its watch should have ended.
const WATCH_SECONDS: u32 = 60;
pub const LONGEST_REQUEST: Duration = Duration::from_secs(15);
const LONGEST_PAGE: Duration = Duration::from_secs(90);

pub trait Watched: Resource + Clone + DeserializeOwned + Debug + Send + 'static {}
impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watched for K {}

pub enum Step<K> {
    Listing,
    Seen(K),
    /// Whatever was not seen since `Listing` does not exist.
    Listed,
    Deleted(K),
    Failed(Failure),
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// `None` when the API server gave no answer.
    pub status: Option<u16>,
    pub message: String,
}

impl Failure {
    pub fn within(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

impl<K> Step<K> {
    pub fn status(&self) -> Option<u16> {
        if let Self::Failed(failure) = self { failure.status } else { None }
    }
}

pub struct Watch<K> {
    name: &'static str,
    api: Api<K>,
    config: Config,
    stream: BoxStream<'static, watcher::Result<Event<K>>>,
    listing: bool,
    failures: u32,
    last_status: Option<u16>,
    resume: Instant,
}

impl<K: Watched> Watch<K> {
    pub fn new(name: &'static str, api: Api<K>, config: Config) -> Self {
        let config = config.timeout(WATCH_SECONDS);
        let stream = watcher::watcher(api.clone(), config.clone()).boxed();
        Self { name, api, config, stream, listing: false, failures: 0, last_status: None, resume: Instant::now() }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Step<K> {
        if self.resume > Instant::now() {
            sleep_until(self.resume).await;
        }
        let next = if self.listing {
            timeout(LONGEST_PAGE, self.stream.next()).await.ok().flatten()
        } else {
            self.stream.next().await
        };
        match next {
            Some(Ok(Event::Init)) => {
                self.listing = true;
                Step::Listing
            }
            Some(Ok(Event::InitDone)) => {
                self.listing = false;
                Step::Listed
            }
            Some(Ok(Event::InitApply(object) | Event::Apply(object))) => Step::Seen(object),
            Some(Ok(Event::Delete(object))) => Step::Deleted(object),
            Some(Err(error)) => {
                let (status, cause) = describe(&error);
                // Any other refusal may be about the version that the watch resumes from.
                if !matches!(status, None | Some(429 | 503)) {
                    self.list_again();
                }
                self.fail(status, &cause)
            }
            None => {
                self.list_again();
                self.fail(None, "the list timed out")
            }
        }
    }

    fn list_again(&mut self) {
        self.stream = watcher::watcher(self.api.clone(), self.config.clone()).boxed();
    }

    fn fail(&mut self, status: Option<u16>, cause: &str) -> Step<K> {
        // A watch that resumes says nothing, so only a long time without failures shows that it did.
        if self.resume.elapsed() > Duration::from_secs(WATCH_SECONDS.into()) {
            self.failures = 0;
        }
        let message = format!("cannot watch {}: {cause}", self.name);
        match status {
            _ if self.failures > 0 && status == self.last_status => tracing::debug!("{message}"),
            Some(410) => tracing::debug!("{message}"),
            Some(404) => tracing::info!("the cluster has no API for {}; waiting for it to be installed", self.name),
            _ => tracing::warn!("{message}; trying again"),
        }
        self.resume = Instant::now() + retry_delay(self.failures);
        (self.failures, self.last_status) = (self.failures.saturating_add(1), status);
        Step::Failed(Failure { status, message })
    }
}

pub async fn request<T>(call: impl Future<Output = kube::Result<T>>, limit: Duration) -> Result<T, Failure> {
    let (status, message) = match timeout(limit, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => describe_request(&error),
        Err(_) => (None, "the request timed out".into()),
    };
    Err(Failure { status, message })
}

pub fn retry_delay(failures: u32) -> Duration {
    FIRST_DELAY.saturating_mul(1 << failures.min(16)).min(LONGEST_DELAY).mul_f64(0.5 + fastrand::f64() / 2.0)
}

fn describe(error: &Error) -> (Option<u16>, String) {
    match error {
        Error::InitialListFailed(error) | Error::WatchStartFailed(error) | Error::WatchFailed(error) => {
            describe_request(error)
        }
        Error::WatchError(status) => (Some(status.code), status.message.clone()),
        Error::NoResourceVersion => (None, error.to_string()),
    }
}

/// The status that the API server answered with, if it did, and the cause.
pub fn describe_request(error: &kube::Error) -> (Option<u16>, String) {
    match error {
        kube::Error::Api(status) => (Some(status.code), status.message.trim().to_owned()),
        _ => {
            let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            (None, causes.last().map(ToString::to_string).unwrap_or_default())
        }
    }
}
