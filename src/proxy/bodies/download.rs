//! An upstream response body. It gives its connection back to the pool when it ends.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use http_body::{Body, SizeHint};
use tokio::time::{Sleep, sleep_until};

use super::{BoxError, PollFrame};
use crate::proxy::upstream::connection::Connection;
use crate::proxy::worker::Worker;

/// How much came from upstream and when it ended, which filters and buffers would otherwise hide from the log.
#[derive(Default)]
pub struct DownloadStats {
    pub bytes: Cell<u64>,
    pub ended: Cell<Option<Instant>>,
}

pub struct Download {
    /// `None` once the body has ended.
    connection: Option<Connection>,
    worker: Rc<Worker>,
    read_timeout: Duration,
    /// Whether the last poll found nothing, so that the read timeout is running.
    waiting: bool,
    /// It fires when the whole body is due.
    deadline: Option<Pin<Box<Sleep>>>,
    /// An error that is held back for a moment. hyper drops what it has buffered when a body fails, so the bytes before
    /// the error need a turn to be written.
    failure: Option<LocalBoxFuture<'static, BoxError>>,
    pub stats: Rc<DownloadStats>,
}

impl Download {
    pub fn new(connection: Connection, worker: Rc<Worker>, read_timeout: Duration) -> Self {
        let mut download = Self {
            connection: Some(connection),
            worker,
            read_timeout,
            waiting: false,
            deadline: None,
            failure: None,
            stats: Rc::default(),
        };
        download.finish_if_ended();
        download
    }

    /// Breaks the body off if it has not ended by the deadline.
    pub fn due_by(self, deadline: Option<Instant>) -> Self {
        Self {
            deadline: deadline.map(|deadline| Box::pin(sleep_until(deadline.into()))),
            ..self
        }
    }

    /// Lets go of the connection if the body has ended.
    fn finish_if_ended(&mut self) {
        let Some(connection) = self.connection.take_if(|connection| connection.client.body_has_ended()) else {
            return;
        };
        self.stats.ended.set(Some(connection.last_active()));
        connection.intake.hand_over();
        if connection.client.has_epilogue() {
            self.read_epilogue(connection);
        } else {
            let snapshot = self.worker.shared.snapshot.load();
            self.worker.pool.put(connection, &snapshot.global.pool);
        }
    }

    /// Reads what the protocol sends after the body. The client does not wait for this, but a drain does.
    fn read_epilogue(&self, mut connection: Connection) {
        let (limit, open) = (self.read_timeout, self.worker.shared.open.token());
        tokio::task::spawn_local(async move {
            let _ = tokio::time::timeout(limit, poll_fn(|cx| connection.client.poll_epilogue(cx))).await;
            drop(open);
        });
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
        let Some(connection) = &mut this.connection else {
            return Poll::Ready(None);
        };
        if this
            .deadline
            .as_mut()
            .is_some_and(|timer| timer.as_mut().poll(cx).is_ready())
        {
            tracing::warn!(upstream = %connection.peer.address, "a response body took longer than its rule allows");
            return Poll::Ready(Some(Err("upstream timed out".into())));
        }
        let Poll::Ready(frame) = connection.client.poll_body(cx) else {
            // Time spent waiting for the client is not the backend's silence.
            let wait_begins = !this.waiting;
            this.waiting = true;
            ready!(connection.poll_read_timeout(cx, this.read_timeout, wait_begins));
            tracing::warn!(upstream = %connection.peer.address, "the upstream fell silent within a response body");
            return Poll::Ready(Some(Err("upstream timed out".into())));
        };
        this.waiting = false;
        match frame.transpose() {
            Ok(frame) => {
                if let Some(data) = frame.as_ref().and_then(|frame| frame.data_ref()) {
                    this.stats.bytes.update(|bytes| bytes + data.len() as u64);
                }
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
        self.connection
            .as_ref()
            .map_or_else(|| SizeHint::with_exact(0), |connection| connection.client.body_size())
    }
}
