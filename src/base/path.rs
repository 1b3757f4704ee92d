//! Paths as nginx reads and writes them.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode, percent_encode_byte};

/// nginx's `NGX_ESCAPE_URI`.
const IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
/// nginx's `NGX_ESCAPE_ARGS`.
const IN_ARGUMENT: &AsciiSet = &IN_PATH.add(b'&').add(b'+').add(b';');
/// What would end or break a request line.
const IN_TARGET: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'`');

#[derive(Debug, PartialEq)]
pub struct BadPath;

/// Decodes once, merges slashes and resolves dot segments. Routing and guards both see only this form.
pub fn normalise(path: &[u8]) -> Result<Cow<'_, [u8]>, BadPath> {
    if path.first() != Some(&b'/') {
        return Err(BadPath);
    }
    let is_plain = !path.contains(&b'%') && !path.windows(2).any(|pair| matches!(pair, b"//" | b"/."));
    if is_plain {
        return Ok(Cow::Borrowed(path));
    }
    let is_escape = |rest: &[u8]| {
        rest.get(..2)
            .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    let decoded: Cow<'_, [u8]> = percent_decode(path).into();
    if !path.split(|b| *b == b'%').skip(1).all(is_escape) || decoded.contains(&0) {
        return Err(BadPath);
    }
    let mut normal = Vec::with_capacity(decoded.len());
    let mut ends_in_folder = false;
    for segment in decoded.split(|b| *b == b'/') {
        ends_in_folder = matches!(segment, b"" | b"." | b"..");
        if segment == b".." {
            normal.truncate(normal.iter().rposition(|b| *b == b'/').ok_or(BadPath)?);
        } else if !ends_in_folder {
            normal.push(b'/');
            normal.extend_from_slice(segment);
        }
    }
    if ends_in_folder {
        normal.push(b'/');
    }
    Ok(Cow::Owned(normal))
}

fn escape(text: &[u8], set: &'static AsciiSet, out: &mut Vec<u8>) {
    for piece in percent_encode(text, set) {
        out.extend_from_slice(piece.as_bytes());
    }
}

pub fn escape_path(path: &[u8], out: &mut Vec<u8>) {
    escape(path, IN_PATH, out);
}

pub fn escape_argument(value: &[u8], out: &mut Vec<u8>) {
    escape(value, IN_ARGUMENT, out);
}

/// For text that is already escaped, except for what a variable may have put in it.
pub fn escape_target(target: &[u8], out: &mut Vec<u8>) {
    escape(target, IN_TARGET, out);
}

/// Whether clients send this character unescaped although no URL may hold it.
pub fn is_stray(byte: u8) -> bool {
    matches!(byte, b'"' | b'#' | b'<' | b'>' | b'`')
}

/// Escapes the stray characters of a client's target, and the bytes that are not UTF-8. All else stays as it was typed.
pub fn escape_strays(target: &[u8], out: &mut Vec<u8>) {
    for chunk in target.utf8_chunks() {
        for byte in chunk.valid().bytes() {
            if is_stray(byte) {
                out.extend_from_slice(percent_encode_byte(byte).as_bytes());
            } else {
                out.push(byte);
            }
        }
        escape(chunk.invalid(), CONTROLS, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalises_as_nginx_does() {
        for (typed, normal) in [
            ("/", "/"),
            ("/a/b", "/a/b"),
            ("//a///b/", "/a/b/"),
            ("/a/./b/.", "/a/b/"),
            ("/a/b/..", "/a/"),
            ("/a/..", "/"),
            ("/a/%2e%2E/b", "/b"),
            ("/a%2Fb%2f..%2Fc", "/a/c"),
            ("/%2561", "/%61"),
            ("/.well-known/..a/...", "/.well-known/..a/..."),
            ("/a/..;/b", "/a/..;/b"),
            ("/a%3Fb%23", "/a?b#"),
        ] {
            assert_eq!(normalise(typed.as_bytes()).as_deref(), Ok(normal.as_bytes()), "{typed}");
        }
    }

    #[test]
    fn refuses_what_nginx_refuses() {
        for typed in [
            "",
            "a",
            "*",
            "/..",
            "/a/../..",
            "/%2e%2e/a",
            "/a%00",
            "/a%zz",
            "/a%2",
            "/a%",
            "/%%30",
        ] {
            assert_eq!(normalise(typed.as_bytes()), Err(BadPath), "{typed}");
        }
    }
}
