//! Events on a `ProxyConfig`, for the faults that belong to no Ingress.
//!
//! Every replica looks at itself at intervals, and the leader also at the install. A fault is said when it begins, and
//! again while it lasts, before Kubernetes deletes the Event.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use tokio::sync::watch;
use tokio::time::Instant;

use super::event::Draft;
use super::leases::Roster;
use super::{Context, text};
use crate::compile::{Compiler, ConfigReport};
use crate::sources::cluster::health::{self, Trouble};

const PERIOD: Duration = Duration::from_secs(1);
/// Kubernetes keeps an Event for an hour.
const REMINDER: Duration = Duration::from_secs(30 * 60);
const RETRY: Duration = Duration::from_secs(10);
/// A replica that has shed nothing for this long has stopped shedding.
const CALM: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Alarm {
    /// The name and the uid of the `ProxyConfig`.
    config: (String, String),
    reason: &'static str,
    note: String,
}

/// An alarm that has been raised.
struct Raised {
    /// When its Event is next to be written.
    due: Instant,
    /// An earlier leader, or an earlier try, may have written it.
    may_be_known: bool,
}

/// `shed` counts what the proxy has refused or broken off for lack of room.
pub async fn watch(context: &Context, leading: watch::Receiver<bool>, shed: fn() -> u64) {
    let mut raised = BTreeMap::<Alarm, Raised>::new();
    let (mut shed_so_far, mut last_shed) = (0, None);
    let mut leading_since = None;
    loop {
        tokio::time::sleep(PERIOD).await;
        let now = Instant::now();
        let shed_before = std::mem::replace(&mut shed_so_far, shed());
        if shed_so_far > shed_before {
            last_shed = Some(now);
        }
        leading_since = leading.borrow().then(|| leading_since.unwrap_or(now));

        let mut alarms = BTreeSet::new();
        {
            let compiler = context.compiler.read().await;
            of_replica(
                context,
                &compiler,
                last_shed.is_some_and(|last| now - last < CALM),
                &mut alarms,
            );
            if leading_since.is_some() {
                of_install(&compiler, &context.roster.lock(), &mut alarms);
            }
        }
        raised.retain(|alarm, _| alarms.contains(alarm));
        for alarm in alarms {
            // Replicas differ for a moment at every change.
            let patience = if alarm.reason == DISAGREE {
                context.options.election.ttl
            } else {
                Duration::ZERO
            };
            let state = raised.entry(alarm.clone()).or_insert(Raised {
                due: now + patience,
                may_be_known: leading_since == Some(now),
            });
            if state.due <= now {
                let is_written = publish(context, &alarm, state.may_be_known).await;
                *state = Raised {
                    due: now + if is_written { REMINDER } else { RETRY },
                    may_be_known: state.may_be_known && !is_written,
                };
            }
        }
    }
}

const DISAGREE: &str = "ReplicasDisagree";

fn of_replica(context: &Context, compiler: &Compiler, is_shedding: bool, alarms: &mut BTreeSet<Alarm>) {
    let (name, election) = (compiler.own_config(), &context.options.election);
    let config = (
        name.to_owned(),
        compiler.config(name).map(|report| report.uid).unwrap_or_default(),
    );
    let mut raise = |reason, note: &str| {
        let note = text::message(format_args!("{}: {note}", election.identity));
        alarms.insert(Alarm {
            config: config.clone(),
            reason,
            note,
        });
    };
    let failing = health::failing_for(election.ttl);
    for (reason, trouble, what) in [
        ("WatchForbidden", Trouble::Forbidden, "RBAC forbids watching"),
        ("WatchStale", Trouble::Stale, "the API server fails to give"),
    ] {
        let watches = failing
            .iter()
            .filter(|each| each.trouble == trouble)
            .map(|each| &*each.watch);
        let watches = Vec::from_iter(watches).join(", ");
        if !watches.is_empty() {
            raise(reason, &format!("{what} {watches}; the replica misses their changes"));
        }
    }
    if is_shedding {
        raise(
            "LoadShedding",
            "requests are refused or broken off for lack of room; the error log names whose",
        );
    }
}

fn of_install(compiler: &Compiler, roster: &Roster, alarms: &mut BTreeSet<Alarm>) {
    for name in compiler.configs() {
        let Some(report) = compiler.config(&name) else { continue };
        let mut raise = |reason, note| {
            alarms.insert(Alarm {
                config: (name.clone(), report.uid.clone()),
                reason,
                note,
            });
        };
        if !report.problems.is_empty() {
            raise("NotAccepted", text::summary(&report.problems));
        } else if let Some(note) = disagreement(&report, roster) {
            raise(DISAGREE, note);
        }
        // A reference that is being fetched only looks unresolved.
        if !report.unresolved.is_empty() && !compiler.waiting() {
            raise("UnresolvedRefs", text::summary(&report.unresolved));
        }
    }
}

fn disagreement(report: &ConfigReport, roster: &Roster) -> Option<String> {
    let behind = super::leases::behind(roster, report).join(", ");
    let note = format_args!(
        "generation {} is not served by {behind}; read the log there",
        report.generation
    );
    (!behind.is_empty()).then(|| text::message(note))
}

/// Returns whether the Event was written.
async fn publish(context: &Context, alarm: &Alarm, may_be_known: bool) -> bool {
    let (name, uid) = alarm.config.clone();
    let regarding = ObjectReference {
        api_version: Some("tidegate.dev/v1".into()),
        kind: Some("ProxyConfig".into()),
        name: Some(name),
        uid: Some(uid),
        ..Default::default()
    };
    let draft = Draft {
        regarding,
        reason: alarm.reason,
        note: &alarm.note,
        may_be_known,
    };
    let written = draft.publish(context).await;
    if let Err(error) = &written {
        tracing::warn!(%error, reason = alarm.reason, "cannot write an Event for the ProxyConfig; retrying");
    }
    written.is_ok()
}
