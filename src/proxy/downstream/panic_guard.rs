//! Keeps a panic to the request that it happened in. Routing runs on the connection's own task, so without this it
//! would end every stream of an HTTP/2 connection.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use http::{HeaderValue, Request, Response, StatusCode, Version, header};
use hyper::body::Incoming;

use super::connection::ClientConnection;
use crate::panics::contain;
use crate::proxy::bodies::response::Outgoing;
use crate::proxy::phases::{self, Closed};

/// Runs the phases of a request. A panic in them gives a 500.
pub fn handle(
    downstream: Rc<ClientConnection>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<Outgoing>, Closed>> + Unpin {
    let version = request.version();
    let mut phases = contain(|| Box::pin(phases::handle(downstream, request)));
    poll_fn(move |cx| {
        let polled = phases.as_mut().and_then(|phases| contain(|| phases.as_mut().poll(cx)));
        polled.unwrap_or_else(|| Poll::Ready(Ok(failure(version))))
    })
}

#[cold]
fn failure(version: Version) -> Response<Outgoing> {
    let mut response = Response::new(Outgoing::empty());
    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    if version != Version::HTTP_2 {
        // Nobody knows how much of the request has been read.
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
