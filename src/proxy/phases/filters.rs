//! The header and body filters, and the hand-over to hyper.

use http::{HeaderValue, Method, Response, Version, header};

use super::{Job, Reply};
use crate::proxy::bodies::response::{Outgoing, Payload};
use crate::proxy::tunnel::Tunnel;

pub(super) fn finish(job: Job, reply: Reply) -> Response<Outgoing> {
    let Job { mut flight, client_body, .. } = job;
    let (mut head, mut payload) = reply.response.into_parts();
    let (exchange, link) = (&mut *flight.exchange, flight.link.clone());
    exchange.status = head.status.as_u16();
    for (name, value) in exchange.extra_headers.drain(..) {
        head.headers.append(name, value);
    }
    exchange.route.response_headers.apply(exchange, &mut head.headers);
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
        return Response::from_parts(head, Outgoing::switching());
    }
    let is_filtered = matches!(payload, Payload::Boxed(_));
    let length = is_filtered.then(|| head.headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()).flatten();
    Response::from_parts(head, Outgoing::new(payload, flight, client_body, reply.receipt, length))
}
