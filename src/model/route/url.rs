//! A destination that is given as a URL: a mirror, an auth server or a `proxy_pass`.

use http::uri::Authority;

use crate::script::template::Template;

/// A URL that may have variables in it.
#[derive(Clone, Debug)]
pub struct UrlTemplate {
    pub template: Template,
    /// Without variables, the URL's path replaces this many bytes at the start of the request's.
    pub replaces: usize,
}

/// The parts of an http or https URL.
pub struct UrlParts<'a> {
    pub is_tls: bool,
    pub authority: &'a [u8],
    /// The path and the query.
    pub rest: &'a [u8],
}

/// Splits an http or https URL. `None` for any other, and for one without a host or with a user.
pub fn split(url: &[u8]) -> Option<UrlParts<'_>> {
    let after = |scheme: &str| {
        url.split_at_checked(scheme.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(scheme.as_bytes()))
    };
    let (scheme, rest) = after("http://").or_else(|| after("https://"))?;
    let (authority, rest) = rest.split_at(rest.iter().position(|b| matches!(b, b'/' | b'?')).unwrap_or(rest.len()));
    if authority.is_empty() || authority.contains(&b'@') {
        return None;
    }
    let is_tls = scheme.len() == "https://".len();
    Some(UrlParts {
        is_tls,
        authority,
        rest,
    })
}

impl UrlTemplate {
    pub fn new(template: Template) -> Self {
        Self {
            template,
            replaces: usize::MAX,
        }
    }

    /// Whether this is a `proxy_pass` without variables, whose host nginx leaves to the system's resolver.
    pub fn is_fixed(&self) -> bool {
        self.replaces != usize::MAX
    }

    /// Checks that the text of a template is an http or https URL with a host.
    pub fn check(text: &str) -> Result<(), String> {
        let plain = text
            .strip_prefix("$scheme")
            .map_or_else(|| text.into(), |rest| format!("http{rest}"));
        let is_valid = split(plain.as_bytes())
            .is_some_and(|url| url.authority.contains(&b'$') || Authority::try_from(url.authority).is_ok());
        if is_valid {
            Ok(())
        } else {
            Err(format!("{text:?} is not an http or https URL with a host"))
        }
    }
}
