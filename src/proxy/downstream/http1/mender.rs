//! Mends the heads that nginx takes and hyper does not, with no I/O.
//!
//! hyper's own `ignore_invalid_headers` will not do. It drops a cookie for one control byte, and it also drops a
//! malformed `Transfer-Encoding`, which must be refused.
//!
//! The mender refuses nothing, and never decides how a body is framed. It passes a hopeless line on for hyper to refuse,
//! stops at the end of each head, and goes on once it is told what framing hyper found there.

use std::mem::MaybeUninit;

use super::chunks::Chunks;
use crate::base::header_lines::{self, is_blank, is_token, without_ending};
use crate::base::path::{escape_strays, is_stray};
use crate::base::spellings::Spellings;
use crate::proxy::upstream::MAX_HEADERS;

/// How much of an unfinished request line is searched for a byte that no method has.
const METHOD_WINDOW: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    RequestLine,
    HeaderLine,
    /// A head has ended, and hyper has yet to say what follows it.
    Framing,
    /// The bytes that are left of a body.
    Length(u64),
    Chunks(Chunks),
    /// hyper has been given what it is bound to refuse.
    Refusal,
}

pub struct Mender {
    expected: Expected,
    /// The start of a line, which is held back until its end has come.
    line: Vec<u8>,
    /// The bytes of this head's whole lines, as they came.
    head_size: usize,
    head_limit: usize,
    /// By how many bytes escaping has lengthened this head's target.
    target_growth: usize,
    /// How this head spells its names, if that is wanted.
    pub spellings: Option<Spellings>,
}

impl Mender {
    /// `head_limit` is the size of a head at which hyper refuses it.
    pub fn new(head_limit: usize) -> Self {
        Self {
            expected: Expected::RequestLine,
            line: Vec::new(),
            head_size: 0,
            head_limit,
            target_growth: 0,
            spellings: None,
        }
    }

    /// Takes as much of `input` as may go to hyper unchanged, and returns its length. If that is none, call
    /// [`Self::mend`].
    pub fn pass(&mut self, input: &[u8]) -> usize {
        match &mut self.expected {
            Expected::RequestLine if self.line.is_empty() => {
                let Some(length) = length_of_sound_head(input, self.spellings.as_mut()) else {
                    return 0;
                };
                self.expected = Expected::Framing;
                length
            }
            Expected::Length(left) => {
                let count = (*left).min(input.len() as u64);
                *left -= count;
                if *left == 0 {
                    self.expected = Expected::RequestLine;
                }
                count as usize
            }
            Expected::Chunks(chunks) => {
                let count = chunks.follow(input);
                if *chunks == Chunks::Ended {
                    self.expected = Expected::RequestLine;
                }
                count
            }
            Expected::Refusal => input.len(),
            Expected::RequestLine | Expected::HeaderLine | Expected::Framing => 0,
        }
    }

    /// Takes `input` up to the end of the head, and appends its whole lines to `out`. Returns how much it took.
    pub fn mend(&mut self, input: &[u8], out: &mut Vec<u8>) -> usize {
        let mut taken = 0;
        for piece in input.split_inclusive(|byte| *byte == b'\n') {
            if !matches!(self.expected, Expected::RequestLine | Expected::HeaderLine) {
                break;
            }
            taken += piece.len();
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                self.take_line(&line, out);
            } else if self.is_line_hopeless() {
                out.extend(std::mem::take(&mut self.line));
                self.expected = Expected::Refusal;
            }
        }
        taken
    }

    fn take_line(&mut self, line: &[u8], out: &mut Vec<u8>) {
        self.head_size += line.len();
        // Lines that are left out would not count towards hyper's limit.
        let is_over_limit = self.head_size > self.head_limit;
        if self.expected == Expected::HeaderLine {
            if is_blank(line) {
                self.expected = Expected::Framing;
                self.spellings = self.spellings.take().map(|all| Spellings::of(all.names()));
            } else if let Some(spellings) = &mut self.spellings {
                spellings.note(header_lines::split(line).0);
            }
            if is_blank(line) || is_over_limit || must_be_sound(header_lines::split(line).0) {
                out.extend_from_slice(line);
            } else {
                header_lines::mend(line, out);
            }
        } else if !without_ending(line).is_empty() {
            self.target_growth = mend_request_line(line, out);
            self.expected = Expected::HeaderLine;
        } else if is_over_limit {
            out.extend_from_slice(line);
        }
    }

    /// Whether an unfinished line is too long, or is no request at all. A TLS client would never finish it.
    fn is_line_hopeless(&self) -> bool {
        let start = self.line.iter().take(METHOD_WINDOW).skip_while(|byte| **byte == b'\r');
        let mut method = start.take_while(|byte| **byte != b' ');
        self.line.len() >= self.head_limit
            || (self.expected == Expected::RequestLine && !method.all(|byte| is_token(*byte)))
    }

    /// Says what hyper has made of the last head: the length of its body, or `None` for chunks. Returns by how many bytes
    /// its target has grown.
    pub fn expect_body(&mut self, length: Option<u64>) -> usize {
        debug_assert_eq!(self.expected, Expected::Framing);
        self.expected = match length {
            Some(0) => Expected::RequestLine,
            Some(length) => Expected::Length(length),
            None => Expected::Chunks(Chunks::START),
        };
        self.head_size = 0;
        std::mem::take(&mut self.target_growth)
    }

    /// Whether all of the last request has been passed on, and nothing of the next has been taken.
    pub fn is_between_requests(&self) -> bool {
        self.expected == Expected::RequestLine && self.line.is_empty()
    }

    /// Takes out the start of a line whose end has not come.
    pub fn take_held_back(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.line)
    }
}

/// The length of the head that `input` starts with, if it is all there and needs no mending. Nearly every head is so.
fn length_of_sound_head(input: &[u8], spellings: Option<&mut Spellings>) -> Option<usize> {
    let mut lines = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut []);
    let httparse::Status::Complete(length) = request.parse_with_uninit_headers(input, &mut lines).ok()? else {
        return None;
    };
    // Without an early exit, this is checked many bytes at a time.
    let has_strays = request.path?.bytes().fold(false, |found, byte| found | is_stray(byte));
    if has_strays {
        return None;
    }
    if let Some(spellings) = spellings {
        *spellings = Spellings::of(request.headers.iter().map(|header| header.name.as_bytes()));
    }
    Some(length)
}

/// Whether a line with this name frames the body or chooses the host, or could be taken for one that frames it. A proxy in
/// front might read a flawed one otherwise, so it is never mended or left out.
fn must_be_sound(name: &[u8]) -> bool {
    const FRAMING: [&[u8]; 2] = [b"content-length", b"transfer-encoding"];
    if name.iter().copied().all(is_token) {
        return name.eq_ignore_ascii_case(b"host") || FRAMING.iter().any(|word| name.eq_ignore_ascii_case(word));
    }
    FRAMING
        .iter()
        .any(|word| name.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word)))
}

/// Appends a request line with its target escaped, no spaces at its end, and a version that hyper knows. Returns how many
/// bytes escaping has added.
fn mend_request_line(line: &[u8], out: &mut Vec<u8>) -> usize {
    let mut text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    // nginx skips carriage returns before the line, and spaces after it.
    while let [b'\r', rest @ ..] | [rest @ .., b' '] = text {
        text = rest;
    }
    let is_space = |byte: &u8| *byte == b' ';
    let (method, rest) = text.split_at(text.iter().position(is_space).unwrap_or(text.len()));
    let (target, version) = rest.split_at(rest.iter().rposition(is_space).unwrap_or(0));
    out.extend_from_slice(method);
    let before = out.len();
    escape_strays(target, out);
    let growth = out.len() - before - target.len();
    let minor = version
        .strip_prefix(b" HTTP/1.")
        .filter(|digits| (1..=3).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit));
    out.extend_from_slice(match minor {
        Some(digits) if digits.iter().all(|digit| *digit == b'0') => b" HTTP/1.0",
        Some(_) => b" HTTP/1.1",
        None => version,
    });
    out.extend_from_slice(b"\r\n");
    growth
}
