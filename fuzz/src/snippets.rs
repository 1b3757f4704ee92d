//! The snippet parser, the compiler behind it, and the program that it makes.

use tidegate::fuzzing::syntax::{self, Directive};

use crate::site;

pub fn check_snippet(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let directives = match syntax::parse(text) {
        Ok(directives) => directives,
        Err(error) => return assert!(error.position.line as usize <= text.split('\n').count()),
    };
    let written = write(&directives);
    // Quoting can carry a word past the limit.
    if written.len() <= syntax::MAX_WORD {
        assert_eq!(
            syntax::parse(&written).map(|again| write(&again)).as_ref(),
            Ok(&written)
        );
    }
    site::serve(&[("server-snippet", text)]);
    site::serve(&[("configuration-snippet", text)]);
    if text.starts_with("#auth") {
        site::serve(&[("auth-url", "http://auth.example.com/"), ("auth-snippet", text)]);
    }
    if text.starts_with("#http") {
        site::serve_under("httpSnippet", text);
    }
}

fn write(directives: &[Directive]) -> String {
    let quote = |word: &String| format!("\"{}\" ", word.replace('\\', r"\\").replace('"', "\\\""));
    let one = |each: &Directive| {
        let words: String = [&each.name].into_iter().chain(&each.args).map(quote).collect();
        words
            + &each
                .block
                .as_ref()
                .map_or(";".into(), |block| format!("{{{}}}", write(block)))
    };
    directives.iter().map(one).collect()
}
