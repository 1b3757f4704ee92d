//! nginx's choice of a location.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::fences::Fences;
use crate::base::object::ObjectRef;
use crate::base::pattern::{ListMatch, MatchBudget, Pattern, TooComplex, first_match};
use crate::base::prefixes::Prefixes;
use crate::model::route::Route;

/// The steps that the regexes of all owners take in turn, before each owner gets a share of its own.
const UNSHARED_STEPS: usize = 100_000;
/// What sorting one location by its owner costs.
const STEPS_TO_SORT: usize = 50;

/// A location's test of the path.
#[derive(Clone, Debug)]
pub enum Matcher {
    Exact(String),
    Prefix(String),
    Regex(Pattern),
}

/// A test of the path, and the route for the requests that pass it.
#[derive(Clone, Debug)]
pub struct Location {
    pub matcher: Matcher,
    pub route: Arc<Route>,
    /// nginx's `^~`: if this is the longest prefix, no regex beside it is tried.
    pub stops_regexes: bool,
    pub nested: Option<Arc<Router>>,
    /// The paths that it must not serve, although it matches them.
    pub fences: Fences,
    /// Its owner has no guard. So if its regex is too costly for a path, another owner's location may take the request.
    pub may_be_passed_over: bool,
}

/// The locations of a host, or those nested in one location, indexed for the search.
#[derive(Clone, Debug, Default)]
pub struct Router {
    /// The exact locations, sorted by path.
    exact: Box<[Location]>,
    prefixes: Prefixes<Location>,
    regexes: Box<[Location]>,
    /// Indexes into `regexes`, by each one's [`Pattern::lead`], so that only those which can match are tried.
    leads: Prefixes<Vec<usize>>,
}

/// The result of a search for a location.
pub enum Found<'a> {
    Location(&'a Location),
    /// The path lacks only the final slash of a proxied prefix.
    AddSlash(&'a Location),
}

impl<'a> Found<'a> {
    pub fn location(&self) -> &'a Location {
        let (Self::Location(location) | Self::AddSlash(location)) = self;
        location
    }
}

/// The best location of one level of nesting.
struct Choice<'a> {
    found: Found<'a>,
    /// False for a prefix, which a regex of an outer level can still beat.
    is_final: bool,
}

impl<'a> Choice<'a> {
    fn settled(found: Found<'a>) -> Self {
        Self { found, is_final: true }
    }
}

impl Matcher {
    pub fn matches(&self, path: &[u8], budget: &MatchBudget) -> Result<bool, TooComplex> {
        match self {
            Self::Exact(whole) => Ok(path == whole.as_bytes()),
            Self::Prefix(start) => Ok(path.starts_with(start.as_bytes())),
            Self::Regex(pattern) => pattern.is_match(path, budget),
        }
    }
}

impl Location {
    pub fn new(matcher: Matcher, route: Arc<Route>) -> Self {
        Self {
            matcher,
            route,
            stops_regexes: false,
            nested: None,
            fences: Fences::default(),
            may_be_passed_over: false,
        }
    }

    /// Chooses among the nested locations, and falls back to this one.
    fn descend(&self, path: &[u8], budget: &MatchBudget) -> Result<Choice<'_>, TooComplex> {
        if let Some(nested) = &self.nested
            && let Some(choice) = nested.search(path, budget)?
        {
            return Ok(choice);
        }
        Ok(Choice {
            found: Found::Location(self),
            is_final: false,
        })
    }

    /// Whether `other` may take a request for which this regex was too costly. A broader route never does.
    fn yields_to(&self, other: &Self) -> bool {
        let fixed_start = |location: &Self| match &location.matcher {
            Matcher::Regex(pattern) => pattern.lead().len(),
            Matcher::Exact(path) | Matcher::Prefix(path) => path.len(),
        };
        self.may_be_passed_over && fixed_start(other) > fixed_start(self)
    }

    pub fn owner(&self) -> Option<&ObjectRef> {
        self.route.origin.as_ref()?.owner.as_ref()
    }

    fn path(&self) -> &[u8] {
        match &self.matcher {
            Matcher::Exact(path) | Matcher::Prefix(path) => path.as_bytes(),
            Matcher::Regex(_) => &[],
        }
    }
}

impl Router {
    /// Indexes the locations. Regexes are tried in the order given. Of two equal literal paths, the first is kept.
    pub fn new(locations: impl IntoIterator<Item = Location>) -> Self {
        let mut exact = Vec::new();
        let mut prefixes = Vec::new();
        let mut regexes = Vec::new();
        let mut leads = Vec::new();
        for location in locations {
            match &location.matcher {
                Matcher::Exact(_) => exact.push(location),
                Matcher::Prefix(_) => prefixes.push((location.path().into(), location)),
                Matcher::Regex(pattern) => {
                    leads.push(pattern.lead().into());
                    regexes.push(location);
                }
            }
        }
        exact.sort_by(|a, b| a.path().cmp(b.path()));
        exact.dedup_by(|later, first| later.path() == first.path());
        Self {
            exact: exact.into(),
            prefixes: Prefixes::new(prefixes),
            regexes: regexes.into(),
            leads: Prefixes::of_places(leads),
        }
    }

    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        self.exact.iter().chain(self.prefixes.values()).chain(&self.regexes)
    }

    /// Finds the location for a path: an exact match, else the first regex, else the longest prefix. The search is then
    /// repeated among the locations nested in it.
    pub fn find(&self, path: &[u8], budget: &MatchBudget) -> Result<Option<Found<'_>>, TooComplex> {
        Ok(self.search(path, budget)?.map(|choice| choice.found))
    }

    /// Does the work of [`Self::find`], and also says whether the choice is final.
    fn search(&self, path: &[u8], budget: &MatchBudget) -> Result<Option<Choice<'_>>, TooComplex> {
        if let Ok(at) = self.exact.binary_search_by(|each| each.path().cmp(path)) {
            return Ok(Some(Choice::settled(Found::Location(&self.exact[at]))));
        }
        let prefix = self.prefixes.of(path).next();
        if prefix.is_none_or(|prefix| prefix.path().len() < path.len())
            && let Some(folder) = self.prefixes.followed_by(path, b'/')
            && folder.route.proxying.is_some()
        {
            return Ok(Some(Choice::settled(Found::AddSlash(folder))));
        }
        let mut by_prefix = None;
        if let Some(prefix) = prefix {
            let choice = prefix.descend(path, budget)?;
            if choice.is_final || prefix.stops_regexes {
                return Ok(Some(choice));
            }
            by_prefix = Some(choice);
        }
        match self.first_regex(path, budget)? {
            Some(location) => Ok(Some(Choice::settled(location.descend(path, budget)?.found))),
            None => Ok(by_prefix),
        }
    }

    /// The first regex location that matches the path.
    fn first_regex(&self, path: &[u8], budget: &MatchBudget) -> Result<Option<&Location>, TooComplex> {
        if self.regexes.is_empty() {
            return Ok(None);
        }
        let mut lowered = SmallVec::<[u8; 256]>::from_slice(path);
        lowered.make_ascii_lowercase();
        let mut candidates: SmallVec<[usize; 16]> = self.leads.of(&lowered).flatten().copied().collect();
        candidates.sort_unstable();
        let pattern = |at| self.pattern(&candidates, at);
        match budget.lend(UNSHARED_STEPS, |steps| first_match(pattern, 0, path, steps)) {
            ListMatch::Matched(at) => Ok(Some(&self.regexes[candidates[at]])),
            ListMatch::Missed => Ok(None),
            ListMatch::Undecided(at) => self.first_costly_regex(&candidates[at..], path, budget),
        }
    }

    /// Goes on with a search that has turned out costly. The owners share most of the budget equally, so that none can
    /// spend what another needs to find its route, or to run it.
    fn first_costly_regex(
        &self,
        candidates: &[usize],
        path: &[u8],
        budget: &MatchBudget,
    ) -> Result<Option<&Location>, TooComplex> {
        budget.spend(STEPS_TO_SORT * candidates.len())?;
        let mut by_owner = HashMap::<_, Vec<usize>>::default();
        for &at in candidates {
            by_owner.entry(self.regexes[at].owner()).or_default().push(at);
        }
        let lists = Vec::from_iter(by_owner.into_values());
        let results = budget.lend(budget.left() / 4 * 3, |steps| {
            steps.share_among(lists.len(), |owner, at| self.pattern(&lists[owner], at), path)
        });
        let (mut matched, mut undecided) = (Vec::new(), Vec::<usize>::new());
        for (list, result) in lists.iter().zip(results) {
            match result {
                ListMatch::Matched(at) => matched.push(list[at]),
                ListMatch::Undecided(at) => undecided.extend(&list[at..]),
                ListMatch::Missed => {}
            }
        }
        let Some(winner) = matched.into_iter().min() else {
            return if undecided.is_empty() {
                Ok(None)
            } else {
                Err(TooComplex)
            };
        };
        undecided.retain(|at| *at < winner);
        if !undecided
            .iter()
            .all(|at| self.regexes[*at].yields_to(&self.regexes[winner]))
        {
            return Err(TooComplex);
        }
        if let Some(owner) = undecided.first().and_then(|at| self.regexes[*at].owner()) {
            tracing::warn!(%owner, "regex paths are too costly for a request, which another Ingress takes");
        }
        Ok(Some(&self.regexes[winner]))
    }

    /// The pattern at a place in a list of indexes into `regexes`.
    fn pattern(&self, list: &[usize], at: usize) -> Option<&Pattern> {
        match &self.regexes[*list.get(at)?].matcher {
            Matcher::Regex(pattern) => Some(pattern),
            Matcher::Exact(_) | Matcher::Prefix(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_chooses_the_regex_that_trying_each_in_turn_would() {
        const SYNTAX: [&str; 24] = [
            "/", "/", "a", "a", "A", "b", "é", r"\.", ".", "?", "*", "+", "{0}", "|", "^", "$", "(a)", "(/|$)",
            "(?:a/b?)", "(?!a)", "(?i)", "(?m)", "(?x) ", "[ab]",
        ];
        const TEXT: [&str; 9] = ["/", "/", "a", "a", "A", "b", "é", ".", "\n"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut join = |pieces: &[&str], max| {
            (0..random.usize(1..=max))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect::<String>()
        };
        let mut matched = 0;
        for round in 0..150 {
            let source = |_| [join(&["^/", "^/", "^/", "^", "(?m)^", "/"], 1), join(&SYNTAX, 5)].concat();
            let patterns: Vec<_> = (0..6)
                .map(source)
                .filter_map(|source| Pattern::new(&source, round % 2 == 0).ok())
                .collect();
            let router = Router::new(
                patterns
                    .iter()
                    .map(|each| Location::new(Matcher::Regex(each.clone()), Arc::default())),
            );
            for path in (0..60).map(|_| format!("/{}", join(&TEXT, 4))) {
                let budget = MatchBudget::default();
                let first = patterns
                    .iter()
                    .position(|each| each.is_match(path.as_bytes(), &budget).unwrap());
                let chosen = router.first_regex(path.as_bytes(), &budget).unwrap();
                let place = chosen.and_then(|chosen| router.locations().position(|each| std::ptr::eq(each, chosen)));
                assert_eq!(place, first, "{path:?} among {patterns:?}");
                matched += usize::from(first.is_some());
            }
        }
        assert!((500..8500).contains(&matched), "{matched} of 9000 paths matched");
    }
}
