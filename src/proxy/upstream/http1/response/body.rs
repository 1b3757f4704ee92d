//! Where a body ends: at its length, at its last chunk, or when the connection closes.

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{MAX_HEADERS, Malformed};
use crate::base::header_lines::{self, is_blank};

/// With its extensions, which nothing reads.
const MAX_SIZE_LINE_LENGTH: usize = 4 << 10;
const MAX_TRAILERS_LENGTH: usize = 16 << 10;

/// What comes next. The numbers are the bytes that are left, and never zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
    Ended,
}

pub enum Piece {
    Data(Bytes),
    Trailers(HeaderMap),
    NeedsMore,
    End,
}

impl Framing {
    pub fn of_length(length: u64) -> Self {
        if length == 0 { Self::Ended } else { Self::Length(length) }
    }

    /// Takes the next piece off the buffer.
    pub fn read(&mut self, buffer: &mut BytesMut) -> Result<Piece, Malformed> {
        loop {
            match *self {
                Self::Ended => return Ok(Piece::End),
                _ if buffer.is_empty() => return Ok(Piece::NeedsMore),
                Self::UntilClose => return Ok(Piece::Data(buffer.split().freeze())),
                Self::Length(left) => {
                    let (data, left) = take(buffer, left);
                    *self = Self::of_length(left);
                    return Ok(data);
                }
                Self::ChunkData(left) => {
                    let (data, left) = take(buffer, left);
                    *self = if left == 0 {
                        Self::ChunkEnd
                    } else {
                        Self::ChunkData(left)
                    };
                    return Ok(data);
                }
                Self::ChunkEnd => match &buffer[..] {
                    b"\r" => return Ok(Piece::NeedsMore),
                    [b'\r', b'\n', rest @ ..] | [b'\n', rest @ ..] => {
                        buffer.advance(buffer.len() - rest.len());
                        *self = Self::ChunkSize;
                    }
                    _ => return Err(Malformed::Chunk),
                },
                Self::ChunkSize => match take_size_line(buffer)? {
                    None => return Ok(Piece::NeedsMore),
                    Some(0) => *self = Self::Trailers,
                    Some(size) => *self = Self::ChunkData(size),
                },
                Self::Trailers => {
                    let Some(trailers) = take_trailers(buffer)? else {
                        return Ok(Piece::NeedsMore);
                    };
                    *self = Self::Ended;
                    return Ok(if trailers.is_empty() {
                        Piece::End
                    } else {
                        Piece::Trailers(trailers)
                    });
                }
            }
        }
    }
}

fn take(buffer: &mut BytesMut, left: u64) -> (Piece, u64) {
    let count = left.min(buffer.len() as u64);
    (Piece::Data(buffer.split_to(count as usize).freeze()), left - count)
}

fn take_size_line(buffer: &mut BytesMut) -> Result<Option<u64>, Malformed> {
    let window = &buffer[..buffer.len().min(MAX_SIZE_LINE_LENGTH)];
    let Some(end) = window.iter().position(|byte| *byte == b'\n') else {
        return if window.len() < MAX_SIZE_LINE_LENGTH {
            Ok(None)
        } else {
            Err(Malformed::LongChunkLine)
        };
    };
    let line = window[..end].strip_suffix(b"\r").unwrap_or(&window[..end]);
    let (digits, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
    let ends_well = matches!(rest.first(), None | Some(b';' | b' ' | b'\t')) && !rest.contains(&b'\r');
    let size = str::from_utf8(digits)
        .ok()
        .and_then(|digits| i64::from_str_radix(digits, 16).ok());
    let size = size.filter(|_| ends_well).ok_or(Malformed::Chunk)?;
    buffer.advance(end + 1);
    Ok(Some(size.unsigned_abs()))
}

/// nginx reads no trailer, so a line that is no header is left out.
fn take_trailers(buffer: &mut BytesMut) -> Result<Option<HeaderMap>, Malformed> {
    let window = &buffer[..buffer.len().min(MAX_TRAILERS_LENGTH)];
    let lines = || window.split_inclusive(|byte| *byte == b'\n');
    let count = match lines().take(MAX_HEADERS + 1).position(is_blank) {
        Some(count) => count,
        None if window.len() < MAX_TRAILERS_LENGTH && lines().count() <= MAX_HEADERS + 1 => return Ok(None),
        None => return Err(Malformed::LongChunkLine),
    };
    let mut trailers = HeaderMap::new();
    for (name, value) in lines().take(count).map(header_lines::split) {
        if let (Ok(name), Ok(value)) = (
            HeaderName::from_bytes(name),
            HeaderValue::from_bytes(value.trim_ascii()),
        ) {
            trailers.append(name, value);
        }
    }
    buffer.advance(lines().take(count + 1).map(<[u8]>::len).sum());
    Ok(Some(trailers))
}
