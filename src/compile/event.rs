//! What goes into the compiler, and what it says has changed.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};

use super::{Census, Key, Reference, key_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Ingress,
    Class,
    Service,
    Slice,
    Namespace,
    Config,
    Secret,
    ConfigMap,
}

impl Kind {
    pub(super) fn of(reference: &Reference) -> Self {
        match reference {
            Reference::Secret(_) => Self::Secret,
            Reference::ConfigMap(_) => Self::ConfigMap,
        }
    }
}

/// It has no `Debug`, so that no Secret can reach a log.
#[derive(Clone, PartialEq)]
pub enum Object {
    Ingress(Box<Ingress>),
    Class(Box<IngressClass>),
    Service(Box<Service>),
    Slice(Box<EndpointSlice>),
    Namespace(String),
    /// A whole `ProxyConfig`, untyped, so that a field of a later release is noticed and not lost.
    Config(serde_json::Value),
    Secret(Box<Secret>),
    ConfigMap(Box<ConfigMap>),
}

impl Object {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Ingress(_) => Kind::Ingress,
            Self::Class(_) => Kind::Class,
            Self::Service(_) => Kind::Service,
            Self::Slice(_) => Kind::Slice,
            Self::Namespace(_) => Kind::Namespace,
            Self::Config(_) => Kind::Config,
            Self::Secret(_) => Kind::Secret,
            Self::ConfigMap(_) => Kind::ConfigMap,
        }
    }

    pub fn key(&self) -> Key {
        match self {
            Self::Ingress(each) => key_of(&**each),
            Self::Class(each) => Key::new("", key_of(&**each).name),
            Self::Service(each) => key_of(&**each),
            Self::Slice(each) => key_of(&**each),
            Self::Namespace(name) => Key::new("", name),
            Self::Config(each) => Key::new("", each["metadata"]["name"].as_str().unwrap_or_default()),
            Self::Secret(each) => key_of(&**each),
            Self::ConfigMap(each) => key_of(&**each),
        }
    }
}

#[derive(Clone)]
pub enum Event {
    Applied(Object),
    Deleted(Kind, Key),
    /// A fetch failed, which does not make the object missing.
    Unreadable(Reference, String),
    /// Sent once for a kind, and kept current by its source. Only the webhook reads it.
    Counted(Kind, Arc<Census>),
    /// A GeoIP2 database has been read again, or could not be.
    DatabasesChanged,
}

/// Something whose report may be different now.
#[derive(Clone, Debug)]
pub enum Change {
    Ingress(Key),
    /// It still exists, but is no longer of our class.
    IngressLeft(Arc<Ingress>),
    Config(String),
}
