//! The firewall's counts for each Ingress. They go when the Ingress has no route with a firewall.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use prometheus::proto::MetricType::COUNTER;

use super::caps::{Cap, FOLDED, Share};
use super::exposition::{Exposition, labels, sample};
use crate::base::budget::Charge;
use crate::base::object::ObjectRef;

use crate::model::route::Origin;
use crate::model::snapshot::Snapshot;

/// The most rules that have a series: in all, and for one Ingress.
const MAX_RULES: u64 = 200_000;
const MAX_RULES_PER_INGRESS: u64 = 1_000;

struct Counts {
    outcomes: BTreeMap<&'static str, u64>,
    /// The hits of each rule, and its place under the cap.
    rules: BTreeMap<u64, (u64, Charge)>,
    /// The hits of the rules that found no place.
    folded: u64,
    share: Share,
}

pub(super) static CAP: LazyLock<Arc<Cap>> = LazyLock::new(|| Cap::new("rule_hits", MAX_RULES));
/// By the object that has the route. `None` is for the routes of the proxy's own.
static COUNTS: Mutex<BTreeMap<Option<ObjectRef>, Counts>> = Mutex::new(BTreeMap::new());

pub fn count(origin: &Origin, outcome: &'static str, rules: &[u64]) {
    let mut all = COUNTS.lock();
    let counts = all.entry(origin.owner.clone()).or_insert_with(|| Counts {
        outcomes: BTreeMap::new(),
        rules: BTreeMap::new(),
        folded: 0,
        share: CAP.share(origin.namespace(), MAX_RULES_PER_INGRESS),
    });
    *counts.outcomes.entry(outcome).or_default() += 1;
    for rule in rules {
        if let Some((hits, _)) = counts.rules.get_mut(rule) {
            *hits += 1;
        } else if let Some(place) = counts.share.place() {
            counts.rules.insert(*rule, (1, place));
        } else {
            counts.folded += 1;
            counts.share.note_folded(origin.namespace(), origin.name());
        }
    }
}

impl Counts {
    fn by_outcome(&self) -> Vec<(String, u64)> {
        let outcomes = self.outcomes.iter();
        outcomes.map(|(outcome, count)| (outcome.to_string(), *count)).collect()
    }

    fn by_rule(&self) -> Vec<(String, u64)> {
        let exact = self.rules.iter().map(|(rule, (hits, _))| (rule.to_string(), *hits));
        let folded = (self.folded > 0).then(|| (FOLDED.to_owned(), self.folded));
        exact.chain(folded).collect()
    }
}

pub fn sweep(snapshot: &Snapshot) {
    if COUNTS.lock().is_empty() {
        return;
    }
    let routes = snapshot.all_hosts().flat_map(|host| host.routes());
    let origins = routes
        .filter(|route| route.firewall.is_some())
        .filter_map(|route| route.origin.as_ref());
    let live: BTreeSet<_> = origins.map(|origin| &origin.owner).collect();
    COUNTS.lock().retain(|owner, _| live.contains(owner));
}

pub(super) fn write(snapshot: &Snapshot, page: &mut Exposition) -> io::Result<()> {
    sweep(snapshot);
    let owners: Vec<_> = COUNTS.lock().keys().cloned().collect();
    let samples = |label, part: fn(&Counts) -> Vec<(String, u64)>| {
        owners.iter().flat_map(move |owner| {
            let key = owner.as_ref().map(ObjectRef::label).unwrap_or_default();
            let (namespace, name) = (key.namespace.clone(), key.name.clone());
            let counts = COUNTS.lock().get(owner).map(part).unwrap_or_default();
            counts.into_iter().map(move |(value, count)| {
                sample(
                    labels([("namespace", &namespace), ("ingress", &name), (label, &value)]),
                    count as f64,
                )
            })
        })
    };
    let requests = samples("outcome", Counts::by_outcome);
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
        samples("rule", Counts::by_rule),
    )
}
