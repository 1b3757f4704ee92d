//! Makes the headers that go upstream.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::exchange::Exchange;

use crate::base::headers::{header_value, says_close, write_header};
use crate::model::route::request_headers::{Listed, RequestHeaders, length_bit};
use crate::script::variable::Variable;

impl RequestHeaders {
    /// The headers for one try, without those that frame the body.
    pub fn build(&self, exchange: &Exchange) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.listed.len() + exchange.headers.len());
        for (listed, text) in self.rendered(exchange) {
            headers.append(&listed.name, header_value(text.into_owned()));
        }
        for (name, value) in self.passed_on(exchange) {
            headers.append(name, value.clone());
        }
        headers
    }

    /// What is sent under one name, with commas between its lines.
    pub fn value_of(&self, name: &HeaderName, exchange: &Exchange) -> Vec<u8> {
        let own = self
            .listed
            .iter()
            .filter(|each| each.name == *name)
            .map(|each| each.value.render(exchange));
        let passed = self
            .passed_on(exchange)
            .filter(|(each, _)| *each == name)
            .map(|(_, value)| value.as_bytes().into());
        Vec::from_iter(own.chain(passed)).join(&b',')
    }

    /// The same as HTTP/1 lines. Returns whether they ask for the connection to be closed.
    pub fn write(&self, exchange: &Exchange, out: &mut Vec<u8>) -> bool {
        let mut closes = false;
        for (listed, text) in self.rendered(exchange) {
            closes |= listed.name == header::CONNECTION && says_close(&text);
            out.extend_from_slice(&listed.start);
            // Without an early exit, this is checked many bytes at a time.
            if text.iter().fold(false, |found, byte| found | byte.is_ascii_control()) {
                out.extend_from_slice(header_value(text.into_owned()).as_bytes())
            } else {
                out.extend_from_slice(&text)
            }
            out.extend_from_slice(b"\r\n");
        }
        for (name, value) in self.passed_on(exchange) {
            write_header(name, value, out);
        }
        closes
    }

    fn rendered<'a>(&'a self, exchange: &'a Exchange) -> impl Iterator<Item = (&'a Listed, Cow<'a, [u8]>)> {
        let sent = exchange
            .headers
            .keys()
            .fold(0, |lengths, name| lengths | length_bit(name));
        // A snippet can give `$http_a` a value of its own.
        let is_overruled = exchange
            .assigned
            .iter()
            .any(|(variable, _)| !matches!(variable, Variable::Custom(_)));
        let may_be_set = move |listed: &&Listed| is_overruled || listed.needs.is_none_or(|lengths| lengths & sent != 0);
        let values = self
            .listed
            .iter()
            .filter(may_be_set)
            .map(|listed| (listed, listed.value.render(exchange)));
        values.filter(|(_, text)| !text.is_empty())
    }

    fn passed_on<'a>(&self, exchange: &'a Exchange) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
        // Gateways pass odd names on, and CGI and its kin read `X_Real_IP` or `X.Real.IP` as `X-Real-IP`.
        let folds = exchange.host.standard_gateway().is_some();
        let folded = |byte: u8| if byte.is_ascii_alphanumeric() { byte } else { b'-' };
        let is_same = move |listed: &HeaderName, name: &HeaderName| {
            listed == name
                || (folds
                    && name
                        .as_str()
                        .bytes()
                        .map(folded)
                        .eq(listed.as_str().bytes().map(folded)))
        };
        let is_listed = move |name| {
            self.lengths & length_bit(name) != 0 && self.listed.iter().any(|each| is_same(&each.name, name))
        };
        (exchange.headers.iter())
            .filter(move |(name, _)| !self.without_clients && !is_hop_by_hop(name) && !is_listed(*name))
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "host" | "connection" | "keep-alive" | "te" | "transfer-encoding" | "content-length" | "expect" | "upgrade"
    )
}
