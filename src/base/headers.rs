//! Reading and writing HTTP headers.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use percent_encoding::{CONTROLS, percent_encode};

/// Text as a header value. Control bytes, which a decoded path can hold, are escaped again.
pub fn header_value<T: Into<Bytes>>(text: T) -> HeaderValue {
    let text = text.into();
    HeaderValue::from_maybe_shared(text.clone()).unwrap_or_else(|_| {
        HeaderValue::try_from(percent_encode(&text, CONTROLS).to_string()).unwrap_or(HeaderValue::from_static(""))
    })
}

/// [`header_value`] for borrowed text, in one allocation.
pub fn copied_value(text: &[u8]) -> HeaderValue {
    HeaderValue::from_bytes(text).unwrap_or_else(|_| header_value(text.to_vec()))
}

/// `Content-Type` without its parameters.
pub fn media_type(headers: &HeaderMap) -> &[u8] {
    let value = headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    value.split(|b| *b == b';').next().unwrap_or_default().trim_ascii()
}

pub fn number(headers: &HeaderMap, name: &HeaderName) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

/// The comma-separated entries of all of a header's lines, untrimmed.
pub fn entries(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(','))
}

/// Only the proxy frames a body, or one message could pass for two.
pub fn frames_body(name: &HeaderName) -> bool {
    name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING
}

/// Of a `Connection` header's value.
pub fn says_close(connection: &[u8]) -> bool {
    connection
        .split(|byte| *byte == b',')
        .any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"))
}

/// Each word is capitalised. The WebSocket handshake keeps its registered spelling, which some peers insist on.
pub fn write_name(name: &HeaderName, out: &mut Vec<u8>) {
    let mut name = name.as_str();
    if let Some(rest) = name.strip_prefix("sec-websocket-") {
        out.extend_from_slice(b"Sec-WebSocket-");
        name = rest;
    }
    let mut starts_word = true;
    out.extend(name.bytes().map(|byte| {
        let written = if starts_word { byte.to_ascii_uppercase() } else { byte };
        starts_word = byte == b'-';
        written
    }));
    out.extend_from_slice(b": ");
}

pub fn write_header(name: &HeaderName, value: &HeaderValue, out: &mut Vec<u8>) {
    write_name(name, out);
    out.extend_from_slice(value.as_bytes());
    out.extend_from_slice(b"\r\n");
}

pub fn write_headers(headers: &HeaderMap, out: &mut Vec<u8>) {
    for (name, value) in headers {
        write_header(name, value, out);
    }
}

pub fn without_port(host: &[u8]) -> &[u8] {
    let end = match host.first() {
        Some(b'[') => host.iter().position(|b| *b == b']').map(|at| at + 1),
        _ => host.iter().position(|b| *b == b':'),
    };
    &host[..end.unwrap_or(host.len())]
}

/// Whether a request names this machine as its host, and does not come from another site's page. A site can point a
/// name of its own at loopback, and a browser then lets it read the answers.
pub fn is_addressed_to_loopback(headers: &HeaderMap) -> bool {
    let host = headers
        .get(http::header::HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or("localhost");
    let is_loopback = host.parse::<http::uri::Authority>().is_ok_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        authority.host() == "localhost" || address.is_ok_and(|address| address.is_loopback())
    });
    is_loopback
        && headers
            .get(http::header::ORIGIN)
            .is_none_or(|origin| *origin == format!("http://{host}"))
}
