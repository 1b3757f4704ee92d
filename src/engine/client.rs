//! Who the client is: one address, scheme, host and port for lists, limits, variables and logs.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName, HeaderValue};

use super::connection::Connection;
use crate::model::trust::{AddressSource, RealIp, Trust, parse_entry};

#[derive(Clone, Debug)]
pub struct Client {
    /// The port is 0 when a header gave none.
    pub address: SocketAddr,
    pub scheme: HeaderValue,
    /// A forwarded host, which stands in for `Host`.
    pub host: Option<HeaderValue>,
    pub port: HeaderValue,
}

impl Client {
    /// Takes the scheme, port and host from the `X-Forwarded-*` headers of a trusted proxy.
    fn adopt_forwarded_headers(&mut self, headers: &HeaderMap) {
        if let Some(scheme) = headers.get("x-forwarded-proto") {
            self.scheme = scheme.clone();
        }
        if let Some(port) = headers.get("x-forwarded-port") {
            self.port = port.clone();
        }
        let first_host = headers
            .get("x-forwarded-host")
            .and_then(|hosts| hosts.as_bytes().split(|b| *b == b',').next());
        self.host = first_host.and_then(|host| HeaderValue::from_bytes(host).ok());
    }
}

impl Trust {
    /// The PROXY header's source and destination, if its sender may be believed.
    pub fn proxied(&self, connection: &Connection) -> Option<(SocketAddr, SocketAddr)> {
        let addresses = connection.proxied?;
        if self.proxies.contains(connection.peer.ip()) {
            Some(addresses)
        } else {
            None
        }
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
            port: if secure && !connection.has_public_port {
                const { HeaderValue::from_static("443") }
            } else {
                connection.local_port.clone()
            },
        };
        let proxied_port = self.proxied(connection).map(|(_, destination)| destination.port());
        if let Some(port) = proxied_port.filter(|port| !secure || *port != connection.local.port()) {
            client.port = port.into();
        }
        if let Some(name) = &self.address_header
            && self.proxies.contains(client.address.ip())
        {
            client.address =
                first_untrusted(headers, name, |address| self.proxies.contains(address)).unwrap_or(client.address);
            if self.forwarded_headers {
                client.adopt_forwarded_headers(headers);
            }
        }
        if proxied_port == Some(443) {
            client.scheme = HeaderValue::from_static("https");
        }
        client
    }
}

impl RealIp {
    pub fn address(&self, global: &Trust, connection: &Connection, headers: &HeaderMap) -> Option<SocketAddr> {
        let is_global_on = global.address_header.is_some() || global.proxy_protocol.is_some();
        let is_trusted = |address: IpAddr| match &self.proxies {
            Some(ranges) => ranges.iter().any(|range| range.contains(&address)),
            None => is_global_on && global.proxies.contains(address),
        };
        if !is_trusted(connection.peer.ip()) {
            return None;
        }
        let default_source = AddressSource::Header(
            global
                .address_header
                .clone()
                .unwrap_or(HeaderName::from_static("x-real-ip")),
        );
        match self.source.as_ref().unwrap_or(&default_source) {
            AddressSource::ProxyProtocol => connection.proxied.map(|(source, _)| source),
            AddressSource::Header(name) => first_untrusted(headers, name, |address| {
                self.recursive.unwrap_or(is_global_on) && is_trusted(address)
            }),
        }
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
