//! The locations that ingress-nginx would write for the paths of a host.

use foldhash::HashSet;
use smallvec::{SmallVec, smallvec};

use super::fences::Fencing;
use super::notes::{Notes, note};
use super::paths::PathClaim;
use crate::base::diagnostic::{Code, Diagnostic, Verdict};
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
    host: &str,
    claims: &[PathClaim<'_>],
    regex_owner: Option<&ParsedIngress>,
    inherited: &Inherited<'_>,
    fencing: &Fencing<'_>,
    notes: &mut Notes,
) -> Vec<Location> {
    let has_regex = regex_owner.is_some() || claims.iter().any(|claim| matches!(claim.mode, Some(Matcher::Regex(_))));
    let exact_paths: HashSet<_> = claims
        .iter()
        .filter(|claim| claim.exact)
        .map(|claim| claim.path)
        .collect();
    let mut locations = Vec::with_capacity(2 * claims.len());
    for claim in claims {
        let (route, nested) = claim.route(inherited);
        let has_exact_twin = !claim.exact && exact_paths.contains(claim.path);
        let matchers = match (claim.mode, regex_owner) {
            (Some(mode), _) => smallvec![mode.clone()],
            (None, Some(regex_owner)) => smallvec![regex_matcher(host, claim, has_exact_twin, regex_owner, notes)],
            (None, None) => matchers(claim, has_exact_twin),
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

/// The matcher of a path on a host where `regex_owner` uses a regex. One regex makes ingress-nginx write every
/// location of the host as a case-insensitive regex with no end.
fn regex_matcher(
    host: &str,
    claim: &PathClaim<'_>,
    has_exact_twin: bool,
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
        if has_exact_twin && !claim.path.ends_with('/') {
            return Matcher::Regex(compile(&format!("{}/", claim.path)));
        }
    }
    Matcher::Regex(claim.pattern().cloned().unwrap_or_else(|| compile(claim.path)))
}
