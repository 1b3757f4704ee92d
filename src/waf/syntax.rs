//! A snippet of ModSecurity's language as a list of directives.

use std::iter::Peekable;
use std::str::Chars;

/// The most bytes in a snippet.
pub const MAX_SIZE: usize = 256 << 10;

/// One directive, with the line on which it begins.
#[derive(Debug, PartialEq)]
pub struct Directive {
    pub line: usize,
    pub name: String,
    /// The arguments as they are written, with their quotes.
    pub args: Vec<String>,
}

impl Directive {
    /// Whether the directive has this name, in any letter case.
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// Writes the directive as one line for the engine.
    pub fn text(&self) -> String {
        format!("{} {}\n", self.name, self.args.join(" "))
    }

    /// Formats an error with the directive's line and name.
    pub fn fault(&self, cause: impl std::fmt::Display) -> String {
        format!("line {}: {}: {cause}", self.line, self.name)
    }
}

/// Resolves nginx's escapes. ingress-nginx puts a snippet between single quotes, so nginx reads its escapes before
/// ModSecurity sees it.
pub fn unescape(snippet: &str) -> String {
    let mut text = String::new();
    let mut chars = snippet.chars().peekable();
    while let Some(char) = chars.next() {
        if char != '\\' {
            text.push(char);
            continue;
        }
        text.push(match chars.next_if(|next| "'\"\\trn".contains(*next)) {
            Some('t') => '\t',
            Some('r') => '\r',
            Some('n') => '\n',
            Some(escaped) => escaped,
            None => '\\',
        });
    }
    text
}

/// Splits text into directives. It joins continued lines and drops comments.
pub fn parse(text: &str) -> Result<Vec<Directive>, String> {
    if text.len() > MAX_SIZE {
        return Err(format!("it has {} bytes, and the limit is {MAX_SIZE}", text.len()));
    }
    let text = text.replace("\r\n", "\n");
    let mut scanner = Scanner {
        chars: text.chars().peekable(),
        line: 1,
    };
    let mut directives = Vec::new();
    while scanner.chars.peek().is_some() {
        let line = scanner.line;
        let words = scanner
            .words()
            .ok_or_else(|| format!("line {line}: a quote is not closed"))?;
        let mut words = words.into_iter().peekable();
        while let Some(name) = words.next() {
            // The first argument is taken even if it looks like a directive, as in `SecMarker SecEnd`.
            let mut args = Vec::from_iter(words.next());
            while let Some(arg) = words.next_if(|word| !begins_directive(word)) {
                args.push(arg);
            }
            directives.push(Directive { line, name, args });
        }
    }
    Ok(directives)
}

/// Whether a word starts a new directive within a line. YAML's folding puts several directives on one line, and the
/// engine takes them so.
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
        let char = self.chars.next()?;
        if char == '\n' {
            self.line += 1;
        }
        Some(char)
    }

    /// Skips the line break after a backslash, which joins two lines. It returns whether there was one.
    fn skip_continuation(&mut self) -> bool {
        let is_at_line_end = self.chars.peek() == Some(&'\n');
        if is_at_line_end {
            self.next();
        }
        is_at_line_end
    }

    /// Reads the words of one line and its continuations. It returns `None` if a quote is not closed.
    fn words(&mut self) -> Option<Vec<String>> {
        let mut words = Vec::new();
        let mut word = String::new();
        while let Some(char) = self.next() {
            match char {
                '\n' => break,
                '#' if word.is_empty() => {
                    self.skip_comment();
                    break;
                }
                '"' if word.is_empty() => words.push(self.quoted()?),
                _ if char.is_ascii_whitespace() || (char == '\\' && self.skip_continuation()) => {
                    if !word.is_empty() {
                        words.push(std::mem::take(&mut word));
                    }
                }
                _ => word.push(char),
            }
        }
        if !word.is_empty() {
            words.push(word);
        }
        Some(words)
    }

    /// Skips to the end of a comment. A rule that is commented out takes its continuations with it.
    fn skip_comment(&mut self) {
        let mut comment = String::new();
        while let Some(char) = self.next() {
            let is_rule = || comment.trim_start().starts_with("Sec");
            if char == '\n' && !(comment.ends_with('\\') && is_rule()) {
                break;
            }
            comment.push(char);
        }
    }

    /// Reads the rest of a quoted word, and returns it with both quotes, or `None` if it is not closed.
    fn quoted(&mut self) -> Option<String> {
        let mut word = String::from('"');
        loop {
            match self.next()? {
                '"' => return Some(word + "\""),
                '\\' if self.skip_continuation() => {
                    while self.chars.next_if(|char| matches!(char, ' ' | '\t')).is_some() {}
                }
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
        assert_eq!(
            (rule.line, &*rule.text()),
            (5, "SecRule ARGS \"@rx a\\\"b #\" \"id:1,deny\"\n")
        );
        assert_eq!(
            parse("\nSecAction \"id:1").unwrap_err(),
            "line 2: a quote is not closed"
        );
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
