//! The cookie that keeps a client with one endpoint.

use std::time::{Duration, SystemTime};

use http::header;

use super::exchange::Exchange;
use crate::model::backend::Backend;
use crate::model::balancing::Affinity;
use crate::script::variable::Builtin;

/// The longest lifetime that `Expires` is given, which keeps its date within what HTTP can write.
const MAX_EXPIRES_SECONDS: i64 = 1 << 34;

impl Affinity {
    /// Reads the client's cookie, `ENDPOINT|BACKEND`, and returns those two parts.
    pub fn cookie<'a>(&self, exchange: &'a Exchange) -> Option<(&'a [u8], &'a [u8])> {
        let mut parts = exchange.cookie(&self.name)?.split(|b| *b == b'|');
        let endpoint = parts.next().filter(|part| !part.is_empty())?;
        let backend = parts.next().unwrap_or_default();
        Some((endpoint, backend))
    }

    /// Whether the client's cookie names this backend.
    pub(super) fn binds_to(&self, backend: &Backend, exchange: &Exchange) -> bool {
        self.cookie(exchange)
            .is_some_and(|(_, tag)| tag == backend.tag().as_bytes())
    }

    /// The value of the `Set-Cookie` header that binds the client to `endpoint`.
    pub fn set_cookie(&self, endpoint: &str, backend: &Backend, exchange: &Exchange) -> String {
        let mut cookie = format!("{}={endpoint}|{}", self.name, backend.tag());
        let mut add = |attribute: &str| {
            cookie.push_str("; ");
            cookie.push_str(&attribute.replace(';', "%3B"));
        };
        if let Some(seconds) = self.expires {
            let expiry = SystemTime::now() + Duration::from_secs(seconds.clamp(0, MAX_EXPIRES_SECONDS) as u64);
            add(&format!("Expires={}", httpdate::fmt_http_date(expiry)));
        }
        if let Some(seconds) = self.max_age {
            add(&format!("Max-Age={seconds}"));
        }
        if let Some(domain) = &self.domain {
            add(&format!("Domain={domain}"));
        }
        let location = exchange.builtin(Builtin::LocationPath);
        let location = String::from_utf8_lossy(&location);
        add(&format!("Path={}", self.path.as_deref().unwrap_or(&location)));
        if self.secure || exchange.connection.tls.is_some() {
            add("Secure");
        }
        add("HttpOnly");
        if let Some(same_site) = self.same_site {
            let is_left_out = same_site == "None" && self.spare_old_browsers && mishandles_none(exchange);
            if !is_left_out {
                add(&format!("SameSite={same_site}"));
            }
        }
        cookie
    }
}

/// Whether the client is a browser that drops a cookie with `SameSite=None`, by ingress-nginx's `same_site.lua`.
fn mishandles_none(exchange: &Exchange) -> bool {
    let agent = exchange
        .headers
        .get(header::USER_AGENT)
        .and_then(|agent| agent.to_str().ok())
        .unwrap_or_default();
    let has = |text: &str| agent.contains(text);
    let is_old_chrome = has("Chrome/4") || has("Chrome/5") || has("Chrome/6");
    let is_ios_12 = has("CPU iPhone OS 12") || has("iPad; CPU OS 12");
    let is_mojave_safari = has("Macintosh") && has("Intel Mac OS X 10_14") && has("Safari") && !has("Chrome");
    is_old_chrome || is_ios_12 || is_mojave_safari
}
