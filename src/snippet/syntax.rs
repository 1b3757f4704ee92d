//! nginx's configuration syntax, as `ngx_conf_read_token` in `ngx_conf_file.c` reads it.

use std::str::Chars;

/// The most bytes in a snippet.
pub const MAX_SIZE: usize = 256 * 1024;
/// The most blocks around a directive.
pub const MAX_DEPTH: usize = 16;
/// The most bytes in a word, as written. nginx's buffer holds no more.
pub const MAX_WORD: usize = 4096;

/// One directive, with its words unquoted and unescaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directive {
    /// The first word. In a `map` or `geo` block, that is the key.
    pub name: String,
    pub args: Vec<String>,
    pub block: Option<Vec<Directive>>,
    /// The text within the braces of a `*_by_lua_block`, whose `block` is empty.
    pub lua: String,
    pub position: Position,
}

/// A place in a snippet, as a line and a character, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// What is wrong at a position, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {}, column {}: {cause}", position.line, position.column)]
pub struct Error {
    pub position: Position,
    pub cause: String,
    pub fix: String,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    pub fn error(self, cause: impl Into<String>, fix: impl Into<String>) -> Error {
        Error {
            position: self,
            cause: cause.into(),
            fix: fix.into(),
        }
    }
}

/// Parses a snippet into its directives.
pub fn parse(text: &str) -> Result<Vec<Directive>, Error> {
    if text.len() > MAX_SIZE {
        let cause = format!("the snippet has {} bytes, and the limit is {MAX_SIZE}", text.len());
        return Err(Position::START.error(cause, "split it over several Ingresses"));
    }
    Parser {
        rest: text.chars(),
        position: Position::START,
    }
    .block(None, 0)
}

struct Parser<'a> {
    rest: Chars<'a>,
    position: Position,
}

impl<'a> Parser<'a> {
    /// Reads directives through the `}` of the block that began at `opened`. Without one, it reads to the end of the
    /// text.
    fn block(&mut self, opened: Option<Position>, depth: usize) -> Result<Vec<Directive>, Error> {
        let mut directives = Vec::new();
        loop {
            self.skip_blanks();
            match (self.peek(), opened) {
                (None, None) => return Ok(directives),
                (None, Some(opened)) => return Err(unclosed_block(opened)),
                (Some('}'), Some(_)) => {
                    self.advance();
                    return Ok(directives);
                }
                (Some(stray @ (';' | '{' | '}')), _) => {
                    return Err(self.position.error(format!("unexpected \"{stray}\""), "remove it"));
                }
                (Some(_), _) => directives.push(self.directive(depth)?),
            }
        }
    }

    fn directive(&mut self, depth: usize) -> Result<Directive, Error> {
        let position = self.position;
        let name = self.word()?;
        let mut args = Vec::new();
        let mut lua = String::new();
        let block = loop {
            self.skip_blanks();
            let here = self.position;
            match self.peek() {
                Some(';') => {
                    self.advance();
                    break None;
                }
                Some('{') if depth == MAX_DEPTH => {
                    return Err(here.error(format!("blocks nest more than {MAX_DEPTH} deep"), "flatten them"));
                }
                Some('{') => {
                    self.advance();
                    if name.ends_with("_by_lua_block") {
                        lua = self.lua(here)?.into();
                        break Some(Vec::new());
                    }
                    break Some(self.block(Some(here), depth + 1)?);
                }
                Some('}') | None => {
                    return Err(position.error(format!("{name:?} does not end in \";\""), "add the semicolon"));
                }
                Some(_) => args.push(self.word()?),
            }
        };
        Ok(Directive {
            name,
            args,
            block,
            lua,
            position,
        })
    }

    fn word(&mut self) -> Result<String, Error> {
        let start = self.position;
        let written = match self.peek() {
            Some(quote @ ('"' | '\'')) => self.quoted(quote)?,
            _ => self.bare(),
        };
        if written.len() > MAX_WORD {
            return Err(start.error(
                format!("a word is longer than {MAX_WORD} bytes"),
                "build it in parts with `set`",
            ));
        }
        Ok(unescape(written))
    }

    /// Reads an unquoted word as it is written. Quotes, `#` and `}` are plain characters inside a word, and so is `{`
    /// after `$`.
    fn bare(&mut self) -> &'a str {
        let from = self.rest.as_str();
        let mut after_dollar = false;
        while let Some(next) = self.peek() {
            match next {
                '{' if after_dollar => {}
                ' ' | '\t' | '\r' | '\n' | ';' | '{' => break,
                _ => after_dollar = next == '$',
            }
            if self.advance() == Some('\\') {
                self.advance();
            }
        }
        self.read_since(from)
    }

    /// Reads a quoted word, and returns what is written between the quotes.
    fn quoted(&mut self, quote: char) -> Result<&'a str, Error> {
        let start = self.position;
        self.advance();
        let from = self.rest.as_str();
        self.skip_to(quote);
        let written = self.read_since(from);
        if self.advance().is_none() {
            return Err(start.error(format!("the quote {quote} is never closed"), "close it"));
        }
        match self.peek() {
            // The `)` starts a word of its own, for the sake of `if ($a = "b")`.
            None | Some(' ' | '\t' | '\r' | '\n' | ';' | '{' | ')') => Ok(written),
            Some(next) => Err(self.position.error(
                format!("unexpected {next:?} after a closing quote"),
                "put a space after the quote, or a backslash before it",
            )),
        }
    }

    /// Reads a block of Lua through its closing brace, and returns what is before that. Braces in Lua's strings and comments
    /// do not count.
    fn lua(&mut self, opened: Position) -> Result<&'a str, Error> {
        let from = self.rest.as_str();
        let mut open = 1_usize;
        while open > 0 {
            if self.skip_long_brackets() {
                continue;
            }
            match self.advance().ok_or_else(|| unclosed_block(opened))? {
                '{' => open += 1,
                '}' => open -= 1,
                quote @ ('"' | '\'') => {
                    self.skip_to(quote);
                    self.advance();
                }
                '-' if self.peek() == Some('-') => {
                    self.advance();
                    if !self.skip_long_brackets() {
                        self.skip_line();
                    }
                }
                _ => {}
            }
        }
        Ok(self.read_since(from).strip_suffix('}').unwrap_or_default())
    }

    /// Skips Lua's `[[ ]]` or `[==[ ]==]`, if one starts here.
    fn skip_long_brackets(&mut self) -> bool {
        let Some(inside) = self.rest.as_str().strip_prefix('[') else {
            return false;
        };
        let text = inside.trim_start_matches('=');
        if !text.starts_with('[') {
            return false;
        }
        let closing = format!("]{}]", "=".repeat(inside.len() - text.len()));
        let left = text.split_once(&closing).map_or(0, |(_, after)| after.len());
        while self.rest.as_str().len() > left {
            self.advance();
        }
        true
    }

    /// Skips white space and comments.
    fn skip_blanks(&mut self) {
        loop {
            match self.peek() {
                Some(' ' | '\t' | '\r' | '\n') => {
                    self.advance();
                }
                Some('#') => self.skip_line(),
                _ => return,
            }
        }
    }

    fn skip_line(&mut self) {
        while self.advance().is_some_and(|read| read != '\n') {}
    }

    /// Advances to just before the first `quote` that has no backslash.
    fn skip_to(&mut self, quote: char) {
        while self.peek().is_some_and(|next| next != quote) {
            if self.advance() == Some('\\') {
                self.advance();
            }
        }
    }

    /// Returns the text that has been read since `from` was the rest of the input.
    fn read_since(&self, from: &'a str) -> &'a str {
        &from[..from.len() - self.rest.as_str().len()]
    }

    fn peek(&self) -> Option<char> {
        self.rest.clone().next()
    }

    fn advance(&mut self) -> Option<char> {
        let read = self.rest.next()?;
        let Position { line, column } = self.position;
        self.position = if read == '\n' {
            Position {
                line: line + 1,
                column: 1,
            }
        } else {
            Position {
                line,
                column: column + 1,
            }
        };
        Some(read)
    }
}

fn unclosed_block(opened: Position) -> Error {
    opened.error("this \"{\" is never closed", "add the \"}\"")
}

/// Resolves the escapes of quotes, the backslash, `\t`, `\r` and `\n`. A backslash before any other character stays,
/// which is what regular expressions rely on.
fn unescape(written: &str) -> String {
    let mut word = String::with_capacity(written.len());
    let mut characters = written.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            word.push(character);
            continue;
        }
        match characters.next() {
            Some(itself @ ('"' | '\'' | '\\')) => word.push(itself),
            Some('t') => word.push('\t'),
            Some('r') => word.push('\r'),
            Some('n') => word.push('\n'),
            other => word.extend(std::iter::once('\\').chain(other)),
        }
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        let [directive] = parse(text).unwrap().try_into().unwrap();
        std::iter::once(directive.name).chain(directive.args).collect()
    }

    fn error(text: &str) -> String {
        parse(text).unwrap_err().to_string()
    }

    #[test]
    fn words_split_where_nginx_splits_them() {
        assert_eq!(words("a\tb\r\n c ;"), ["a", "b", "c"]);
        assert_eq!(words(r#"a "b; {c}" 'd "e"' "";"#), ["a", "b; {c}", "d \"e\"", ""]);
        assert_eq!(words(r#"a b"c d'e f#g h};"#), ["a", "b\"c", "d'e", "f#g", "h}"]);
        assert_eq!(words("a ${b}c d${e} ${{f;"), ["a", "${b}c", "d${e}", "${{f"]);
        assert_eq!(words("a $b{}"), ["a", "$b"]);
        assert_eq!(words(r"a \${}"), ["a", r"\$"]);
        assert_eq!(words(r#"if ($a = "b"){}"#), ["if", "($a", "=", "b", ")"]);
        assert_eq!(words("# x;\na # y;\n b; # z"), ["a", "b"]);
    }

    #[test]
    fn only_six_escapes_lose_their_backslash() {
        assert_eq!(
            words(r#"a "\"\'\\\t\r\n" \.b\ c\; '\\n';"#),
            ["a", "\"'\\\t\r\n", r"\.b\ c\;", r"\n"]
        );
    }

    #[test]
    fn blocks_nest_and_know_their_place() {
        let parsed = parse("map $é $b {\n  '' 1;\n  ~^x 2;}  c;").unwrap();
        let entries = parsed[0].block.as_ref().unwrap();
        assert_eq!([&entries[0].name, &entries[1].name], ["", "~^x"]);
        assert_eq!(entries[1].position, Position { line: 3, column: 3 });
        assert_eq!(
            (parsed[1].position, &parsed[1].block),
            (Position { line: 3, column: 12 }, &None)
        );
        assert_eq!(parse(" # nothing"), Ok(Vec::new()));
    }

    #[test]
    fn lua_is_skipped_whole() {
        let lua = "t = {a[1], '}', \"\\\"}\"} -- it's }\n --[[ }\n ]] s = [=[ ]] } ]=] n = #t - 1";
        let parsed = parse(&format!("set_by_lua_block $a {{ {lua} }}\nb;")).unwrap();
        assert_eq!((parsed[0].args.len(), &parsed[0].block), (1, &Some(Vec::new())));
        assert_eq!((parsed[1].name.as_str(), parsed[1].position.line), ("b", 4));
        assert_eq!(
            error("a_by_lua_block { [[ }"),
            "line 1, column 16: this \"{\" is never closed"
        );
    }

    #[test]
    fn errors_point_at_their_cause() {
        assert_eq!(error("a;\n b c"), "line 2, column 2: \"b\" does not end in \";\"");
        assert_eq!(error("a { b }"), "line 1, column 5: \"b\" does not end in \";\"");
        assert_eq!(error("a b\\"), "line 1, column 1: \"a\" does not end in \";\"");
        assert_eq!(error("a;;"), "line 1, column 3: unexpected \";\"");
        assert_eq!(error("a; } b {"), "line 1, column 4: unexpected \"}\"");
        assert_eq!(error("{"), "line 1, column 1: unexpected \"{\"");
        assert_eq!(error("a {\nb;"), "line 1, column 3: this \"{\" is never closed");
        assert_eq!(error("a 'b;\n"), "line 1, column 3: the quote ' is never closed");
        assert_eq!(
            error("a 'b'c;"),
            "line 1, column 6: unexpected 'c' after a closing quote"
        );
    }

    #[test]
    fn each_limit_holds_at_its_edge() {
        let nested = |depth| "a{".repeat(depth) + &"}".repeat(depth);
        assert!(parse(&nested(MAX_DEPTH)).is_ok());
        assert!(error(&nested(MAX_DEPTH + 1)).contains("nest more than 16"));
        assert!(parse(&format!("a {};", "b".repeat(MAX_WORD))).is_ok());
        assert!(error(&format!("a '{}';", "b".repeat(MAX_WORD + 1))).contains("longer than 4096"));
        assert!(parse(&" ".repeat(MAX_SIZE)).is_ok());
        assert!(error(&" ".repeat(MAX_SIZE + 1)).contains("the limit is 262144"));
    }
}
