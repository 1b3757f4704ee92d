//! The leader's view of the live replicas.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};
use kube_runtime::watcher::{self, Event};
use tokio::time::{Instant, sleep_until};

use super::Sighting;
use super::heartbeat::{ELECTION_LABEL, SERVING_ANNOTATION, Serving, UNBOUND_ANNOTATION};
use crate::operator::{Context, api, text};

/// The live replicas, by name.
pub type Roster = BTreeMap<String, Replica>;

#[derive(Clone, PartialEq)]
pub struct Replica {
    pub serving: Serving,
    /// Each port that it cannot listen on, with the cause.
    pub unbound: Vec<String>,
}

struct Member {
    sighting: Sighting,
    identity: String,
    replica: Replica,
}

/// Calls `changed` with each new roster, and deletes the Leases of replicas that died.
pub async fn watch_roster(context: Arc<Context>, changed: impl Fn(Roster)) {
    let election = &context.options.election;
    let leases = Api::<Lease>::namespaced(context.client.clone(), &context.namespace);
    let ours = watcher::Config::default().labels(&format!("{ELECTION_LABEL}={}", text::digest(&[&election.id])));
    let mut events = api::persist::<Lease, _>(watcher::watcher(leases.clone(), ours));
    let mut members = HashMap::<String, Member>::new();
    let mut published = Roster::new();
    let mut listed = false;
    loop {
        let first_expiry = members.values().map(|member| member.sighting.expires).min();
        // A deletion that a relist hides needs no care: that Lease runs out like any other.
        tokio::select! {
            biased;
            Some(event) = events.next() => match event {
                Event::Init => listed = false,
                Event::InitDone => listed = true,
                Event::Delete(lease) => _ = members.remove(&lease.name_any()),
                Event::InitApply(lease) | Event::Apply(lease) => {
                    let member = member(&lease, members.get(&lease.name_any()));
                    members.insert(lease.name_any(), member);
                }
            },
            () = sleep_until(first_expiry.unwrap_or_else(|| Instant::now() + election.ttl)) => {
                for (name, dead) in members.extract_if(|_, member| member.sighting.expires <= Instant::now()) {
                    tokio::spawn(delete(leases.clone(), name, dead.sighting));
                }
            }
        }
        let roster: Roster = members.values().map(|member| (member.identity.clone(), member.replica.clone())).collect();
        if listed && roster != published {
            published = roster.clone();
            changed(roster);
        }
    }
}

fn member(lease: &Lease, previous: Option<&Member>) -> Member {
    let serving = lease.annotations().get(SERVING_ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
    let unbound = lease.annotations().get(UNBOUND_ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
    Member {
        sighting: Sighting::new(lease, previous.map(|member| &member.sighting)),
        identity: lease.spec.as_ref().and_then(|spec| spec.holder_identity.clone()).unwrap_or_default(),
        replica: Replica { serving: serving.unwrap_or_default(), unbound: unbound.unwrap_or_default() },
    }
}

async fn delete(leases: Api<Lease>, name: String, last: Sighting) {
    let unless_renewed = Preconditions { resource_version: last.version, uid: None };
    if let Err(error) = api::call(leases.delete(&name, &DeleteParams::default().preconditions(unless_renewed))).await {
        tracing::debug!(lease = name, %error, "an expired Lease was not deleted");
    }
}
