//! The responses that the proxy makes itself.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};

use super::Reply;
use crate::model::error_page::on_the_wire;
use crate::model::exchange::Exchange;
use crate::model::headers::header_value;
use crate::model::script::Halt;
use crate::proxy::bodies::response::Payload;

pub(super) fn own(exchange: &Exchange, halt: Halt) -> Reply {
    let html = || Some(HeaderValue::from_static("text/html"));
    let (status, location, content_type, body) = match halt {
        Halt::Status(status) => (status, None, html(), page(status)),
        Halt::Redirect(status, location) => (status, Some(location), html(), page(status)),
        Halt::Text(status, text) => (
            status,
            None,
            type_by_extension(exchange.path()).or_else(|| exchange.route.replies.default_type.clone()),
            text.into(),
        ),
    };
    let status = StatusCode::from_u16(on_the_wire(status));
    let status = status.ok().filter(|status| !status.is_informational()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let has_body = status != StatusCode::NO_CONTENT && status != StatusCode::NOT_MODIFIED;
    let length = has_body.then(|| body.len().into());
    let mut response = Response::new(if has_body { Payload::Bytes(body) } else { Payload::EMPTY });
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, content_type.filter(|_| has_body)),
        (header::CONTENT_LENGTH, length),
        (header::LOCATION, location.map(|location| header_value(exchange.absolute_location(location)))),
    ];
    response.headers_mut().extend(headers.into_iter().filter_map(|(name, value)| Some((name, value?))));
    Reply { response, receipt: None, switched: None, is_streamed: false }
}

/// nginx's `mime.types`, for the kinds of text that `return` is used for. The path's extension beats `default_type`.
fn type_by_extension(path: &[u8]) -> Option<HeaderValue> {
    let name = path.rsplit(|b| *b == b'/').next()?;
    let extension = &name[name.iter().rposition(|b| *b == b'.').filter(|at| *at > 0)? + 1..];
    Some(HeaderValue::from_static(match &extension.to_ascii_lowercase()[..] {
        b"html" | b"htm" | b"shtml" => "text/html",
        b"css" => "text/css",
        b"xml" => "text/xml",
        b"txt" => "text/plain",
        b"js" => "application/javascript",
        b"json" => "application/json",
        b"atom" => "application/atom+xml",
        b"rss" => "application/rss+xml",
        b"xhtml" => "application/xhtml+xml",
        b"m3u8" => "application/vnd.apple.mpegurl",
        b"pdf" => "application/pdf",
        b"der" | b"pem" | b"crt" => "application/x-x509-ca-cert",
        b"svg" | b"svgz" => "image/svg+xml",
        b"ico" => "image/x-icon",
        b"gif" => "image/gif",
        b"png" => "image/png",
        b"jpg" | b"jpeg" => "image/jpeg",
        _ => return None,
    }))
}

/// The page that nginx has for the status, which some clients and monitors look for.
fn page(status: u16) -> Bytes {
    let (status, reason, detail) = match status {
        413 => (413, "Request Entity Too Large", ""),
        414 => (414, "Request-URI Too Large", ""),
        405 => (405, "Not Allowed", ""),
        408 => (408, "Request Time-out", ""),
        494 => (400, "Bad Request", "Request Header Or Cookie Too Large"),
        495 => (400, "Bad Request", "The SSL certificate error"),
        496 => (400, "Bad Request", "No required SSL certificate was sent"),
        497 => (400, "Bad Request", "The plain HTTP request was sent to HTTPS port"),
        401 => (401, "Authorization Required", ""),
        503 => (503, "Service Temporarily Unavailable", ""),
        504 => (504, "Gateway Time-out", ""),
        _ => match StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()) {
            Some(reason) => (status, reason, ""),
            None => return Bytes::new(),
        },
    };
    let (title, detail) =
        if detail.is_empty() { (reason, String::new()) } else { (detail, format!("<center>{detail}</center>\r\n")) };
    format!(
        "<html>\r\n<head><title>{status} {title}</title></head>\r\n<body>\r\n<center><h1>{status} {reason}</h1></center>\r\n\
         {detail}<hr><center>tidegate</center>\r\n</body>\r\n</html>\r\n"
    )
    .into()
}
