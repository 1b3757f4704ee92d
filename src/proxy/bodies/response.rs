//! The body that goes to the client.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::Version;
use http_body::{Body, Frame, SizeHint};
use http_body_util::StreamBody;

use super::download::{Download, DownloadStats};
use super::request::RequestBody;
use super::{BoxError, PollFrame};
use crate::panics;
use crate::proxy::budgets::Claim;
use crate::proxy::downstream::request::ActiveRequest;

/// What a frame costs besides its bytes, so that tiny ones cannot pile up.
const FRAME_OVERHEAD: u64 = 256;

/// A response's body, before and after the filters.
pub enum Payload {
    Bytes(Bytes),
    Download(Download),
    /// For the layers that most requests do not have.
    Boxed(Pin<Box<dyn Body<Data = Bytes, Error = BoxError>>>),
}

impl Payload {
    pub const EMPTY: Self = Self::Bytes(Bytes::new());

    pub fn boxed(body: impl Body<Data = Bytes, Error = BoxError> + 'static) -> Self {
        Self::Boxed(Box::pin(body))
    }

    /// A body whose frames come from calling `next_frame`, until that gives `None` or an error.
    pub fn from_fn(next_frame: impl AsyncFnMut() -> Result<Option<Frame<Bytes>>, BoxError> + 'static) -> Self {
        let frames = futures::stream::try_unfold(next_frame, async |mut next_frame| {
            let frame = next_frame().await?;
            Ok::<_, BoxError>(frame.map(|frame| (frame, next_frame)))
        });
        Self::boxed(StreamBody::new(frames))
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        match self.get_mut() {
            Self::Bytes(bytes) if bytes.is_empty() => Poll::Ready(None),
            Self::Bytes(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Self::Download(download) => Pin::new(download).poll_frame(cx),
            Self::Boxed(body) => body.as_mut().poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Bytes(bytes) => bytes.is_empty(),
            Self::Download(download) => download.is_end_stream(),
            Self::Boxed(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Bytes(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Download(download) => download.size_hint(),
            Self::Boxed(body) => body.size_hint(),
        }
    }
}

/// The body that hyper sends. It keeps its request in flight until the last byte has been handed over.
pub struct Outgoing {
    payload: Payload,
    /// `None` for a 101 response, whose request goes on in a tunnel, and after a panic.
    active: Option<ActiveRequest>,
    request: RequestBody,
    stats: Option<Rc<DownloadStats>>,
    /// The length that the header promised.
    length: Option<u64>,
    awaits_client: bool,
}

impl Outgoing {
    /// Whether the last poll gave nothing because too much is still to be written.
    pub fn awaits_client(&self) -> bool {
        self.awaits_client
    }
    pub fn new(
        payload: Payload,
        active: ActiveRequest,
        request: RequestBody,
        stats: Option<Rc<DownloadStats>>,
        length: Option<u64>,
    ) -> Self {
        Self {
            payload,
            active: Some(active),
            request,
            stats,
            length,
            awaits_client: false,
        }
    }

    pub fn empty() -> Self {
        Self {
            payload: Payload::EMPTY,
            active: None,
            request: RequestBody::default(),
            stats: None,
            length: None,
            awaits_client: false,
        }
    }
}

impl Body for Outgoing {
    type Data = Unsent;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Unsent>, BoxError>>> {
        let this = self.get_mut();
        let Some(ActiveRequest { exchange, claim, .. }) = &mut this.active else {
            return Poll::Ready(None);
        };
        this.awaits_client = claim.poll_may_send(cx).is_pending();
        if this.awaits_client {
            return Poll::Pending;
        }
        let frame = ready!(Pin::new(&mut this.payload).poll_frame(cx));
        panics::tripwire("responding", &exchange.target);
        match &frame {
            Some(Ok(frame)) => exchange.body_bytes_sent += frame.data_ref().map_or(0, |data| data.len() as u64),
            Some(Err(_)) => {}
            None => exchange.completed = true,
        }
        Poll::Ready(frame).map_ok(|frame| frame.map_data(|bytes| Unsent::new(bytes, claim)))
    }

    fn is_end_stream(&self) -> bool {
        self.payload.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.payload.size_hint()
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        let Some(ActiveRequest { exchange, .. }) = &mut self.active else {
            return;
        };
        exchange.completed |= self.payload.is_end_stream() || self.length == Some(exchange.body_bytes_sent);
        if exchange.completed && exchange.version == Version::HTTP_2 {
            self.request.discard_rest();
        }
        exchange.request_bytes += self.request.received();
        if let Some((stats, last)) = self.stats.as_ref().zip(exchange.tries.last_mut()) {
            last.body_bytes = stats.bytes.get();
            last.finished = stats.ended.get().map(|ended| {
                ended
                    .saturating_duration_since(last.started)
                    .max(last.head_received.unwrap_or_default())
            });
        }
    }
}

/// Bytes of a response that hyper has. They count against their claim, and keep it alive, until they are written.
pub struct Unsent {
    bytes: Bytes,
    cost: u64,
    claim: Rc<Claim>,
}

impl Unsent {
    fn new(bytes: Bytes, claim: &Rc<Claim>) -> Self {
        let cost = bytes.len() as u64 + FRAME_OVERHEAD;
        claim.queued(cost);
        Self {
            bytes,
            cost,
            claim: claim.clone(),
        }
    }

    /// Splits off the first bytes, of which there must be that many.
    pub fn split_to(&mut self, count: usize) -> Self {
        self.cost -= count as u64;
        Self {
            bytes: self.bytes.split_to(count),
            cost: count as u64,
            claim: self.claim.clone(),
        }
    }
}

impl Buf for Unsent {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.claim.sent(self.cost);
    }
}
