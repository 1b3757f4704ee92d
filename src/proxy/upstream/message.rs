//! The request that goes upstream.

use std::rc::Rc;

use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Version, header};

use super::connection::Peer;
use crate::base::headers::{says_close, write_header, write_headers};
use crate::engine::exchange::Exchange;
use crate::model::route::proxying::{Protocol, Proxying};
use crate::model::route::request_headers::RequestHeaders;
use crate::proxy::bodies::request::RequestBody;
use crate::proxy::budgets::Claim;

/// The request of one try, for a client to put in its protocol's form.
pub struct Outbound<'a> {
    pub exchange: &'a Exchange,
    pub proxying: &'a Proxying,
    pub peer: &'a Peer,
    pub target: &'a PathAndQuery,
    pub headers: &'a RequestHeaders,
    /// The headers that carry the try's span, in place of the client's.
    pub trace: Option<&'a HeaderMap>,
    pub body: &'a RequestBody,
    pub claim: &'a Rc<Claim>,
}

impl Outbound<'_> {
    pub fn method(&self) -> &Method {
        self.proxying.method.as_ref().unwrap_or(&self.exchange.method)
    }

    pub fn version(&self) -> Version {
        if self.peer.protocol == Protocol::Http10 {
            Version::HTTP_10
        } else {
            Version::HTTP_11
        }
    }

    /// The header that frames the body. The proxy chooses it, whatever the client or a snippet said.
    fn framing(&self) -> Option<(HeaderName, HeaderValue)> {
        let declares_length = self.body.exists()
            || (!self.proxying.without_body && self.exchange.headers.contains_key(header::CONTENT_LENGTH));
        match self.body.length() {
            Some(length) if declares_length => Some((header::CONTENT_LENGTH, length.into())),
            None if self.peer.protocol != Protocol::Grpc => {
                Some((header::TRANSFER_ENCODING, HeaderValue::from_static("chunked")))
            }
            _ => None,
        }
    }

    pub fn header_map(&self) -> HeaderMap {
        let mut headers = self.headers.build(self.exchange);
        if let Some(trace) = self.trace {
            headers.remove("tracestate");
            headers.extend(trace.clone());
        }
        headers.extend(self.framing());
        headers
    }

    /// Writes the headers as HTTP/1 lines, which most requests need no map for. Returns whether they say `Connection:
    /// close`.
    pub fn write_headers(&self, out: &mut Vec<u8>) -> bool {
        if self.trace.is_some() {
            let headers = self.header_map();
            write_headers(&headers, out);
            return headers
                .get_all(header::CONNECTION)
                .iter()
                .any(|value| says_close(value.as_bytes()));
        }
        let closes = self.headers.write(self.exchange, out);
        if let Some((name, value)) = self.framing() {
            write_header(&name, &value, out);
        }
        closes
    }
}
