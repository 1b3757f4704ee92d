//! The URL that one request goes to, for a mirror, an auth server or a `proxy_pass`.

use http::uri::{Authority, PathAndQuery};

use super::exchange::Exchange;
use crate::base::path::{escape_path, escape_target};
use crate::model::route::url::{UrlParts, UrlTemplate, split};

/// A [`UrlTemplate`] for one request.
#[derive(Clone, Debug)]
pub struct Url {
    pub secure: bool,
    pub authority: Authority,
    pub target: PathAndQuery,
}

impl UrlTemplate {
    /// `None` when the variables make no URL.
    pub fn render(&self, exchange: &Exchange) -> Option<Url> {
        let text = self.template.render(exchange);
        let UrlParts {
            is_tls: secure,
            authority,
            rest,
        } = split(&text)?;
        let is_fixed = self.template.variables().next().is_none();
        let mut target = Vec::new();
        if rest.is_empty() || (is_fixed && exchange.left_location) {
            return Some(Url {
                secure,
                authority: authority.try_into().ok()?,
                target: exchange.upstream_target()?,
            });
        }
        if !rest.starts_with(b"/") {
            target.push(b'/');
        }
        escape_target(rest, &mut target);
        if is_fixed {
            escape_path(exchange.path().get(self.replaces..).unwrap_or_default(), &mut target);
            exchange.append_query(&mut target);
        }
        Some(Url {
            secure,
            authority: authority.try_into().ok()?,
            target: target.try_into().ok()?,
        })
    }
}

impl Url {
    pub fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(self.default_port())
    }

    fn default_port(&self) -> u16 {
        if self.secure { 443 } else { 80 }
    }

    /// nginx's `$proxy_host`, which leaves the usual port out.
    pub fn host_header(&self) -> &str {
        if self.port() == self.default_port() {
            self.authority.host()
        } else {
            self.authority.as_str()
        }
    }
}
