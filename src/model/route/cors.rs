//! Gateway API's CORS filter. ingress-nginx's annotations compile to a script, which answers otherwise.

use http::HeaderValue;

#[derive(Debug)]
pub struct Cors {
    pub origins: Vec<AllowedOrigin>,
    pub credentials: bool,
    pub methods: Allowed,
    pub headers: Allowed,
    pub exposed: Allowed,
    pub max_age: u32,
}

/// An origin, or a family of them.
#[derive(Debug, PartialEq)]
pub enum AllowedOrigin {
    Any,
    /// The hostname is a name, a wildcard or nothing, as a listener's is.
    Site {
        is_https: bool,
        hostname: String,
        port: u16,
    },
}

/// A list of methods or header names.
#[derive(Debug)]
pub enum Allowed {
    Nothing,
    All,
    /// The names, with commas between.
    Listed(HeaderValue),
}

/// Splits an origin into whether it is HTTPS, its host in lower case, and its port.
pub fn split_origin(origin: &str) -> Option<(bool, String, u16)> {
    let origin = origin.to_ascii_lowercase();
    let (is_https, rest) = match origin.split_once("://")? {
        ("http", rest) => (false, rest),
        ("https", rest) => (true, rest),
        _ => return None,
    };
    let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (rest, if is_https { 443 } else { 80 }),
    };
    let is_host = !host.is_empty() && !host.contains(['/', '@', '?', '#', '\\', ' ', ',']);
    is_host.then(|| (is_https, host.to_owned(), port))
}
