//! Keeps a host on its Ingresses if another host that stays has something from them.

use std::collections::BTreeMap;

use super::Candidate;
use super::source::Source;
use crate::ingress::parsed::ParsedIngress;
use crate::model::backend::BackendKey;
use crate::model::hosts::table::wildcard_above;
use crate::model::listener::ListenerId;
use crate::model::snapshot::Snapshot;

pub fn spare(candidates: &mut [Candidate], snapshot: &Snapshot) {
    let mut users = BTreeMap::<&BackendKey, Vec<(usize, &ParsedIngress)>>::new();
    let mut places = BTreeMap::new();
    for (place, Candidate { source, .. }) in candidates.iter().enumerate() {
        places.insert(&source.name, place);
        for (key, member) in backends(source) {
            users.entry(key).or_default().push((place, member));
        }
    }
    let table = snapshot.hosts(ListenerId::Https);
    let mut staying = Vec::from_iter((0..candidates.len()).filter(|place| !candidates[*place].converts()));
    let mut spared = BTreeMap::new();
    while let Some(place) = staying.pop() {
        let source = &candidates[place].source;
        let mut needs = Vec::new();
        let is_borrowing = table
            .hosts
            .get(source.name.as_str())
            .is_some_and(|host| host.certificate.is_none());
        if is_borrowing && table.certificate(&source.name).is_some() {
            let wildcard = wildcard_above(&source.name).and_then(|wildcard| places.get(&wildcard));
            needs.extend(wildcard.map(|lender| (*lender, "its certificate".to_owned())));
        }
        for (key, member) in backends(source) {
            let lends_canary = snapshot
                .backends
                .get(key)
                .is_some_and(|backend| backend.canary.is_some())
                && !has_canary(source);
            for (other, user) in users.get(key).into_iter().flatten() {
                if !balance_alike(member, user) || (lends_canary && has_canary(&candidates[*other].source)) {
                    needs.push((
                        *other,
                        format!("the balancing or the canary of Service {}", key.service),
                    ));
                }
            }
        }
        for (other, what) in needs {
            if candidates[other].converts() && !spared.contains_key(&other) {
                spared.insert(
                    other,
                    format!("host {} stays, and may have {what} from this one", source.name),
                );
                staying.push(other);
            }
        }
    }
    for (place, obstacle) in spared {
        candidates[place].obstacles.push(obstacle);
    }
}

fn backends(source: &Source) -> impl Iterator<Item = (&BackendKey, &ParsedIngress)> {
    source.members().flat_map(|member| {
        let of_paths = member.rules.paths_on(&source.name).iter().map(|rule| &rule.backend);
        of_paths
            .chain(&member.rules.default_backend)
            .map(move |key| (key, member))
    })
}

fn has_canary(source: &Source) -> bool {
    source.ingresses.iter().any(|each| each.is_canary())
}

fn balance_alike(a: &ParsedIngress, b: &ParsedIngress) -> bool {
    let (a, b) = (&a.backend, &b.backend);
    (&a.balancing, &a.affinity, a.cluster_ip) == (&b.balancing, &b.affinity, b.cluster_ip)
}
