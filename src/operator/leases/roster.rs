//! The live replicas: each counts them, and the leader knows what they serve.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::{Api, ResourceExt};
use kube_runtime::watcher;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};

use super::LeaseObservation;
use super::heartbeat::{ELECTION_LABEL, SERVING_ANNOTATION, STORE_ANNOTATION, Serving, UNBOUND_ANNOTATION};
use crate::compile::ConfigReport;
use crate::model::limit_store::StoreState;
use crate::operator::{Context, api, text};
use crate::sources::cluster::{Step, Watch};

/// The live replicas, by name.
pub type Roster = BTreeMap<String, Replica>;

#[derive(Clone, PartialEq)]
pub struct Replica {
    pub serving: Serving,
    /// Each port that it cannot listen on, with the cause.
    pub unbound: Vec<String>,
    pub store: StoreState,
}

/// The replicas that do not serve the latest generation of a `ProxyConfig`.
pub fn behind<'a>(roster: &'a Roster, report: &ConfigReport) -> Vec<&'a str> {
    let is_behind = |(_, replica): &(_, &Replica)| replica.serving.get(&report.uid) != Some(&report.generation);
    roster.iter().filter(is_behind).map(|(name, _)| name.as_str()).collect()
}

struct Member {
    observed: LeaseObservation,
    identity: String,
    replica: Replica,
}

/// Selects the Leases of this install's replicas.
fn selector(context: &Context) -> String {
    format!("{ELECTION_LABEL}={}", text::digest(&[&context.options.election.id]))
}

/// Whether any replica of this install has a Lease.
pub async fn has_members(context: &Context) -> kube::Result<bool> {
    let leases = Api::<Lease>::namespaced(context.client.clone(), &context.namespace);
    let listed = leases.list(&ListParams::default().labels(&selector(context))).await?;
    Ok(!listed.items.is_empty())
}

/// Tells the proxy how many replicas have a Lease. It reads no expiry, since the leader deletes those of the dead. So
/// the count stays as it is through an outage of the API server, when none can be renewed.
pub async fn count_replicas(context: &Context) {
    let election = &context.options.election;
    let own = text::derived_name(&election.id, &[&election.identity]);
    let leases = Api::<Lease>::namespaced(context.client.clone(), &context.namespace);
    let mut watch = Watch::new(
        "the replicas' Leases",
        leases,
        watcher::Config::default().labels(&selector(context)),
    );
    let (mut names, mut listed) = (HashSet::new(), false);
    loop {
        match watch.next().await {
            Step::Listing => (names, listed) = (HashSet::new(), false),
            Step::Listed => listed = true,
            Step::Seen(lease) => _ = names.insert(lease.name_any()),
            Step::Deleted(lease) => _ = names.remove(&lease.name_any()),
            Step::Failed(_) | Step::Unavailable => {}
        }
        let replicas = names.len() + usize::from(!names.contains(&own));
        if listed && context.proxy.replica_count.send_replace(replicas) != replicas {
            tracing::info!(replicas, "the number of live replicas has changed");
        }
    }
}

/// Calls `changed` with each new roster, and deletes the Leases of replicas that died.
pub async fn watch_roster(context: Arc<Context>, changed: impl Fn(Roster)) {
    let election = &context.options.election;
    let leases = Api::<Lease>::namespaced(context.client.clone(), &context.namespace);
    let ours = watcher::Config::default().labels(&selector(context.as_ref()));
    let mut watch = Watch::new("the replicas' Leases", leases.clone(), ours);
    let mut members = HashMap::<String, Member>::new();
    let mut published = Roster::new();
    let mut listed = false;
    loop {
        let first_expiry = members.values().map(|member| member.observed.expires).min();
        // A deletion that a relist hides needs no care: that Lease runs out like any other.
        tokio::select! {
            biased;
            step = watch.next() => match step {
                Step::Listing => listed = false,
                Step::Listed => listed = true,
                Step::Deleted(lease) => _ = members.remove(&lease.name_any()),
                Step::Seen(lease) => {
                    let member = member(&lease, members.get(&lease.name_any()));
                    members.insert(lease.name_any(), member);
                }
                Step::Failed(_) | Step::Unavailable => {}
            },
            () = sleep_until(first_expiry.unwrap_or_else(|| Instant::now() + election.ttl)) => {
                for (name, dead) in members.extract_if(|_, member| !member.observed.holds()) {
                    tokio::spawn(delete(leases.clone(), name, dead.observed));
                }
            }
        }
        let roster: Roster = members
            .values()
            .map(|member| (member.identity.clone(), member.replica.clone()))
            .collect();
        if listed && roster != published {
            published = roster.clone();
            changed(roster);
        }
    }
}

fn member(lease: &Lease, previous: Option<&Member>) -> Member {
    Member {
        observed: LeaseObservation::new(lease, previous.map(|member| &member.observed)),
        identity: lease
            .spec
            .as_ref()
            .and_then(|spec| spec.holder_identity.clone())
            .unwrap_or_default(),
        replica: Replica {
            serving: annotation(lease, SERVING_ANNOTATION),
            unbound: annotation(lease, UNBOUND_ANNOTATION),
            store: annotation(lease, STORE_ANNOTATION),
        },
    }
}

fn annotation<T: DeserializeOwned + Default>(lease: &Lease, name: &str) -> T {
    lease
        .annotations()
        .get(name)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

async fn delete(leases: Api<Lease>, name: String, last: LeaseObservation) {
    let unless_renewed = Preconditions {
        resource_version: last.version,
        uid: None,
    };
    if let Err(error) = api::call(leases.delete(&name, &DeleteParams::default().preconditions(unless_renewed))).await {
        tracing::debug!(lease = name, %error, "an expired Lease was not deleted");
    }
}
