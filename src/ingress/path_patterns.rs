//! The regexes of an Ingress's paths. They are compiled while it is read, so that they count against its budget.

use super::rules::{PathRule, Rules};
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::base::pattern::{Fault, Pattern};
use crate::families::reader::Reader;
use crate::settings::Settings;
use crate::settings::table::routing::{REWRITE_TARGET, USE_REGEX};

/// The characters with which a path is more than one byte after another, if it is read as a regex.
const OPERATORS: [char; 11] = ['\\', '(', ')', '[', ']', '{', '}', '*', '+', '?', '|'];

/// Compiles the pattern by which a path matches on a host that has a regex.
pub fn location_pattern(path: &str) -> Result<Pattern, Fault> {
    Pattern::compile(&format!("^{path}"), true)
}

/// Compiles each path that is a regex, and each that would be a costly one if a neighbour made it so.
pub(super) fn compile(rules: &mut Rules, reader: &mut Reader<'_>) {
    for rule in paths(rules) {
        let is_regex = is_regex(&rule.path, reader.settings);
        if !is_regex && !rule.path.contains(OPERATORS) {
            continue;
        }
        let compiled = location_pattern(&rule.path);
        reader.findings.check_budget(|| rule.field());
        rule.pattern = match compiled {
            Ok(pattern) => Some(pattern),
            Err(_) if !is_regex => Some(Pattern::starting_with(&rule.path, true)),
            Err(fault) => {
                let cause = fault.describe(&format!("^{}", rule.path));
                let refusal = Diagnostic::new(
                    Severity::Refuses,
                    Code::InvalidValue,
                    "spec.rules",
                    cause,
                    "correct the path",
                );
                reader.findings.add(refusal);
                match fault {
                    Fault::Invalid(_) => None,
                    Fault::TooLong | Fault::TooLarge | Fault::OverBudget => Some(covering(&rule.path)),
                }
            }
        };
    }
}

/// Frees the patterns of an Ingress that is over its budget. What is left is only good for its fences.
pub(super) fn reduce_to_fences(rules: &mut Rules) {
    for rule in paths(rules).filter(|rule| rule.pattern.is_some()) {
        rule.pattern = Some(covering(&rule.path));
    }
}

fn paths(rules: &mut Rules) -> impl Iterator<Item = &mut PathRule> {
    rules.hosts.iter_mut().flat_map(|host| &mut host.paths)
}

fn is_regex(path: &str, settings: Settings<'_>) -> bool {
    settings.value(&USE_REGEX) || settings.get(&REWRITE_TARGET).is_some_and(|target| target != path)
}

/// A pattern that matches at least all that the regex `path` would, without compiling that: its fixed start.
pub(super) fn covering(path: &str) -> Pattern {
    if may_have_other_starts(path) {
        return Pattern::starting_with("", true);
    }
    let end = path.find(|each| OPERATORS.contains(&each) || ".^$".contains(each));
    let (start, rest) = path.split_at(end.unwrap_or(path.len()));
    // A quantifier may make the last character optional, even from behind a comment, a flag or `\E`.
    let is_last_optional = rest.starts_with(['*', '?', '{', '\\']) || rest.starts_with("(?");
    let cut = start.floor_char_boundary(start.len().saturating_sub(usize::from(is_last_optional)));
    Pattern::starting_with(&start[..cut], true)
}

/// Whether the regex may have a `|` outside all parentheses.
fn may_have_other_starts(path: &str) -> bool {
    let Some((before_last_bar, _)) = path.rsplit_once('|') else {
        return false;
    };
    let mut depth = 0;
    for byte in before_last_bar.bytes() {
        match byte {
            b'(' => depth += 1,
            b')' => depth -= 1,
            // After these, a parenthesis may be text.
            b'\\' | b'[' | b'#' => return true,
            b'|' if depth <= 0 => return true,
            _ => {}
        }
        if depth < 0 {
            return true;
        }
    }
    depth == 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::pattern::MatchBudget;

    #[test]
    fn a_cover_is_the_fixed_start() {
        for (path, start) in [
            ("/Api(/|$)(.*)", "/api"),
            ("/a/bc?", "/a/b"),
            ("/a|/b", ""),
            ("/a", "/a"),
        ] {
            assert_eq!(covering(path).lead(), start.as_bytes(), "{path}");
        }
    }

    #[test]
    fn a_cover_matches_all_that_its_regex_does() {
        const SYNTAX: [&str; 22] = [
            "/", "a", "a", "B", "é", ".", "?", "*", "+", "{0}", "|", "|", "(", ")", "(a|b)", r"\(", "[(]", "(?#)",
            "(?#(", r"\E", "(?x) ", "$",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut join = |pieces: &[&str]| {
            let chosen = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]);
            format!("/{}", String::from_iter(chosen))
        };
        for _ in 0..5000 {
            let path = join(&SYNTAX);
            let Ok(pattern) = location_pattern(&path) else { continue };
            for text in (0..20).map(|_| join(&["/", "a", "b", "é", "("])) {
                let matches = |pattern: &Pattern| pattern.is_match(text.as_bytes(), &MatchBudget::default()).unwrap();
                assert!(!matches(&pattern) || matches(&covering(&path)), "{path} on {text}");
            }
        }
    }
}
