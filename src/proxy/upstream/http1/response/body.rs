//! Where a body ends: at its length, at its last chunk, or when the connection closes.

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{MAX_HEADERS, Malformed};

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
                    [b'\r', b'\n', ..] => {
                        buffer.advance(2);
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
    // httparse would take a line without digits for the last chunk.
    match httparse::parse_chunk_size(&window[..=end]) {
        Ok(httparse::Status::Complete((length, size))) if window[0].is_ascii_hexdigit() => {
            buffer.advance(length);
            Ok(Some(size))
        }
        _ => Err(Malformed::Chunk),
    }
}

fn take_trailers(buffer: &mut BytesMut) -> Result<Option<HeaderMap>, Malformed> {
    let mut trailers = HeaderMap::new();
    if buffer.starts_with(b"\r\n") {
        buffer.advance(2);
        return Ok(Some(trailers));
    }
    let window = &buffer[..buffer.len().min(MAX_TRAILERS_LENGTH)];
    let mut lines = vec![httparse::EMPTY_HEADER; MAX_HEADERS];
    let httparse::Status::Complete((length, lines)) = httparse::parse_headers(window, &mut lines)? else {
        return if window.len() < MAX_TRAILERS_LENGTH {
            Ok(None)
        } else {
            Err(Malformed::LongChunkLine)
        };
    };
    if window[..length]
        .split_inclusive(|byte| *byte == b'\n')
        .any(|line| !line.ends_with(b"\r\n"))
    {
        return Err(Malformed::Chunk);
    }
    for httparse::Header { name, value } in lines {
        let line = HeaderName::from_bytes(name.as_bytes())
            .ok()
            .zip(HeaderValue::from_bytes(value).ok());
        let (name, value) = line.ok_or(Malformed::Chunk)?;
        trailers.append(name, value);
    }
    buffer.advance(length);
    Ok(Some(trailers))
}
