//! Byte streams that note when they last moved, and can take back what was read too early.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

const SMALL_MESSAGE: usize = 3072;

/// Timers look at this when they fire, so that no read or write has to reset one.
pub struct Activity {
    pub last: Cell<Instant>,
    /// When the first byte came since this was cleared.
    pub first_read: Cell<Option<Instant>>,
    /// Since when a write has been waiting for the peer.
    pub blocked: Cell<Option<Instant>>,
}

impl Activity {
    pub fn new() -> Rc<Self> {
        Rc::new(Self { last: Cell::new(Instant::now()), first_read: Cell::new(None), blocked: Cell::new(None) })
    }

    pub fn touch(&self) -> Instant {
        let now = Instant::now();
        self.last.set(now);
        now
    }

    fn note_write(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.touch();
            self.blocked.set(None);
        } else if self.blocked.get().is_none() {
            self.blocked.set(Some(Instant::now()));
        }
        written
    }
}

struct Watched {
    socket: TcpStream,
    activity: Rc<Activity>,
}

pub trait Io: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}

/// One type for plain and TLS streams, so that hyper is compiled once.
pub struct Stream {
    io: Box<dyn Io>,
    unread: Bytes,
}

impl Stream {
    pub fn new(io: impl Io + 'static) -> Self {
        Self { io: Box::new(io), unread: Bytes::new() }
    }

    pub fn watched(socket: TcpStream, activity: Rc<Activity>) -> Self {
        Self::new(Watched { socket, activity })
    }

    /// What has been read ahead.
    pub fn peeked(&self) -> &[u8] {
        &self.unread
    }

    pub fn skip(&mut self, count: usize) {
        self.unread = self.unread.slice(count.min(self.unread.len())..);
    }

    pub fn put_back(&mut self, bytes: &[u8]) {
        self.unread = [bytes, &self.unread].concat().into();
    }

    /// Reads ahead once. It holds no buffer while it waits, which keeps an idle connection small.
    pub async fn peek_more(&mut self) -> io::Result<()> {
        std::future::poll_fn(|cx| {
            let mut space = [MaybeUninit::uninit(); 8192];
            let mut buffer = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut self.io).poll_read(cx, &mut buffer))?;
            self.unread = [&self.unread, buffer.filled()].concat().into();
            Poll::Ready(if buffer.filled().is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) })
        })
        .await
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.io).poll_read(cx, buffer);
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread[..count]);
        self.skip(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        let now = self.activity.touch();
        self.activity.first_read.update(|first| first.or(Some(now)));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.activity.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // `send` takes a shorter way through the kernel than `writev`, which pays for copying a small message.
        if let [only] = slices {
            return self.poll_write(cx, only);
        }
        if slices.iter().map(|slice| slice.len()).sum::<usize>() <= SMALL_MESSAGE {
            let mut space = [MaybeUninit::uninit(); SMALL_MESSAGE];
            let mut joined = ReadBuf::uninit(&mut space);
            slices.iter().for_each(|slice| joined.put_slice(slice));
            return self.poll_write(cx, joined.filled());
        }
        let written = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.activity.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
