//! Reading and changing headers, and the filters of a response's.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use percent_encoding::{CONTROLS, percent_encode};

use super::body_filters::MediaTypes;
use super::exchange::Exchange;
use super::expires::Expires;
use super::template::{Part, Template};
use super::values::either_spelling;
use super::variable::Variable;

/// Text as a header value. Control bytes, which a decoded path can hold, are escaped again.
pub fn header_value<T: Into<Bytes>>(text: T) -> HeaderValue {
    let text = text.into();
    HeaderValue::from_maybe_shared(text.clone()).unwrap_or_else(|_| {
        HeaderValue::try_from(percent_encode(&text, CONTROLS).to_string()).unwrap_or(HeaderValue::from_static(""))
    })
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
    headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(','))
}

/// Only the proxy frames a body, or one message could pass for two.
pub(super) fn frames_body(name: &HeaderName) -> bool {
    name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING
}

/// The header filters, in the order in which they run.
#[derive(Clone, Debug, Default)]
pub struct ResponseHeaders {
    /// Set on HTTPS responses.
    pub hsts: Option<HeaderValue>,
    /// Sets `Server` where the backend's is not passed on.
    pub name_server: bool,
    pub edits: Arc<Vec<HeaderEdit>>,
    pub expires: Option<Expires>,
    pub added: Vec<AddedHeader>,
    pub charset: Option<Arc<(String, MediaTypes)>>,
}

/// `more_set_headers`: replaces every header of the name. An empty value only removes them.
#[derive(Clone, Debug)]
pub struct HeaderEdit {
    pub name: HeaderName,
    pub value: Template,
    /// Removes every header whose name starts with `name`.
    pub is_prefix: bool,
    pub mode: EditMode,
    /// Empty lists are no condition.
    pub statuses: Vec<u16>,
    pub types: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EditMode {
    Set,
    Append,
    IfPresent,
}

/// `add_header`: goes beside any others of the name.
#[derive(Clone, Debug)]
pub struct AddedHeader {
    pub name: HeaderName,
    pub value: Template,
    /// On errors too.
    pub always: bool,
}

impl HeaderEdit {
    pub fn set(name: HeaderName, value: Template) -> Self {
        Self { name, value, is_prefix: false, mode: EditMode::Set, statuses: Vec::new(), types: Vec::new() }
    }

    /// `value` is its template, rendered.
    pub fn apply(&self, value: HeaderValue, status: u16, headers: &mut HeaderMap) {
        let is_type = |each: &String| each.as_bytes().eq_ignore_ascii_case(media_type(headers));
        if !(self.statuses.is_empty() || self.statuses.contains(&status))
            || !(self.types.is_empty() || self.types.iter().any(is_type))
        {
            return;
        }
        if !self.is_prefix && frames_body(&self.name) {
            return;
        }
        if self.is_prefix {
            let starts = |name: &&HeaderName| name.as_str().starts_with(self.name.as_str()) && !frames_body(name);
            for name in headers.keys().filter(starts).cloned().collect::<Vec<_>>() {
                headers.remove(name);
            }
        } else if value.is_empty() {
            headers.remove(&self.name);
        } else if self.mode == EditMode::Append {
            headers.append(&self.name, value);
        } else if self.mode == EditMode::Set || headers.contains_key(&self.name) {
            headers.insert(&self.name, value);
        }
    }
}

/// [`header_value`] for borrowed text, in one allocation.
fn copied_value(text: &[u8]) -> HeaderValue {
    HeaderValue::from_bytes(text).unwrap_or_else(|_| header_value(text.to_vec()))
}

/// `$sent_http_*` sees what the filters before this one have done.
fn render_beside(template: &Template, exchange: &Exchange, sent: &HeaderMap) -> HeaderValue {
    if let [Part::Text(text)] = template.parts() {
        return copied_value(text.as_bytes());
    }
    let mut out = Vec::new();
    for part in template.parts() {
        out.extend_from_slice(&match part {
            Part::Variable(Variable::SentHeader(name)) => either_spelling(sent, name),
            _ => part.value(exchange),
        });
    }
    copied_value(&out)
}

impl ResponseHeaders {
    pub fn edit(&mut self, edit: HeaderEdit) {
        Arc::make_mut(&mut self.edits).push(edit);
    }

    pub fn reads_response(&self) -> bool {
        let values = self.edits.iter().map(|edit| &edit.value).chain(self.added.iter().map(|added| &added.value));
        // A map may read the response too.
        let reads = |variable: &Variable| variable.reads_response() || matches!(variable, Variable::Custom(_));
        values.flat_map(Template::variables).any(reads) || matches!(self.expires, Some(Expires::Computed(..)))
    }

    /// `branch` is that of the last `if` that held. Its edits come after these; its other filters replace these.
    pub fn apply(&self, branch: Option<&Self>, exchange: &Exchange, headers: &mut HeaderMap) {
        if let Some(hsts) = self.hsts.as_ref().filter(|_| exchange.connection.tls.is_some()) {
            headers.insert(header::STRICT_TRANSPORT_SECURITY, hsts.clone());
        }
        if self.name_server {
            headers.entry(header::SERVER).or_insert(HeaderValue::from_static("tidegate"));
        }
        for edit in self.edits.iter().chain(branch.iter().flat_map(|branch| branch.edits.iter())) {
            edit.apply(render_beside(&edit.value, exchange, headers), exchange.status, headers);
        }
        let is_success = matches!(exchange.status, 200 | 201 | 204 | 206 | 301..=304 | 307 | 308);
        if let Some(expires) =
            branch.and_then(|branch| branch.expires.as_ref()).or(self.expires.as_ref()).filter(|_| is_success)
        {
            expires.apply(exchange, headers);
        }
        let added = branch.map(|branch| &branch.added).filter(|added| !added.is_empty()).unwrap_or(&self.added);
        for added in added.iter().filter(|added| (added.always || is_success) && !frames_body(&added.name)) {
            let value = render_beside(&added.value, exchange, headers);
            // nginx keeps these two in one place, so `add_header` replaces them.
            if added.name == header::ETAG || added.name == header::LAST_MODIFIED {
                headers.remove(&added.name);
            }
            if !value.is_empty() {
                headers.append(&added.name, value);
            }
        }
        if exchange.status == 204 {
            headers.remove(header::CONTENT_TYPE);
        }
        if let Some((charset, types)) = branch.and_then(|branch| branch.charset.as_deref()).or(self.charset.as_deref())
        {
            let bare = headers
                .get(header::CONTENT_TYPE)
                .filter(|value| !value.as_bytes().contains(&b';') && types.cover(headers));
            if let Some(value) = bare
                .filter(|_| charset != "off" && !matches!(exchange.status, 301 | 302))
                .map(|bare| [bare.as_bytes(), b"; charset=", charset.as_bytes()].concat())
            {
                headers.insert(header::CONTENT_TYPE, header_value(value));
            }
        }
    }
}
