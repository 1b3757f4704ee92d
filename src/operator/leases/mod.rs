//! Leases: one elects the leader, and each replica has another that says what it serves.

mod election;
mod heartbeat;
mod roster;

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;

pub(super) use election::campaign;
pub(super) use heartbeat::{Serving, heartbeat, note_serving};
pub(super) use roster::{Roster, behind, count_replicas, has_members, watch_roster};

/// The pause after a failed renewal.
const RETRY: Duration = Duration::from_secs(2);
/// How long a stopping replica tries to give a Lease up. After that it expires.
const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

fn duration(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
    Duration::from_secs(seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or(0))
}

/// When a Lease runs out by this replica's clock: its whole duration after this version was first seen.
/// The nodes' clocks need not agree, so `renewTime` is never read.
pub(super) struct LeaseObservation {
    version: Option<String>,
    expires: Instant,
}

impl LeaseObservation {
    pub fn new(lease: &Lease, previous: Option<&Self>) -> Self {
        let version = lease.metadata.resource_version.clone();
        let unchanged = previous.filter(|previous| previous.version == version);
        let expires = unchanged.map_or_else(|| Instant::now() + duration(lease), |previous| previous.expires);
        Self { version, expires }
    }

    pub fn holds(&self) -> bool {
        Instant::now() < self.expires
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
    fn a_lease_holds_for_its_duration_whatever_the_writers_clock_says() {
        let hour = Duration::from_secs(3600);
        for year in ["2001", "2999"] {
            let before = Instant::now();
            let first = LeaseObservation::new(&lease("1", year), None);
            assert!(
                (before + hour..=Instant::now() + hour).contains(&first.expires),
                "{year}"
            );

            let expired = LeaseObservation {
                expires: before,
                ..first
            };
            assert!(!LeaseObservation::new(&lease("1", year), Some(&expired)).holds());
            assert!(LeaseObservation::new(&lease("2", year), Some(&expired)).holds());
        }
    }
}
