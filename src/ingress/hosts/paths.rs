//! Which Ingress wins each path of a host.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::notes::{Notes, note};
use crate::base::diagnostic::{Code, Diagnostic, Field};
use crate::base::pattern::Pattern;
use crate::ingress::inherited::Inherited;
use crate::ingress::parsed::ParsedIngress;
use crate::ingress::route_cache::PathRoute;
use crate::ingress::rules::PathRule;
use crate::model::backend::BackendKey;
use crate::model::hosts::router::{Matcher, Router};
use crate::model::hosts::table::CATCH_ALL;
use crate::model::route::Reach;

/// A path and the Ingress that has it.
pub struct PathClaim<'a> {
    pub owner: &'a ParsedIngress,
    pub path: &'a str,
    pub exact: bool,
    pub mode: Option<&'a Matcher>,
    pub backend: Option<&'a BackendKey>,
    /// Whether it only takes what no path matches, without any Ingress having asked for it.
    pub is_implied: bool,
    /// The rule that it comes from. A default backend has none.
    rule: Option<&'a PathRule>,
}

impl<'a> PathClaim<'a> {
    pub fn of_rule(owner: &'a ParsedIngress, rule: &'a PathRule) -> Self {
        Self {
            owner,
            path: &rule.path,
            exact: rule.exact,
            mode: rule.mode.as_deref(),
            backend: Some(&rule.backend),
            is_implied: false,
            rule: Some(rule),
        }
    }

    /// The path `/`, for the Ingress's default backend or else the global one.
    pub fn of_default_backend(owner: &'a ParsedIngress) -> Self {
        Self {
            owner,
            path: "/",
            exact: false,
            mode: None,
            backend: owner.rules.default_backend.as_ref(),
            is_implied: !owner.rules.hosts.is_empty(),
            rule: None,
        }
    }

    pub fn reach(&self) -> Reach {
        match (self.is_implied, self.exact) {
            (true, _) => Reach::Rest,
            (false, true) => Reach::Exact,
            (false, false) => Reach::Prefix,
        }
    }

    /// The pattern of the path. That of a plain path is compiled when a neighbour first makes a regex of it.
    pub fn pattern_or_else(&self, compile: impl FnOnce(&str) -> Pattern) -> Pattern {
        match self.rule {
            Some(PathRule {
                pattern: Some(pattern), ..
            }) => pattern.clone(),
            Some(rule) => rule.plain_pattern.get_or_init(|| compile(self.path)).clone(),
            None => compile(self.path),
        }
    }

    /// Its route, which is that of the host's last build if nothing that it is made from has changed.
    pub(super) fn route(&self, inherited: &Inherited<'_>) -> PathRoute {
        let make = || {
            let (route, nested) = self.owner.route(self.path, self.reach(), self.backend, inherited);
            let nested = if nested.is_empty() {
                None
            } else {
                Some(Arc::new(Router::new(nested)))
            };
            (Arc::new(route), nested)
        };
        let backend_tls = inherited.backend_tls.get(&*self.owner.key.namespace);
        match self.rule {
            Some(rule) => rule.route.get_or_make(&inherited.sources, backend_tls, make),
            None => make(),
        }
    }

    pub fn field(&self) -> Field {
        self.rule.map_or_else(|| "spec.defaultBackend".into(), PathRule::field)
    }
}

/// Gives each path of the host to one Ingress. The older Ingress wins a path. What no path matches goes to a default
/// backend, under the oldest one's annotations.
pub fn claims<'a>(host: &str, members: &[&'a ParsedIngress], notes: &mut Notes) -> Vec<PathClaim<'a>> {
    let catch_alls = members
        .iter()
        .filter(|member| member.rules.catch_all_backend().is_some());
    let catch_alls = catch_alls.map(|member| PathClaim::of_default_backend(member));
    let paths = members.iter().flat_map(|owner| {
        owner
            .rules
            .paths_on(host)
            .iter()
            .map(|rule| PathClaim::of_rule(owner, rule))
    });
    let mut winners: HashMap<(&str, bool), &ParsedIngress> = HashMap::with_capacity(members.len());
    let mut claims = Vec::with_capacity(members.len() + 1);
    for claim in catch_alls.chain(paths) {
        match winners.entry((claim.path, claim.exact)) {
            Entry::Vacant(free) => {
                free.insert(claim.owner);
                claims.push(claim);
            }
            Entry::Occupied(taken) => {
                let cause = format!(
                    "host {host:?} and path {:?} already belong to Ingress {}",
                    claim.path,
                    taken.get().key
                );
                note(
                    notes,
                    claim.owner,
                    Diagnostic::warning(
                        Code::LostToOlder,
                        claim.field(),
                        cause,
                        "remove the path from one of them",
                    )
                    .about(taken.get().object()),
                );
            }
        }
    }
    if host != CATCH_ALL
        && !winners.contains_key(&("/", false))
        && let Some((oldest, others)) = members.split_first()
    {
        claims.push(PathClaim::of_default_backend(oldest));
        for other in others.iter().filter(|other| other.rules.default_backend.is_some()) {
            let cause = format!(
                "on host {host:?} only that of the oldest Ingress, {}, counts",
                oldest.key
            );
            note(
                notes,
                other,
                Diagnostic::warning(Code::LostToOlder, "spec.defaultBackend", cause, "add a path / instead")
                    .about(oldest.object()),
            );
        }
    }
    claims
}

/// The key by which a host's claims are sorted: the longer path first.
pub fn order(path: &str) -> impl Ord + use<'_> {
    Reverse((path.len(), path))
}

/// Finds the claim on a path among claims that are sorted by [`order`].
pub fn find<'a, 'b>(claims: &'b [PathClaim<'a>], path: &str, exact: bool) -> Option<&'b PathClaim<'a>> {
    let first = claims.partition_point(|claim| (claim.path.len(), claim.path) > (path.len(), path));
    let mut same_path = claims[first..].iter().take_while(|claim| claim.path == path);
    same_path.find(|claim| claim.exact == exact)
}

/// Whether `other` already has a path, in the same role as `wanting` asks for it: as a canary, or as a main Ingress.
pub fn has_same_path(other: &ParsedIngress, wanting: &ParsedIngress, host: &str, path: &PathRule) -> bool {
    other.is_canary() == wanting.is_canary()
        && other
            .rules
            .paths_on(host)
            .iter()
            .any(|each| each.path == path.path && each.exact == path.exact)
}
