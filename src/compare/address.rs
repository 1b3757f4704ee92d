//! Where a proxy listens for HTTP and for HTTPS.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use http::Uri;

#[derive(Clone)]
pub struct Address {
    text: String,
    http: Option<(String, u16)>,
    https: Option<(String, u16)>,
}

impl Address {
    /// The host and the port that take a request for this URL.
    pub fn place(&self, url: &Uri) -> Option<(&str, u16)> {
        let place = if url.scheme_str() == Some("https") {
            &self.https
        } else {
            &self.http
        };
        place.as_ref().map(|(host, port)| (host.as_str(), *port))
    }
}

/// A bare host has the ports 80 and 443. With a port and no scheme, it is HTTPS if the port ends in 443.
impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut address = Self {
            text: text.into(),
            http: None,
            https: None,
        };
        let usage = || "write HOST, or URLs such as http://HOST:8080,https://HOST:8443".to_owned();
        for part in text.split(',').map(str::trim) {
            let part = part
                .parse::<Ipv6Addr>()
                .map_or(part.to_owned(), |bare| format!("[{bare}]"));
            let url: Uri = part.parse().map_err(|_| usage())?;
            let host = url
                .host()
                .filter(|_| matches!(url.path(), "" | "/"))
                .ok_or_else(usage)?;
            let port = url.port_u16();
            if port.is_none() && url.authority().is_some_and(|authority| authority.as_str() != host) {
                return Err(usage());
            }
            let place = |usual| Some((host.trim_matches(['[', ']']).to_owned(), port.unwrap_or(usual)));
            match (url.scheme_str(), port) {
                (None, None) => (address.http, address.https) = (place(80), place(443)),
                (None, Some(port)) if port % 1000 == 443 => address.https = place(443),
                (Some("https"), _) => address.https = place(443),
                (None | Some("http"), _) => address.http = place(80),
                (Some(_), _) => return Err(usage()),
            }
        }
        Ok(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
