//! Writing an HTTP/1 request: the head as text, then the body under the framing that the head announced.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::Version;
use http_body::Body;
use tokio::io::AsyncWrite;

use crate::proxy::bodies::BoxError;
use crate::proxy::bodies::request::Upload;
use crate::proxy::net::stream::Stream;
use crate::proxy::upstream::message::Outbound;

/// Pieces are copied together up to this size, so that a small request is one write.
const GATHERED: usize = 8 << 10;

pub enum Stop {
    /// The backend takes no more, but may have answered.
    Backend(io::Error),
    Client(BoxError),
}

#[derive(Default)]
pub struct Writer {
    /// What goes out next: `text` from `written` on, then `data`, then `after`.
    text: Vec<u8>,
    written: usize,
    data: Bytes,
    after: &'static [u8],
    body: Option<Upload>,
    /// The bytes that are left of the announced length. `None` is a chunked body.
    left: Option<u64>,
    pub has_begun: bool,
    pub is_busy: bool,
}

impl Writer {
    /// Prepares to send a request. Returns whether that asks for the connection to be closed.
    pub fn begin(&mut self, request: &Outbound<'_>, body: Upload) -> bool {
        let text = &mut self.text;
        text.extend_from_slice(request.method().as_str().as_bytes());
        text.push(b' ');
        text.extend_from_slice(request.target.as_str().as_bytes());
        text.extend_from_slice(if request.version() == Version::HTTP_10 {
            b" HTTP/1.0\r\n"
        } else {
            b" HTTP/1.1\r\n"
        });
        let start = text.len();
        let closes = request.write_headers(text);
        request.exchange.spellings.apply(&mut text[start..]);
        text.extend_from_slice(b"\r\n");
        self.left = request.body.length();
        self.body = if self.left == Some(0) { None } else { Some(body) };
        (self.has_begun, self.is_busy) = (false, true);
        closes
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, stream: &mut Stream) -> Poll<Result<(), Stop>> {
        let outcome = ready!(self.poll_all(cx, stream));
        self.is_busy = false;
        if outcome.is_err() || self.text.capacity() > GATHERED {
            *self = Self {
                has_begun: self.has_begun,
                ..Self::default()
            };
        }
        Poll::Ready(outcome)
    }

    fn poll_all(&mut self, cx: &mut Context<'_>, stream: &mut Stream) -> Poll<Result<(), Stop>> {
        loop {
            self.gather(cx).map_err(Stop::Client)?;
            if self.text.is_empty() && self.data.is_empty() && self.after.is_empty() {
                ready!(Pin::new(stream).poll_flush(cx)).map_err(Stop::Backend)?;
                return if self.body.is_some() {
                    Poll::Pending
                } else {
                    Poll::Ready(Ok(()))
                };
            }
            let count = ready!(self.poll_write(cx, stream)).map_err(Stop::Backend)?;
            if count == 0 {
                return Poll::Ready(Err(Stop::Backend(io::ErrorKind::WriteZero.into())));
            }
            self.has_begun = true;
            self.advance(count);
        }
    }

    fn poll_write(&self, cx: &mut Context<'_>, stream: &mut Stream) -> Poll<io::Result<usize>> {
        let text = &self.text[self.written..];
        if self.data.is_empty() && self.after.is_empty() {
            Pin::new(stream).poll_write(cx, text)
        } else {
            Pin::new(stream).poll_write_vectored(cx, &[text, &self.data, self.after].map(io::IoSlice::new))
        }
    }

    fn advance(&mut self, count: usize) {
        let of_text = count.min(self.text.len() - self.written);
        self.written += of_text;
        if self.written == self.text.len() {
            self.text.clear();
            self.written = 0;
        }
        if count > of_text {
            (&mut self.data).chain(&mut self.after).advance(count - of_text);
        }
    }

    /// Takes what the body has ready, until there is enough for a write.
    fn gather(&mut self, cx: &mut Context<'_>) -> Result<(), BoxError> {
        while let Some(body) = &mut self.body {
            let is_full = self.text.len() >= GATHERED || !self.data.is_empty() || !self.after.is_empty();
            if is_full {
                break;
            }
            let Poll::Ready(frame) = Pin::new(body).poll_frame(cx) else {
                break;
            };
            match frame.transpose()? {
                // As in nginx, a request's trailers are not passed on.
                Some(frame) => self.add(frame.into_data().unwrap_or_default())?,
                None if self.left.is_some() => return Err("the client's body is shorter than its length".into()),
                None => {
                    self.text.extend_from_slice(b"0\r\n\r\n");
                    self.body = None;
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, data: Bytes) -> Result<(), BoxError> {
        if data.is_empty() {
            return Ok(());
        }
        let after: &[u8] = match &mut self.left {
            Some(left) => {
                *left = left
                    .checked_sub(data.len() as u64)
                    .ok_or("the client's body is longer than its length")?;
                if *left == 0 {
                    self.body = None;
                }
                b""
            }
            None => {
                write!(self.text, "{:x}\r\n", data.len())?;
                b"\r\n"
            }
        };
        if self.text.len() + data.len() < GATHERED {
            self.text.extend_from_slice(&data);
            self.text.extend_from_slice(after);
        } else {
            (self.data, self.after) = (data, after);
        }
        Ok(())
    }
}
