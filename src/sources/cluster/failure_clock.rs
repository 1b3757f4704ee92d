//! Tells a lasting failure of one request from a hiccup of the API server.
//!
//! A failure is lasting when it has gone on for some time, and happens once more after the API server has shown that
//! it answers other requests. So however long an outage is, nothing is given up because of it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use kube::api::ListParams;
use kube::{Api, Client};
use tokio::time::Instant;

use super::Scope;
use super::request::{Failure, REQUEST_TIMEOUT, request, retry_delay};

/// How long a refusal may be a hiccup. An API server that is starting refuses everything until it has read the RBAC
/// rules.
const REFUSAL_LIMIT: Duration = Duration::from_secs(10);
const OVERLOAD_LIMIT: Duration = Duration::from_secs(30);

/// A request that any replica may make, and that fails when the API server as a whole does.
#[derive(Clone)]
pub struct Probe(Api<Service>);

impl Probe {
    pub fn new(client: &Client, scope: &Scope) -> Self {
        Self(scope.api(client))
    }

    async fn passes(&self) -> bool {
        request(self.0.list_metadata(&ListParams::default().limit(1)), REQUEST_TIMEOUT)
            .await
            .is_ok()
    }
}

/// One run of failures. Call [`Self::before_try`] before each try, and start a new one after a success.
#[derive(Clone, Copy, Default)]
pub struct FailureClock {
    failures: u32,
    since: Option<Instant>,
    /// The longest that any of the failures deserves.
    limit: Duration,
    probe_passed: bool,
}

impl FailureClock {
    /// Probes the API server if the next try is the one that decides. Safe to cancel.
    pub async fn before_try(&mut self, probe: &Probe) {
        if self.has_run_out() && !self.probe_passed {
            self.probe_passed = probe.passes().await;
            if !self.probe_passed {
                self.since = None;
            }
        }
    }

    pub fn note(&mut self, failure: &Failure) {
        self.failures = self.failures.saturating_add(1);
        self.since.get_or_insert_with(Instant::now);
        self.limit = self.limit.max(if failure.is_overload() {
            OVERLOAD_LIMIT
        } else {
            REFUSAL_LIMIT
        });
        self.probe_passed &= self.has_run_out();
    }

    pub fn is_first_failure(&self) -> bool {
        self.failures == 1
    }

    /// Whether the failure that was noted last is lasting.
    pub fn is_lasting(&self) -> bool {
        self.probe_passed
    }

    /// The pause before the next try, which is cut short for the try that decides.
    pub fn pause(&self) -> Duration {
        retry_delay(self.failures.saturating_sub(1)).min(self.time_left())
    }

    /// The time until the try that decides. It has no end when there is none to come.
    pub fn time_left(&self) -> Duration {
        self.since
            .and_then(|since| self.limit.checked_sub(since.elapsed()))
            .unwrap_or(Duration::MAX)
    }

    fn has_run_out(&self) -> bool {
        self.since.is_some_and(|since| since.elapsed() >= self.limit)
    }
}
