//! What hyper reads of an HTTP/1 connection: one request at a time, with its head mended.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http::Request;
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, Join, ReadBuf};

use super::mender::Mender;
use crate::base::spellings::Spellings;
use crate::proxy::net::shared::SharedStream;
use crate::proxy::net::stream::Stream;
use crate::proxy::upstream::MAX_HEADERS;

/// A handle to the client's side of a connection.
#[derive(Clone)]
pub struct Requests(Rc<RefCell<State>>);

struct State {
    stream: SharedStream,
    mender: Mender,
    /// Mended lines that hyper has yet to read.
    mended: Vec<u8>,
}

/// A server with the options that [`Requests`] relies on.
pub fn server(head_limit: usize) -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .header_read_timeout(None)
        // hyper then reads only when it wants a head or a body. `poll_departure` notices a client that leaves.
        .half_close(true)
        .allow_multiple_spaces_in_request_line_delimiters(true)
        .max_headers(MAX_HEADERS)
        .max_header_size(head_limit)
        .max_buf_size(head_limit);
    builder
}

impl Requests {
    pub fn new(stream: Stream, head_limit: usize) -> Self {
        let (stream, mender) = (SharedStream::new(stream), Mender::new(head_limit));
        Self(Rc::new(RefCell::new(State {
            stream,
            mender,
            mended: Vec::new(),
        })))
    }

    pub fn for_hyper(&self) -> TokioIo<Join<Self, SharedStream>> {
        TokioIo::new(tokio::io::join(self.clone(), self.0.borrow().stream.clone()))
    }

    /// Must be called with each request as hyper gives it. Returns by how many bytes escaping has lengthened its target.
    pub fn note(&self, request: &Request<Incoming>) -> usize {
        self.0
            .borrow_mut()
            .mender
            .expect_body(request.body().size_hint().exact())
    }

    /// Has the spellings of each head's names noted from now on.
    pub fn keep_spellings(&self) {
        self.0.borrow_mut().mender.spellings = Some(Spellings::default());
    }

    /// Those of the request that hyper has just given.
    pub fn take_spellings(&self) -> Spellings {
        self.0
            .borrow_mut()
            .mender
            .spellings
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    /// Ready once the client has stopped sending, after a whole request and before another.
    pub fn poll_departure(&self, cx: &mut Context<'_>) -> Poll<()> {
        let state = self.0.borrow();
        let mut stream = state.stream.borrow_mut();
        // A stray line break after a body is not the start of another request.
        while state.mender.is_between_requests() && b"\r\n".starts_with(stream.peeked()) {
            if ready!(stream.poll_peek_more(cx)).is_err() {
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }

    /// Takes the stream back, with all that hyper has not read.
    pub fn take_stream(&self) -> Stream {
        let mut state = self.0.borrow_mut();
        let mut stream = state.stream.take();
        stream.put_back(&state.mender.take_held_back());
        stream.put_back(&state.mended);
        stream
    }
}

impl State {
    /// Gives hyper as much as needs no change, and returns how much that is. The rest is left read ahead on the stream.
    fn poll_pass(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<usize>> {
        let stream = &mut *self.stream.borrow_mut();
        if !stream.peeked().is_empty() {
            let peeked = &stream.peeked()[..stream.peeked().len().min(buffer.remaining())];
            let passed = self.mender.pass(peeked);
            buffer.put_slice(&peeked[..passed]);
            stream.skip(passed);
            return Poll::Ready(Ok(passed));
        }
        // Most bytes need no change, so they are read straight into hyper's buffer.
        let before = buffer.filled().len();
        ready!(Pin::new(&mut *stream).poll_read(cx, buffer))?;
        let read = &buffer.filled()[before..];
        let passed = self.mender.pass(read);
        stream.put_back(&read[passed..]);
        buffer.set_filled(before + passed);
        Poll::Ready(Ok(passed))
    }
}

impl AsyncRead for Requests {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.borrow_mut();
        while state.mended.is_empty() {
            if ready!(state.poll_pass(cx, buffer))? > 0 {
                return Poll::Ready(Ok(()));
            }
            let mut stream = state.stream.borrow_mut();
            if stream.peeked().is_empty() {
                // The client has stopped sending. hyper may still refuse the start of a line.
                state.mended = state.mender.take_held_back();
                break;
            }
            match state.mender.mend(stream.peeked(), &mut state.mended) {
                0 => return Poll::Ready(Err(io::Error::other("hyper read past the end of a head"))),
                taken => stream.skip(taken),
            }
        }
        let count = state.mended.len().min(buffer.remaining());
        buffer.put_slice(&state.mended[..count]);
        // Unlike `drain`, this frees the buffer once it is empty.
        state.mended = state.mended[count..].to_vec();
        Poll::Ready(Ok(()))
    }
}
