//! Regular expressions in PCRE's dialect, over bytes, with bounded work.
//!
//! The engine matches with an automaton, in linear time, and backtracks only for what an automaton cannot do, such as
//! a lookaround. Two of PCRE's habits are of that kind ([`Exactness`]), so a pattern has a quick form without them, and
//! an exact one for the rare match in which they count.

mod dialect;
#[cfg(test)]
mod differential;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use fancy_regex::{BytesMode, Expr, Regex, RegexBuilder};
use parking_lot::Mutex;

use dialect::{Exactness, translate};

pub const MAX_PATTERN_LENGTH: usize = 16 * 1024;
const BACKTRACK_LIMIT: usize = 100_000;
const COMPILED_SIZE_LIMIT: usize = 2 * 1024 * 1024;

/// The patterns in use. Many Ingresses have the same one, and a host that is compiled again asks for all of its own.
static IN_USE: LazyLock<Mutex<BySource>> = LazyLock::new(Mutex::default);

type BySource = HashMap<(String, bool), Weak<Compiled>>;

#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

struct Compiled {
    source: Box<str>,
    ignore_case: bool,
    quick: Regex,
    /// What the quick form leaves out.
    omitted: Exactness,
    /// Compiled when a match first needs it, which for most patterns is never.
    exact: OnceLock<Option<Box<Regex>>>,
    /// The quick form cannot even tell whether a text matches.
    is_always_exact: bool,
    lead: Vec<u8>,
}

/// The match was given up. This must fail the request: taking it for "no match" could skip a guard.
#[derive(Debug, PartialEq)]
pub struct TooComplex;

/// The span of each group, starting with the whole match.
pub type Groups = Vec<Option<Range<usize>>>;

impl Pattern {
    pub fn new(source: &str, ignore_case: bool) -> Result<Self, String> {
        if source.len() > MAX_PATTERN_LENGTH {
            return Err(format!(
                "a regular expression may have {MAX_PATTERN_LENGTH} bytes at most"
            ));
        }
        let key = (source.to_owned(), ignore_case);
        if let Some(compiled) = IN_USE.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(Self(compiled));
        }
        let compiled = Compiled::new(source, ignore_case)
            .map(Arc::new)
            .map_err(|cause| format!("{source:?} is not a regular expression: {cause}"))?;
        let mut in_use = IN_USE.lock();
        // Before the map would grow, forget the patterns that nothing uses any more.
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, each| each.strong_count() > 0);
            let kept = in_use.len();
            in_use.reserve(kept);
        }
        in_use.insert(key, Arc::downgrade(&compiled));
        Ok(Self(compiled))
    }

    /// What every text that matches starts with, in lower case. It may be empty.
    pub fn lead(&self) -> &[u8] {
        &self.0.lead
    }

    pub fn is_match(&self, text: &[u8]) -> Result<bool, TooComplex> {
        self.0.regex_for(text)?.is_match(text).map_err(|_| TooComplex)
    }

    pub fn groups(&self, text: &[u8]) -> Result<Option<Groups>, TooComplex> {
        let regex = if !self.0.omitted.empty_rounds {
            self.0.regex_for(text)?
        } else if self.is_match(text)? {
            self.0.exact()?
        } else {
            return Ok(None);
        };
        let Some(found) = regex.captures(text).map_err(|_| TooComplex)? else {
            return Ok(None);
        };
        Ok(Some(
            (0..found.len())
                .map(|index| found.get(index).map(|group| group.range()))
                .collect(),
        ))
    }

    pub fn has_groups(&self) -> bool {
        self.0.quick.captures_len() > 1
    }

    /// The named groups, with their numbers.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0
            .quick
            .capture_names()
            .enumerate()
            .filter_map(|(index, name)| Some((index, name?)))
    }
}

impl Compiled {
    fn new(source: &str, ignore_case: bool) -> fancy_regex::Result<Self> {
        let quick = translate(source, Exactness::default());
        let root = Expr::parse_tree(&quick.text)?.expr;
        let empty_rounds = shape::has_empty_rounds(&root);
        Ok(Self {
            source: source.into(),
            ignore_case,
            quick: build(&quick.text, ignore_case)?,
            omitted: Exactness {
                final_newline: quick.minds_final_newline,
                empty_rounds,
            },
            exact: OnceLock::new(),
            is_always_exact: empty_rounds && shape::depends_on_spans(&root),
            lead: shape::lead(&root),
        })
    }

    /// The form that tells whether `text` matches.
    fn regex_for(&self, text: &[u8]) -> Result<&Regex, TooComplex> {
        let needs_exact = self.is_always_exact || (self.omitted.final_newline && text.ends_with(b"\n"));
        if needs_exact { self.exact() } else { Ok(&self.quick) }
    }

    fn exact(&self) -> Result<&Regex, TooComplex> {
        let compile = || {
            build(&translate(&self.source, self.omitted).text, self.ignore_case)
                .ok()
                .map(Box::new)
        };
        self.exact.get_or_init(compile).as_deref().ok_or(TooComplex)
    }
}

fn build(translated: &str, ignore_case: bool) -> fancy_regex::Result<Regex> {
    RegexBuilder::new(translated)
        .bytes_mode(BytesMode::Ascii)
        .case_insensitive(ignore_case)
        .backtrack_limit(BACKTRACK_LIMIT)
        .delegate_size_limit(COMPILED_SIZE_LIMIT)
        .build()
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.source == other.0.source && self.0.ignore_case == other.0.ignore_case
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Writes it as nginx's configuration would.
impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "~{} {}", if self.0.ignore_case { "*" } else { "" }, self.0.source)
    }
}

/// Values by exact text or by pattern: nginx's `map`.
#[derive(Clone, Debug)]
pub enum TextMatcher {
    /// Compared without regard to case.
    Exact(String),
    Pattern(Pattern),
}

impl TextMatcher {
    /// `~regex`, `~*regex` or plain text, in quotes or not.
    pub fn parse(text: &str) -> Result<Self, String> {
        let unquoted = ['"', '\'']
            .iter()
            .find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
        let text = unquoted.unwrap_or(text);
        match (text.strip_prefix("~*"), text.strip_prefix('~')) {
            (Some(source), _) => Pattern::new(source, true).map(Self::Pattern),
            (_, Some(source)) => Pattern::new(source, false).map(Self::Pattern),
            _ => Ok(Self::Exact(text.strip_prefix('\\').unwrap_or(text).into())),
        }
    }

    pub fn any(matchers: &[Self], text: &[u8]) -> Result<bool, TooComplex> {
        for matcher in matchers {
            let matches = match matcher {
                Self::Exact(exact) => exact.as_bytes().eq_ignore_ascii_case(text),
                Self::Pattern(pattern) => !text.is_empty() && pattern.is_match(text)?,
            };
            if matches {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
