//! The header and body filters, and the hand-over to hyper.

use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Version, header};
use http_body::Body;

use super::{Reply, RequestContext, body_filters, grpc_status};
use crate::base::headers::number;
use crate::engine::exchange::Exchange;
use crate::proxy::bodies::response::{Outgoing, Payload};
use crate::proxy::bodies::throttled::throttled;
use crate::proxy::downstream::request::ActiveRequest;
use crate::proxy::downstream::tunnel::Tunnel;
use crate::proxy::net::spelling::spell_handshake;
use crate::proxy::upstream::connection::Connection;

/// The size of a response's head and own body that a request's base cost covers.
const FREE_REPLY: u64 = 8 << 10;

/// Filters a reply, and makes it the response that hyper sends.
pub(super) fn finish(context: RequestContext, reply: Reply) -> Response<Outgoing> {
    let RequestContext {
        mut active,
        client_body,
        ..
    } = context;
    let exchange = &mut *active.exchange;
    let (mut head, payload) = reply.response.into_parts();
    let is_upgrade = reply.switched.is_some();

    if !is_upgrade {
        force_status(exchange, &mut head);
    }
    exchange.status = head.status.as_u16();
    filter_headers(exchange, &mut head.headers);
    let own_size = if let Payload::Bytes(bytes) = &payload {
        bytes.len() as u64
    } else {
        0
    };
    let payload = if grpc_status::is_due(exchange, &head, reply.stats.is_some()) {
        grpc_status::rewrite(exchange, &mut head);
        Payload::EMPTY
    } else {
        filter_body(&active, &mut head, payload, reply.is_streamed)
    };
    let exchange = &mut *active.exchange;
    let payload = frame_body(exchange, &mut head, payload, is_upgrade);

    let is_exhausted = active.downstream.is_exhausted(&exchange.snapshot.global.downstream);
    // What is left of a request that was not read to its end must never be taken for the next one.
    let is_unread = !client_body.has_ended() || (reply.stats.is_none() && matches!(exchange.status, 400 | 414 | 501));
    if exchange.version == Version::HTTP_2 {
        if is_exhausted {
            active.downstream.exhausted.notify_one();
        }
    } else if is_upgrade {
        head.headers
            .insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    } else if is_exhausted || is_unread {
        head.headers
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    } else {
        active.downstream.is_reusable.set(true);
    }
    if is_upgrade || (exchange.status >= 400 && head.headers.contains_key(header::SEC_WEBSOCKET_VERSION)) {
        spell_handshake(&mut head.extensions);
    }
    record_head(exchange, &head.headers);
    active
        .claim
        .add((exchange.head_bytes_sent + own_size).saturating_sub(FREE_REPLY));

    if let Some(upstream) = reply.switched {
        prepare_tunnel(active, upstream);
        return Response::from_parts(head, Outgoing::empty());
    }
    // A filtered body cannot tell that it has ended, and hyper stops polling it at its length.
    let length = match payload {
        Payload::Boxed(_) => number(&head.headers, &header::CONTENT_LENGTH),
        Payload::Bytes(_) | Payload::Download(_) => None,
    };
    Response::from_parts(head, Outgoing::new(payload, active, client_body, reply.stats, length))
}

/// Gives the response the status that an error page asks for.
fn force_status(exchange: &Exchange, head: &mut Parts) {
    if let Some(status) = exchange.forced_status
        && let Ok(status) = StatusCode::from_u16(status)
    {
        head.status = status;
        head.extensions.remove::<hyper::ext::ReasonPhrase>();
    }
}

/// Adds the headers of earlier phases, and then applies the route's edits.
fn filter_headers(exchange: &mut Exchange, headers: &mut HeaderMap) {
    for (name, value) in exchange.extra_headers.drain(..) {
        headers.append(name, value);
    }
    if exchange.route.response_headers.reads_response() {
        exchange.sent_headers = Some(Box::new(headers.clone()));
    }
    let branch = exchange.branch.as_ref().map(|branch| &branch.response_headers);
    exchange.route.response_headers.apply(branch, exchange, headers);
}

/// Passes the body through the route's filters, in nginx's order.
fn filter_body(active: &ActiveRequest, head: &mut Parts, payload: Payload, is_streamed: bool) -> Payload {
    let payload = body_filters::substitute(active, head, payload);
    let payload = body_filters::compress(active, head, payload);
    let filters = &active.exchange.route.filters;
    let rate = active.exchange.limit_rate();
    if rate > 0 && !is_streamed {
        return throttled(payload, rate, filters.rate_after);
    }
    payload
}

/// Decides how the body's end is marked, and drops the body of a response that may have none.
fn frame_body(exchange: &Exchange, head: &mut Parts, payload: Payload, is_upgrade: bool) -> Payload {
    if exchange.route.filters.never_chunked
        && !head.headers.contains_key(header::CONTENT_LENGTH)
        && !is_upgrade
        && !payload.is_end_stream()
    {
        // hyper sends chunks in every HTTP/1.1 response of unknown length.
        head.version = Version::HTTP_10;
    }
    if exchange.status == 204 {
        // HTTP/2 clients take a length for a protocol error. That of a 304 describes the cached body, and stays.
        head.headers.remove(header::CONTENT_LENGTH);
    }
    if exchange.method == Method::HEAD || matches!(exchange.status, 204 | 304) {
        return Payload::EMPTY;
    }
    payload
}

/// Keeps what the logs need of the head that is sent.
fn record_head(exchange: &mut Exchange, headers: &HeaderMap) {
    let mut size = "HTTP/1.1 200 OK\r\nDate: Thu, 01 Jan 1970 00:00:00 GMT\r\n\r\n".len();
    for (name, value) in headers {
        size += name.as_str().len() + ": ".len() + value.len() + "\r\n".len();
    }
    exchange.head_bytes_sent = size as u64;
    if exchange.snapshot.global.observation.reads_response {
        exchange.sent_headers = Some(Box::new(headers.clone()));
    }
}

/// Leaves a tunnel with the connection, which runs it once hyper has sent the 101.
fn prepare_tunnel(active: ActiveRequest, upstream: Connection) {
    let proxying = active.exchange.route.proxying.as_ref();
    let timeout = proxying.map(|proxying| proxying.timeouts.read).unwrap_or_default();
    let downstream = active.downstream.clone();
    downstream.tunnel.replace(Some(Box::new(Tunnel {
        upstream,
        timeout,
        active,
    })));
}
