//! The proxy's own answers, in the form that a gRPC client reads.

use http::response::Parts;
use http::{HeaderMap, HeaderValue, StatusCode, Version, header};

use crate::base::headers::header_value;
use crate::engine::exchange::Exchange;
use crate::model::reason::Reason;

const GRPC: &str = "application/grpc";

/// Whether a call of gRPC has failed at the proxy. The pod that has served its error page may have spoken gRPC already.
pub(super) fn is_due(exchange: &Exchange, head: &Parts, is_from_upstream: bool) -> bool {
    exchange.status >= 300
        && exchange.version == Version::HTTP_2
        && is_grpc(&exchange.headers)
        && (!is_from_upstream || (exchange.reason.is_some() && !is_grpc(&head.headers)))
}

fn is_grpc(headers: &HeaderMap) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    let subtype = kind.and_then(|kind| kind.strip_prefix(GRPC.as_bytes()));
    matches!(subtype, Some([] | [b'+' | b';', ..]))
}

/// Makes the head a whole answer of gRPC, which takes no body. A status that a snippet has added stays.
pub(super) fn rewrite(exchange: &Exchange, head: &mut Parts) {
    // An error page may have another status, such as a redirect to a sign-in.
    let of_error = exchange
        .error_status
        .and_then(|status| StatusCode::from_u16(status).ok());
    let status = of_error.unwrap_or(head.status);
    // These are the codes that clients make of the same statuses, and two that they would call unknown.
    let code: u16 = match status.as_u16() {
        // Gateway API asks for this code.
        _ if exchange.reason == Some(Reason::InvalidRule) => 14,
        400 => 13,
        401 => 16,
        403 => 7,
        404 => 12,
        408 => 4,
        413 => 8,
        429 | 502..=504 => 14,
        _ => 2,
    };
    let message = header_value(format!("HTTP status {status}"));
    head.status = StatusCode::OK;
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(GRPC));
    head.headers.entry("grpc-status").or_insert(code.into());
    head.headers.entry("grpc-message").or_insert(message);
}
