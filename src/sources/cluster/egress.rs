//! The proxy on the way to the API server, chosen by kubectl's rules, which are those of Go's `httpproxy`.

use std::net::{IpAddr, SocketAddr};

use anyhow::Context;
use http::Uri;
use ipnet::IpNet;

/// The proxy that the environment, read with `variable`, gives for `server`.
pub fn from_environment(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Uri>> {
    let either_case = |name: &str| {
        [name, &name.to_lowercase()]
            .into_iter()
            .filter_map(&variable)
            .find(|value| !value.is_empty())
    };
    let (name, usual_port) = if server.scheme_str() == Some("http") {
        ("HTTP_PROXY", 80)
    } else {
        ("HTTPS_PROXY", 443)
    };
    let host = server
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']'])
        .to_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);

    let is_loopback = host == "localhost" || address(&host).is_some_and(|address| address.is_loopback());
    let exemptions = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback || exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
        return Ok(None);
    }
    either_case(name).map(|text| parse(&text).context(name)).transpose()
}

/// Parses a proxy's URL. An error does not quote it, since it may hold a password.
pub fn parse(text: &str) -> anyhow::Result<Uri> {
    let url = if text.contains("://") {
        text.parse()
    } else {
        format!("http://{text}").parse::<Uri>()
    };
    let url = url
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    url.context("it is not an http, https or socks5 URL")
}

/// Whether an entry of `NO_PROXY` covers the server. One that means nothing matches nothing.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Some(host) = address(host) {
        return entry.parse::<IpNet>().is_ok_and(|range| range.contains(&host))
            || entry.parse() == Ok(SocketAddr::new(host, port))
            || address(entry) == Some(host);
    }
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => is_below(host, domain),
        None => host == name || is_below(host, name),
    }
}

fn is_below(host: &str, domain: &str) -> bool {
    !domain.is_empty() && host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
}

fn address(text: &str) -> Option<IpAddr> {
    text.parse().ok().map(|address: IpAddr| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, environment: &[(&str, &str)]) -> anyhow::Result<Option<String>> {
        let variable = |name: &str| {
            environment
                .iter()
                .find(|each| each.0 == name)
                .map(|each| each.1.to_owned())
        };
        Ok(from_environment(&server.parse()?, variable)?.map(|url| url.to_string()))
    }

    #[test]
    fn no_proxy_exempts_names_addresses_and_ranges() {
        for (server, no_proxy, is_direct) in [
            ("api.example.com", "", false),
            ("api.example.com", "other.test, ,<local>, Example.COM ,", true),
            ("api.example.com", "other.test,*", true),
            ("api.example.com", "ample.com", false),
            ("api.example.com", ".example.com", true),
            ("api.example.com", "*.example.com:443", true),
            ("example.com", ".example.com", false),
            ("api.example.com:6443", "example.com:443", false),
            ("192.0.2.1:6443", "192.0.2.0/24", true),
            ("192.0.2.1:6443", "192.0.2.1", true),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("192.0.2.1:6443", "192.0.2.1:443,2.1,198.51.100.0/24", false),
            ("[2001:db8::1]:6443", "2001:db8::/32", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("localhost:6443", "", true),
            ("127.0.0.9", "", true),
            ("[::1]:6443", "", true),
        ] {
            let chosen = proxy(
                &format!("https://{server}"),
                &[("HTTPS_PROXY", "out:3128"), ("no_proxy", no_proxy)],
            );
            assert_eq!(chosen.unwrap().is_none(), is_direct, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn the_servers_scheme_picks_the_variable() {
        let environment = [
            ("HTTPS_PROXY", ""),
            ("https_proxy", "secure:1"),
            ("HTTP_PROXY", "socks5://plain:2"),
        ];
        assert_eq!(
            proxy("https://api.test", &environment).unwrap().unwrap(),
            "http://secure:1/"
        );
        assert_eq!(
            proxy("http://api.test", &environment).unwrap().unwrap(),
            "socks5://plain:2/"
        );
        assert_eq!(proxy("http://api.test", &environment[..2]).unwrap(), None);

        let error = proxy("https://api.test", &[("HTTPS_PROXY", "ftp://ann:hush@out")]).unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "HTTPS_PROXY: it is not an http, https or socks5 URL"
        );
    }
}
