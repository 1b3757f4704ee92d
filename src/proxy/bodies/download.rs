//! An upstream response body. It gives its connection back to the pool when it ends.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use http_body::{Body, SizeHint};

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
    /// `None` once the body has ended.
    connection: Option<Connection>,
    worker: Rc<Worker>,
    read_timeout: Duration,
    waiting: bool,
    /// Held back for a moment, in which what came before it is sent.
    failure: Option<LocalBoxFuture<'static, BoxError>>,
    pub receipt: Rc<Receipt>,
}

impl Download {
    pub fn new(connection: Connection, worker: Rc<Worker>, read_timeout: Duration) -> Self {
        let (waiting, failure, receipt) = Default::default();
        let mut download = Self { connection: Some(connection), worker, read_timeout, waiting, failure, receipt };
        download.finish_if_ended();
        download
    }

    fn finish_if_ended(&mut self) {
        if let Some(connection) = self.connection.take_if(|connection| connection.client.body_has_ended()) {
            self.receipt.ended.set(Some(connection.last_active()));
            self.worker.pool.put(connection, &self.worker.shared.snapshot.load().global.pool);
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let this = self.get_mut();
        if let Some(failure) = &mut this.failure {
            let error = ready!(failure.as_mut().poll(cx));
            this.failure = None;
            return Poll::Ready(Some(Err(error)));
        }
        let Some(connection) = &mut this.connection else { return Poll::Ready(None) };
        let Poll::Ready(frame) = connection.client.poll_body(cx) else {
            // Time spent waiting for the client is not the backend's silence.
            ready!(connection.poll_read_timeout(cx, this.read_timeout, !std::mem::replace(&mut this.waiting, true)));
            tracing::warn!(upstream = %connection.peer.address, "the upstream fell silent within a response body");
            return Poll::Ready(Some(Err("upstream timed out".into())));
        };
        this.waiting = false;
        match frame.transpose() {
            Ok(frame) => {
                let data = frame.as_ref().and_then(|frame| frame.data_ref());
                this.receipt.bytes.update(|bytes| bytes + data.map_or(0, |data| data.len() as u64));
                this.finish_if_ended();
                Poll::Ready(frame.map(Ok))
            }
            Err(error) => {
                tracing::warn!(upstream = %connection.peer.address, %error, "the upstream broke off a response body");
                this.failure = Some(Box::pin(async {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    error
                }));
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.connection.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.connection.as_ref().map_or_else(|| SizeHint::with_exact(0), |connection| connection.client.body_size())
    }
}
