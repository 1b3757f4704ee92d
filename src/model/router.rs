//! nginx's choice of a location.

use std::sync::Arc;

use super::pattern::{Pattern, TooComplex};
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
    /// Both sorted by path.
    exact: Vec<Location>,
    prefixes: Vec<Location>,
    /// The lengths that prefixes have, longest first.
    prefix_lengths: Vec<usize>,
    regexes: Vec<Location>,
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
        let mut router = Self::default();
        for location in locations {
            match location.matcher {
                Matcher::Exact(_) => router.exact.push(location),
                Matcher::Prefix(_) => router.prefixes.push(location),
                Matcher::Regex(_) => router.regexes.push(location),
            }
        }
        for literals in [&mut router.exact, &mut router.prefixes] {
            literals.sort_by(|a, b| a.path().cmp(b.path()));
            literals.dedup_by(|later, first| later.path() == first.path());
            literals.shrink_to_fit();
        }
        router.prefix_lengths = router.prefixes.iter().map(|each| each.path().len()).collect();
        router.prefix_lengths.sort_unstable_by(|a, b| b.cmp(a));
        router.prefix_lengths.dedup();
        router
    }

    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        self.exact.iter().chain(&self.prefixes).chain(&self.regexes)
    }

    /// An exact match, else the first regex, else the longest prefix; and the same again among those nested in it.
    pub fn find(&self, path: &[u8]) -> Result<Option<Found<'_>>, TooComplex> {
        Ok(self.search(path)?.map(|(found, _)| found))
    }

    /// Also says whether the choice is final, or a prefix that an outer regex can still beat.
    fn search(&self, path: &[u8]) -> Result<Option<(Found<'_>, bool)>, TooComplex> {
        if let Some(exact) = lookup(&self.exact, path) {
            return Ok(Some((Found::Location(exact), true)));
        }
        let prefix = self.prefix_lengths.iter().find_map(|length| lookup(&self.prefixes, path.get(..*length)?));
        if prefix.is_none_or(|prefix| prefix.path().len() < path.len())
            && let Some(folder) = self.folder_named(path)
        {
            return Ok(Some((Found::AddSlash(folder), true)));
        }
        let within = prefix.map(|prefix| prefix.descend(path)).transpose()?;
        if matches!(within, Some((_, true))) || prefix.is_some_and(|prefix| prefix.stops_regexes) {
            return Ok(within);
        }
        for location in &self.regexes {
            if matches!(&location.matcher, Matcher::Regex(pattern) if pattern.is_match(path)?) {
                return Ok(Some((location.descend(path)?.0, true)));
            }
        }
        Ok(within)
    }

    fn folder_named(&self, path: &[u8]) -> Option<&Location> {
        self.prefix_lengths.contains(&(path.len() + 1)).then_some(())?;
        let found = self.prefixes.binary_search_by(|each| each.path().iter().cmp(path.iter().chain(b"/"))).ok()?;
        self.prefixes.get(found).filter(|folder| folder.route.proxying.is_some())
    }
}

fn lookup<'a>(sorted: &'a [Location], path: &[u8]) -> Option<&'a Location> {
    sorted.get(sorted.binary_search_by(|each| each.path().cmp(path)).ok()?)
}
