//! The proxy's own answers, in the form that a gRPC client reads.

use http::response::Parts;
use http::{HeaderValue, StatusCode, Version, header};

use crate::base::headers::header_value;
use crate::engine::exchange::Exchange;

const GRPC: &str = "application/grpc";

/// Whether the request is a call of gRPC, and the proxy's answer to it is no success.
pub(super) fn is_due(exchange: &Exchange) -> bool {
    let subtype = || {
        exchange
            .headers
            .get(header::CONTENT_TYPE)?
            .as_bytes()
            .strip_prefix(GRPC.as_bytes())
    };
    exchange.status >= 300 && exchange.version == Version::HTTP_2 && matches!(subtype(), Some([] | [b'+' | b';', ..]))
}

/// Makes the head a whole answer of gRPC, which takes no body. A status that a snippet has added stays.
pub(super) fn rewrite(head: &mut Parts) {
    // These are the codes that clients make of the same statuses, and two that they would call unknown.
    let code: u16 = match head.status.as_u16() {
        400 => 13,
        401 => 16,
        403 => 7,
        404 => 12,
        408 => 4,
        413 => 8,
        429 | 502..=504 => 14,
        _ => 2,
    };
    let message = header_value(format!("HTTP status {}", head.status));
    head.status = StatusCode::OK;
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(GRPC));
    head.headers.entry("grpc-status").or_insert(code.into());
    head.headers.entry("grpc-message").or_insert(message);
}
