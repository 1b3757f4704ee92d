//! One host from its Ingresses: who wins each path, and the locations that ingress-nginx would write for it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::{Diagnostic, Key, fences};
use crate::ingress::Reading;
use crate::ingress::shared::Shared;
use crate::model::backend::BackendKey;
use crate::model::host::Host;
use crate::model::router::{Location, Matcher, Router};
use crate::model::snapshot::CATCH_ALL;

pub struct Built {
    pub host: Host,
    pub notes: Notes,
}

pub type Notes = HashMap<Key, Vec<Diagnostic>>;

pub fn note(notes: &mut Notes, reading: &Reading, diagnostic: Diagnostic) {
    notes.entry(reading.key.clone()).or_default().push(diagnostic);
}

/// A path and the Ingress that has it.
pub struct Claim<'a> {
    pub owner: &'a Reading,
    pub path: &'a str,
    pub exact: bool,
    pub backend: Option<&'a BackendKey>,
}

/// `readings` are oldest first.
pub fn build(name: &str, readings: &[Arc<Reading>], shared: &Shared) -> Built {
    let mut notes = Notes::new();
    let members: Vec<&Reading> = readings.iter().map(Arc::as_ref).filter(|reading| reading.makes_hosts()).collect();
    let claims = claims(name, &members, &mut notes);
    let mut locations = Vec::new();
    for claim in &claims {
        let mut route = claim.owner.route(claim.path, claim.backend);
        fences::fence(&mut route, Some((claim.owner, claim.path)), name, readings);
        let route = Arc::new(route);
        locations.extend(matchers(claim, &claims).into_iter().map(|matcher| Location::new(matcher, route.clone())));
    }
    if name == CATCH_ALL {
        locations.extend([
            Location::new(Matcher::Prefix("/".into()), shared.default_route.clone()),
            shared.health_check.clone(),
        ]);
    }
    let certificate = members.iter().flat_map(|member| &member.certificates).find(|(host, _)| host == name);
    let host = Host {
        name: name.into(),
        certificate: certificate.map(|(_, certificate)| certificate.clone()),
        tls: shared.tls.clone(),
        base: shared.host_base.clone(),
        router: Router::new(locations),
    };
    Built { host, notes }
}

/// The older Ingress wins a path. What no path matches goes to a default backend, under the oldest one's annotations.
fn claims<'a>(host: &str, members: &[&'a Reading], notes: &mut Notes) -> Vec<Claim<'a>> {
    let root =
        |owner: &'a Reading| Claim { owner, path: "/", exact: false, backend: owner.rules.default_backend.as_ref() };
    let catch_alls =
        members.iter().filter(|member| member.rules.catch_all_backend().is_some()).map(|member| root(member));
    let paths = members.iter().flat_map(|owner| {
        owner.rules.paths_on(host).iter().map(|rule| Claim {
            owner,
            path: &rule.path,
            exact: rule.exact,
            backend: Some(&rule.backend),
        })
    });
    let mut winners: HashMap<(&str, bool), &Reading> = HashMap::new();
    let mut claims = Vec::new();
    for claim in catch_alls.chain(paths) {
        match winners.entry((claim.path, claim.exact)) {
            Entry::Vacant(free) => {
                free.insert(claim.owner);
                claims.push(claim);
            }
            Entry::Occupied(taken) => {
                let cause =
                    format!("host {host:?} and path {:?} already belong to Ingress {}", claim.path, taken.get().key);
                note(notes, claim.owner, Diagnostic::warning("spec.rules", cause, "remove the path from one of them"));
            }
        }
    }
    if let Some((oldest, others)) =
        members.split_first().filter(|_| host != CATCH_ALL && !winners.contains_key(&("/", false)))
    {
        claims.push(root(oldest));
        for other in others.iter().filter(|other| other.rules.default_backend.is_some()) {
            let cause = format!("on host {host:?} only that of the oldest Ingress, {}, counts", oldest.key);
            note(notes, other, Diagnostic::warning("spec.defaultBackend", cause, "add a path / instead"));
        }
    }
    claims
}

/// A prefix matches by segment, so it is two locations: the path itself, and all below it (`location.go`).
fn matchers(claim: &Claim<'_>, all: &[Claim<'_>]) -> Vec<Matcher> {
    let path = claim.path.to_owned();
    if claim.exact {
        return vec![Matcher::Exact(path)];
    }
    if path.ends_with('/') {
        return vec![Matcher::Prefix(path)];
    }
    let has_exact_twin = all.iter().any(|other| other.exact && other.path == path);
    [Matcher::Prefix(format!("{path}/"))].into_iter().chain((!has_exact_twin).then_some(Matcher::Exact(path))).collect()
}
