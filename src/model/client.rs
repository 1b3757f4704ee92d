//! Who the client is: one address, scheme, host and port for lists, limits, variables and logs.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use ipnet::IpNet;

use super::exchange::Connection;
use super::ranges::Ranges;

pub const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// The peers whose word is taken.
    pub proxies: Ranges,
    /// Set when connections must begin with a PROXY header: how long it may take.
    pub proxy_protocol: Option<Duration>,
    /// Where a trusted peer puts the client's address.
    pub address_header: Option<HeaderName>,
    /// Whether a trusted peer also gives the scheme, host and port.
    pub forwarded_headers: bool,
    pub allow_list_strategy: Option<AllowListStrategy>,
}

#[derive(Clone, Debug)]
pub struct Client {
    /// The port is 0 when a header gave none.
    pub address: SocketAddr,
    pub scheme: HeaderValue,
    /// A forwarded host, which stands in for `Host`.
    pub host: Option<HeaderValue>,
    pub port: HeaderValue,
}

impl Trust {
    /// The PROXY header's source and destination, if its sender may be believed.
    pub fn proxied(&self, connection: &Connection) -> Option<(SocketAddr, SocketAddr)> {
        connection.proxied.filter(|_| self.proxies.contains(connection.peer.ip()))
    }

    /// The nearest party that is not just relaying TCP.
    pub fn sender(&self, connection: &Connection) -> SocketAddr {
        self.proxied(connection).map_or(connection.peer, |(source, _)| source)
    }

    pub fn identify(&self, connection: &Connection, headers: &HeaderMap) -> Client {
        let secure = connection.tls.is_some();
        let mut client = Client {
            address: self.sender(connection),
            scheme: if secure {
                const { HeaderValue::from_static("https") }
            } else {
                const { HeaderValue::from_static("http") }
            },
            host: None,
            port: if secure { const { HeaderValue::from_static("443") } } else { connection.local_port.clone() },
        };
        let proxied_port = self.proxied(connection).map(|(_, destination)| destination.port());
        if let Some(port) = proxied_port.filter(|port| !secure || *port != connection.local.port()) {
            client.port = port.into();
        }
        if let Some(name) = self.address_header.as_ref().filter(|_| self.proxies.contains(client.address.ip())) {
            client.address =
                first_untrusted(headers, name, |address| self.proxies.contains(address)).unwrap_or(client.address);
            if self.forwarded_headers {
                client.scheme = headers.get("x-forwarded-proto").cloned().unwrap_or(client.scheme);
                client.port = headers.get("x-forwarded-port").cloned().unwrap_or(client.port);
                let first_host =
                    headers.get("x-forwarded-host").and_then(|hosts| hosts.as_bytes().split(|b| *b == b',').next());
                client.host = first_host.and_then(|host| HeaderValue::from_bytes(host).ok());
            }
        }
        if proxied_port == Some(443) {
            client.scheme = HeaderValue::from_static("https");
        }
        client
    }
}

/// nginx's `real_ip_recursive`: walks from the right, and stops before text that is no address.
fn first_untrusted(headers: &HeaderMap, name: &HeaderName, is_trusted: impl Fn(IpAddr) -> bool) -> Option<SocketAddr> {
    let lines = headers.get_all(name).into_iter().rev();
    let entries = lines.flat_map(|line| line.as_bytes().rsplit(|b| matches!(b, b',' | b' ')));
    let mut found = None;
    for address in entries.filter(|entry| !entry.is_empty()).map_while(parse_entry) {
        found = Some(address);
        if !is_trusted(address.ip()) {
            break;
        }
    }
    found
}

/// A snippet's real-IP directives. What they leave unsaid is as the global settings have it.
#[derive(Clone, Debug, Default)]
pub struct RealIp {
    pub proxies: Option<Vec<IpNet>>,
    pub source: Option<AddressSource>,
    pub recursive: Option<bool>,
}

#[derive(Clone, Debug)]
pub enum AddressSource {
    Header(HeaderName),
    ProxyProtocol,
}

impl RealIp {
    pub fn address(&self, global: &Trust, connection: &Connection, headers: &HeaderMap) -> Option<SocketAddr> {
        let is_global_on = global.address_header.is_some() || global.proxy_protocol.is_some();
        let is_trusted = |address: IpAddr| match &self.proxies {
            Some(ranges) => ranges.iter().any(|range| range.contains(&address)),
            None => is_global_on && global.proxies.contains(address),
        };
        let usual =
            AddressSource::Header(global.address_header.clone().unwrap_or(HeaderName::from_static("x-real-ip")));
        match self.source.as_ref().unwrap_or(&usual) {
            _ if !is_trusted(connection.peer.ip()) => None,
            AddressSource::ProxyProtocol => connection.proxied.map(|(source, _)| source),
            AddressSource::Header(name) => {
                first_untrusted(headers, name, |address| self.recursive.unwrap_or(is_global_on) && is_trusted(address))
            }
        }
    }
}

fn parse_entry(entry: &[u8]) -> Option<SocketAddr> {
    let text = std::str::from_utf8(entry).ok()?;
    let address = text.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, 0)).or_else(|_| text.parse()).ok()?;
    Some(SocketAddr::new(address.ip().to_canonical(), address.port()))
}

/// Traefik's way to choose the address that an allow list tests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllowListStrategy {
    pub depth: usize,
    pub excluded: Ranges,
    pub ipv6_subnet: u8,
    /// The peers whose `X-Forwarded-For` counts.
    pub proxies: Ranges,
}

impl AllowListStrategy {
    pub fn reads_header(&self) -> bool {
        self.depth > 0 || !self.excluded.is_empty()
    }

    /// `None` is a refusal: it never falls back to the peer.
    pub fn choose(&self, peer: IpAddr, headers: &HeaderMap) -> Option<IpAddr> {
        if !self.reads_header() {
            return Some(self.subnet(peer));
        }
        if !self.proxies.contains(peer) {
            return None;
        }
        let lines = headers.get_all(X_FORWARDED_FOR).into_iter().rev();
        let mut entries = lines.flat_map(|line| line.as_bytes().rsplit(|b| *b == b',')).map(<[u8]>::trim_ascii);
        let address = |entry| parse_entry(entry).map(|address| address.ip());
        if self.depth > 0 {
            return entries.nth(self.depth - 1).and_then(address).map(|ip| self.subnet(ip));
        }
        let mut addresses = entries.filter(|entry| !entry.is_empty()).map(address);
        addresses.find(|ip| !ip.is_some_and(|ip| self.excluded.contains(ip)))?
    }

    fn subnet(&self, address: IpAddr) -> IpAddr {
        let subnet = IpNet::new(address, self.ipv6_subnet).ok().filter(|_| address.is_ipv6() && self.ipv6_subnet > 0);
        subnet.map_or(address, |subnet| subnet.network())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ranges::parse_range;

    fn ranges(list: &[&str]) -> Ranges {
        list.iter().map(|text| parse_range(text).unwrap()).collect::<Vec<_>>().into()
    }

    #[test]
    fn the_strategy_chooses_as_traefik_does() {
        let chain = "203.0.113.7, 198.51.100.4, 10.0.0.2";
        let ipv6 = "2001:db8:1:2:3:4:5:6, 10.0.0.2";
        let table = [
            (chain, 0, &[][..], 0, Some("192.0.2.9")),
            (chain, 2, &[], 0, Some("198.51.100.4")),
            ("203.0.113.7", 2, &[], 0, None),
            (chain, 0, &["10.0.0.0/8", "198.51.100.4"], 0, Some("203.0.113.7")),
            ("10.0.0.1, 10.0.0.2", 0, &["10.0.0.0/8"], 0, None),
            ("203.0.113.7, 10.0.0.2", 1, &["10.0.0.2"], 0, Some("10.0.0.2")),
            (ipv6, 2, &[], 64, Some("2001:db8:1:2::")),
            (ipv6, 0, &["10.0.0.2"], 64, Some("2001:db8:1:2:3:4:5:6")),
            ("203.0.113.7, junk, 10.0.0.2", 0, &["10.0.0.2"], 0, None),
            ("203.0.113.7:4711", 1, &[], 0, Some("203.0.113.7")),
        ];
        for (header, depth, excluded, ipv6_subnet, chosen) in table {
            let strategy =
                AllowListStrategy { depth, excluded: ranges(excluded), ipv6_subnet, proxies: ranges(&["192.0.2.9"]) };
            let headers = HeaderMap::from_iter([(X_FORWARDED_FOR, HeaderValue::from_static(header))]);
            let got = strategy.choose("192.0.2.9".parse().unwrap(), &headers);
            assert_eq!(got, chosen.map(|ip| ip.parse().unwrap()), "{header} with {strategy:?}");
        }
    }
}
