//! Regular expressions in PCRE's dialect, over bytes, with bounded work.
//!
//! fancy-regex parses them. The compiler and the matcher are tidegate's own, since tenants write the patterns and
//! clients the texts: all work has to be counted, and no crate counts that inside a lookaround or an automaton.

mod byte_set;
mod compile_budget;
mod compiler;
mod dialect;
#[cfg(test)]
mod differential;
mod match_budget;
mod matcher;
mod program;
mod shape;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fancy_regex::internal::FLAG_CASEI;
use fancy_regex::{Assertion, Expr};

use super::budget::Registry;
use compile_budget::UNITS_OF_AN_OBJECT;
pub use compile_budget::{is_over_compile_budget, with_compile_budget};
pub use match_budget::{ListMatch, MatchBudget, TooComplex, first_match};
use program::Program;

pub const MAX_PATTERN_LENGTH: usize = 16 * 1024;
/// What compiling one pattern may cost, and what the smallest does, in the units of [`compile_budget`].
const MAX_PATTERN_UNITS: usize = 100_000;
const MIN_PATTERN_UNITS: usize = 32;

/// The patterns in use, since many Ingresses have the same one.
static IN_USE: LazyLock<Registry<Source, Compiled>> = LazyLock::new(Registry::default);

#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Source {
    text: Arc<str>,
    ignore_case: bool,
}

struct Compiled {
    source: Source,
    program: Program,
    /// The named groups, by number.
    names: Box<[(usize, String)]>,
    lead: Box<[u8]>,
    /// What compiling it cost.
    units: usize,
}

/// Why a pattern is not compiled.
#[derive(Debug, PartialEq)]
pub enum Fault {
    Invalid(String),
    TooLong,
    TooLarge,
    /// The object that it is part of has spent its budget.
    OverBudget,
}

impl Fault {
    /// Says what is wrong with `source`, in words for people.
    pub fn describe(&self, source: &str) -> String {
        match self {
            Self::Invalid(cause) => format!("{source:?} is not a regular expression: {cause}"),
            Self::TooLong => format!("a regular expression may have {MAX_PATTERN_LENGTH} bytes at most"),
            Self::TooLarge => {
                format!("a regular expression may compile to {MAX_PATTERN_UNITS} units at most, unlike {source:?}")
            }
            Self::OverBudget => {
                format!(
                    "the regular expressions of one object may compile to {UNITS_OF_AN_OBJECT} units in all, and this object's need more"
                )
            }
        }
    }
}

/// The span of each group, starting with the whole match.
pub type Groups = Vec<Option<Range<usize>>>;

impl Pattern {
    pub fn source(&self) -> &str {
        &self.0.source.text
    }

    pub fn new(source: &str, ignore_case: bool) -> Result<Self, String> {
        Self::compile(source, ignore_case).map_err(|fault| fault.describe(source))
    }

    /// Like `new`, for a caller that tells the faults apart.
    pub fn compile(source: &str, ignore_case: bool) -> Result<Self, Fault> {
        if is_over_compile_budget() {
            return Err(Fault::OverBudget);
        }
        if source.len() > MAX_PATTERN_LENGTH {
            return Err(Fault::TooLong);
        }
        let source = Source {
            text: source.into(),
            ignore_case,
        };
        let compiled = match IN_USE.find(&source) {
            Some(compiled) => compiled,
            None => {
                // Compiling is slow, so it is done outside the registry's lock.
                let compiled = Compiled::new(source.clone())?;
                IN_USE.get(&source, || compiled)
            }
        };
        compile_budget::charge_once(&compiled.source, compiled.units)?;
        Ok(Self(compiled))
    }

    /// The pattern for the texts that start with `start`. It costs no more than a copy of that, and so needs no budget.
    pub fn starting_with(start: &str, ignore_case: bool) -> Self {
        Self::fixed(start, ignore_case, None, "")
    }

    /// The pattern for a path in any letter case, and unless `is_exact` for all below it. It needs no budget either.
    pub fn path_in_any_case(path: &str, is_exact: bool) -> Self {
        let end = Expr::Assertion(Assertion::EndTextIgnoreTrailingNewlines { crlf: false });
        if is_exact {
            return Self::fixed(path, true, Some(end), "$");
        }
        let slash = Expr::LiteralBytes { bytes: b"/".into() };
        Self::fixed(path, true, Some(Expr::Alt(vec![slash, end])), "(?:/|$)")
    }

    fn fixed(start: &str, ignore_case: bool, end: Option<Expr>, end_text: &str) -> Self {
        let literal = Expr::Literal {
            val: start.into(),
            casei: ignore_case,
        };
        let parts = [Expr::Assertion(Assertion::StartText), literal].into_iter().chain(end);
        let program = compiler::compile(&Expr::Concat(parts.collect()), &mut { usize::MAX });
        Self(Arc::new(Compiled {
            source: Source {
                text: format!("^{}{end_text}", regex::escape(start)).into(),
                ignore_case,
            },
            // Fixed text always compiles.
            program: program.unwrap_or_else(|_| Program::giving_up()),
            names: Box::default(),
            lead: start.as_bytes().to_ascii_lowercase().into(),
            units: 0,
        }))
    }

    /// What every text that matches starts with, in lower case. It may be empty.
    pub fn lead(&self) -> &[u8] {
        &self.0.lead
    }

    pub fn is_match(&self, text: &[u8], budget: &MatchBudget) -> Result<bool, TooComplex> {
        Ok(matcher::search(&self.0.program, text, budget, |_| ())?.is_some())
    }

    pub fn groups(&self, text: &[u8], budget: &MatchBudget) -> Result<Option<Groups>, TooComplex> {
        let groups = matcher::search(&self.0.program, text, budget, |found| found.groups())?;
        // Callers copy the groups, and thousands of them can each span the whole text.
        let sizes = groups
            .iter()
            .flatten()
            .map(|group| group.as_ref().map_or(0, Range::len));
        budget.spend(sizes.map(|size| 16 + size).sum())?;
        Ok(groups)
    }

    pub fn has_groups(&self) -> bool {
        self.0.program.groups > 1
    }

    /// The named groups, with their numbers.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0.names.iter().map(|(number, name)| (*number, name.as_str()))
    }
}

impl Compiled {
    /// Compiles a pattern. One that fails is charged here for the work that it took.
    fn new(source: Source) -> Result<Self, Fault> {
        let mut allowance = MAX_PATTERN_UNITS - MIN_PATTERN_UNITS - source.text.len();
        let compiled = Self::within(source, &mut allowance);
        if compiled.is_err() {
            compile_budget::charge(MAX_PATTERN_UNITS - allowance)?;
        }
        compiled
    }

    fn within(source: Source, allowance: &mut usize) -> Result<Self, Fault> {
        let flags = if source.ignore_case { FLAG_CASEI } else { 0 };
        let tree = Expr::parse_tree_with_flags(&dialect::translate(&source.text), flags)
            .map_err(|error| Fault::Invalid(error.to_string()))?;
        let program = compiler::compile(&tree.expr, allowance)?;
        let mut names = Vec::new();
        for (name, numbers) in &tree.named_groups {
            names.extend(numbers.iter().map(|number| (*number, name.clone())));
        }
        names.sort();
        Ok(Self {
            source,
            program,
            names: names.into(),
            lead: shape::lead(&tree.expr).into(),
            units: MAX_PATTERN_UNITS - *allowance,
        })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.source == other.0.source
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
        let Source { text, ignore_case } = &self.0.source;
        write!(f, "~{} {text}", if *ignore_case { "*" } else { "" })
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

    pub fn any(matchers: &[Self], text: &[u8], budget: &MatchBudget) -> Result<bool, TooComplex> {
        for matcher in matchers {
            let matches = match matcher {
                Self::Exact(exact) => exact.as_bytes().eq_ignore_ascii_case(text),
                Self::Pattern(pattern) => !text.is_empty() && pattern.is_match(text, budget)?,
            };
            if matches {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
