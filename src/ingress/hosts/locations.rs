//! The locations that ingress-nginx would write for the paths of a host.

use foldhash::HashSet;
use smallvec::{SmallVec, smallvec};

use super::fences::Fencing;

use super::paths::PathClaim;
use crate::base::diagnostic::Verdict;
use crate::base::pattern::Pattern;
use crate::ingress::inherited::Inherited;
use crate::ingress::parsed::ParsedIngress;
use crate::ingress::path_patterns::location_pattern;
use crate::model::hosts::router::{Location, Matcher};

/// The Ingress that makes every path of the host a regex, if there is one.
pub fn regex_owner<'a>(claims: &[PathClaim<'a>]) -> Option<&'a ParsedIngress> {
    claims
        .iter()
        .find(|claim| claim.owner.wants_regex(claim.path))
        .map(|claim| claim.owner)
}

/// Makes the locations of all paths, in the order of `claims`, each with its fences.
pub fn of_paths(
    claims: &[PathClaim<'_>],
    all_regexes: bool,
    inherited: &Inherited<'_>,
    fencing: &Fencing<'_>,
) -> Vec<Location> {
    let has_regex = all_regexes || claims.iter().any(|claim| matches!(claim.mode, Some(Matcher::Regex(_))));
    let exact_paths: HashSet<_> = claims
        .iter()
        .filter(|claim| claim.exact)
        .map(|claim| claim.path)
        .collect();
    let mut locations = Vec::with_capacity(2 * claims.len());
    for claim in claims {
        let (route, nested) = claim.route(inherited);
        let has_exact_twin = !claim.exact && exact_paths.contains(claim.path);
        let matchers = match claim.mode {
            Some(mode) => smallvec![mode.clone()],
            None if all_regexes => smallvec![regex_matcher(claim, has_exact_twin)],
            None => matchers(claim, has_exact_twin),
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
fn matchers(claim: &PathClaim<'_>, has_exact_twin: bool) -> SmallVec<[Matcher; 2]> {
    let path = claim.path;
    if claim.exact {
        return smallvec![Matcher::Exact(path.into())];
    }
    if path.ends_with('/') {
        return smallvec![Matcher::Prefix(path.into())];
    }
    let mut matchers: SmallVec<_> = smallvec![Matcher::Prefix([path, "/"].concat())];
    if !has_exact_twin {
        matchers.push(Matcher::Exact(path.into()));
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

/// The matcher of a path on a host where some Ingress uses a regex. One regex makes ingress-nginx write every
/// location of the host as a case-insensitive regex with no end.
fn regex_matcher(claim: &PathClaim<'_>, has_exact_twin: bool) -> Matcher {
    let compile = |path: &str| location_pattern(path).unwrap_or_else(|_| Pattern::starting_with(path, true));
    // Without an exact twin, the path itself already matches all that is below it.
    if has_exact_twin && !claim.path.ends_with('/') && !claim.owner.wants_regex(claim.path) {
        return Matcher::Regex(compile(&format!("{}/", claim.path)));
    }
    Matcher::Regex(claim.pattern_or_else(compile))
}
