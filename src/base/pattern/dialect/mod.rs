//! Rewrites what PCRE reads otherwise than fancy-regex, the engine, does. The rest is copied, faults included, for the
//! engine to judge. nginx never turns on PCRE's UTF mode, so a character is a byte.

mod classes;
mod escapes;

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// A lookahead that always holds. It keeps the engine's automaton out of the group that it is in.
const BACKTRACK: &str = r"(?!\b\B)";

/// What to spell out in full. Each takes a pattern from the engine's automaton to its backtracking.
#[derive(Clone, Copy, Default)]
pub struct Exactness {
    /// `$` and `\Z` also match before a final newline, which `%0A` can put in a path. `(?m)^` does not match after it.
    pub final_newline: bool,
    /// A loop such as `(a*)*` ends with a round that matches nothing.
    pub empty_rounds: bool,
}

pub struct Translation {
    pub text: String,
    /// Whether [`Exactness::final_newline`] makes a difference.
    pub minds_final_newline: bool,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    multiline: bool,
    ungreedy: bool,
    /// `x`: white space and `#` comments mean nothing outside a class.
    extended: bool,
    /// `xx`: nor do blanks inside one.
    extended_classes: bool,
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a [u8],
    out: String,
    exactness: Exactness,
    minds_final_newline: bool,
    flags: Flags,
    /// Between `\Q` and `\E`.
    is_quoting: bool,
    /// For each open parenthesis, where it is in `out` and the flags outside it.
    open: Vec<(usize, Flags)>,
    /// The capturing groups so far.
    groups: usize,
}

/// A piece of syntax.
type Token = LazyLock<Option<Regex>>;

macro_rules! token {
    ($pattern:literal) => {
        std::sync::LazyLock::new(|| regex::bytes::Regex::new(concat!("(?s-u)^(?:", $pattern, ")")).ok())
    };
}
use token;

static COMMENT: Token = token!(r"\(\?#[^)]*\)");
static SPACE_OR_LINE_COMMENT: Token = token!(r"[\s\x85]+|#[^\n]*");
static QUANTIFIER: Token = token!(r"[*+?]|\{(?:\d+,?\d*|,\d+)\}");
static FLAGS: Token = token!(r"\(\?([imsxU]*)(?:-([imsxU]*))?([:)])");
static CAPTURE: Token = token!(r"\((?:[^?*]|\?(?:P?<[^=!]|'))");
static LOOKBEHIND: Token = token!(r"\(\?<[=!]");
static CONDITION: Token = token!(r"\(\?\((?:(DEFINE|[-+]?\d+|<\w+>|'\w+')|(\w+))\)");
static CALL: Token = token!(r"\(\?(?:R|([-+]?\d+)|&(\w+))\)");

pub fn translate(source: &str, exactness: Exactness) -> Translation {
    let mut translator = Translator {
        rest: source.as_bytes(),
        exactness,
        ..Translator::default()
    };
    while let Some(first) = translator.skip_filler() {
        translator.item(first);
    }
    Translation {
        text: translator.out,
        minds_final_newline: translator.minds_final_newline,
    }
}

/// A group of a token, or nothing.
fn part<'a>(found: &Captures<'a>, index: usize) -> &'a str {
    found
        .get(index)
        .and_then(|part| str::from_utf8(part.as_bytes()).ok())
        .unwrap_or_default()
}

fn literal(byte: u8) -> String {
    format!(r"\x{byte:02X}")
}

impl<'a> Translator<'a> {
    fn item(&mut self, first: u8) {
        if self.is_quoting || !first.is_ascii() {
            self.next();
            self.out.push_str(&literal(first));
            return;
        }
        if first == b'(' {
            self.open_group();
            return;
        }
        if let Some(quantifier) = self.take(&QUANTIFIER) {
            self.out.push_str(part(&quantifier, 0));
            // Under `(?U)` the engine makes even a possessive one lazy.
            if self.flags.ungreedy && self.skip_filler() == Some(b'+') && !self.is_quoting {
                self.out.push('?');
            }
            return;
        }
        self.next();
        match first {
            b')' => self.close_group(),
            b'[' => self.class(),
            b'\\' => self.escape(),
            b'{' => self.out.push_str(&literal(first)),
            b'$' if !self.flags.multiline => self.end_of_text(),
            b'^' if self.flags.multiline => self.near_final_newline("^", r"(?:\A|^(?!\z))"),
            _ => self.out.push(first.into()),
        }
    }

    fn end_of_text(&mut self) {
        // The engine keeps to its automaton for a lookahead that ends the pattern, but will not repeat one.
        self.near_final_newline(
            r"\z",
            if self.rest.is_empty() {
                r"(?=\n?\z)"
            } else {
                r"(?:\z|(?=\n\z))"
            },
        );
    }

    fn near_final_newline(&mut self, plain: &str, exact: &str) {
        self.minds_final_newline = true;
        self.out
            .push_str(if self.exactness.final_newline { exact } else { plain });
    }

    fn open_group(&mut self) {
        let outside = (self.out.len(), self.flags);
        if let Some(call) = self.take(&CALL) {
            let group = [part(&call, 1), part(&call, 2)]
                .into_iter()
                .find(|group| !group.is_empty());
            self.out.push_str(&format!(r"\g<{}>", group.unwrap_or("0")));
            return;
        }
        if let Some(found) = self.take(&FLAGS) {
            let has_body = part(&found, 3) == ":";
            if has_body {
                self.open.push(outside);
            }
            self.set_flags(part(&found, 1), part(&found, 2), has_body);
            return;
        }
        self.open.push(outside);
        if let Some(condition) = self.take(&CONDITION) {
            // The engine would take a bare name for text to match.
            match part(&condition, 2) {
                "" => self.out.push_str(part(&condition, 0)),
                name => self.out.push_str(&format!("(?(<{name}>)")),
            }
            // With nothing in its branches, the engine would fail where the condition is false.
            self.out.push_str(BACKTRACK);
            return;
        }
        if let Some(lookbehind) = self.take(&LOOKBEHIND) {
            // The automaton misses an empty branch, as in `(?<=^|/)`, before a byte that would continue UTF-8.
            self.out.extend([part(&lookbehind, 0), BACKTRACK]);
            return;
        }
        if self.peek(&CAPTURE).is_some() {
            self.groups += 1;
        }
        self.next();
        self.out.push('(');
    }

    /// The engine is told of all but `x`, which is applied here.
    fn set_flags(&mut self, on: &str, off: &str, has_body: bool) {
        for (letters, is_on) in [(on, true), (off, false)] {
            if letters.contains('m') {
                self.flags.multiline = is_on;
            }
            if letters.contains('U') {
                self.flags.ungreedy = is_on;
            }
            if letters.contains('x') {
                self.flags.extended = is_on;
                self.flags.extended_classes = is_on && letters.contains("xx");
            }
        }
        let letters = format!("{on}-{off}").replace('x', "");
        match letters.trim_end_matches('-') {
            letters if has_body => self.out.push_str(&format!("(?{letters}:")),
            "" => {}
            letters => self.out.push_str(&format!("(?{letters})")),
        }
    }

    fn close_group(&mut self) {
        self.out.push(')');
        let Some((start, flags)) = self.open.pop() else { return };
        self.flags = flags;
        if self.exactness.empty_rounds && matches!(self.skip_filler(), Some(b'*' | b'+' | b'{')) {
            self.out.insert_str(start, &format!("(?:{BACKTRACK}"));
            self.out.push(')');
        }
    }

    /// Passes over what matches nothing, and returns the byte after it.
    fn skip_filler(&mut self) -> Option<u8> {
        loop {
            self.skip_quote_marks();
            let skipped = !self.is_quoting
                && (self.take(&COMMENT).is_some()
                    || self.flags.extended && self.take(&SPACE_OR_LINE_COMMENT).is_some());
            if !skipped {
                return self.rest.first().copied();
            }
        }
    }

    fn skip_quote_marks(&mut self) {
        loop {
            if self.eat(r"\E") {
                self.is_quoting = false;
            } else if !self.is_quoting && self.eat(r"\Q") {
                self.is_quoting = true;
            } else {
                return;
            }
        }
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text.as_bytes()) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn peek(&self, token: &Token) -> Option<Captures<'a>> {
        token.as_ref()?.captures(self.rest)
    }

    fn take(&mut self, token: &Token) -> Option<Captures<'a>> {
        let found = self.peek(token)?;
        self.rest = &self.rest[found[0].len()..];
        Some(found)
    }
}
