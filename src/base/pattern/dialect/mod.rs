//! Rewrites what PCRE reads otherwise than fancy-regex, the parser, does. The rest is copied, faults included, for the
//! parser to judge. nginx never turns on PCRE's UTF mode, so a character is a byte.

mod classes;
mod escapes;

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// A lookahead that always holds.
const ALWAYS: &str = r"(?!\b\B)";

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
    flags: Flags,
    /// Between `\Q` and `\E`.
    is_quoting: bool,
    /// For each open parenthesis, the flags outside it.
    open: Vec<Flags>,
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
static CONDITION: Token = token!(r"\(\?\((?:(DEFINE|[-+]?\d+|<\w+>|'\w+')|(\w+))\)");
static CALL: Token = token!(r"\(\?(?:R|([-+]?\d+)|&(\w+))\)");

pub fn translate(source: &str) -> String {
    let mut translator = Translator {
        rest: source.as_bytes(),
        ..Translator::default()
    };
    while let Some(first) = translator.skip_filler() {
        translator.item(first);
    }
    translator.out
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
            // Under `(?U)` the parser makes even a possessive one lazy.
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
            b'$' if !self.flags.multiline => self.out.push_str(r"\Z"),
            _ => self.out.push(first.into()),
        }
    }

    fn open_group(&mut self) {
        let outside = self.flags;
        // A comment that has an end was skipped. Looking for that end again from each later `(?#` would be quadratic.
        if self.eat("(?#") {
            self.out.push_str("(?#");
            self.rest = &[];
            return;
        }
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
            // The parser would take a bare name for text to match.
            match part(&condition, 2) {
                "" => self.out.push_str(part(&condition, 0)),
                name => self.out.push_str(&format!("(?(<{name}>)")),
            }
            // With nothing in its branches, the parser would fail where the condition is false.
            self.out.push_str(ALWAYS);
            return;
        }
        if self.peek(&CAPTURE).is_some() {
            self.groups += 1;
        }
        self.next();
        self.out.push('(');
    }

    /// The parser is told of all but `x`, which is applied here.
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
        self.flags = self.open.pop().unwrap_or(self.flags);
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
        // Most looks fail, and this way they allocate nothing.
        let token = token.as_ref().filter(|token| token.is_match(self.rest))?;
        token.captures(self.rest)
    }

    fn take(&mut self, token: &Token) -> Option<Captures<'a>> {
        let found = self.peek(token)?;
        self.rest = &self.rest[found[0].len()..];
        Some(found)
    }
}
