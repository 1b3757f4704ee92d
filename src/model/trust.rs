//! Which peers are trusted to give a client's address.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::{HeaderMap, HeaderName};
use ipnet::IpNet;

use crate::base::ranges::Ranges;

pub const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The global settings for finding a client's address behind other proxies.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// The trusted peers.
    pub proxies: Ranges,
    /// The timeout for the PROXY header. It is set when connections must begin with one.
    pub proxy_protocol: Option<Duration>,
    /// Where a trusted peer puts the client's address.
    pub address_header: Option<HeaderName>,
    /// Whether a trusted peer also gives the scheme, host and port.
    pub forwarded_headers: bool,
    pub allow_list_strategy: Option<AllowListStrategy>,
}

/// A snippet's real-IP directives. What they leave unsaid is as the global settings have it.
#[derive(Clone, Debug, Default)]
pub struct RealIp {
    pub proxies: Option<Vec<IpNet>>,
    pub source: Option<AddressSource>,
    pub recursive: Option<bool>,
}

/// Where a trusted peer gives the client's address.
#[derive(Clone, Debug)]
pub enum AddressSource {
    Header(HeaderName),
    ProxyProtocol,
}

/// Parses one entry of a header such as `X-Forwarded-For`. The port is zero if it has none.
pub fn parse_entry(entry: &[u8]) -> Option<SocketAddr> {
    let text = std::str::from_utf8(entry).ok()?;
    let address = text
        .parse::<IpAddr>()
        .map(|ip| SocketAddr::new(ip, 0))
        .or_else(|_| text.parse())
        .ok()?;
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

    /// Chooses the address to test. `None` refuses the request: it never falls back to the peer.
    pub fn choose(&self, peer: IpAddr, headers: &HeaderMap) -> Option<IpAddr> {
        if !self.reads_header() {
            return Some(self.subnet(peer));
        }
        if !self.proxies.contains(peer) {
            return None;
        }
        let lines = headers.get_all(X_FORWARDED_FOR).into_iter().rev();
        let mut entries = lines
            .flat_map(|line| line.as_bytes().rsplit(|b| *b == b','))
            .map(<[u8]>::trim_ascii);
        let address = |entry| parse_entry(entry).map(|address| address.ip());
        if self.depth > 0 {
            return entries.nth(self.depth - 1).and_then(address).map(|ip| self.subnet(ip));
        }
        let mut addresses = entries.filter(|entry| !entry.is_empty()).map(address);
        addresses.find(|ip| !ip.is_some_and(|ip| self.excluded.contains(ip)))?
    }

    /// The first address of an IPv6 address's subnet, if `ipv6_subnet` is set. Any other address is unchanged.
    fn subnet(&self, address: IpAddr) -> IpAddr {
        if !address.is_ipv6() || self.ipv6_subnet == 0 {
            return address;
        }
        IpNet::new(address, self.ipv6_subnet).map_or(address, |subnet| subnet.network())
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;
    use crate::base::ranges::parse_range;

    fn ranges(list: &[&str]) -> Ranges {
        list.iter()
            .map(|text| parse_range(text).unwrap())
            .collect::<Vec<_>>()
            .into()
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
            let strategy = AllowListStrategy {
                depth,
                excluded: ranges(excluded),
                ipv6_subnet,
                proxies: ranges(&["192.0.2.9"]),
            };
            let headers = HeaderMap::from_iter([(X_FORWARDED_FOR, HeaderValue::from_static(header))]);
            let got = strategy.choose("192.0.2.9".parse().unwrap(), &headers);
            assert_eq!(got, chosen.map(|ip| ip.parse().unwrap()), "{header} with {strategy:?}");
        }
    }
}
