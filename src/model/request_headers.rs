//! The headers that go upstream.

use std::borrow::Cow;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::exchange::Exchange;
use super::headers::{frames_body, header_value};
use super::template::{Part, Template};
use super::variable::{Builtin, Variable};

/// nginx's `proxy_set_header`. A name that is listed never passes from the client, and an empty value is not sent.
#[derive(Clone, Debug, Default)]
pub struct RequestHeaders {
    listed: Arc<Vec<Listed>>,
    /// A bit for the length of each listed name, which spares most of the client's headers the search.
    lengths: u64,
    /// None of the client's headers passes.
    pub without_clients: bool,
}

#[derive(Clone, Debug)]
struct Listed {
    name: HeaderName,
    /// How its line begins in HTTP/1.
    start: Arc<[u8]>,
    value: Template,
    /// The value is empty unless the client sent a header with one of these lengths of name.
    needs: Option<u64>,
}

fn needs(value: &Template) -> Option<u64> {
    match value.parts() {
        [] => Some(0),
        [Part::Variable(Variable::Header(name))] => Some(length_bit(&name.0)),
        [Part::Variable(Variable::Builtin(Builtin::ConnectionUpgrade))] => Some(length_bit(&header::UPGRADE)),
        _ => None,
    }
}

fn length_bit(name: &HeaderName) -> u64 {
    1 << (name.as_str().len() % 64)
}

impl RequestHeaders {
    /// Sent beside any others of that name.
    pub fn add(&mut self, name: HeaderName, value: Template) {
        if !frames_body(&name) {
            let mut start = Vec::new();
            write_name(&name, &mut start);
            self.lengths |= length_bit(&name);
            Arc::make_mut(&mut self.listed).push(Listed { name, start: start.into(), needs: needs(&value), value });
        }
    }

    pub fn replace(&mut self, name: HeaderName, value: Template) {
        Arc::make_mut(&mut self.listed).retain(|listed| listed.name != name);
        self.add(name, value);
    }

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

    /// The same as HTTP/1 lines. Returns whether they ask for the connection to be closed.
    pub fn write(&self, exchange: &Exchange, out: &mut Vec<u8>) -> bool {
        let mut closes = false;
        for (listed, text) in self.rendered(exchange) {
            closes |= listed.name == header::CONNECTION && says_close(&text);
            out.extend_from_slice(&listed.start);
            // Without an early exit, this is checked many bytes at a time.
            match text.iter().fold(false, |found, byte| found | byte.is_ascii_control()) {
                true => out.extend_from_slice(header_value(text.into_owned()).as_bytes()),
                false => out.extend_from_slice(&text),
            }
            out.extend_from_slice(b"\r\n");
        }
        self.passed_on(exchange).for_each(|(name, value)| write_header(name, value, out));
        closes
    }

    fn rendered<'a>(&'a self, exchange: &'a Exchange) -> impl Iterator<Item = (&'a Listed, Cow<'a, [u8]>)> {
        let sent = exchange.headers.keys().fold(0, |lengths, name| lengths | length_bit(name));
        let may_be_set = move |listed: &&Listed| {
            listed.needs.is_none_or(|lengths| lengths & sent != 0) || !exchange.assigned.is_empty()
        };
        let values = self.listed.iter().filter(may_be_set).map(|listed| (listed, listed.value.render(exchange)));
        values.filter(|(_, text)| !text.is_empty())
    }

    fn passed_on<'a>(&self, exchange: &'a Exchange) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
        let is_listed = |name| self.lengths & length_bit(name) != 0 && self.listed.iter().any(|each| each.name == name);
        (exchange.headers.iter())
            .filter(move |(name, _)| !self.without_clients && !is_for_this_hop(name) && !is_listed(*name))
    }
}

/// Of a `Connection` header's value.
pub fn says_close(connection: &[u8]) -> bool {
    connection.split(|byte| *byte == b',').any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"))
}

fn is_for_this_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "host" | "connection" | "keep-alive" | "te" | "transfer-encoding" | "content-length" | "expect" | "upgrade"
    )
}

/// Each word is capitalised.
fn write_name(name: &HeaderName, out: &mut Vec<u8>) {
    let mut before = b'-';
    out.extend(name.as_str().bytes().map(|byte| match std::mem::replace(&mut before, byte) {
        b'-' => byte.to_ascii_uppercase(),
        _ => byte,
    }));
    out.extend_from_slice(b": ");
}

pub fn write_header(name: &HeaderName, value: &HeaderValue, out: &mut Vec<u8>) {
    write_name(name, out);
    out.extend_from_slice(value.as_bytes());
    out.extend_from_slice(b"\r\n");
}

pub fn write_headers(headers: &HeaderMap, out: &mut Vec<u8>) {
    headers.iter().for_each(|(name, value)| write_header(name, value, out));
}
