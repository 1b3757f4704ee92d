//! The filters of a response's headers.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::exchange::Exchange;
use super::variables::either_spelling;
use crate::base::headers::{copied_value, frames_body, header_value, media_type};
use crate::model::route::body_filters::MediaTypes;
use crate::model::route::expires::Expires;
use crate::model::route::response_headers::{AddedHeader, EditMode, HeaderEdit, ResponseHeaders};
use crate::script::template::{Part, Template};
use crate::script::variable::Variable;

impl ResponseHeaders {
    /// `branch` is that of the last `if` that held. Its edits come after these; its other filters replace these.
    pub fn apply(&self, branch: Option<&Self>, exchange: &Exchange, headers: &mut HeaderMap) {
        if let Some(hsts) = &self.hsts
            && exchange.connection.tls.is_some()
        {
            // A clone would write the count of a value that all workers share.
            headers.insert(header::STRICT_TRANSPORT_SECURITY, copied_value(hsts.as_bytes()));
        }
        if self.name_server {
            headers
                .entry(header::SERVER)
                .or_insert(HeaderValue::from_static("tidegate"));
        }
        if let Some(cors) = &self.cors {
            cors.apply(exchange, headers);
        }
        let branch_edits = branch.iter().flat_map(|branch| branch.edits.iter());
        for edit in self.edits.iter().chain(branch_edits) {
            edit.apply(render_value(&edit.value, exchange, headers), exchange.status, headers);
        }
        let is_success = matches!(exchange.status, 200 | 201 | 204 | 206 | 301..=304 | 307 | 308);
        let expires = branch.and_then(|branch| branch.expires.as_ref());
        if is_success && let Some(expires) = expires.or(self.expires.as_ref()) {
            expires.apply(exchange, headers);
        }
        let added = match branch {
            Some(branch) if !branch.added.is_empty() => &branch.added,
            _ => &self.added,
        };
        for header in added {
            if header.always || is_success {
                header.apply(exchange, headers);
            }
        }
        if exchange.status == 204 {
            headers.remove(header::CONTENT_TYPE);
        }
        let charset = branch.and_then(|branch| branch.charset.as_deref());
        if let Some((charset, types)) = charset.or(self.charset.as_deref()) {
            add_charset(charset, types, exchange.status, headers);
        }
    }
}

impl AddedHeader {
    /// Adds the header to a response, unless its value is empty or it would frame the body.
    fn apply(&self, exchange: &Exchange, headers: &mut HeaderMap) {
        if frames_body(&self.name) {
            return;
        }
        let value = render_value(&self.value, exchange, headers);
        // nginx keeps these two in one place, so `add_header` replaces them.
        if self.name == header::ETAG || self.name == header::LAST_MODIFIED {
            headers.remove(&self.name);
        }
        if self.name == header::SET_COOKIE && exchange.is_all_auth_cookies(&value) {
            for cookie in &exchange.auth_cookies {
                headers.append(header::SET_COOKIE, cookie.clone());
            }
        } else if !value.is_empty() {
            headers.append(&self.name, value);
        }
    }
}

impl Exchange {
    /// Whether a value is the auth server's cookies as a variable has them, joined with commas. A browser would take that
    /// for one cookie.
    fn is_all_auth_cookies(&self, value: &HeaderValue) -> bool {
        let cookies: Vec<_> = self.auth_cookies.iter().map(HeaderValue::as_bytes).collect();
        !cookies.is_empty() && cookies.join(&b", "[..]) == value.as_bytes()
    }
}

/// Appends the charset to a `Content-Type` that is one of `types` and has no parameters yet, as nginx's `charset` does.
fn add_charset(charset: &str, types: &MediaTypes, status: u16, headers: &mut HeaderMap) {
    if charset == "off" || matches!(status, 301 | 302) {
        return;
    }
    if let Some(content_type) = headers.get(header::CONTENT_TYPE)
        && !content_type.as_bytes().contains(&b';')
        && types.cover(headers)
    {
        let value = [content_type.as_bytes(), b"; charset=", charset.as_bytes()].concat();
        headers.insert(header::CONTENT_TYPE, header_value(value));
    }
}

impl HeaderEdit {
    /// `value` is its template, rendered.
    pub fn apply(&self, value: HeaderValue, status: u16, headers: &mut HeaderMap) {
        let is_type = |each: &String| each.as_bytes().eq_ignore_ascii_case(media_type(headers));
        let applies = (self.statuses.is_empty() || self.statuses.contains(&status))
            && (self.types.is_empty() || self.types.iter().any(is_type));
        if !applies {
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

/// Within the years that a date can be written for.
const MAX_UNIX_TIME: i64 = 1 << 37;

impl Expires {
    pub(super) fn apply(&self, exchange: &Exchange, headers: &mut HeaderMap) {
        let seconds_of = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
        let now = seconds_of(SystemTime::now());
        let (date, max_age) = match self {
            Self::Off => return,
            Self::Epoch => (1, -1),
            Self::Max => (2_145_916_555, 315_360_000),
            Self::Seconds(seconds) => (now + seconds, *seconds),
            Self::Modified(seconds) => {
                let modified = headers.get(header::LAST_MODIFIED).and_then(|date| date.to_str().ok());
                let date = modified
                    .and_then(|date| httpdate::parse_http_date(date).ok())
                    .map_or(now, seconds_of)
                    + seconds;
                (date, if *seconds < 0 { -1 } else { date - now })
            }
            Self::Computed(template, parse) => {
                if let Ok(expires) = parse(&String::from_utf8_lossy(&template.render(exchange))) {
                    expires.apply(exchange, headers);
                }
                return;
            }
        };
        let date = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(date.clamp(0, MAX_UNIX_TIME) as u64));
        let control = if max_age < 0 {
            "no-cache".into()
        } else {
            format!("max-age={max_age}")
        };
        headers.insert(header::EXPIRES, header_value(date));
        headers.insert(header::CACHE_CONTROL, header_value(control));
    }
}

/// `$sent_http_*` sees what the filters before this one have done.
fn render_value(template: &Template, exchange: &Exchange, sent: &HeaderMap) -> HeaderValue {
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
