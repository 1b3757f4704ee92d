//! The HTTP/2 client, which is hyper's.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use http::response::Parts;
use http::{HeaderName, Request, Response, Uri, header};
use http_body::{Body, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http2};
use hyper_util::rt::TokioIo;
use tokio::task::spawn_local;
use tokio_util::task::AbortOnDropHandle;

use super::client::{Client, Failure};
use super::http1::{MAX_HEAD_SIZE, MAX_HEADERS};
use super::message::Outbound;
use crate::proxy::bodies::PollFrame;
use crate::proxy::bodies::request::Upload;
use crate::proxy::budgets::{Claim, CountedBody, Windows};
use crate::proxy::net::frames::FrameCounter;
use crate::proxy::net::stream::Stream;
use crate::proxy::worker::LocalExecutor;

const HTTP2_WINDOW: u32 = 256 << 10;
/// h2 ends a connection whose unread small frames, at 256 bytes each, fill half of this. A stream's window of the
/// smallest gRPC messages must fit.
const HTTP2_CONNECTION_WINDOW: u32 = 128 * HTTP2_WINDOW;
/// How much of an upload may wait for the socket.
const HTTP2_SEND_BUFFER: usize = 64 << 10;

type Awaited = LocalBoxFuture<'static, Result<Response<Incoming>, TrySendError<Request<Upload>>>>;

/// As in nginx, a connection carries one request at a time, so each has its own timers and window.
pub struct Http2 {
    sender: http2::SendRequest<Upload>,
    _task: AbortOnDropHandle<hyper::Result<()>>,
    /// The response that is awaited, and who pays for it.
    awaited: Option<(Awaited, Rc<Claim>)>,
    body: Option<CountedBody>,
    windows: Rc<Windows>,
}

impl Http2 {
    /// Lets go of the request's claim, which must not follow the connection into the pool.
    fn end_response(&mut self) {
        self.body = None;
        self.windows.charge_headers_to(None);
    }

    pub async fn open(mut stream: Stream) -> Result<Self, Failure> {
        let windows = Windows::new(FrameCounter::default(), MAX_HEAD_SIZE);
        stream.set_meter(&windows);
        let mut builder = http2::Builder::new(LocalExecutor);
        builder
            .max_header_list_size(MAX_HEAD_SIZE as u32)
            .initial_stream_window_size(HTTP2_WINDOW)
            .initial_connection_window_size(HTTP2_CONNECTION_WINDOW)
            .max_send_buf_size(HTTP2_SEND_BUFFER);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await.map_err(failure)?;
        Ok(Self {
            sender,
            windows,
            _task: AbortOnDropHandle::new(spawn_local(connection)),
            awaited: None,
            body: None,
        })
    }
}

fn failure(error: hyper::Error) -> Failure {
    match error {
        error if was_turned_away(&error) => Failure::Unsent,
        error if error.is_parse() => Failure::Invalid(error.to_string()),
        error => Failure::Broken(error.into()),
    }
}

/// An HTTP/2 server promises that it has not begun on a stream that it refuses, or that is past its GOAWAY.
fn was_turned_away(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause
        .filter(|cause| cause.is_remote())
        .is_some_and(|cause| match cause.reason() {
            Some(h2::Reason::REFUSED_STREAM) => cause.is_reset(),
            Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
            _ => false,
        })
}

/// HTTP/2 has the host in its target, and gRPC needs `TE`.
fn address_for_http2(request: &mut Request<Upload>, outbound: &Outbound<'_>) -> Result<(), http::Error> {
    let host = request.headers_mut().remove(header::HOST);
    let authority = host.map_or_else(
        || outbound.peer.address.to_string().into(),
        |host| host.as_bytes().to_vec(),
    );
    let scheme = if outbound.peer.secure.is_some() {
        "https"
    } else {
        "http"
    };
    *request.uri_mut() = Uri::builder()
        .scheme(scheme)
        .authority(authority)
        .path_and_query(outbound.target.clone())
        .build()?;
    let te = outbound.exchange.headers.get(header::TE).filter(|te| *te == "trailers");
    request.headers_mut().extend(te.map(|te| (header::TE, te.clone())));
    Ok(())
}

impl Client for Http2 {
    fn begin(&mut self, outbound: &Outbound<'_>, body: Upload) -> Result<(), Failure> {
        let mut request = Request::new(body);
        *request.method_mut() = outbound.method().clone();
        *request.headers_mut() = outbound.header_map();
        address_for_http2(&mut request, outbound).map_err(|error| Failure::Broken(error.into()))?;
        self.awaited = Some((
            self.sender.try_send_request(request).boxed_local(),
            outbound.claim.clone(),
        ));
        self.windows.charge_headers_to(Some(outbound.claim));
        Ok(())
    }

    fn poll_head(&mut self, cx: &mut Context<'_>, _: Option<&[HeaderName]>) -> Poll<Result<Parts, Failure>> {
        let (response, claim) = self.awaited.as_mut().ok_or(Failure::Unsent)?;
        let (outcome, claim) = (ready!(response.poll_unpin(cx)), claim.clone());
        self.awaited = None;
        let response = outcome.map_err(|mut error| match error.take_message() {
            Some(_) => Failure::Unsent,
            None => failure(error.into_error()),
        })?;
        let (head, body) = response.into_parts();
        if head.headers.len() > MAX_HEADERS {
            return Poll::Ready(Err(Failure::Invalid("it has too many header lines".into())));
        }
        if body.is_end_stream() {
            self.end_response();
        } else {
            self.body = Some(CountedBody::new(body, Some(&self.windows), &claim));
        }
        Poll::Ready(Ok(head))
    }

    fn poll_body(&mut self, cx: &mut Context<'_>) -> PollFrame {
        let Some(body) = &mut self.body else {
            return Poll::Ready(None);
        };
        let frame = ready!(Pin::new(&mut *body).poll_frame(cx)).transpose()?;
        if body.is_end_stream() || frame.as_ref().is_none_or(|frame| frame.is_trailers()) {
            self.end_response();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn body_has_ended(&self) -> bool {
        self.body.is_none()
    }

    fn body_size(&self) -> SizeHint {
        self.body
            .as_ref()
            .map_or_else(|| SizeHint::with_exact(0), CountedBody::size_hint)
    }

    /// hyper's task has yet to see the end of the response, so only the later questions can tell.
    fn is_reusable(&self) -> bool {
        true
    }

    fn is_closed(&mut self) -> bool {
        self.sender.is_closed()
    }

    fn is_ready(&mut self) -> bool {
        self.sender.is_ready()
    }

    fn into_stream(self: Box<Self>) -> LocalBoxFuture<'static, Option<Stream>> {
        Box::pin(std::future::ready(None))
    }
}
