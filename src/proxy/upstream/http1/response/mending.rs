//! Rewrites a head that nginx takes into one that httparse and hyper take.

use super::{MAX_HEADERS, Malformed};
use crate::base::header_lines::{self, is_blank, without_ending};

/// The whole lines of a head, up to the blank one if that has come.
#[derive(Default)]
pub struct Mended {
    pub text: Vec<u8>,
    /// How many bytes they had as they came.
    pub original_length: usize,
}

/// Mends the head of an HTTP response.
pub fn response(input: &[u8]) -> Result<Mended, Malformed> {
    let Some(line) = whole_lines(input).next() else {
        // The rest of the line may never come from a peer that speaks another protocol.
        let may_be_http = input.iter().zip(b"HTTP/").all(|(got, wanted)| got == wanted);
        return if may_be_http {
            Ok(Mended::default())
        } else {
            Err(httparse::Error::Version.into())
        };
    };
    let status = StatusLine::parse(line).ok_or(httparse::Error::Status)?;
    let lines = header(&input[line.len()..])?;
    // hyper takes no chunks from HTTP/1.0. All else that the version means is that the connection closes.
    let start: [&[u8]; 5] = [
        b"HTTP/1.1 ",
        status.code,
        b" ",
        status.reason,
        if status.is_http10 {
            b"\r\nConnection: close\r\n"
        } else {
            b"\r\n"
        },
    ];
    Ok(Mended {
        text: [start.concat(), lines.text].concat(),
        original_length: line.len() + lines.original_length,
    })
}

/// Mends header lines that have no status line before them.
pub fn header(input: &[u8]) -> Result<Mended, Malformed> {
    let mut mended = Mended::default();
    for (count, line) in whole_lines(input).enumerate() {
        mended.original_length += line.len();
        if is_blank(line) {
            mended.text.extend_from_slice(line);
            break;
        }
        if count == MAX_HEADERS {
            return Err(httparse::Error::TooManyHeaders.into());
        }
        // IIS may repeat the status line.
        if !line.starts_with(b"HTTP/") {
            header_lines::mend(line, &mut mended.text);
        }
    }
    Ok(mended)
}

fn whole_lines(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || input.split_off(..=memchr::memchr(b'\n', input)?))
}

struct StatusLine<'a> {
    is_http10: bool,
    code: &'a [u8],
    /// Empty if it has control bytes.
    reason: &'a [u8],
}

impl<'a> StatusLine<'a> {
    /// Takes any version from 1.0 on, any number of spaces before the status, and a sub-status such as IIS's `403.1`.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let text = without_ending(line).strip_prefix(b"HTTP/")?;
        let (version, rest) = text.split_at(text.iter().position(|byte| *byte == b' ')?);
        let (major, minor) = str::from_utf8(version).ok()?.split_once('.')?;
        let number = |digits: &str| {
            digits
                .parse::<u16>()
                .ok()
                .filter(|number| *number < 1000 && !digits.starts_with('+'))
        };
        let version = (number(major).filter(|_| !major.starts_with('0'))?, number(minor)?);

        let spaces = rest.iter().take_while(|byte| **byte == b' ').count();
        let (code, rest) = rest[spaces..].split_at_checked(3)?;
        if !matches!(rest.first(), None | Some(b' ' | b'.'))
            || !code.iter().all(u8::is_ascii_digit)
            || rest.contains(&b'\r')
        {
            return None;
        }
        let reason = rest.splitn(2, |byte| *byte == b' ').nth(1);
        Some(Self {
            is_http10: version == (1, 0),
            code,
            reason: reason
                .filter(|reason| !reason.iter().any(u8::is_ascii_control))
                .unwrap_or_default(),
        })
    }
}
