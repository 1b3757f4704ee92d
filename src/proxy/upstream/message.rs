//! The request that goes upstream, and what is taken out of the response.

use http::{HeaderMap, HeaderValue, Request, Uri, Version, header};

use super::connection::Peer;
use super::tries::Call;
use crate::model::proxying::{Protocol, Proxying};

/// The proxy frames the body itself, whatever the client or a snippet said. `None` if a rewrite made no valid target.
pub fn head(call: &Call<'_>, peer: &Peer) -> Option<Request<()>> {
    let Call { exchange, proxying, body, .. } = call;
    let mut request = Request::new(());
    *request.method_mut() = proxying.method.as_ref().unwrap_or(&exchange.method).clone();
    let target = exchange.url.as_ref().map_or_else(|| exchange.upstream_target(), |url| Some(url.target.clone()))?;
    let mut headers = call.headers.build(exchange);
    let declares_length =
        body.exists() || (!proxying.without_body && exchange.headers.contains_key(header::CONTENT_LENGTH));
    match body.length() {
        Some(length) if declares_length => headers.insert(header::CONTENT_LENGTH, length.into()),
        None if peer.protocol != Protocol::Grpc => {
            headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"))
        }
        _ => None,
    };
    if peer.protocol == Protocol::Grpc {
        let authority = headers
            .remove(header::HOST)
            .map_or_else(|| peer.address.to_string().into(), |host| host.as_bytes().to_vec());
        let scheme = if peer.secure.is_some() { "https" } else { "http" };
        *request.uri_mut() = Uri::builder().scheme(scheme).authority(authority).path_and_query(target).build().ok()?;
        headers
            .extend(exchange.headers.get(header::TE).filter(|te| *te == "trailers").map(|te| (header::TE, te.clone())));
    } else {
        *request.uri_mut() = Uri::from(target);
        *request.version_mut() = if peer.protocol == Protocol::Http10 { Version::HTTP_10 } else { Version::HTTP_11 };
        *request.extensions_mut() = call.spelling.clone();
    }
    *request.headers_mut() = headers;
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
