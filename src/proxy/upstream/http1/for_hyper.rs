//! What hyper's HTTP/1 client reads. Each head has been through our own reader, so both clients take the same heads.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, Join, ReadBuf};

use super::response::HeadReader;
use crate::proxy::net::shared::SharedStream;
use crate::proxy::net::stream::Stream;

/// A handle to the backend's side of a connection.
#[derive(Clone)]
pub struct Responses {
    stream: SharedStream,
    /// Set from a request until the head of its response has come, with the bytes so far.
    awaited: Rc<RefCell<Option<(HeadReader, BytesMut)>>>,
}

impl Responses {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream: SharedStream::new(stream),
            awaited: Rc::default(),
        }
    }

    pub fn for_hyper(&self) -> TokioIo<Join<Self, SharedStream>> {
        TokioIo::new(tokio::io::join(self.clone(), self.stream.clone()))
    }

    /// Must be called with each request that hyper is given.
    pub fn expect_head(&self) {
        self.awaited.replace(Some(Default::default()));
    }

    pub fn take_stream(&self) -> Stream {
        self.stream.take()
    }
}

impl AsyncRead for Responses {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (mut stream, mut awaited) = (self.stream.borrow_mut(), self.awaited.borrow_mut());
        while let Some((reader, so_far)) = &mut *awaited {
            // hyper's buffer serves as scratch space.
            let before = buffer.filled().len();
            ready!(Pin::new(&mut *stream).poll_read(cx, buffer))?;
            if buffer.filled().len() == before {
                return Poll::Ready(Ok(()));
            }
            so_far.extend_from_slice(&buffer.filled()[before..]);
            buffer.set_filled(before);
            if let Some(head) = reader.read(so_far, None).map_err(io::Error::other)? {
                stream.put_back(&[&head.text[..], so_far].concat());
                *awaited = None;
            }
        }
        Pin::new(&mut *stream).poll_read(cx, buffer)
    }
}
