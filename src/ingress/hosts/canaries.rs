//! Pairing canaries with their main Ingresses. As in ingress-nginx, a canary attaches to the main path's backend,
//! so it also takes its share of every other route to that Service port.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::notes::{Notes, note};
use super::paths::{self, PathClaim};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::ingress::inherited::Inherited;
use crate::ingress::parsed::ParsedIngress;
use crate::model::backend::BackendKey;
use crate::model::balancing::Canary;
use crate::model::hosts::table::CATCH_ALL;

/// A main backend, with the canary Ingress and backend that take a share of its requests.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pairing {
    pub main: BackendKey,
    pub ingress: Key,
    pub canary: BackendKey,
}

/// Pairs each path of the host's canaries with the backend of the same main path. `ingresses` are oldest first.
pub fn pair(
    host: &str,
    ingresses: &[Arc<ParsedIngress>],
    claims: &[PathClaim<'_>],
    inherited: &Inherited<'_>,
    notes: &mut Notes,
) -> Vec<Pairing> {
    let mut pairings = BTreeMap::new();
    for canary in ingresses
        .iter()
        .filter(|parsed| parsed.is_canary() && !parsed.is_refused())
    {
        let mut wanted: Vec<_> = canary
            .rules
            .paths_on(host)
            .iter()
            .map(|rule| PathClaim::of_rule(canary, rule))
            .collect();
        if host == CATCH_ALL && canary.rules.catch_all_backend().is_some() {
            wanted.push(PathClaim::of_default_backend(canary));
        }
        for wanted in wanted {
            match pair_path(host, &wanted, claims, inherited, notes) {
                Ok(pairing) => add(pairing, &wanted, &mut pairings, notes),
                Err(diagnostic) => note(notes, canary, *diagnostic),
            }
        }
    }
    pairings.into_values().collect()
}

/// Finds the main backend for one path of a canary.
fn pair_path(
    host: &str,
    wanted: &PathClaim<'_>,
    claims: &[PathClaim<'_>],
    inherited: &Inherited<'_>,
    notes: &mut Notes,
) -> Result<Pairing, Box<Diagnostic>> {
    let canary = wanted.owner;
    let path = wanted.path;
    let claim = paths::find(claims, path, wanted.exact);
    let (Some(claim), Some(main), Some(backend)) = (claim, claim.and_then(|claim| claim.backend), wanted.backend)
    else {
        let cause =
            format!("no main Ingress has host {host:?} and path {path:?} of this type, so the canary gets nothing");
        let fix = "give the two the same host, path and pathType";
        return Err(Diagnostic::warning(Code::Incomplete, wanted.field(), cause, fix).into());
    };
    let owner = claim.owner;
    let backend_tls = owner
        .host
        .backend_tls
        .as_ref()
        .or(inherited.backend_tls.get(&*owner.key.namespace));
    if owner.key.namespace != canary.key.namespace && backend_tls.is_some_and(|tls| tls.identity.is_some()) {
        let cause = format!(
            "the main Ingress of path {path:?}, {}, presents a client certificate, which serves no other namespace",
            owner.key
        );
        let fix = "move the canary to that namespace";
        return Err(
            Diagnostic::warning(Code::AffectedByNeighbour, wanted.field(), cause, fix)
                .about(owner.object())
                .into(),
        );
    }
    for field in canary.annotations_unlike(owner) {
        let cause = format!("a canary takes this from its main Ingress, {}", owner.key);
        note(
            notes,
            canary,
            Diagnostic::warning(Code::NoEffect, field, cause, "set it there").about(owner.object()),
        );
    }
    if main == backend {
        let cause = format!("path {path:?} has the main Ingress's backend");
        return Err(Diagnostic::warning(Code::NoEffect, wanted.field(), cause, "name the canary's Service").into());
    }
    Ok(Pairing {
        main: main.clone(),
        ingress: canary.key.clone(),
        canary: backend.clone(),
    })
}

/// Chooses the canary of the backend `main` among those that its hosts have paired with it. The Ingress with the lowest
/// `precedence` wins, but one of another namespace never displaces one of the backend's own, which may be for a host
/// that is not shared.
pub fn choose<'a, P: Ord>(
    main: &BackendKey,
    candidates: impl Iterator<Item = (&'a Pairing, &'a ParsedIngress)>,
    precedence: impl Fn(&ParsedIngress) -> P,
) -> Option<Canary> {
    let is_foreign = |parsed: &ParsedIngress| parsed.key.namespace != main.service.namespace;
    let (pairing, parsed) = candidates.min_by_key(|(_, parsed)| (is_foreign(parsed), precedence(parsed)))?;
    Some(Canary {
        backend: pairing.canary.clone(),
        rule: parsed.backend.canary.clone()?,
        other_namespace: if is_foreign(parsed) {
            Some(parsed.key.namespace.clone())
        } else {
            None
        },
    })
}

/// Adds a pairing, unless its main backend already has one. A backend has one canary, which is the oldest.
fn add(pairing: Pairing, wanted: &PathClaim<'_>, pairings: &mut BTreeMap<BackendKey, Pairing>, notes: &mut Notes) {
    match pairings.get(&pairing.main) {
        None => {
            pairings.insert(pairing.main.clone(), pairing);
        }
        Some(earlier) if *earlier == pairing => {}
        Some(earlier) => {
            let cause = format!(
                "the backend of path {:?} already has a canary, from Ingress {}",
                wanted.path, earlier.ingress
            );
            let warning = Diagnostic::warning(
                Code::LostToOlder,
                wanted.field(),
                cause,
                "keep one canary for each Service port",
            );
            note(notes, wanted.owner, warning.about(ObjectRef::ingress(&earlier.ingress)));
        }
    }
}
