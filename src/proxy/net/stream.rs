//! A byte stream that can take back what was read too early.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::socket::{Activity, Socket};

pub trait Io: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}

/// Sees what is read from a stream, and decides how much that may be.
pub trait Meter {
    fn poll_read_size(&self, cx: &mut Context<'_>) -> Poll<usize>;
    fn note_read(&self, bytes: &[u8]);
    /// A read has found nothing.
    fn note_empty(&self);
}

/// One type for plain and TLS streams, so that hyper is compiled once.
pub struct Stream {
    io: Box<dyn Io>,
    unread: Bytes,
    meter: Option<Weak<dyn Meter>>,
}

impl Stream {
    pub fn new(io: impl Io + 'static) -> Self {
        Self {
            io: Box::new(io),
            unread: Bytes::new(),
            meter: None,
        }
    }

    pub fn watched(socket: TcpStream, activity: Rc<Activity>) -> Self {
        Self::new(Socket::new(socket, activity, None))
    }

    /// Shows the meter what has been read ahead, and all that is read for as long as the meter lives.
    pub fn set_meter(&mut self, meter: &Rc<impl Meter + 'static>) {
        meter.note_read(&self.unread);
        self.meter = Some(Rc::downgrade(meter) as Weak<dyn Meter>);
    }

    pub fn remove_meter(&mut self) {
        self.meter = None;
    }

    fn poll_read_metered(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let io = Pin::new(&mut self.io);
        let Some(meter) = self.meter.as_ref().and_then(Weak::upgrade) else {
            return io.poll_read(cx, buffer);
        };
        let (size, before) = (ready!(meter.poll_read_size(cx)), buffer.filled().len());
        // A little more is let through, since a shorter buffer would have to be zeroed first.
        let polled = if buffer.remaining() / 2 < size {
            io.poll_read(cx, buffer)
        } else {
            let mut part = ReadBuf::new(buffer.initialize_unfilled_to(size));
            let polled = io.poll_read(cx, &mut part);
            let count = part.filled().len();
            buffer.advance(count);
            polled
        };
        match polled {
            Poll::Pending => meter.note_empty(),
            Poll::Ready(_) => meter.note_read(&buffer.filled()[before..]),
        }
        polled
    }

    /// What has been read ahead.
    pub fn peeked(&self) -> &[u8] {
        &self.unread
    }

    pub fn skip(&mut self, count: usize) {
        self.unread = self.unread.slice(count.min(self.unread.len())..);
    }

    pub fn put_back(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.unread = [bytes, &self.unread].concat().into();
        }
    }

    /// Reads ahead once. It holds no buffer while it waits, which keeps an idle connection small.
    pub async fn peek_more(&mut self) -> io::Result<()> {
        std::future::poll_fn(|cx| self.poll_peek_more(cx)).await
    }

    pub fn poll_peek_more(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut space = [MaybeUninit::uninit(); 8192];
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(self.poll_read_metered(cx, &mut buffer))?;
        if buffer.filled().is_empty() {
            return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
        }
        self.unread = [&self.unread, buffer.filled()].concat().into();
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return self.poll_read_metered(cx, buffer);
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
