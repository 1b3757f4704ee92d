//! Changes to the headers that go upstream and downstream.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use percent_encoding::{CONTROLS, percent_encode};
use smallvec::SmallVec;

use super::exchange::Exchange;
use super::template::Template;

/// Text as a header value. Control bytes, which a decoded path can hold, are escaped again.
pub fn header_value(text: impl Into<Bytes>) -> HeaderValue {
    let text = text.into();
    HeaderValue::from_maybe_shared(text.clone()).unwrap_or_else(|_| {
        HeaderValue::try_from(percent_encode(&text, CONTROLS).to_string()).unwrap_or(HeaderValue::from_static(""))
    })
}

/// nginx's `proxy_set_header`. A name that is listed never passes from the client, and an empty value is not sent.
#[derive(Clone, Debug, Default)]
pub struct RequestHeaders(Arc<Vec<(HeaderName, Template)>>);

impl RequestHeaders {
    /// Sent beside any others of that name.
    pub fn add(&mut self, name: HeaderName, value: Template) {
        Arc::make_mut(&mut self.0).push((name, value));
    }

    pub fn replace(&mut self, name: HeaderName, value: Template) {
        Arc::make_mut(&mut self.0).retain(|(listed, _)| *listed != name);
        self.add(name, value);
    }

    /// The headers for one try, without those that frame the body.
    pub fn build(&self, exchange: &Exchange) -> HeaderMap {
        // One allocation backs every value.
        let mut text = Vec::with_capacity(256);
        let mut spans = SmallVec::<[_; 16]>::new();
        for (name, template) in self.0.iter() {
            let start = text.len();
            template.append_to(exchange, &mut text);
            if text.len() > start && !frames_body(name) {
                spans.push((name, start..text.len()));
            }
        }
        let text = Bytes::from(text);
        let mut headers = HeaderMap::with_capacity(spans.len() + exchange.headers.len() + 1);
        for (name, span) in spans {
            headers.append(name, header_value(text.slice(span)));
        }
        for (name, value) in &exchange.headers {
            if !is_for_this_hop(name) && !self.0.iter().any(|(listed, _)| listed == name) {
                headers.append(name, value.clone());
            }
        }
        headers
    }
}

/// Only the proxy frames a body, or one message could pass for two.
fn frames_body(name: &HeaderName) -> bool {
    name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING
}

fn is_for_this_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "host" | "connection" | "keep-alive" | "te" | "transfer-encoding" | "content-length" | "expect" | "upgrade"
    )
}

/// The header filters, in the order in which they run.
#[derive(Clone, Debug, Default)]
pub struct ResponseHeaders {
    /// Set on HTTPS responses.
    pub hsts: Option<HeaderValue>,
    /// Sets `Server` where the backend's is not passed on.
    pub name_server: bool,
    pub edits: Arc<Vec<HeaderEdit>>,
}

/// `more_set_headers`: replaces every header of the name. An empty value only removes them.
#[derive(Clone, Debug)]
pub struct HeaderEdit {
    pub name: HeaderName,
    pub value: Template,
}

impl HeaderEdit {
    pub fn set(name: HeaderName, value: Template) -> Self {
        Self { name, value }
    }

    fn apply(&self, exchange: &Exchange, headers: &mut HeaderMap) {
        let value = self.value.render(exchange);
        if value.is_empty() {
            headers.remove(&self.name);
        } else {
            headers.insert(&self.name, header_value(value.into_owned()));
        }
    }
}

impl ResponseHeaders {
    pub fn edit(&mut self, edit: HeaderEdit) {
        Arc::make_mut(&mut self.edits).push(edit);
    }

    pub fn reads_response(&self) -> bool {
        self.edits.iter().flat_map(|edit| edit.value.variables()).any(|variable| variable.reads_response())
    }

    pub fn apply(&self, exchange: &Exchange, headers: &mut HeaderMap) {
        if let Some(hsts) = self.hsts.as_ref().filter(|_| exchange.connection.tls.is_some()) {
            headers.insert(header::STRICT_TRANSPORT_SECURITY, hsts.clone());
        }
        if self.name_server {
            headers.entry(header::SERVER).or_insert(HeaderValue::from_static("tidegate"));
        }
        for edit in self.edits.iter() {
            if !frames_body(&edit.name) {
                edit.apply(exchange, headers);
            }
        }
    }
}
