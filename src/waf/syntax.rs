//! A snippet of ModSecurity's language as a list of directives.

use std::iter::Peekable;
use std::str::Chars;

pub const LARGEST: usize = 256 << 10;

#[derive(Debug, PartialEq)]
pub struct Directive {
    pub line: usize,
    pub name: String,
    /// As they are written, with their quotes.
    pub args: Vec<String>,
}

impl Directive {
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    pub fn text(&self) -> String {
        format!("{} {}\n", self.name, self.args.join(" "))
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> String {
        format!("line {}: {}: {cause}", self.line, self.name)
    }
}

/// ingress-nginx puts a snippet between single quotes, so nginx reads its escapes before ModSecurity sees it.
pub fn unescape(snippet: &str) -> String {
    let (mut text, mut chars) = (String::new(), snippet.chars().peekable());
    while let Some(char) = chars.next() {
        text.push(match chars.next_if(|next| char == '\\' && "'\"\\trn".contains(*next)) {
            Some('t') => '\t',
            Some('r') => '\r',
            Some('n') => '\n',
            escaped => escaped.unwrap_or(char),
        });
    }
    text
}

pub fn parse(text: &str) -> Result<Vec<Directive>, String> {
    if text.len() > LARGEST {
        return Err(format!("it has {} bytes, and the limit is {LARGEST}", text.len()));
    }
    let text = text.replace("\r\n", "\n");
    let mut scanner = Scanner { chars: text.chars().peekable(), line: 1 };
    let mut directives = Vec::new();
    while scanner.chars.peek().is_some() {
        let line = scanner.line;
        let words = scanner.words().ok_or_else(|| format!("line {line}: a quote is not closed"))?;
        let mut words = words.into_iter().peekable();
        while let Some(name) = words.next() {
            let mut args = Vec::from_iter(words.next());
            args.extend(std::iter::from_fn(|| words.next_if(|word| !begins_directive(word))));
            directives.push(Directive { line, name, args });
        }
    }
    Ok(directives)
}

/// YAML's folding puts several directives on one line, and the engine takes them so.
fn begins_directive(word: &str) -> bool {
    let is_name = |rest: &str| rest.starts_with(char::is_uppercase) && rest.bytes().all(|b| b.is_ascii_alphanumeric());
    word == "Include" || word.strip_prefix("Sec").is_some_and(is_name)
}

struct Scanner<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
}

impl Scanner<'_> {
    fn next(&mut self) -> Option<char> {
        self.chars.next().inspect(|char| self.line += usize::from(*char == '\n'))
    }

    /// After a backslash: whether it joins the next line to this one.
    fn continues(&mut self) -> bool {
        self.chars.peek() == Some(&'\n') && self.next().is_some()
    }

    /// Those of one line and its continuations.
    fn words(&mut self) -> Option<Vec<String>> {
        let (mut words, mut word) = (Vec::new(), String::new());
        while let Some(char) = self.next().filter(|char| *char != '\n') {
            match char {
                '#' if word.is_empty() => return Some(self.skip_comment(words)),
                '"' if word.is_empty() => words.push(self.quoted()?),
                _ if char.is_ascii_whitespace() || (char == '\\' && self.continues()) => {
                    words.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
                }
                _ => word.push(char),
            }
        }
        words.extend((!word.is_empty()).then_some(word));
        Some(words)
    }

    /// A rule that is commented out takes its continuations with it.
    fn skip_comment(&mut self, words: Vec<String>) -> Vec<String> {
        let mut comment = String::new();
        while let Some(char) = self.next() {
            let is_rule = || comment.trim_start().starts_with("Sec");
            if char == '\n' && !(comment.ends_with('\\') && is_rule()) {
                break;
            }
            comment.push(char);
        }
        words
    }

    fn quoted(&mut self) -> Option<String> {
        let mut word = String::from('"');
        loop {
            match self.next()? {
                '"' => return Some(word + "\""),
                '\\' if self.continues() => while self.chars.next_if(|char| matches!(char, ' ' | '\t')).is_some() {},
                '\\' => word.extend(['\\', self.next()?]),
                char => word.push(char),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_continued_lines_and_leaves_out_comments() {
        let text = "# a \"note\r\n#SecRule A \\\n \"b\"\n\n  SecRule ARGS \"@rx a\\\"b #\" \\\r\n  \"id:1,\\\n    deny\" # why\n";
        let [rule] = &parse(text).unwrap()[..] else { panic!() };
        assert_eq!((rule.line, &*rule.text()), (5, "SecRule ARGS \"@rx a\\\"b #\" \"id:1,deny\"\n"));
        assert_eq!(parse("\nSecAction \"id:1").unwrap_err(), "line 2: a quote is not closed");
    }

    #[test]
    fn splits_a_folded_line() {
        let text = r#"SecMarker SecEnd SecRuleRemoveByTag a Security Include b SecAction "a SecRule""#;
        let lines: Vec<_> = parse(text).unwrap().iter().map(Directive::text).collect();
        assert_eq!(
            lines.concat(),
            "SecMarker SecEnd\nSecRuleRemoveByTag a Security\nInclude b\nSecAction \"a SecRule\"\n"
        );
    }

    #[test]
    fn reads_the_escapes_that_nginx_does() {
        assert_eq!(unescape(r#"msg:\'a\' \"\\. \. \t"#), "msg:'a' \"\\. \\. \t");
    }
}
