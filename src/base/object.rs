//! The identity of a Kubernetes object.

use std::fmt;

use super::key::Key;

/// The kinds of object that tidegate reads. `compile/kinds.rs` says how each is watched.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
pub enum Kind {
    Ingress,
    IngressClass,
    Service,
    EndpointSlice,
    Namespace,
    ProxyConfig,
    Secret,
    ConfigMap,
    GatewayClass,
    Gateway,
    ListenerSet,
    HTTPRoute,
    GRPCRoute,
    TLSRoute,
    TCPRoute,
    UDPRoute,
    ReferenceGrant,
    BackendTLSPolicy,
    RoutePolicy,
}

/// One object, by kind, namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub kind: Kind,
    pub key: Key,
}

impl ObjectRef {
    pub fn new(kind: Kind, key: &Key) -> Self {
        Self { kind, key: key.clone() }
    }

    pub fn ingress(key: &Key) -> Self {
        Self::new(Kind::Ingress, key)
    }

    /// Its name in the labels and columns that are called `ingress`. Any other kind comes first, as kubectl has it:
    /// `httproute/shop`.
    pub fn label(&self) -> Key {
        if self.kind == Kind::Ingress {
            return self.key.clone();
        }
        let kind = self.kind.to_string().to_ascii_lowercase();
        Key::new(&self.key.namespace, format!("{kind}/{}", self.key.name))
    }

    pub fn proxy_config(name: &str) -> Self {
        Self {
            kind: Kind::ProxyConfig,
            key: Key::cluster_scoped(name),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}
