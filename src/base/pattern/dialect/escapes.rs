//! What follows a backslash.

use super::{Token, Translator, literal, part, token};

static NUMBER: Token = token!(r"[1-9]\d*");
static REFERENCE: Token = token!(r"[gk]\{([-+]?\w+)\}|g([-+]?\d+)");
static CODE: Token = token!(r"([0-7]{1,3})|o\{([0-7]+)\}|x\{([[:xdigit:]]+)\}|x([[:xdigit:]]{0,2})");
static CONTROL: Token = token!(r"c([ -~])");
static SHORTHAND: Token = token!(r"[dDsSwW]|[pP](?:\{[ -z|]*\}|\w)");

/// What an escape or a member of a class stands for, in the parser's spelling.
pub(super) enum Bytes {
    One(String),
    Set(String),
}

impl Translator<'_> {
    /// Outside a class.
    pub(super) fn escape(&mut self) {
        if let Some(group) = self.backreference() {
            self.out.push_str(&format!(r"\k<{group}>"));
        } else if self.eat("R") {
            self.out.push_str(r"(?>\r\n|[\n-\r\x85])");
        } else {
            let (Bytes::One(text) | Bytes::Set(text)) = self.escaped_bytes();
            self.out.push_str(&text);
        }
    }

    fn backreference(&mut self) -> Option<String> {
        if let Some(found) = self.take(&REFERENCE) {
            return Some([part(&found, 1), part(&found, 2)].concat());
        }
        // From 10 on it is an octal code, unless that many groups came before or it cannot be one.
        let digits = part(&self.peek(&NUMBER)?, 0);
        let is_group = digits
            .parse()
            .is_ok_and(|number: usize| number < 10 || number <= self.groups);
        if !is_group && !digits.starts_with(['8', '9']) {
            return None;
        }
        self.eat(digits);
        Some(digits.into())
    }

    /// In a class or outside.
    pub(super) fn escaped_bytes(&mut self) -> Bytes {
        if let Some(found) = self.take(&CODE) {
            let radix = if found[0].starts_with(b"x") { 16 } else { 8 };
            let digits: String = (1..=4).map(|index| part(&found, index)).collect();
            let code = u8::from_str_radix(&format!("0{digits}"), radix);
            return Bytes::One(code.map_or_else(|_| format!(r"\{}", part(&found, 0)), literal));
        }
        if let Some(found) = self.take(&CONTROL) {
            return Bytes::One(literal(found[1][0].to_ascii_uppercase() ^ 0x40));
        }
        if let Some(found) = self.take(&SHORTHAND) {
            return Bytes::Set(format!(r"\{}", part(&found, 0)));
        }
        match self.next() {
            Some(b'h') => Bytes::Set(r"[\t\x20\xA0]".into()),
            Some(b'H') => Bytes::Set(r"[^\t\x20\xA0]".into()),
            Some(b'v') => Bytes::Set(r"[\n-\r\x85]".into()),
            Some(b'V') => Bytes::Set(r"[^\n-\r\x85]".into()),
            Some(letter) if letter.is_ascii_alphabetic() => Bytes::One(format!(r"\{}", char::from(letter))),
            // Among them `\<` and `\>`, which are word boundaries to the parser.
            Some(other) => Bytes::One(literal(other)),
            None => Bytes::One(r"\".into()),
        }
    }
}
