//! The spelling of the WebSocket handshake's header names in a response. hyper would write `Sec-Websocket-Accept`, which
//! some clients do not recognise.

use std::cell::Cell;
use std::future::ready;
use std::sync::LazyLock;

use futures::FutureExt;
use http::{Extensions, Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

const SPECIMEN: &[u8] = b"GET / HTTP/1.1\r\n\
    Sec-WebSocket-Accept:\r\nSec-WebSocket-Extensions:\r\nSec-WebSocket-Protocol:\r\nSec-WebSocket-Version:\r\n\r\n";

/// hyper's note of how names are spelled has no constructor, so it is taken from a request that hyper has parsed.
static REGISTERED: LazyLock<Extensions> = LazyLock::new(|| {
    let note = Cell::new(Extensions::new());
    let keep_note = service_fn(|request: Request<Incoming>| {
        note.set(request.into_parts().0.extensions);
        ready(Err::<Response<String>, _>("it needs no answer"))
    });
    let specimen = TokioIo::new(tokio::io::join(SPECIMEN, Vec::new()));
    http1::Builder::new()
        .header_read_timeout(None)
        .preserve_header_case(true)
        .serve_connection(specimen, keep_note)
        .now_or_never();
    note.take()
});

/// Gives those names their registered spelling, unless the response has a note of the backend's own.
pub fn spell_handshake(of_response: &mut Extensions) {
    let own = std::mem::replace(of_response, REGISTERED.clone());
    of_response.extend(own);
}
