//! A watch that outlasts outages.

use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::{Api, Resource};
use kube_runtime::watcher::{self, Config, Error, Event};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until, timeout};

use super::failure_clock::{FailureClock, Probe};
use super::health;
use super::request::{Failure, retry_delay};

/// A connection that died in silence is noticed when its watch should have ended.
const WATCH_SECONDS: u32 = 60;
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);

pub trait Watchable: Resource + Clone + DeserializeOwned + Debug + Send + 'static {}
impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watchable for K {}

/// What a watch has found.
pub enum Step<K> {
    Listing,
    Seen(K),
    /// Whatever was not seen since `Listing` does not exist.
    Listed,
    Deleted(K),
    Failed(Failure),
    /// An optional watch counts as having no objects. It goes on trying, and `Listed` says that it has succeeded.
    Unavailable,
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
    optional: Option<Optional>,
}

/// What decides that a replica goes on without a watch.
struct Optional {
    probe: Probe,
    /// What follows from a lasting 403. `None` where that is waited out like any other failure.
    if_forbidden: Option<&'static str>,
    failure_clock: FailureClock,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    Listed,
    Unknown,
    Forbidden,
}

impl<K: Watchable> Watch<K> {
    pub fn new(name: &'static str, api: Api<K>, config: Config) -> Self {
        health::introduce(name);
        let config = config.timeout(WATCH_SECONDS);
        let stream = watcher::watcher(api.clone(), config.clone()).boxed();
        let resume = Instant::now();
        Self {
            name,
            api,
            config,
            stream,
            listing: false,
            failures: 0,
            last_status: None,
            resume,
            optional: None,
        }
    }

    /// Yields [`Step::Unavailable`] when the cluster does not know the resource, or lastingly forbids its first list.
    /// The warning ends "may not be listed, so `consequence` until they may". A 403 after a list keeps the objects.
    pub fn optional(self, probe: &Probe, consequence: &'static str) -> Self {
        Self {
            optional: Some(Optional::new(probe, Some(consequence))),
            ..self
        }
    }

    /// Yields [`Step::Unavailable`] when the cluster does not know the resource. Objects that may exist are waited for.
    pub fn if_installed(self, probe: &Probe) -> Self {
        Self {
            optional: Some(Optional::new(probe, None)),
            ..self
        }
    }

    /// Waits for the next step. After a failure it pauses, and then tries again. Safe to cancel.
    pub async fn next(&mut self) -> Step<K> {
        if self.resume > Instant::now() {
            sleep_until(self.resume).await;
        }
        let next = if self.listing {
            timeout(PAGE_TIMEOUT, self.stream.next()).await.ok().flatten()
        } else {
            if let Some(Optional {
                failure_clock, probe, ..
            }) = &mut self.optional
            {
                failure_clock.before_try(probe).await;
            }
            self.stream.next().await
        };
        match next {
            Some(Ok(Event::Init)) => {
                self.listing = true;
                Step::Listing
            }
            Some(Ok(Event::InitDone)) => {
                self.listing = false;
                if let Some(optional) = &mut self.optional {
                    (optional.state, optional.failure_clock) = (State::Listed, FailureClock::default());
                }
                Step::Listed
            }
            Some(Ok(Event::InitApply(object) | Event::Apply(object))) => Step::Seen(object),
            Some(Ok(Event::Delete(object))) => Step::Deleted(object),
            Some(Err(error)) => {
                let failure = describe(error);
                // Any other refusal may be about the version that the watch resumes from.
                if !matches!(failure.status, None | Some(429 | 503)) {
                    self.list_again();
                }
                self.fail(failure)
            }
            None => {
                self.list_again();
                self.fail(Failure::unanswered("the list timed out"))
            }
        }
    }

    fn list_again(&mut self) {
        self.stream = watcher::watcher(self.api.clone(), self.config.clone()).boxed();
        self.listing = false;
    }

    /// Logs a failure, and sets the time of the next try.
    fn fail(&mut self, failure: Failure) -> Step<K> {
        // A watch that resumes says nothing, so only a long time without failures shows that it did.
        if self.resume.elapsed() > Duration::from_secs(WATCH_SECONDS.into()) {
            self.failures = 0;
        }
        let failure = failure.within(format_args!("cannot watch {}", self.name));
        match failure.status {
            status if self.failures > 0 && status == self.last_status => tracing::debug!("{failure}"),
            Some(410) => tracing::debug!("{failure}"),
            Some(404) => tracing::info!(
                "the cluster has no API for {}; waiting for it to be installed",
                self.name
            ),
            _ => tracing::warn!("{failure}; trying again"),
        }
        health::note_failure(self.name, failure.status);
        let mut pause = retry_delay(self.failures);
        let mut is_unavailable = false;
        if let Some(optional) = &mut self.optional {
            is_unavailable = optional.gives_up(self.name, &failure);
            pause = pause.min(optional.failure_clock.time_left());
        }
        self.resume = Instant::now() + pause;
        (self.failures, self.last_status) = (self.failures.saturating_add(1), failure.status);
        if is_unavailable {
            Step::Unavailable
        } else {
            Step::Failed(failure)
        }
    }
}

impl Optional {
    fn new(probe: &Probe, if_forbidden: Option<&'static str>) -> Self {
        Self {
            probe: probe.clone(),
            if_forbidden,
            failure_clock: FailureClock::default(),
            state: State::Starting,
        }
    }

    /// Records a failure, and returns whether the replica now goes on without the watch.
    fn gives_up(&mut self, name: &str, failure: &Failure) -> bool {
        let next = match (failure.status, self.state) {
            (Some(404), State::Starting | State::Listed) => State::Unknown,
            (Some(403), State::Starting | State::Unknown) if self.if_forbidden.is_some() => State::Forbidden,
            _ => {
                self.failure_clock = FailureClock::default();
                return false;
            }
        };
        self.failure_clock.note(failure);
        // A start without a CRD is not delayed. Objects that are being served are not dropped for one 404.
        let is_not_installed = (self.state, next) == (State::Starting, State::Unknown);
        if !is_not_installed && !self.failure_clock.is_lasting() {
            return false;
        }
        match (self.if_forbidden, next) {
            (Some(effect), State::Forbidden) => tracing::warn!("{name} may not be listed, so {effect} until they may"),
            (Some(effect), _) => tracing::warn!("the cluster has no API for {name}, so {effect} until it has"),
            (None, _) => {}
        }
        (self.state, self.failure_clock) = (next, FailureClock::default());
        true
    }
}

fn describe(error: Error) -> Failure {
    match error {
        Error::InitialListFailed(error) | Error::WatchStartFailed(error) | Error::WatchFailed(error) => error.into(),
        Error::WatchError(status) => kube::Error::Api(status).into(),
        Error::NoResourceVersion => Failure::unanswered(error),
    }
}
