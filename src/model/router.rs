//! nginx's choice of a location.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::pattern::{Pattern, TooComplex};
use super::prefixes::Prefixes;
use super::route::Route;

#[derive(Clone, Debug)]
pub enum Matcher {
    Exact(String),
    Prefix(String),
    Regex(Pattern),
}

#[derive(Clone, Debug)]
pub struct Location {
    pub matcher: Matcher,
    pub route: Arc<Route>,
    /// nginx's `^~`.
    pub stops_regexes: bool,
    pub nested: Option<Arc<Router>>,
}

#[derive(Clone, Debug, Default)]
pub struct Router {
    /// Sorted by path.
    exact: Vec<Location>,
    prefixes: Prefixes<Location>,
    regexes: Vec<Location>,
    /// Places in `regexes`, by each one's [`Pattern::lead`], so that only those which can match are tried.
    leads: Prefixes<Vec<usize>>,
}

pub enum Found<'a> {
    Location(&'a Location),
    /// The path lacks only the final slash of a proxied prefix.
    AddSlash(&'a Location),
}

impl Location {
    pub fn new(matcher: Matcher, route: Arc<Route>) -> Self {
        Self { matcher, route, stops_regexes: false, nested: None }
    }

    fn descend(&self, path: &[u8]) -> Result<(Found<'_>, bool), TooComplex> {
        let inner = self.nested.as_ref().map(|nested| nested.search(path)).transpose()?;
        Ok(inner.flatten().unwrap_or((Found::Location(self), false)))
    }

    fn path(&self) -> &[u8] {
        match &self.matcher {
            Matcher::Exact(path) | Matcher::Prefix(path) => path.as_bytes(),
            Matcher::Regex(_) => &[],
        }
    }
}

impl Router {
    /// Regexes are tried in the order given. Of two equal literals the first stays.
    pub fn new(locations: impl IntoIterator<Item = Location>) -> Self {
        let (mut exact, mut prefixes, mut regexes) = (Vec::new(), Vec::new(), Vec::new());
        let mut leads = BTreeMap::<Box<[u8]>, Vec<usize>>::new();
        for location in locations {
            match &location.matcher {
                Matcher::Exact(_) => exact.push(location),
                Matcher::Prefix(_) => prefixes.push((location.path().into(), location)),
                Matcher::Regex(pattern) => {
                    leads.entry(pattern.lead().into()).or_default().push(regexes.len());
                    regexes.push(location);
                }
            }
        }
        exact.sort_by(|a, b| a.path().cmp(b.path()));
        exact.dedup_by(|later, first| later.path() == first.path());
        exact.shrink_to_fit();
        Self { exact, prefixes: Prefixes::new(prefixes), regexes, leads: Prefixes::new(Vec::from_iter(leads)) }
    }

    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        self.exact.iter().chain(self.prefixes.values()).chain(&self.regexes)
    }

    /// An exact match, else the first regex, else the longest prefix; and the same again among those nested in it.
    pub fn find(&self, path: &[u8]) -> Result<Option<Found<'_>>, TooComplex> {
        Ok(self.search(path)?.map(|(found, _)| found))
    }

    /// Also says whether the choice is final, or a prefix that an outer regex can still beat.
    fn search(&self, path: &[u8]) -> Result<Option<(Found<'_>, bool)>, TooComplex> {
        if let Ok(at) = self.exact.binary_search_by(|each| each.path().cmp(path)) {
            return Ok(Some((Found::Location(&self.exact[at]), true)));
        }
        let prefix = self.prefixes.of(path).next();
        if prefix.is_none_or(|prefix| prefix.path().len() < path.len())
            && let Some(folder) = self.prefixes.followed_by(path, b'/').filter(|each| each.route.proxying.is_some())
        {
            return Ok(Some((Found::AddSlash(folder), true)));
        }
        let within = prefix.map(|prefix| prefix.descend(path)).transpose()?;
        if matches!(within, Some((_, true))) || prefix.is_some_and(|prefix| prefix.stops_regexes) {
            return Ok(within);
        }
        match self.first_regex(path)? {
            Some(location) => Ok(Some((location.descend(path)?.0, true))),
            None => Ok(within),
        }
    }

    fn first_regex(&self, path: &[u8]) -> Result<Option<&Location>, TooComplex> {
        if self.regexes.is_empty() {
            return Ok(None);
        }
        let mut lowered = SmallVec::<[u8; 256]>::from_slice(path);
        lowered.make_ascii_lowercase();
        let mut places: SmallVec<[usize; 16]> = self.leads.of(&lowered).flatten().copied().collect();
        places.sort_unstable();
        for location in places.into_iter().map(|at| &self.regexes[at]) {
            if matches!(&location.matcher, Matcher::Regex(pattern) if pattern.is_match(path)?) {
                return Ok(Some(location));
            }
        }
        Ok(None)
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
        let mut join = |pieces: &[&str], most| {
            (0..random.usize(1..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
        };
        let mut matched = 0;
        for round in 0..150 {
            let source = |_| [join(&["^/", "^/", "^/", "^", "(?m)^", "/"], 1), join(&SYNTAX, 5)].concat();
            let patterns: Vec<_> =
                (0..6).map(source).filter_map(|source| Pattern::new(&source, round % 2 == 0).ok()).collect();
            let router =
                Router::new(patterns.iter().map(|each| Location::new(Matcher::Regex(each.clone()), Arc::default())));
            for path in (0..60).map(|_| format!("/{}", join(&TEXT, 4))) {
                let first = patterns.iter().position(|each| each.is_match(path.as_bytes()).unwrap());
                let chosen = router.first_regex(path.as_bytes()).unwrap();
                let place = chosen.and_then(|chosen| router.locations().position(|each| std::ptr::eq(each, chosen)));
                assert_eq!(place, first, "{path:?} among {patterns:?}");
                matched += usize::from(first.is_some());
            }
        }
        assert!((500..8500).contains(&matched), "{matched} of 9000 paths matched");
    }
}
