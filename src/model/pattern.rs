//! Regular expressions in PCRE's dialect, over bytes, with bounded work.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use fancy_regex::{Assertion, BytesMode, Expr, Regex, RegexBuilder};
use parking_lot::Mutex;

pub const LONGEST_PATTERN: usize = 16 * 1024;
const BACKTRACK_LIMIT: usize = 100_000;
const COMPILED_SIZE_LIMIT: usize = 2 * 1024 * 1024;

/// The patterns in use. Many Ingresses have the same one, and a host that is compiled again asks for all of its own.
static IN_USE: LazyLock<Mutex<BySource>> = LazyLock::new(Mutex::default);

type BySource = HashMap<(String, bool), Weak<Compiled>>;

#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

struct Compiled {
    regex: Regex,
    ignore_case: bool,
    lead: OnceLock<Vec<u8>>,
}

/// The match was given up. This must fail the request: taking it for "no match" could skip a guard.
#[derive(Debug, PartialEq)]
pub struct TooComplex;

/// The span of each group, starting with the whole match.
pub type Groups = Vec<Option<Range<usize>>>;

impl Pattern {
    pub fn new(source: &str, ignore_case: bool) -> Result<Self, String> {
        if source.len() > LONGEST_PATTERN {
            return Err(format!("a regular expression may have {LONGEST_PATTERN} bytes at most"));
        }
        let key = (source.to_owned(), ignore_case);
        if let Some(compiled) = IN_USE.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(Self(compiled));
        }
        let regex = RegexBuilder::new(&from_pcre(source))
            .bytes_mode(BytesMode::Ascii)
            .case_insensitive(ignore_case)
            .backtrack_limit(BACKTRACK_LIMIT)
            .delegate_size_limit(COMPILED_SIZE_LIMIT)
            .build()
            .map_err(|error| format!("{source:?} is not a regular expression: {error}"))?;
        let compiled = Arc::new(Compiled { regex, ignore_case, lead: OnceLock::new() });
        let mut in_use = IN_USE.lock();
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
        self.0.lead.get_or_init(|| {
            let mut lead = Vec::new();
            if let Ok(Expr::Concat(parts)) = Expr::parse_tree(self.0.regex.as_str()).map(|tree| tree.expr)
                && let [Expr::Assertion(Assertion::StartText), rest @ ..] = &parts[..]
            {
                rest.iter().all(|part| extend_lead(part, &mut lead));
            }
            lead
        })
    }

    pub fn is_match(&self, text: &[u8]) -> Result<bool, TooComplex> {
        self.0.regex.is_match(text).map_err(|_| TooComplex)
    }

    pub fn groups(&self, text: &[u8]) -> Result<Option<Groups>, TooComplex> {
        let Some(found) = self.0.regex.captures(text).map_err(|_| TooComplex)? else { return Ok(None) };
        Ok(Some((0..found.len()).map(|index| found.get(index).map(|group| group.start()..group.end())).collect()))
    }

    pub fn has_groups(&self) -> bool {
        self.0.regex.captures_len() > 1
    }

    /// The named groups, with their numbers.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0.regex.capture_names().enumerate().filter_map(|(index, name)| Some((index, name?)))
    }
}

/// Returns whether all of `expr` was fixed text, so that the lead goes on after it.
fn extend_lead(expr: &Expr, lead: &mut Vec<u8>) -> bool {
    match expr {
        Expr::Literal { val, .. } if val.is_ascii() => {
            lead.extend(val.bytes().map(|byte| byte.to_ascii_lowercase()));
            true
        }
        Expr::Group(inner) => extend_lead(inner, lead),
        Expr::Concat(parts) => parts.iter().all(|part| extend_lead(part, lead)),
        Expr::Assertion(_) | Expr::LookAround(..) => true,
        _ => false,
    }
}

/// Rewrites what PCRE reads otherwise than the engine does.
fn from_pcre(source: &str) -> String {
    let mut out = String::with_capacity(source.len());
    let mut rest = source;
    let mut in_class = false;
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match first {
            '\\' => rest = translate_escape(rest, in_class, &mut out),
            '[' if !in_class => {
                in_class = true;
                out.push('[');
                for (lead, written) in [("^", "^"), ("]", r"\]")] {
                    if let Some(after) = rest.strip_prefix(lead) {
                        out.push_str(written);
                        rest = after;
                    }
                }
            }
            '[' => match rest.strip_prefix(':').and(rest.find(":]")) {
                Some(end) => {
                    out.push('[');
                    out.push_str(&rest[..end + 2]);
                    rest = &rest[end + 2..];
                }
                None => out.push_str(r"\["),
            },
            ']' if in_class => {
                in_class = false;
                out.push(']');
            }
            // Doubled, these are set operations to the engine.
            '&' | '~' if in_class => out.extend(['\\', first]),
            // PCRE's `$` also matches before a final newline, which `%0A` can put in a path.
            '$' if !in_class && rest.is_empty() => out.push_str(r"\n?$"),
            _ if !first.is_ascii() => {
                first.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| out.push_str(&format!(r"\x{byte:02X}")));
            }
            _ => out.push(first),
        }
    }
    out
}

/// Writes the escape whose backslash came before `rest`, and returns what follows it.
fn translate_escape<'a>(rest: &'a str, in_class: bool, out: &mut String) -> &'a str {
    let Some(escaped) = rest.chars().next().filter(char::is_ascii) else {
        out.extend(rest.is_empty().then_some('\\'));
        return rest;
    };
    let after = &rest[1..];
    match escaped {
        'Q' => {
            let (literal, after) = after.split_once(r"\E").unwrap_or((after, ""));
            out.push_str(&regex::escape(literal));
            return after;
        }
        'h' => out.push_str(if in_class { r" \t" } else { r"[ \t]" }),
        'H' => out.push_str(r"[^ \t]"),
        // Word boundaries to the engine, plain characters to PCRE.
        '<' | '>' => out.push(escaped),
        _ => out.extend(['\\', escaped]),
    }
    // `[\w-.]` has a plain hyphen in PCRE, and is a broken range to the engine.
    match after.strip_prefix('-').filter(|_| in_class && "wWdDsS".contains(escaped)) {
        Some(after) => {
            out.push_str(r"\-");
            after
        }
        None => after,
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "~{} {}", if self.0.ignore_case { "*" } else { "" }, self.0.regex.as_str())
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
        let unquoted = ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_dialect_of_pcre() {
        for (source, text, matches) in [
            (r"^/(?!api)(.*)", "/api", false),
            (r"^/(?!api)(.*)", "/home", true),
            (r"^a\hb", "a b", true),
            (r"^[\w-.]+$", "a-b.c", true),
            (r"^[][]+$", "[]", true),
            (r"^[[:digit:]&&]+$", "1&", true),
            (r"^\Qa.b\E$", "axb", false),
            (r"^/a\/b\<", "/a/b<", true),
            (r"^/caf..$", "/café", true),
            (r"^/café$", "/café", true),
            (r"\.php$", "/a.php\n", true),
            (r"^/a{b}", "/a{b}", true),
            (r"^/(?<first>a)(?P<second>b)", "/ab", true),
            (r"^/a\-b\_c", "/a-b_c", true),
        ] {
            assert_eq!(Pattern::new(source, false).unwrap().is_match(text.as_bytes()), Ok(matches), "{source}");
        }
    }

    #[test]
    fn a_lead_is_the_fixed_text_after_the_anchor() {
        for (source, lead) in [
            (r"^/API/v1(/|$)(.*)", "/api/v1"),
            (r"^/(shop)/(?!admin)cart\.js?", "/shop/cart.j"),
            (r"^/a|/b", ""),
            (r"/a", ""),
            (r"(?m)^/a", ""),
        ] {
            assert_eq!(Pattern::new(source, false).unwrap().lead(), lead.as_bytes(), "{source}");
        }
    }

    #[test]
    fn a_pattern_is_compiled_once_and_freed_with_its_last_user() {
        let [first, second, other] = [true, true, false].map(|flag| Pattern::new("^/shared", flag).unwrap());
        assert!(Arc::ptr_eq(&first.0, &second.0) && !Arc::ptr_eq(&first.0, &other.0));
        let watcher = Arc::downgrade(&first.0);
        drop((first, second));
        assert_eq!(watcher.strong_count(), 0);
    }

    #[test]
    fn runaway_backtracking_is_an_error_and_not_a_miss() {
        let pattern = Pattern::new(r"^((a|aa)+)+(?!x)\1b$", false).unwrap();
        assert_eq!(pattern.is_match(format!("{}cb", "a".repeat(64)).as_bytes()), Err(TooComplex));
    }
}
