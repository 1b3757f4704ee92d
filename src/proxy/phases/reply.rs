//! The responses that the proxy makes itself.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};

use super::Reply;
use crate::base::headers::header_value;
use crate::engine::exchange::Exchange;
use crate::engine::local_reply::{Content, LocalReply};
use crate::proxy::bodies::response::Payload;

/// Makes the response for a local reply.
pub(super) fn own(exchange: &Exchange, reply: LocalReply) -> Reply {
    let status = StatusCode::from_u16(reply.wire_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let html = Some(HeaderValue::from_static("text/html"));
    let (location, content_type, body) = match reply.content {
        Content::Page => (None, html, page(reply.status)),
        Content::Redirect(location) => (Some(location), html, page(reply.status)),
        Content::Text(text) => {
            let content_type =
                type_by_extension(exchange.path()).or_else(|| exchange.route.replies.default_type.clone());
            (None, content_type, text.into())
        }
    };
    let mut headers = HeaderMap::new();
    let mut payload = Payload::EMPTY;
    if status != StatusCode::NO_CONTENT && status != StatusCode::NOT_MODIFIED {
        if let Some(content_type) = content_type {
            headers.insert(header::CONTENT_TYPE, content_type);
        }
        headers.insert(header::CONTENT_LENGTH, body.len().into());
        payload = Payload::Bytes(body);
    }
    if let Some(location) = location {
        headers.insert(header::LOCATION, header_value(exchange.absolute_location(location)));
    }
    let mut response = Response::new(payload);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    Reply {
        response,
        stats: None,
        switched: None,
        is_streamed: false,
    }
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
        _ => match StatusCode::from_u16(status)
            .ok()
            .and_then(|status| status.canonical_reason())
        {
            Some(reason) => (status, reason, ""),
            None => return Bytes::new(),
        },
    };
    let (title, detail) = if detail.is_empty() {
        (reason, String::new())
    } else {
        (detail, format!("<center>{detail}</center>\r\n"))
    };
    format!(
        "<html>\r\n<head><title>{status} {title}</title></head>\r\n<body>\r\n<center><h1>{status} {reason}</h1></center>\r\n\
         {detail}<hr><center>tidegate</center>\r\n</body>\r\n</html>\r\n"
    )
    .into()
}
