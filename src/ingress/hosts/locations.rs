//! The locations that ingress-nginx would write for the paths of a host.

use std::sync::Arc;

use super::fences::Fencing;
use super::notes::{Notes, note};
use super::paths::PathClaim;
use crate::base::diagnostic::{Code, Diagnostic, Verdict};
use crate::base::pattern::Pattern;
use crate::ingress::inherited::Inherited;
use crate::ingress::parsed::ParsedIngress;
use crate::ingress::path_patterns::location_pattern;
use crate::model::hosts::router::{Location, Matcher, Router};

/// The Ingress that makes every path of the host a regex, if there is one.
pub fn regex_owner<'a>(claims: &[PathClaim<'a>]) -> Option<&'a ParsedIngress> {
    claims
        .iter()
        .find(|claim| claim.owner.wants_regex(claim.path))
        .map(|claim| claim.owner)
}

/// Makes the locations of all paths, in the order of `claims`, each with its fences.
pub fn of_paths(
    host: &str,
    claims: &[PathClaim<'_>],
    inherited: &Inherited<'_>,
    fencing: &Fencing<'_>,
    notes: &mut Notes,
) -> Vec<Location> {
    let regex_owner = regex_owner(claims);
    let has_regex = regex_owner.is_some() || claims.iter().any(|claim| matches!(claim.mode, Some(Matcher::Regex(_))));
    let mut locations = Vec::new();
    for claim in claims {
        let (route, nested) = claim.owner.route(claim.path, claim.backend, inherited);
        let route = Arc::new(route);
        let nested = if nested.is_empty() {
            None
        } else {
            Some(Arc::new(Router::new(nested)))
        };
        let matchers = match (claim.mode, regex_owner) {
            (Some(mode), _) => vec![mode.clone()],
            (None, Some(regex_owner)) => vec![regex_matcher(host, claim, claims, regex_owner, notes)],
            (None, None) => matchers(claim, claims),
        };
        for mut matcher in matchers {
            if has_regex {
                rank_among_regexes(&mut matcher);
            }
            let location = Location {
                nested: nested.clone(),
                may_be_passed_over: !claim.owner.guarded && claim.owner.verdict < Verdict::Closed,
                ..Location::new(matcher, route.clone())
            };
            locations.push(fencing.around_path(location, claim));
        }
    }
    locations
}

/// The matchers of a path on a host without regexes. A prefix matches by segment, so it is two locations: the path
/// itself, and all below it (`location.go`).
fn matchers(claim: &PathClaim<'_>, all: &[PathClaim<'_>]) -> Vec<Matcher> {
    let path = claim.path.to_owned();
    if claim.exact {
        return vec![Matcher::Exact(path)];
    }
    if path.ends_with('/') {
        return vec![Matcher::Prefix(path)];
    }
    let has_exact_twin = all.iter().any(|other| other.exact && other.path == path);
    let mut matchers = vec![Matcher::Prefix(format!("{path}/"))];
    if !has_exact_twin {
        matchers.push(Matcher::Exact(path));
    }
    matchers
}

/// Turns a prefix into a regex, for a host that has regexes. Any regex beats a prefix, so beside one a prefix becomes a
/// regex too, and the longer path wins.
fn rank_among_regexes(matcher: &mut Matcher) {
    if let Matcher::Prefix(path) = matcher
        && path != "/"
    {
        *matcher = Matcher::Regex(Pattern::starting_with(path, false));
    }
}

/// The matcher of a path on a host where `regex_owner` uses a regex. One regex makes ingress-nginx write every
/// location of the host as a case-insensitive regex with no end.
fn regex_matcher(
    host: &str,
    claim: &PathClaim<'_>,
    all: &[PathClaim<'_>],
    regex_owner: &ParsedIngress,
    notes: &mut Notes,
) -> Matcher {
    let compile = |path: &str| location_pattern(path).unwrap_or_else(|_| Pattern::starting_with(path, true));
    if !claim.owner.wants_regex(claim.path) && claim.path != "/" {
        let cause = format!(
            "Ingress {} uses a regex on host {host:?}, so {:?} matches every path that starts with it, in any letter case",
            regex_owner.key, claim.path
        );
        note(
            notes,
            claim.owner,
            Diagnostic::warning(
                Code::AffectedByNeighbour,
                claim.field(),
                cause,
                "give the regex a host of its own if that is not meant",
            )
            .about(regex_owner.object()),
        );
        // Without an exact twin, the path itself already matches all that is below it.
        if let [Matcher::Prefix(below)] = &matchers(claim, all)[..]
            && below != claim.path
        {
            return Matcher::Regex(compile(below));
        }
    }
    Matcher::Regex(claim.pattern().cloned().unwrap_or_else(|| compile(claim.path)))
}
