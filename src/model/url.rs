//! A destination that is given as a URL: a mirror, an auth server or a `proxy_pass`.

use http::uri::{Authority, PathAndQuery};

use super::exchange::Exchange;
use super::path::{escape_path, escape_target};
use super::template::Template;

#[derive(Clone, Debug)]
pub struct UrlTemplate {
    template: Template,
    /// Without variables, the URL's path replaces this many bytes at the start of the request's.
    pub replaces: usize,
}

/// A [`UrlTemplate`] for one request.
#[derive(Clone, Debug)]
pub struct Url {
    pub secure: bool,
    pub authority: Authority,
    pub target: PathAndQuery,
}

/// Whether it is for TLS, its authority, and the rest.
fn split(url: &[u8]) -> Option<(bool, &[u8], &[u8])> {
    let after = |scheme: &str| {
        url.split_at_checked(scheme.len()).filter(|(start, _)| start.eq_ignore_ascii_case(scheme.as_bytes()))
    };
    let (scheme, rest) = after("http://").or_else(|| after("https://"))?;
    let (authority, rest) = rest.split_at(rest.iter().position(|b| matches!(b, b'/' | b'?')).unwrap_or(rest.len()));
    (!authority.is_empty() && !authority.contains(&b'@')).then_some((scheme.len() == "https://".len(), authority, rest))
}

impl UrlTemplate {
    pub fn new(template: Template) -> Self {
        Self { template, replaces: usize::MAX }
    }

    pub fn check(text: &str) -> Result<(), String> {
        let plain = text.strip_prefix("$scheme").map_or_else(|| text.into(), |rest| format!("http{rest}"));
        let is_valid = split(plain.as_bytes())
            .is_some_and(|(_, host, _)| host.contains(&b'$') || Authority::try_from(host).is_ok());
        if is_valid { Ok(()) } else { Err(format!("{text:?} is not an http or https URL with a host")) }
    }

    /// `None` when the variables make no URL.
    pub fn render(&self, exchange: &Exchange) -> Option<Url> {
        let text = self.template.render(exchange);
        let (secure, authority, rest) = split(&text)?;
        let is_fixed = self.template.variables().next().is_none();
        let mut target = Vec::new();
        if rest.is_empty() || (is_fixed && exchange.left_location) {
            return Some(Url { secure, authority: authority.try_into().ok()?, target: exchange.upstream_target()? });
        }
        target.extend((!rest.starts_with(b"/")).then_some(b'/'));
        escape_target(rest, &mut target);
        if is_fixed {
            escape_path(exchange.path().get(self.replaces..).unwrap_or_default(), &mut target);
            exchange.append_query(&mut target);
        }
        Some(Url { secure, authority: authority.try_into().ok()?, target: target.try_into().ok()? })
    }
}

impl Url {
    pub fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.secure { 443 } else { 80 })
    }

    /// nginx's `$proxy_host`, which leaves the usual port out.
    pub fn host_header(&self) -> &str {
        if self.port() == if self.secure { 443 } else { 80 } { self.authority.host() } else { self.authority.as_str() }
    }
}
