//! The body that goes to the client.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Version;
use http_body::{Body, Frame, SizeHint};

use super::download::{Download, Receipt};
use super::request::RequestBody;
use super::{BoxError, PollFrame};
use crate::panics;
use crate::proxy::link::Flight;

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
}

impl Body for Payload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        match self.get_mut() {
            Self::Bytes(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes))))),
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

/// Keeps its request in flight until the last byte has been handed over.
pub struct Outgoing {
    payload: Payload,
    /// `None` for a 101 response, whose request goes on in a tunnel, and after a panic.
    flight: Option<Flight>,
    request: RequestBody,
    receipt: Option<Rc<Receipt>>,
    /// The length that the header promised.
    length: Option<u64>,
}

impl Outgoing {
    pub fn new(
        payload: Payload,
        flight: Flight,
        request: RequestBody,
        receipt: Option<Rc<Receipt>>,
        length: Option<u64>,
    ) -> Self {
        Self { payload, flight: Some(flight), request, receipt, length }
    }

    pub fn empty() -> Self {
        Self { payload: Payload::EMPTY, flight: None, request: RequestBody::default(), receipt: None, length: None }
    }
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let this = self.get_mut();
        let frame = ready!(Pin::new(&mut this.payload).poll_frame(cx));
        if let Some(Flight { exchange, .. }) = &mut this.flight {
            panics::tripwire("responding", &exchange.target);
            match &frame {
                Some(Ok(frame)) => exchange.body_bytes_sent += frame.data_ref().map_or(0, |data| data.len() as u64),
                Some(Err(_)) => {}
                None => exchange.completed = true,
            }
        }
        Poll::Ready(frame)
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
        let Some(Flight { exchange, .. }) = &mut self.flight else { return };
        exchange.completed |= self.payload.is_end_stream() || self.length == Some(exchange.body_bytes_sent);
        if exchange.completed && exchange.version == Version::HTTP_2 {
            self.request.discard_rest();
        }
        exchange.request_bytes += self.request.received();
        if let Some((receipt, last)) = self.receipt.as_ref().zip(exchange.tries.last_mut()) {
            last.body_bytes = receipt.bytes.get();
            last.finished = receipt
                .ended
                .get()
                .map(|ended| ended.saturating_duration_since(last.started).max(last.head_received.unwrap_or_default()));
        }
    }
}
