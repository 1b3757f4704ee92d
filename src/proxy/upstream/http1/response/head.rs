//! The status line and headers, and what they say about the body and the connection.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytes::{Buf, BytesMut};
use http::response::Parts;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};
use hyper::ext::ReasonPhrase;
use smallvec::SmallVec;

use super::{Framing, Malformed, mending};
use crate::base::headers::says_close;
use crate::base::spellings::Spellings;

/// The largest head of a response, with the interim responses before it.
pub const MAX_HEAD_SIZE: usize = 256 << 10;
/// The most headers in a request or a response. hyper allocates room for this many with each request.
pub const MAX_HEADERS: usize = 256;

pub struct Head {
    pub parts: Parts,
    pub spellings: Spellings,
    pub framing: Framing,
    pub keeps_alive: bool,
}

#[derive(Default)]
pub struct HeadReader {
    pub notes_spellings: bool,
    answers_head: bool,
    /// How much of the buffer is known not to hold a whole head.
    searched: usize,
    /// The bytes of blank lines and interim responses.
    skipped: usize,
}

/// What the headers say of this hop.
#[derive(Default)]
struct Hop {
    framing: Option<Framing>,
    closes: bool,
}

impl HeadReader {
    pub fn new(answers_head: bool) -> Self {
        Self {
            answers_head,
            ..Self::default()
        }
    }

    /// Takes the final response's head off the buffer, once all of it is there. With `hidden`, the headers that nearly
    /// every response has only to lose them again are left out.
    pub fn read(&mut self, buffer: &mut BytesMut, hidden: Option<&[HeaderName]>) -> Result<Option<Head>, Malformed> {
        loop {
            let blank = buffer.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            let blank = buffer[..blank]
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map_or(0, |at| at + 1);
            if buffer[..blank].windows(2).any(|pair| pair == b"\r\r") {
                return Err(httparse::Error::NewLine.into());
            }
            buffer.advance(blank);
            self.skipped += blank;
            // Parsing only when a line has ended keeps a trickle of bytes from costing its square.
            let searched = std::mem::take(&mut self.searched).saturating_sub(blank);
            let (before, is_worth_parsing) = (buffer.len(), searched == 0 || buffer[searched..].contains(&b'\n'));
            let head = if is_worth_parsing {
                self.parse_or_mend(buffer, hidden)?
            } else {
                None
            };
            self.skipped += before - buffer.len();
            match head {
                None if self.skipped + before >= MAX_HEAD_SIZE => return Err(Malformed::TooLarge),
                _ if self.skipped > MAX_HEAD_SIZE => return Err(Malformed::TooLarge),
                Some(Head {
                    parts: Parts { status, .. },
                    ..
                }) if status.is_informational() && status != 101 => {}
                Some(head) => return Ok(Some(head)),
                None => {
                    self.searched = before;
                    return Ok(None);
                }
            }
        }
    }

    fn parse_or_mend(&self, buffer: &mut BytesMut, hidden: Option<&[HeaderName]>) -> Result<Option<Head>, Malformed> {
        if let Ok(head) = self.parse(buffer, hidden) {
            return Ok(head);
        }
        let mended = mending::response(buffer)?;
        let head = self.parse(&mut BytesMut::from(&mended.text[..]), hidden)?;
        if head.is_some() {
            buffer.advance(mended.original_length);
        }
        Ok(head)
    }

    /// It takes nothing off the buffer unless it returns a head.
    fn parse(&self, buffer: &mut BytesMut, hidden: Option<&[HeaderName]>) -> Result<Option<Head>, Malformed> {
        let mut lines = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut []);
        let config = httparse::ParserConfig::default();
        let httparse::Status::Complete(length) =
            config.parse_response_with_uninit_headers(&mut parsed, buffer, &mut lines)?
        else {
            return Ok(None);
        };
        let (mut parts, ()) = Response::new(()).into_parts();
        parts.status = StatusCode::from_u16(parsed.code.unwrap_or(0)).map_err(|_| httparse::Error::Status)?;
        if let Some(reason) = parsed
            .reason
            .filter(|reason| Some(*reason) != parts.status.canonical_reason())
        {
            parts
                .extensions
                .insert(ReasonPhrase::try_from(reason.as_bytes()).map_err(|_| httparse::Error::Status)?);
        }
        let is_http11 = parsed.version == Some(1);

        let (mut hop, mut spelled_names) = (Hop::default(), SmallVec::<[&[u8]; 16]>::new());
        let mut kept = SmallVec::<[(HeaderName, Range<usize>); 16]>::new();
        for httparse::Header { name: spelled, value } in parsed.headers.iter() {
            let name = HeaderName::from_bytes(spelled.as_bytes()).map_err(|_| Malformed::TooLarge)?;
            hop.note(&name, value, is_http11)?;
            if !hidden.is_some_and(|hidden| is_always_lost(&name, hidden)) {
                let start = value.as_ptr().addr().saturating_sub(buffer.as_ptr().addr()).min(length);
                kept.push((name, start..start + value.len()));
                if self.notes_spellings {
                    spelled_names.push(spelled.as_bytes());
                }
            }
        }
        let spellings = Spellings::of(spelled_names.iter().copied());
        drop(spelled_names);
        let text = buffer.split_to(length).freeze();
        // With room for what the proxy and hyper add. Growing the map would cost 2% of an HTTP/2 request's instructions.
        parts.headers.reserve(kept.len() + 3);
        for (name, span) in kept.drain(..) {
            let value = HeaderValue::from_maybe_shared(text.slice(span)).map_err(|_| httparse::Error::HeaderValue)?;
            parts.headers.append(name, value);
        }
        let has_body = !self.answers_head && !matches!(parts.status.as_u16(), 100..=199 | 204 | 304);
        let framing = if has_body {
            hop.framing.unwrap_or(Framing::UntilClose)
        } else {
            Framing::Ended
        };
        let keeps_alive = is_http11 && !hop.closes && framing != Framing::UntilClose && parts.status != 101;
        Ok(Some(Head {
            parts,
            spellings,
            framing,
            keeps_alive,
        }))
    }
}

fn is_always_lost(name: &HeaderName, hidden: &[HeaderName]) -> bool {
    name == header::CONNECTION || ((name == header::DATE || name == header::SERVER) && hidden.contains(name))
}

impl Hop {
    fn note(&mut self, name: &HeaderName, value: &[u8], is_http11: bool) -> Result<(), Malformed> {
        let framing = if name == header::CONTENT_LENGTH {
            length(value).map(Framing::of_length)
        } else if name == header::TRANSFER_ENCODING {
            if is_http11 && value.eq_ignore_ascii_case(b"chunked") {
                Some(Framing::ChunkSize)
            } else {
                None
            }
        } else {
            self.closes |= name == header::CONNECTION && says_close(value);
            return Ok(());
        };
        match self.framing.replace(framing.ok_or(Malformed::Framing)?) {
            Some(_) => Err(Malformed::Framing),
            None => Ok(()),
        }
    }
}

fn length(digits: &[u8]) -> Option<u64> {
    let digits = std::str::from_utf8(digits)
        .ok()
        .filter(|text| text.starts_with(|first: char| first.is_ascii_digit()));
    digits?.parse::<i64>().ok()?.try_into().ok()
}
