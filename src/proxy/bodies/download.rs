//! An upstream response body. It gives its connection back to the pool when it ends.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body::{Body, SizeHint};
use hyper::body::Incoming;

use super::{BoxError, PollFrame};
use crate::proxy::upstream::connection::Connection;
use crate::proxy::worker::Worker;

/// How much came from upstream and when it ended, which filters and buffers would otherwise hide from the log.
#[derive(Default)]
pub struct Receipt {
    pub bytes: Cell<u64>,
    pub ended: Cell<Option<Instant>>,
}

pub struct Download {
    incoming: Incoming,
    /// `None` once the body has ended.
    connection: Option<Connection>,
    worker: Rc<Worker>,
    read_timeout: Duration,
    waiting: bool,
    pub receipt: Rc<Receipt>,
}

impl Download {
    pub fn new(incoming: Incoming, connection: Connection, worker: Rc<Worker>, read_timeout: Duration) -> Self {
        let mut download = Self {
            incoming,
            connection: Some(connection),
            worker,
            read_timeout,
            waiting: false,
            receipt: Rc::default(),
        };
        if download.incoming.is_end_stream() {
            download.finish();
        }
        download
    }

    fn finish(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.receipt.ended.set(Some(connection.last_active()));
            if connection.has_sent_all() {
                self.worker.pool.put(connection, &self.worker.shared.snapshot.load().global.pool);
            }
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let this = self.get_mut();
        let Some(connection) = &mut this.connection else { return Poll::Ready(None) };
        let Poll::Ready(frame) = Pin::new(&mut this.incoming).poll_frame(cx) else {
            // Time spent waiting for the client is not the backend's silence.
            ready!(connection.poll_read_timeout(cx, this.read_timeout, !std::mem::replace(&mut this.waiting, true)));
            tracing::warn!(upstream = %connection.peer.address, "the upstream fell silent within a response body");
            return Poll::Ready(Some(Err("upstream timed out".into())));
        };
        this.waiting = false;
        match &frame {
            Some(Err(error)) => {
                tracing::warn!(upstream = %connection.peer.address, %error, "the upstream broke off a response body")
            }
            Some(Ok(frame)) => {
                this.receipt.bytes.update(|bytes| bytes + frame.data_ref().map_or(0, |data| data.len() as u64));
                if this.incoming.is_end_stream() || frame.is_trailers() {
                    this.finish();
                }
            }
            None => this.finish(),
        }
        Poll::Ready(frame.map(|frame| frame.map_err(Into::into)))
    }

    fn is_end_stream(&self) -> bool {
        self.connection.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}
