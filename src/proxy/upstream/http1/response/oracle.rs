//! Holds this reader to hyper's, for the property test and the fuzz target.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Empty};
use hyper::ext::ReasonPhrase;
use hyper::rt::{Read, ReadBufCursor, Write};

use super::{Framing, HeadReader, MAX_HEADERS, Malformed, Piece};

#[derive(Clone, Debug, PartialEq)]
pub struct Whole {
    pub status: StatusCode,
    pub reason: Option<ReasonPhrase>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub trailers: Option<HeaderMap>,
}

/// Reads `wire` in pieces of `step` bytes, and then its end. `Ok(None)` is a response that was cut short.
pub fn ours(wire: &[u8], answers_head: bool, step: usize) -> Result<Option<Whole>, Malformed> {
    let (mut buffer, mut reader, mut pieces) = (BytesMut::new(), HeadReader::new(answers_head), wire.chunks(step));
    let mut head = loop {
        let Some(piece) = pieces.next() else { return Ok(None) };
        buffer.extend_from_slice(piece);
        if let Some(head) = reader.read(&mut buffer, None)? {
            break head;
        }
    };
    let (mut body, mut trailers) = (Vec::new(), None);
    loop {
        match head.framing.read(&mut buffer)? {
            Piece::Data(data) => body.extend_from_slice(&data),
            Piece::Trailers(lines) => trailers = Some(lines),
            Piece::End => break,
            Piece::NeedsMore => match pieces.next() {
                Some(piece) => buffer.extend_from_slice(piece),
                None if head.framing == Framing::UntilClose => break,
                None => return Ok(None),
            },
        }
    }
    let reason = head.parts.extensions.remove();
    Ok(Some(Whole {
        status: head.parts.status,
        reason,
        headers: head.parts.headers,
        body,
        trailers,
    }))
}

/// A backend that answers once it has been asked, and then closes.
struct Backend {
    wire: Bytes,
    was_asked: bool,
}

impl Read for Backend {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, mut into: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        if !self.was_asked {
            return Poll::Pending;
        }
        let count = self.wire.len().min(into.remaining());
        into.put_slice(&self.wire.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl Write for Backend {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.was_asked = true;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

fn backend(wire: &[u8]) -> Backend {
    Backend {
        wire: Bytes::copy_from_slice(wire),
        was_asked: false,
    }
}

fn hypers(backend: impl Read + Write + Unpin, answers_head: bool) -> Option<Whole> {
    let exchange = async {
        let mut builder = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = builder.max_headers(MAX_HEADERS).handshake(backend).await.ok()?;
        let method = if answers_head { Method::HEAD } else { Method::GET };
        let response = sender.send_request(Request::builder().method(method).body(Empty::<Bytes>::new()).ok()?);
        let whole = async move {
            let (mut head, body) = response.await.ok()?.into_parts();
            let body = body.collect().await.ok()?;
            let (reason, trailers) = (head.extensions.remove(), body.trailers().cloned());
            drop(sender);
            Some(Whole {
                status: head.status,
                reason,
                headers: head.headers,
                body: body.to_bytes().into(),
                trailers,
            })
        };
        futures::future::join(whole, connection).await.0
    };
    let mut exchange = pin!(exchange);
    loop {
        if let Poll::Ready(whole) = exchange.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return whole;
        }
    }
}

/// Panics unless both read the same, however the bytes arrive. Returns whether the response was taken.
pub fn compare(wire: &[u8], answers_head: bool, step: usize) -> bool {
    let text = wire.escape_ascii();
    let at_once = ours(wire, answers_head, wire.len().max(1));
    let in_pieces = ours(wire, answers_head, step).ok().flatten();
    assert_eq!(
        at_once.as_ref().ok().and_then(Option::as_ref),
        in_pieces.as_ref(),
        "in pieces of {step}: {text}"
    );
    let is_doubtful = matches!(
        at_once,
        Err(Malformed::Framing | Malformed::LongChunkLine | Malformed::TooLarge)
    );
    if let Some(unmended) = hypers(backend(wire), answers_head)
        && !is_doubtful
    {
        // Mending chunks from HTTP/1.0 adds a `Connection: close`, and hyper takes such a head if no body follows.
        let comparable = |mut whole: Whole| {
            if whole.headers.contains_key(header::TRANSFER_ENCODING) {
                whole.headers.remove(header::CONNECTION);
            }
            whole
        };
        assert_eq!(in_pieces.clone().map(comparable), Some(comparable(unmended)), "{text}");
    }

    in_pieces.is_some()
}
