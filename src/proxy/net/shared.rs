//! A stream with several users on one thread.

use std::cell::{RefCell, RefMut};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;

use super::stream::Stream;

/// hyper writes to one handle, while a reader that mends what comes in has another.
#[derive(Clone)]
pub struct SharedStream(Rc<RefCell<Stream>>);

impl SharedStream {
    pub fn new(stream: Stream) -> Self {
        Self(Rc::new(RefCell::new(stream)))
    }

    pub fn borrow_mut(&self) -> RefMut<'_, Stream> {
        self.0.borrow_mut()
    }

    /// Takes the stream out. The other handles are left with one that has ended.
    pub fn take(&self) -> Stream {
        self.0.replace(Stream::new(tokio::io::empty()))
    }
}

impl AsyncWrite for SharedStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.borrow_mut()).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.borrow_mut()).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.borrow_mut()).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.borrow_mut()).poll_shutdown(cx)
    }
}
