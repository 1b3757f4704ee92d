//! The request that goes upstream, and what is taken out of the response.

use http::{Extensions, HeaderMap, HeaderValue, Request, Uri, header};

use crate::model::exchange::Exchange;
use crate::model::headers::RequestHeaders;
use crate::model::proxying::Proxying;
use crate::proxy::bodies::request::RequestBody;

/// The proxy frames the body itself, whatever the client or a snippet said. `None` if a rewrite made no valid target.
pub fn head(
    exchange: &Exchange,
    rules: &RequestHeaders,
    body: &RequestBody,
    spelling: &Extensions,
) -> Option<Request<()>> {
    let mut request = Request::new(());
    *request.method_mut() = exchange.method.clone();
    *request.uri_mut() = Uri::from(exchange.upstream_target()?);
    *request.extensions_mut() = spelling.clone();
    let headers = request.headers_mut();
    *headers = rules.build(exchange);
    match body.length() {
        None => headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        Some(0) if !body.exists() && !exchange.headers.contains_key(header::CONTENT_LENGTH) => None,
        Some(length) => headers.insert(header::CONTENT_LENGTH, length.into()),
    };
    Some(request)
}

/// What a backend asked of the proxy through `X-Accel-*` headers.
#[derive(Default)]
pub struct Acceleration {
    pub buffering: Option<bool>,
    pub redirect: Option<HeaderValue>,
}

/// Removes the headers that were for this hop.
pub fn strip(headers: &mut HeaderMap, proxying: &Proxying) -> Acceleration {
    let mut acceleration = Acceleration::default();
    let mut unwanted = smallvec::SmallVec::<[_; 8]>::new();
    for (name, value) in &*headers {
        match name.as_str() {
            "x-accel-buffering" if value.as_bytes().eq_ignore_ascii_case(b"yes") => acceleration.buffering = Some(true),
            "x-accel-buffering" if value.as_bytes().eq_ignore_ascii_case(b"no") => acceleration.buffering = Some(false),
            "x-accel-redirect" => acceleration.redirect = Some(value.clone()),
            "transfer-encoding" => unwanted.push(header::CONTENT_LENGTH),
            "connection" | "keep-alive" | "x-pad" | "x-accel-buffering" | "x-accel-expires" | "x-accel-limit-rate"
            | "x-accel-charset" => {}
            _ if proxying.hidden_headers.contains(name) => {}
            _ => continue,
        }
        unwanted.push(name.clone());
    }
    for name in unwanted {
        headers.remove(name);
    }
    acceleration
}
