//! Traffic that is relayed unread: TCP and UDP services, and TLS that is passed through.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use super::access::Access;
use super::attached::Attached;
use super::backend::BackendKey;
use super::client::Trust;
use super::key::Key;
use super::stream_log::StreamLog;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transport {
    Tcp,
    Udp,
}

impl Transport {
    pub const ALL: [Self; 2] = [Self::Tcp, Self::Udp];

    /// As Kubernetes and nginx's `$protocol` spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
        }
    }

    pub fn in_lower_case(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub transport: Transport,
    pub number: u16,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.transport.as_str(), self.number)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Streams {
    pub services: BTreeMap<Port, Arc<StreamService>>,
    pub proxy_header_timeout: Duration,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    /// The replies to each datagram, after which its session is over.
    pub responses: u64,
    /// The first included.
    pub tries: usize,
    /// No try starts after this time.
    pub retry_timeout: Duration,
    pub log: Option<StreamLog>,
}

#[derive(Clone, Debug)]
pub struct StreamService {
    pub port: Port,
    /// The entry of the `ProxyConfig` that declares it.
    pub subject: String,
    pub backend: BackendKey,
    pub accepts_proxy_header: bool,
    pub sends_proxy_header: bool,
    pub rotation: Attached,
}

/// A host whose TLS connections are not terminated.
#[derive(Debug)]
pub struct Passthrough {
    /// The one that has the path `/`.
    pub ingress: Key,
    /// `None` while a guard cannot be enforced, which closes every connection.
    pub backend: Option<BackendKey>,
    /// Only its address lists count.
    pub access: Access,
    pub connect_timeout: Duration,
    pub logged: bool,
    pub rotation: Attached,
}

impl Passthrough {
    pub fn admits(&self, client: IpAddr, trust: &Trust) -> bool {
        let strategy = trust.allow_list_strategy.as_ref();
        let tested = || strategy.map_or(Some(client), |strategy| strategy.choose(client, &HeaderMap::new()));
        !self.access.blocked.contains(client) && self.access.admits(client, tested) != Some(false)
    }
}
