//! Leases: one elects the leader, and each replica has another that says what it serves.

mod election;
mod heartbeat;
mod roster;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;

pub(super) use election::campaign;
pub(super) use heartbeat::{Serving, heartbeat, note_serving};
pub(super) use roster::{Roster, watch_roster};

/// The pause after a failed renewal.
const RETRY: Duration = Duration::from_secs(2);
/// How long a stopping replica tries to give a Lease up. After that it expires.
const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

fn duration(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
    Duration::from_secs(seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or(0))
}

/// How long a Lease still holds, going by its writer's clock.
pub fn remaining(lease: &Lease) -> Duration {
    let Some(renewed) = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref()) else { return Duration::ZERO };
    duration(lease).saturating_sub(Timestamp::now().duration_since(renewed.0).try_into().unwrap_or_default())
}

/// When a Lease runs out by this replica's clock, since the nodes' clocks need not agree.
struct Sighting {
    version: Option<String>,
    expires: Instant,
}

impl Sighting {
    fn new(lease: &Lease, previous: Option<&Self>) -> Self {
        let version = lease.metadata.resource_version.clone();
        let expires = match previous {
            Some(previous) if previous.version == version => previous.expires,
            Some(_) => Instant::now() + duration(lease),
            // After an outage every Lease is old, so its holder gets the time for a retry.
            None => Instant::now() + remaining(lease).max(RETRY * 2),
        };
        Self { version, expires }
    }
}

/// Logs the first of a run of failures, so that an outage fills no log.
fn note_failure<T>(failing: &mut bool, lease: &str, result: &Result<T, super::api::Error>) {
    if let Err(error) = result
        && !*failing
    {
        tracing::warn!(lease, %error, "cannot keep a Lease; retrying");
    }
    *failing = result.is_err();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(version: &str, renewed: &str) -> Lease {
        serde_json::from_value(serde_json::json!({
            "metadata": {"resourceVersion": version},
            "spec": {"leaseDurationSeconds": 3600, "renewTime": format!("{renewed}-01-01T00:00:00.000000Z")},
        }))
        .unwrap()
    }

    #[test]
    fn a_renewal_counts_whatever_the_writers_clock_says() {
        let soon = Instant::now() + Duration::from_secs(1800);
        let first = Sighting::new(&lease("1", "2001"), None);
        assert!(first.expires < soon);
        assert_eq!(Sighting::new(&lease("1", "2001"), Some(&first)).expires, first.expires);
        assert!(Sighting::new(&lease("2", "2001"), Some(&first)).expires > soon);
        assert_eq!(remaining(&lease("3", "2999")), Duration::from_secs(3600));
    }
}
