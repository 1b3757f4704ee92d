//! h2 writes and flushes each DATA frame alone. This gathers all that one poll of a connection writes, so that it
//! takes one system call and few TLS records.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connection::ClientConnection;
use crate::model::reason::Reason;
use crate::proxy::net::frames::FrameCounter;
use crate::proxy::net::stream::Stream;
use crate::telemetry::refusals::Refusal;

/// A write that finds this much waiting sends it first. With one more frame it fits the buffer of rustls.
const MAX_GATHERED: usize = 47 << 10;
const FIRST_CAPACITY: usize = 4 << 10;

/// A stream whose writes are gathered until [`Self::drive`] sends them.
#[derive(Clone)]
pub struct Coalesced(Rc<RefCell<Gathered>>);

struct Gathered {
    stream: Stream,
    bytes: Vec<u8>,
    written: usize,
    needs_flush: bool,
    /// The size of the last send, which the buffer is made for, so that it seldom has to grow.
    expected: usize,
    sent: u64,
    /// It finds the requests that h2 has refused by itself, which show in no other way.
    frames: FrameCounter,
    downstream: Rc<ClientConnection>,
}

impl Gathered {
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.bytes.len() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.bytes[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        self.report_refusals();
        self.expected = self.bytes.len().min(MAX_GATHERED);
        self.sent += self.bytes.len() as u64;
        self.bytes.clear();
        self.written = 0;
        Poll::Ready(Ok(()))
    }

    fn report_refusals(&mut self) {
        let counted = self.frames.count(&self.bytes);
        for _ in 0..counted.malformed {
            self.downstream
                .report(Reason::MalformedRequest, &"an HTTP/2 stream is malformed");
        }
        for _ in 0..counted.refused {
            self.downstream.report(
                Refusal::TooManyStreams,
                &"its connection is at http2MaxConcurrentStreams",
            );
        }
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.needs_flush {
            ready!(self.poll_send(cx))?;
            ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
            // An idle connection holds no buffer.
            (self.bytes, self.needs_flush) = (Vec::new(), false);
        }
        Poll::Ready(Ok(()))
    }
}

impl Coalesced {
    pub fn new(stream: Stream, downstream: Rc<ClientConnection>) -> Self {
        Self(Rc::new(RefCell::new(Gathered {
            stream,
            bytes: Vec::new(),
            written: 0,
            needs_flush: false,
            expected: 0,
            sent: 0,
            frames: FrameCounter::default(),
            downstream,
        })))
    }

    /// The bytes that have gone out so far.
    pub fn sent(&self) -> u64 {
        self.0.borrow().sent
    }

    /// Runs the future that writes to this stream, and sends after each poll. `None` if sending fails.
    pub async fn drive<T>(&self, mut writer: impl Future<Output = T> + Unpin) -> Option<T> {
        poll_fn(|cx| {
            let polled = Pin::new(&mut writer).poll(cx);
            match self.0.borrow_mut().poll_flush(cx) {
                Poll::Ready(Err(_)) => Poll::Ready(None),
                _ => polled.map(Some),
            }
        })
        .await
    }
}

impl AsyncRead for Coalesced {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.borrow_mut().stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Coalesced {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let gathered = &mut *self.0.borrow_mut();
        if gathered.bytes.len() >= MAX_GATHERED {
            ready!(gathered.poll_send(cx))?;
        }
        let before = gathered.bytes.len();
        gathered
            .bytes
            .reserve(FIRST_CAPACITY.max(gathered.expected).saturating_sub(before));
        for slice in slices {
            gathered.bytes.extend_from_slice(slice);
        }
        gathered.needs_flush = true;
        Poll::Ready(Ok(gathered.bytes.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let gathered = &mut *self.0.borrow_mut();
        ready!(gathered.poll_flush(cx))?;
        Pin::new(&mut gathered.stream).poll_shutdown(cx)
    }
}
