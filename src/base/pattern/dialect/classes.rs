//! `[...]`. To the parser `[`, `&&`, `--` and `~~` are operators in there, so punctuation is written as codes.

use super::escapes::Bytes;
use super::{Token, Translator, literal, part, token};

static POSIX_CLASS: Token = token!(r"\[:\^?[a-z]+:\]");

impl Translator<'_> {
    /// What follows the `[`.
    pub(super) fn class(&mut self) {
        for (spelling, boundary) in [("[:<:]]", r"\<"), ("[:>:]]", r"\>")] {
            if self.eat(spelling) {
                self.out.push_str(boundary);
                return;
            }
        }
        let opening = if self.eat_in_class("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        // The first member may be a `]`.
        while let Some(member) = self.member() {
            match member {
                Bytes::Set(set) => self.out.push_str(&set),
                Bytes::One(first) => self.range_from(&first),
            }
            if self.eat_in_class("]") {
                self.out.push(']');
                return;
            }
        }
    }

    /// A hyphen makes a range only between two single bytes: in `[\w-.]` and `[a-]` it is a member.
    fn range_from(&mut self, first: &str) {
        self.out.push_str(first);
        if !self.eat_in_class("-") {
            return;
        }
        self.skip_class_filler();
        let is_last = !self.is_quoting && self.rest.starts_with(b"]");
        let range_end = if is_last { None } else { self.member() };
        match range_end {
            Some(Bytes::One(last)) => self.out.push_str(&format!("-{last}")),
            Some(Bytes::Set(set)) => self.out.push_str(&format!(r"\-{set}")),
            None => self.out.push_str(r"\-"),
        }
    }

    fn member(&mut self) -> Option<Bytes> {
        self.skip_class_filler();
        if !self.is_quoting
            && let Some(class) = self.take(&POSIX_CLASS)
        {
            return Some(Bytes::Set(part(&class, 0).into()));
        }
        Some(match self.next()? {
            b'\\' if !self.is_quoting => self.escaped_bytes(),
            byte if byte.is_ascii_alphanumeric() => Bytes::One(char::from(byte).into()),
            byte => Bytes::One(literal(byte)),
        })
    }

    /// Takes a character that has a meaning in a class, unless it is quoted.
    fn eat_in_class(&mut self, text: &str) -> bool {
        self.skip_class_filler();
        !self.is_quoting && self.eat(text)
    }

    fn skip_class_filler(&mut self) {
        self.skip_quote_marks();
        while self.flags.extended_classes && !self.is_quoting && (self.eat(" ") || self.eat("\t")) {
            self.skip_quote_marks();
        }
    }
}
