//! Traffic that is relayed unread: TCP and UDP services, and TLS that is passed through.

use std::fmt;

use std::time::Duration;

use super::backend::BackendKey;
use super::route::access::Access;
use super::stream_log::StreamLog;

use crate::base::attached::Attached;
use crate::base::object::ObjectRef;

/// The transport protocol of a relayed service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Transport {
    Tcp,
    Udp,
}

impl Transport {
    pub const ALL: [Self; 2] = [Self::Tcp, Self::Udp];

    /// The name as Kubernetes and nginx's `$protocol` write it.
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

/// A TCP or UDP port of the proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port {
    pub transport: Transport,
    pub number: u16,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.transport.as_str(), self.number)
    }
}

/// The settings that all TCP and UDP services share.
#[derive(Clone, Debug, Default)]
pub struct Streams {
    pub proxy_header_timeout: Duration,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    /// How many replies are expected to each datagram. After them its session is over.
    pub responses: u64,
    /// The most tries, counting the first.
    pub tries: usize,
    /// No try starts after this time.
    pub retry_timeout: Duration,
    pub log: Option<StreamLog>,
}

/// A port whose traffic is relayed to one backend.
#[derive(Clone, Debug)]
pub struct StreamService {
    pub port: Port,
    /// The entry of the `ProxyConfig` that declares it.
    pub subject: String,
    pub backend: BackendKey,
    pub accepts_proxy_header: bool,
    pub sends_proxy_header: bool,
}

/// A host whose TLS connections are not terminated.
#[derive(Debug)]
pub struct Passthrough {
    /// The object that has the path `/`.
    pub owner: ObjectRef,
    /// Where connections go. `None` while a guard cannot be enforced, which closes every connection.
    pub backend: Option<BackendKey>,
    /// The guards of the path `/`, of which only the address lists count.
    pub access: Access,
    pub connect_timeout: Duration,
    pub logged: bool,
    pub rotation: Attached,
}
