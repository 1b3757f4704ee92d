//! The rules of one host, and the search for the one that takes a request.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, Method, header};
use smallvec::{SmallVec, smallvec};

use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::base::pattern::{MatchBudget, Pattern, TooComplex};
use crate::base::prefixes::Prefixes;
use crate::model::hosts::router::Router;
use crate::model::route::split::Split;
use crate::model::route::{Origin, Route};

/// One way to match a rule. A request must pass all its tests.
#[derive(Debug)]
pub struct Match {
    pub path: PathTest,
    pub method: Option<Method>,
    pub headers: Box<[(HeaderName, ValueTest)]>,
    pub query: Box<[(String, ValueTest)]>,
    /// Whether only calls of gRPC match.
    pub is_grpc: bool,
    pub rule: Arc<Rule>,
}

/// A test of the normalised path.
#[derive(Clone, Debug)]
pub enum PathTest {
    Exact(Box<[u8]>),
    /// Whole segments, without a final slash.
    Prefix(Box<[u8]>),
    /// In the dialect of Ingresses, a prefix with a final slash. It takes only what has that slash.
    Folder(Box<[u8]>),
    /// Such a prefix without its slash, which is redirected.
    WithoutSlash(Box<[u8]>),
    /// The source as its author wrote it, and the pattern that paths are matched by.
    Regex(Box<str>, Pattern),
}

#[derive(Clone, Debug)]
pub enum ValueTest {
    Equals(String),
    Matches(Pattern),
}

/// What becomes of the requests that match.
#[derive(Debug)]
pub struct Rule {
    pub owner: ObjectRef,
    /// Its place among its owner's rules.
    pub index: usize,
    pub targets: Split<Target>,
    /// In the dialect of Ingresses, its first backend. It takes the share of any other that has no endpoints.
    pub fallback: Option<Box<Target>>,
}

impl Rule {
    pub fn origin(&self) -> Option<&Origin> {
        self.targets.targets().next()?.route.origin.as_deref()
    }
}

/// The route for one backend of a rule.
#[derive(Clone, Debug)]
pub struct Target {
    pub route: Arc<Route>,
    /// The locations that snippets nest in it.
    pub nested: Option<Arc<Router>>,
    pub sources: Sources,
}

/// The key of each setting that comes from a `RoutePolicy`, with that policy. A setting that adds up is there for each.
pub type Sources = Arc<[(&'static str, Key)]>;

/// What rules test of a request.
pub struct Request<'a> {
    pub method: &'a Method,
    pub path: &'a [u8],
    pub query: &'a [u8],
    pub headers: &'a HeaderMap,
}

/// Matches in order of precedence.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Each with its tenant: the number of its namespace among those that have a regex here.
    matches: Box<[(Arc<Match>, Option<usize>)]>,
    tenants: usize,
    /// Indexes into `matches`, by what each one's paths start with, in lower case.
    leads: Prefixes<Vec<usize>>,
}

impl Rules {
    pub fn new(matches: Vec<Arc<Match>>) -> Self {
        let mut tenants = HashMap::new();
        let mut tenant_of = |each: &Match| {
            let next = tenants.len();
            *tenants.entry(each.namespace().to_owned()).or_insert(next)
        };
        let leads = Prefixes::of_places(matches.iter().map(|each| each.path.lead()));
        let with_tenant = |each: Arc<Match>| {
            let tenant = each.has_regex().then(|| tenant_of(&each));
            (each, tenant)
        };
        Self {
            matches: matches.into_iter().map(with_tenant).collect(),
            tenants: tenants.len(),
            leads,
        }
    }

    pub fn matches(&self) -> impl Iterator<Item = &Arc<Match>> {
        self.matches.iter().map(|(each, _)| each)
    }

    /// The first match of a namespace that `admits` accepts.
    ///
    /// Namespaces share most of the budget equally. One that spends its share fails only the requests that no other
    /// namespace takes, since a later rule of its own may be a broader one.
    pub fn find(
        &self,
        request: &Request<'_>,
        budget: &MatchBudget,
        admits: impl Fn(&str) -> bool,
    ) -> Result<Option<&Arc<Match>>, TooComplex> {
        let mut lowered = SmallVec::<[u8; 256]>::from_slice(request.path);
        lowered.make_ascii_lowercase();
        let mut candidates: SmallVec<[usize; 16]> = self.leads.of(&lowered).flatten().copied().collect();
        candidates.sort_unstable();
        let share = budget.left() / 4 * 3 / self.tenants.max(1);
        let mut shares: SmallVec<[usize; 8]> = smallvec![share; self.tenants];
        let mut undecided: Vec<&str> = Vec::new();
        for (each, tenant) in candidates.into_iter().filter_map(|at| self.matches.get(at)) {
            if undecided.contains(&each.namespace()) {
                continue;
            }
            let is_match = match tenant.and_then(|tenant| shares.get_mut(tenant)) {
                None => each.passes(request, budget),
                Some(share) => budget.lend(*share, |steps| {
                    let is_match = each.passes(request, steps);
                    *share = steps.left();
                    is_match
                }),
            };
            match is_match {
                Ok(true) if admits(each.namespace()) => return Ok(Some(each)),
                Ok(_) => {}
                Err(TooComplex) => undecided.push(each.namespace()),
            }
        }
        if undecided.is_empty() {
            Ok(None)
        } else {
            Err(TooComplex)
        }
    }
}

impl Match {
    fn namespace(&self) -> &str {
        &self.rule.owner.key.namespace
    }

    fn has_regex(&self) -> bool {
        let of_headers = self.headers.iter().map(|(_, test)| test);
        let mut tests = of_headers.chain(self.query.iter().map(|(_, test)| test));
        matches!(self.path, PathTest::Regex(..)) || tests.any(|test| matches!(test, ValueTest::Matches(_)))
    }

    fn passes(&self, request: &Request<'_>, budget: &MatchBudget) -> Result<bool, TooComplex> {
        let is_grpc = || {
            let kind = request.headers.get(header::CONTENT_TYPE);
            kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
        };
        if self.method.as_ref().is_some_and(|method| method != request.method)
            || (self.is_grpc && !is_grpc())
            || !self.path.passes(request.path, budget)?
        {
            return Ok(false);
        }
        for (name, test) in &self.headers {
            if !test.passes(joined_lines(request.headers, name).as_deref(), budget)? {
                return Ok(false);
            }
        }
        for (name, test) in &self.query {
            let first = form_urlencoded::parse(request.query).find(|(each, _)| each == name);
            if !test.passes(first.as_ref().map(|(_, value)| value.as_bytes()), budget)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A header that is repeated counts as one, with commas between its values.
fn joined_lines<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<Cow<'a, [u8]>> {
    let mut lines = headers.get_all(name).into_iter();
    let mut all = Cow::from(lines.next()?.as_bytes());
    for line in lines {
        all.to_mut().push(b',');
        all.to_mut().extend_from_slice(line.as_bytes());
    }
    Some(all)
}

impl PathTest {
    pub fn pattern(&self) -> Option<&Pattern> {
        if let Self::Regex(_, pattern) = self {
            Some(pattern)
        } else {
            None
        }
    }

    fn lead(&self) -> Box<[u8]> {
        match self {
            Self::Exact(path) | Self::Prefix(path) | Self::Folder(path) | Self::WithoutSlash(path) => {
                path.to_ascii_lowercase().into()
            }
            Self::Regex(_, pattern) => pattern.lead().into(),
        }
    }

    fn passes(&self, path: &[u8], budget: &MatchBudget) -> Result<bool, TooComplex> {
        match self {
            Self::Exact(whole) | Self::WithoutSlash(whole) => Ok(**whole == *path),
            Self::Folder(start) => Ok(path.starts_with(start)),
            Self::Prefix(start) => Ok(matches!(path.strip_prefix(&**start), Some([] | [b'/', ..]))),
            Self::Regex(_, pattern) => pattern.is_match(path, budget),
        }
    }
}

impl ValueTest {
    fn passes(&self, value: Option<&[u8]>, budget: &MatchBudget) -> Result<bool, TooComplex> {
        match (self, value) {
            (_, None) => Ok(false),
            (Self::Equals(wanted), Some(value)) => Ok(wanted.as_bytes() == value),
            (Self::Matches(pattern), Some(value)) => pattern.is_match(value, budget),
        }
    }
}

impl fmt::Display for PathTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefix(path) if path.is_empty() => f.write_str("/"),
            Self::Exact(path) | Self::Prefix(path) | Self::Folder(path) | Self::WithoutSlash(path) => {
                f.write_str(&String::from_utf8_lossy(path))
            }
            Self::Regex(source, _) => f.write_str(source),
        }
    }
}

/// Writes the tests for people. The values of headers and parameters are left out, since they may be tokens.
impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.path {
            PathTest::Exact(_) => "exact",
            PathTest::Prefix(_) | PathTest::Folder(_) => "prefix",
            PathTest::WithoutSlash(_) => "redirect of",
            PathTest::Regex(..) => "regex",
        };
        write!(f, "{kind} {}", self.path)?;
        if self.is_grpc {
            f.write_str(", gRPC")?;
        }
        if let Some(method) = &self.method {
            write!(f, ", method {method}")?;
        }
        for (name, _) in &self.headers {
            write!(f, ", header {name}")?;
        }
        for (name, _) in &self.query {
            write!(f, ", parameter {name}")?;
        }
        Ok(())
    }
}
