//! `sendTimeout` for each stream of an HTTP/2 connection, which may be busy while one stream's window stays shut.
//!
//! hyper does not poll a body that has no window, so the body cannot time itself out. It only says whom it waits for,
//! and the stream's task keeps the time. Ending the task resets the stream and frees its upstream connection.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::future::try_join;
use futures::{FutureExt, TryFutureExt};
use http::Response;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep, sleep_until};

use super::bodies::response::Outgoing;
use super::bodies::{BoxError, PollFrame};
use super::link::Link;

/// Progress shows only when the next piece is asked for, so pieces are no larger than one frame.
const PIECE: usize = 16 << 10;

#[derive(Clone, Copy)]
enum Awaited {
    Client,
    Upstream,
}

/// The executor of one connection's streams.
#[derive(Clone)]
pub struct Stalls {
    link: Rc<Link>,
    /// Set by a body, and taken by its task within the same poll.
    news: Rc<Cell<Option<Awaited>>>,
}

impl Stalls {
    pub fn new(link: Rc<Link>) -> Self {
        Self { link, news: Rc::default() }
    }

    pub fn watch<E, F>(&self, response: F) -> impl Future<Output = Result<Response<Pieces>, E>> + use<E, F>
    where
        F: Future<Output = Result<Response<Outgoing>, E>>,
    {
        let news = self.news.clone();
        response.map_ok(|response| response.map(|body| Pieces { body, rest: Bytes::new(), news }))
    }

    /// Fails once the task that it is polled in has waited too long for the client.
    fn alarm(self) -> impl Future<Output = Result<(), ()>> {
        let (mut due, mut timer) = (None, None::<Pin<Box<Sleep>>>);
        poll_fn(move |cx| {
            match self.news.take() {
                Some(Awaited::Client) => due = Some(Instant::now() + self.link.limits().send_timeout),
                Some(Awaited::Upstream) => due = None,
                None => {}
            }
            let Some(due) = due else { return Poll::Pending };
            let timer = timer.get_or_insert_with(|| Box::pin(sleep_until(due)));
            loop {
                ready!(timer.as_mut().poll(cx));
                if due <= timer.deadline() {
                    let client = self.link.facts.peer;
                    tracing::warn!(%client, "a client took nothing of a response for sendTimeout; its stream is reset");
                    return Poll::Ready(Err(()));
                }
                timer.as_mut().reset(due);
            }
        })
    }
}

impl<F: Future + 'static> hyper::rt::Executor<F> for Stalls {
    fn execute(&self, stream: F) {
        // Whichever ends first ends both. Unlike `select`, this needs neither a box nor a second copy of the stream.
        tokio::task::spawn_local(try_join(stream.map(|_| Err::<(), ()>(())), self.clone().alarm()));
    }
}

pub struct Pieces {
    body: Outgoing,
    rest: Bytes,
    news: Rc<Cell<Option<Awaited>>>,
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let this = self.get_mut();
        if this.rest.is_empty() {
            let polled = Pin::new(&mut this.body).poll_frame(cx);
            this.news.set(Some(if polled.is_ready() { Awaited::Client } else { Awaited::Upstream }));
            match &polled {
                Poll::Ready(Some(Ok(frame))) if let Some(data) = frame.data_ref().filter(|data| data.len() > PIECE) => {
                    this.rest = data.clone();
                }
                _ => return polled,
            }
        }
        this.news.set(Some(Awaited::Client));
        Poll::Ready(Some(Ok(Frame::data(this.rest.split_to(this.rest.len().min(PIECE))))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.rest.is_empty() { self.body.size_hint() } else { SizeHint::default() }
    }
}

impl Drop for Pieces {
    fn drop(&mut self) {
        // Or the next stream's task would take it for its own.
        self.news.set(None);
    }
}
