//! Regular expressions in PCRE's dialect, over bytes, with bounded work.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use fancy_regex::{BytesMode, Regex, RegexBuilder};

pub const LONGEST_PATTERN: usize = 16 * 1024;
const BACKTRACK_LIMIT: usize = 100_000;
const COMPILED_SIZE_LIMIT: usize = 2 * 1024 * 1024;

#[derive(Clone)]
pub struct Pattern {
    regex: Arc<Regex>,
    ignore_case: bool,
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
        let regex = RegexBuilder::new(&from_pcre(source))
            .bytes_mode(BytesMode::Ascii)
            .case_insensitive(ignore_case)
            .backtrack_limit(BACKTRACK_LIMIT)
            .delegate_size_limit(COMPILED_SIZE_LIMIT)
            .build()
            .map_err(|error| format!("{source:?} is not a regular expression: {error}"))?;
        Ok(Self { regex: Arc::new(regex), ignore_case })
    }

    pub fn is_match(&self, text: &[u8]) -> Result<bool, TooComplex> {
        self.regex.is_match(text).map_err(|_| TooComplex)
    }

    pub fn groups(&self, text: &[u8]) -> Result<Option<Groups>, TooComplex> {
        let Some(found) = self.regex.captures(text).map_err(|_| TooComplex)? else { return Ok(None) };
        Ok(Some((0..found.len()).map(|index| found.get(index).map(|group| group.start()..group.end())).collect()))
    }

    pub fn has_groups(&self) -> bool {
        self.regex.captures_len() > 1
    }

    /// The named groups, with their numbers.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.regex.capture_names().enumerate().filter_map(|(index, name)| Some((index, name?)))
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
        write!(f, "~{} {}", if self.ignore_case { "*" } else { "" }, self.regex.as_str())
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
    fn runaway_backtracking_is_an_error_and_not_a_miss() {
        let pattern = Pattern::new(r"^((a|aa)+)+(?!x)\1b$", false).unwrap();
        assert_eq!(pattern.is_match(format!("{}cb", "a".repeat(64)).as_bytes()), Err(TooComplex));
    }
}
