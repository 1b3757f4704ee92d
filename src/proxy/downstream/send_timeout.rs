//! `sendTimeout` for each stream of an HTTP/2 connection, which may be busy while one stream's window stays shut.
//!
//! hyper does not poll a body that has no window, so the body cannot time itself out. It only says whom it waits for,
//! and the stream's task keeps the time. Ending the task resets the stream and frees its upstream connection.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use futures::future::try_join;
use futures::{FutureExt, TryFutureExt};
use http::Response;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep, sleep_until};

use super::connection::{ClientConnection, TICK};
use crate::proxy::bodies::BoxError;
use crate::proxy::bodies::response::{Outgoing, Unsent};

/// Progress shows only when the next piece is asked for, so pieces are no larger than one frame.
const PIECE: usize = 16 << 10;

/// Whom a response is waiting for.
#[derive(Clone, Copy)]
enum Awaited {
    Client,
    Upstream,
}

/// The executor of one connection's streams.
#[derive(Clone)]
pub struct SendTimeouts {
    downstream: Rc<ClientConnection>,
    flow: Rc<Flow>,
}

/// What the bodies of one connection tell its streams' tasks.
#[derive(Default)]
struct Flow {
    /// Whom the body that was just polled waits for. Its stream's task takes this within the same poll.
    awaited: Cell<Option<Awaited>>,
    /// The pieces that h2 has been given, and those that it is done with.
    made: Cell<u64>,
    sent: Cell<u64>,
}

impl SendTimeouts {
    pub fn new(downstream: Rc<ClientConnection>) -> Self {
        Self {
            downstream,
            flow: Rc::default(),
        }
    }

    /// Whether h2 has part of a response that waits for a window. That may be so after the response's body has ended.
    pub fn holds_pieces(&self) -> bool {
        self.flow.made.get() > self.flow.sent.get()
    }

    pub fn pieces_sent(&self) -> u64 {
        self.flow.sent.get()
    }

    /// Wraps the body of a response, so that its progress can be followed.
    pub fn watch<E, F>(&self, response: F) -> impl Future<Output = Result<Response<Pieces>, E>> + use<E, F>
    where
        F: Future<Output = Result<Response<Outgoing>, E>>,
    {
        let flow = self.flow.clone();
        response.map_ok(|response| response.map(|body| Pieces { body, rest: None, flow }))
    }

    /// Fails once the task that it is polled in has waited too long for the client.
    fn alarm(self) -> impl Future<Output = Result<(), ()>> {
        let (mut wait, mut timer) = (None, None::<Pin<Box<Sleep>>>);
        poll_fn(move |cx| {
            match self.flow.awaited.take() {
                Some(Awaited::Client) => {
                    let now = Instant::now();
                    wait = Some((now, now + self.downstream.limits().send_timeout));
                }
                Some(Awaited::Upstream) => wait = None,
                None => {}
            }
            let Some((since, due)) = &mut wait else {
                return Poll::Pending;
            };
            let timer = timer.get_or_insert_with(|| Box::pin(sleep_until(*due)));
            loop {
                ready!(timer.as_mut().poll(cx));
                if *due <= timer.deadline() {
                    if !self.has_had_no_room(*since) {
                        let client = self.downstream.info.peer;
                        tracing::warn!(%client, "a client took nothing of a response for sendTimeout; its stream is reset");
                        return Poll::Ready(Err(()));
                    }
                    *due = Instant::now() + TICK;
                }
                timer.as_mut().reset(*due);
            }
        })
    }

    /// Whether the socket has been full for the whole of a stream's wait. The connection's timer then decides.
    fn has_had_no_room(&self, since: Instant) -> bool {
        self.downstream
            .activity
            .blocked
            .get()
            .is_some_and(|blocked| blocked <= since.into_std() + TICK)
    }
}

impl<F: Future + 'static> hyper::rt::Executor<F> for SendTimeouts {
    fn execute(&self, stream: F) {
        // Whichever ends first ends both. Unlike `select`, this needs neither a box nor a second copy of the stream.
        let task = tokio::task::spawn_local(try_join(stream.map(|_| Err::<(), ()>(())), self.clone().alarm()));
        if let Some(claim) = self.downstream.newest_stream.take() {
            claim.task.get_or_init(|| task.abort_handle());
        }
    }
}

/// A response body, cut into pieces of at most one frame.
pub struct Pieces {
    body: Outgoing,
    rest: Option<Unsent>,
    flow: Rc<Flow>,
}

impl Pieces {
    fn poll_bytes(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Unsent>, BoxError>>> {
        let mut rest = match self.rest.take() {
            Some(rest) => rest,
            None => {
                let polled = Pin::new(&mut self.body).poll_frame(cx);
                let awaits_upstream = polled.is_pending() && !self.body.awaits_client();
                self.flow.awaited.set(Some(if awaits_upstream {
                    Awaited::Upstream
                } else {
                    Awaited::Client
                }));
                match ready!(polled).transpose()?.map(Frame::into_data) {
                    Some(Ok(data)) => data,
                    Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                    None => return Poll::Ready(None),
                }
            }
        };
        self.flow.awaited.set(Some(Awaited::Client));
        if rest.remaining() <= PIECE {
            return Poll::Ready(Some(Ok(Frame::data(rest))));
        }
        let piece = rest.split_to(PIECE);
        self.rest = Some(rest);
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

impl Body for Pieces {
    type Data = Piece;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Piece>, BoxError>>> {
        let this = self.get_mut();
        this.poll_bytes(cx)
            .map_ok(|frame| frame.map_data(|bytes| Piece::new(bytes, this.flow.clone())))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.rest.is_none() {
            self.body.size_hint()
        } else {
            SizeHint::default()
        }
    }
}

impl Drop for Pieces {
    fn drop(&mut self) {
        // The cell is shared by all streams, and the next one to be polled must not find this one's state.
        self.flow.awaited.set(None);
    }
}

/// Bytes of a response, which are counted for as long as h2 holds them.
pub struct Piece {
    bytes: Unsent,
    flow: Rc<Flow>,
}

impl Piece {
    fn new(bytes: Unsent, flow: Rc<Flow>) -> Self {
        flow.made.update(|count| count + 1);
        Self { bytes, flow }
    }
}

impl Buf for Piece {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.flow.sent.update(|count| count + 1);
    }
}
