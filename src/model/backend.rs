//! A backend: one port of one Service. Routes name it by key, so pod churn changes no route.

use std::fmt;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use md5::{Digest, Md5};

use super::balancing::{Affinity, Balancing, Canary};
use super::streams::Transport;
use crate::base::attached::Attached;
use crate::base::key::Key;

/// The `$proxy_upstream_name` of the default backend.
pub const DEFAULT_UPSTREAM_NAME: &str = "upstream-default-backend";

/// A port of a Service, as Kubernetes lets one be named.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PortRef {
    Number(u16),
    Name(String),
}

impl PortRef {
    pub fn parse(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Name(text.into()), Self::Number)
    }

    pub fn number(&self) -> Option<u16> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Name(_) => None,
        }
    }
}

impl fmt::Display for PortRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => f.write_str(name),
        }
    }
}

/// What a backend is used for. Each use has a backend of its own, so the balancing, affinity and canary that
/// Ingresses ask for reach no other traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Ingress,
    /// The `ProxyConfig`'s `defaultBackendService`.
    GlobalDefault,
    /// The Service of a `default-backend` annotation.
    CustomDefault,
    /// A TCP or UDP service.
    Stream(Transport),
    /// The HTTP and gRPC routes of Gateways.
    Gateway,
}

/// What a [`BackendKey`] consists of.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyFields {
    pub service: Key,
    /// The Service's port. `None` is its first.
    pub port: Option<PortRef>,
    pub scope: Scope,
    /// The policies that balance it, if any do. Other routes to the same port then have another backend.
    pub balanced_by: Option<Arc<str>>,
}

/// The name of a backend. Clones share their fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BackendKey(Arc<KeyFields>);

impl BackendKey {
    pub fn new(service: &Key, port: Option<PortRef>, scope: Scope) -> Self {
        Self(Arc::new(KeyFields {
            service: service.clone(),
            port,
            scope,
            balanced_by: None,
        }))
    }

    /// The same port as a backend of its own, which these policies balance.
    pub fn for_policies(&self, names: &Arc<str>) -> Self {
        Self(Arc::new(KeyFields {
            service: self.service.clone(),
            port: self.port.clone(),
            scope: self.scope,
            balanced_by: Some(names.clone()),
        }))
    }

    /// A key that sorts before every other of the Service.
    pub fn first_of(service: &Key) -> Self {
        Self::new(service, None, Scope::Ingress)
    }

    /// The transport of a TCP or UDP service, or `None` for a backend that takes HTTP requests.
    pub fn transport(&self) -> Option<Transport> {
        match self.scope {
            Scope::Stream(transport) => Some(transport),
            Scope::Ingress | Scope::GlobalDefault | Scope::CustomDefault | Scope::Gateway => None,
        }
    }

    /// The port's number or name, or nothing for the Service's first.
    pub fn port_text(&self) -> String {
        self.port.as_ref().map(ToString::to_string).unwrap_or_default()
    }

    /// What ingress-nginx calls it in `$proxy_upstream_name`.
    pub fn upstream_name(&self) -> String {
        let (namespace, name) = (&self.service.namespace, &self.service.name);
        let port = self.port_text();
        match self.scope {
            Scope::Ingress | Scope::Gateway => format!("{namespace}-{name}-{port}"),
            Scope::GlobalDefault => DEFAULT_UPSTREAM_NAME.into(),
            Scope::CustomDefault => format!("custom-default-backend-{namespace}-{name}"),
            Scope::Stream(transport) => format!("{}-{namespace}-{name}-{port}", transport.in_lower_case()),
        }
    }
}

impl Deref for BackendKey {
    type Target = KeyFields;

    fn deref(&self) -> &KeyFields {
        &self.0
    }
}

/// Writes the name that the backend has in `dump` and the log.
impl fmt::Display for BackendKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.service, self.port_text())?;
        match self.scope {
            Scope::Ingress | Scope::CustomDefault => Ok(()),
            Scope::GlobalDefault => f.write_str("*"),
            Scope::Gateway if let Some(policies) = &self.balanced_by => write!(f, "/Gateway+{policies}"),
            Scope::Gateway => f.write_str("/Gateway"),
            Scope::Stream(transport) => write!(f, "/{}", transport.as_str()),
        }
    }
}

/// A backend's endpoints, and how requests are shared among them.
#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub key: BackendKey,
    pub upstream_name: String,
    pub endpoints: Endpoints,
    pub balancing: Balancing,
    pub affinity: Option<Arc<Affinity>>,
    pub canary: Option<Box<Canary>>,
    /// The salt of affinity cookies, which is the Service's UID. Replicas share it and clients do not, so a cookie
    /// cannot be traced back to an address.
    pub salt: Arc<str>,
    pub balancer: Attached,
}

impl Backend {
    /// The backend's name in affinity cookies. It equals ingress-nginx's, so a client stays on its side of a canary.
    pub fn tag(&self) -> String {
        tag_of(&self.upstream_name)
    }
}

pub fn tag_of(upstream_name: &str) -> String {
    let md5 = |text: &str| hex::encode(Md5::digest(text));
    md5(&(md5(upstream_name) + upstream_name))
}

/// The addresses behind a backend.
#[derive(Clone, Debug, PartialEq)]
pub enum Endpoints {
    /// The addresses of pods. Both lists are sorted.
    Pods {
        ready: Vec<SocketAddr>,
        /// The pods that are terminating, but still serving.
        draining: Vec<SocketAddr>,
    },
    /// An ExternalName, resolved when it is used.
    External { host: String, port: u16 },
}

impl Default for Endpoints {
    fn default() -> Self {
        Self::Pods {
            ready: Vec::new(),
            draining: Vec::new(),
        }
    }
}

impl Endpoints {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Pods { ready, draining } if ready.is_empty() && draining.is_empty())
    }
}
