//! Where fences go. A refused Ingress with a guard fences each location that its paths would have beaten.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::paths::PathClaim;
use crate::base::key::Key;
use crate::base::pattern::Pattern;
use crate::ingress::parsed::ParsedIngress;
use crate::ingress::rules::PathRule;
use crate::model::hosts::fences::{Fence, Fences};
use crate::model::hosts::router::{Location, Matcher, Router};

/// Whether the Ingress is refused and has a guard, so that no broader route may serve its paths.
pub fn needs_fences(parsed: &ParsedIngress) -> bool {
    parsed.is_refused() && parsed.guarded && !parsed.is_canary()
}

/// The precedence of a path. Of two paths that both match a request, the greater takes it: the longer, then the exact
/// one, then the older.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank<'a> {
    length: usize,
    path: &'a str,
    exact: bool,
    place: Reverse<usize>,
}

impl<'a> Rank<'a> {
    /// `place` counts from the host's oldest Ingress.
    fn new(path: &'a str, exact: bool, place: usize) -> Self {
        Self {
            length: path.len(),
            path,
            exact,
            place: Reverse(place),
        }
    }
}

/// The fences of one host.
pub struct Fencing<'a> {
    /// The place of each Ingress, counted from the oldest. It is empty without fences.
    places: HashMap<&'a Key, usize>,
    /// The rank of each fence, highest first.
    ranks: Vec<Rank<'a>>,
    /// Every path of the host is a regex, so none is exact and all ignore case.
    all_regexes: bool,
    pub fences: Fences,
}

impl<'a> Fencing<'a> {
    /// Makes a fence for each path of each refused Ingress with a guard. `ingresses` are oldest first.
    pub fn new(host: &str, ingresses: &'a [Arc<ParsedIngress>], all_regexes: bool) -> Self {
        let mut ranked = Vec::new();
        for (place, refused) in ingresses.iter().enumerate().filter(|(_, parsed)| needs_fences(parsed)) {
            let closed = Arc::new(refused.fence_route());
            let mut add = |rank, matcher| {
                ranked.push((
                    rank,
                    Fence {
                        matcher,
                        owner: refused.object(),
                        closed: closed.clone(),
                    },
                ))
            };
            for rule in refused.rules.paths_on(host) {
                let rank = Rank::new(&rule.path, rule.exact && !all_regexes, place);
                for matcher in matchers(refused, rule, all_regexes) {
                    add(rank, matcher);
                }
            }
            // Its default backend would have had whatever no path takes.
            if refused.rules.default_backend.is_some() {
                add(Rank::new("", false, place), Matcher::Prefix("/".into()));
            }
        }
        ranked.sort_by_key(|(rank, _)| Reverse(*rank));
        let mut places = HashMap::default();
        if !ranked.is_empty() {
            // Of the two versions of an Ingress, the first counts.
            places.extend(
                ingresses
                    .iter()
                    .enumerate()
                    .rev()
                    .map(|(place, parsed)| (&parsed.key, place)),
            );
        }
        let (ranks, fences) = ranked.into_iter().unzip();
        Self {
            places,
            ranks,
            all_regexes,
            fences: Fences::new(fences),
        }
    }

    /// Fences a location of an Ingress's path.
    pub fn around_path(&self, location: Location, claim: &PathClaim<'_>) -> Location {
        if self.fences.is_empty() {
            return location;
        }
        let place = self.places.get(&claim.owner.key).copied().unwrap_or_default();
        let path = if claim.is_implied { "" } else { claim.path };
        with_fences(
            location,
            &self.above(Rank::new(path, claim.exact && !self.all_regexes, place)),
        )
    }

    /// Fences a location of a server snippet. A regex says nothing of how specific it is, so every fence holds for it.
    pub fn around_snippet(&self, location: Location) -> Location {
        let fences = match &location.matcher {
            Matcher::Exact(path) => self.above(Rank::new(path, true, usize::MAX)),
            Matcher::Prefix(path) => self.above(Rank::new(path.trim_end_matches('/'), false, usize::MAX)),
            Matcher::Regex(_) => self.fences.clone(),
        };
        with_fences(location, &fences)
    }

    /// The fences that beat a path of this rank.
    fn above(&self, rank: Rank<'_>) -> Fences {
        self.fences.first(self.ranks.partition_point(|fence| *fence > rank))
    }
}

/// Puts the fences on a location. A nested location is reached only through the one around it, so it has the same
/// fences.
fn with_fences(location: Location, fences: &Fences) -> Location {
    if fences.is_empty() {
        return location;
    }
    let nested = location.nested.as_ref().map(|nested| {
        Arc::new(Router::new(
            nested.locations().map(|inner| with_fences(inner.clone(), fences)),
        ))
    });
    Location {
        nested,
        fences: fences.clone(),
        ..location
    }
}

/// The matchers for all that a refused Ingress's path would have taken.
fn matchers(parsed: &ParsedIngress, rule: &PathRule, ignores_case: bool) -> Vec<Matcher> {
    if let Some(mode) = rule.mode.as_deref() {
        return vec![mode.clone()];
    }
    if parsed.wants_regex(&rule.path)
        && let Some(pattern) = &rule.pattern
    {
        return vec![Matcher::Regex(pattern.clone())];
    }
    let whole = if rule.exact {
        &rule.path
    } else {
        rule.path.trim_end_matches('/')
    };
    if ignores_case {
        return vec![Matcher::Regex(Pattern::path_in_any_case(whole, rule.exact))];
    }
    let mut matchers = vec![Matcher::Exact(whole.into())];
    if !rule.exact {
        matchers.push(Matcher::Prefix(format!("{whole}/")));
    }
    matchers
}
