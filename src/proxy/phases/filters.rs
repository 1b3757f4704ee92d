//! The header and body filters, and the hand-over to hyper.

use http::{HeaderValue, Method, Response, Version, header};

use http_body::Body;

use super::{Job, Reply, body_filters};
use crate::model::headers::number;
use crate::proxy::bodies::filtered;
use crate::proxy::bodies::response::{Outgoing, Payload};
use crate::proxy::tunnel::Tunnel;

pub(super) fn finish(job: Job, reply: Reply) -> Response<Outgoing> {
    let Job { mut flight, client_body, .. } = job;
    let (mut head, mut payload) = reply.response.into_parts();
    let (exchange, link) = (&mut *flight.exchange, flight.link.clone());
    if let Some(status) = exchange
        .forced_status
        .and_then(|status| http::StatusCode::from_u16(status).ok())
        .filter(|_| reply.switched.is_none())
    {
        head.status = status;
        head.extensions.remove::<hyper::ext::ReasonPhrase>();
    }
    exchange.status = head.status.as_u16();
    for (name, value) in exchange.extra_headers.drain(..) {
        head.headers.append(name, value);
    }
    if exchange.route.response_headers.reads_response() {
        exchange.sent_headers = Some(Box::new(head.headers.clone()));
    }
    let branch = exchange.branch.as_ref().map(|branch| &branch.response_headers);
    exchange.route.response_headers.apply(branch, exchange, &mut head.headers);
    payload = body_filters::substitute(exchange, &mut head, payload);
    payload = body_filters::compress(exchange, &mut head, payload);
    let filters = &exchange.route.filters;
    if filters.rate > 0 && !reply.is_streamed {
        payload = filtered::throttled(payload, filters.rate, filters.rate_after);
    }
    if filters.never_chunked
        && !head.headers.contains_key(header::CONTENT_LENGTH)
        && reply.switched.is_none()
        && !payload.is_end_stream()
    {
        // hyper sends chunks in every HTTP/1.1 response of unknown length.
        head.version = Version::HTTP_10;
    }
    if exchange.method == Method::HEAD {
        payload = Payload::EMPTY;
    }
    let is_spent = link.is_spent(&exchange.snapshot.global.downstream);
    if exchange.version == Version::HTTP_2 {
        if is_spent {
            link.spent.notify_one();
        }
    } else if reply.switched.is_some() {
        head.headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    } else if is_spent
        || !client_body.has_ended()
        || (reply.receipt.is_none() && matches!(exchange.status, 400 | 414 | 501))
    {
        // What is left of a request that was not read to its end must never be taken for the next one.
        head.headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    let lines = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum::<usize>();
    exchange.head_bytes_sent = (lines + "HTTP/1.1 200 OK\r\nDate: Thu, 01 Jan 1970 00:00:00 GMT\r\n\r\n".len()) as u64;
    if exchange.snapshot.global.observation.reads_response {
        exchange.sent_headers = Some(Box::new(head.headers.clone()));
    }
    if let Some(upstream) = reply.switched {
        let timeout = exchange.route.proxying.as_ref().map(|proxying| proxying.timeouts.read).unwrap_or_default();
        link.tunnel.replace(Some(Box::new(Tunnel { upstream, timeout, flight })));
        return Response::from_parts(head, Outgoing::empty());
    }
    let is_filtered = matches!(payload, Payload::Boxed(_));
    let length = is_filtered.then(|| number(&head.headers, &header::CONTENT_LENGTH)).flatten();
    Response::from_parts(head, Outgoing::new(payload, flight, client_body, reply.receipt, length))
}
