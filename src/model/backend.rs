//! A backend: one port of one Service. Routes name it by key, so pod churn changes no route.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use md5::{Digest, Md5};

use super::attached::Attached;
use super::balancing::{Affinity, Balancing, Canary};
use super::key::Key;
use super::streams::Transport;

pub const DEFAULT_UPSTREAM_NAME: &str = "upstream-default-backend";
/// Stand-ins for a port, which both mean the Service's first. No port can have these names.
const OF_GLOBAL_DEFAULT: &str = "*";
const OF_CUSTOM_DEFAULT: &str = "";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BackendKey(Arc<str>);

impl BackendKey {
    /// The port is a number or a name.
    pub fn new(service: &Key, port: &str) -> Self {
        Self(format!("{service}:{port}").into())
    }

    /// That of a TCP or UDP service is its own, so that no annotation of an Ingress bears on it.
    pub fn of_stream(service: &Key, port: &str, transport: Transport) -> Self {
        Self::new(service, &format!("{port}/{}", transport.as_str()))
    }

    /// `None` is the backend of an Ingress.
    pub fn transport(&self) -> Option<Transport> {
        let (_, name) = self.0.split_once(':')?.1.split_once('/')?;
        Transport::ALL.into_iter().find(|transport| transport.as_str() == name)
    }

    pub fn global_default(service: &Key) -> Self {
        Self::new(service, OF_GLOBAL_DEFAULT)
    }

    /// The Service of a `default-backend` annotation.
    pub fn custom_default(service: &Key) -> Self {
        Self::new(service, OF_CUSTOM_DEFAULT)
    }

    pub fn id(&self) -> &Arc<str> {
        &self.0
    }

    pub fn service(&self) -> Key {
        let (namespace, rest) = self.0.split_once('/').unwrap_or_default();
        Key::new(namespace, rest.split_once(':').unwrap_or_default().0)
    }

    /// `None` is the Service's first port.
    pub fn port(&self) -> Option<&str> {
        Some(self.port_text()).filter(|port| ![OF_GLOBAL_DEFAULT, OF_CUSTOM_DEFAULT].contains(port))
    }

    fn port_text(&self) -> &str {
        let port = self.0.split_once(':').unwrap_or_default().1;
        port.split_once('/').map_or(port, |(port, _)| port)
    }

    /// What ingress-nginx calls it in `$proxy_upstream_name`.
    pub fn upstream_name(&self) -> String {
        let Key { namespace, name } = self.service();
        match self.port_text() {
            OF_GLOBAL_DEFAULT => DEFAULT_UPSTREAM_NAME.into(),
            OF_CUSTOM_DEFAULT => format!("custom-default-backend-{namespace}-{name}"),
            port => match self.transport() {
                Some(transport) => format!("{}-{namespace}-{name}-{port}", transport.in_lower_case()),
                None => format!("{namespace}-{name}-{port}"),
            },
        }
    }
}

impl fmt::Debug for BackendKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug)]
pub struct Backend {
    pub key: BackendKey,
    pub upstream_name: String,
    pub endpoints: Endpoints,
    pub balancing: Balancing,
    pub affinity: Option<Arc<Affinity>>,
    pub canary: Option<Canary>,
    /// The Service's UID. Replicas share it and clients do not, so a cookie cannot be traced back to an address.
    pub salt: String,
    pub balancer: Attached,
}

impl Backend {
    /// Names the backend in affinity cookies. It is ingress-nginx's, so a client stays on its side of a canary.
    pub fn tag(&self) -> String {
        let md5 = |text: &str| hex::encode(Md5::digest(text));
        md5(&(md5(&self.upstream_name) + &self.upstream_name))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoints {
    Pods {
        /// Both sorted.
        ready: Vec<SocketAddr>,
        /// Terminating, but still serving.
        draining: Vec<SocketAddr>,
    },
    /// An ExternalName, resolved when it is used.
    External { host: String, port: u16 },
}

impl Default for Endpoints {
    fn default() -> Self {
        Self::Pods { ready: Vec::new(), draining: Vec::new() }
    }
}

impl Endpoints {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Pods { ready, draining } if ready.is_empty() && draining.is_empty())
    }
}
