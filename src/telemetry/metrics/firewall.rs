//! The firewall's counts for each Ingress. They go when the Ingress has no route with a firewall.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use parking_lot::Mutex;
use prometheus::proto::MetricType::COUNTER;

use super::exposition::{Exposition, labels, sample};
use crate::base::object::ObjectRef;
use crate::model::hosts::table::HostTable;
use crate::model::route::Origin;
use crate::model::snapshot::Snapshot;

#[derive(Clone, Default)]
struct Counts {
    outcomes: BTreeMap<String, u64>,
    rules: BTreeMap<String, u64>,
}

/// By the object that has the route. `None` is for the routes of the proxy's own.
static COUNTS: Mutex<BTreeMap<Option<ObjectRef>, Counts>> = Mutex::new(BTreeMap::new());

pub fn count(origin: &Origin, outcome: &str, rules: &[u64]) {
    let mut all = COUNTS.lock();
    let counts = all.entry(origin.owner.clone()).or_default();
    *counts.outcomes.entry(outcome.into()).or_default() += 1;
    for rule in rules {
        *counts.rules.entry(rule.to_string()).or_default() += 1;
    }
}

pub fn sweep(snapshot: &Snapshot) {
    if COUNTS.lock().is_empty() {
        return;
    }
    let hosts = snapshot.host_tables().flat_map(HostTable::all);
    let routes = hosts
        .flat_map(|host| host.router.locations())
        .map(|location| &location.route);
    let origins = routes
        .filter(|route| route.firewall.is_some())
        .filter_map(|route| route.origin.as_ref());
    let live: BTreeSet<_> = origins.map(|origin| &origin.owner).collect();
    COUNTS.lock().retain(|owner, _| live.contains(owner));
}

pub(super) fn write(snapshot: &Snapshot, page: &mut Exposition) -> io::Result<()> {
    sweep(snapshot);
    let all = COUNTS.lock().clone();
    let samples = |label, part: fn(&Counts) -> &BTreeMap<String, u64>| {
        all.iter().flat_map(move |(owner, counts)| {
            let (namespace, name) = owner
                .as_ref()
                .map_or(("", ""), |owner| (&owner.key.namespace, &owner.key.name));
            part(counts).iter().map(move |(value, count)| {
                sample(
                    labels([("namespace", namespace), ("ingress", name), (label, value)]),
                    *count as f64,
                )
            })
        })
    };
    let requests = samples("outcome", |counts| &counts.outcomes);
    page.family(
        "waf_requests_total",
        "Requests that came to ModSecurity.",
        COUNTER,
        requests,
    )?;
    page.family(
        "waf_rule_hits_total",
        "Matches of ModSecurity's rules.",
        COUNTER,
        samples("rule", |counts| &counts.rules),
    )
}
