//! How one object names another, and how namespaces are selected.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};

use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};

pub const GROUP: &str = "gateway.networking.k8s.io";
pub const ROUTE_KINDS: [Kind; 5] = [
    Kind::HTTPRoute,
    Kind::GRPCRoute,
    Kind::TLSRoute,
    Kind::TCPRoute,
    Kind::UDPRoute,
];

/// A reference of any sort: to a parent, a Secret, a backend, parameters or a policy's target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ref {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

impl Ref {
    /// The name that it has, where `home` is the namespace of the object with the reference.
    pub fn key(&self, home: &str) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or(home), &self.name)
    }

    /// Whether it is to this kind of the core group. `usual` is the kind where it names none.
    pub fn is_core(&self, kind: Kind, usual: Kind) -> bool {
        matches!(self.group.as_deref(), None | Some("" | "core"))
            && self.kind.as_deref().unwrap_or(usual.into()) == <&str>::from(kind)
    }

    /// The Gateway or ListenerSet that it names as a parent.
    pub fn parent(&self, home: &str) -> Option<ObjectRef> {
        let kind = match (self.group.as_deref().unwrap_or(GROUP), self.kind.as_deref()) {
            (GROUP, None | Some("Gateway")) => Kind::Gateway,
            (GROUP, Some("ListenerSet")) => Kind::ListenerSet,
            _ => return None,
        };
        Some(ObjectRef::new(kind, &self.key(home)))
    }

    /// The Gateway, ListenerSet or route that a policy of the namespace `home` names as its target.
    pub fn policy_target(&self, home: &str) -> Option<ObjectRef> {
        let kind = self.kind.as_deref()?.parse().ok()?;
        let is_target = matches!(kind, Kind::Gateway | Kind::ListenerSet) || ROUTE_KINDS.contains(&kind);
        let key = self.key(home);
        (is_target && key.namespace == home).then_some(ObjectRef { kind, key })
    }

    /// Its kind and group, for a message.
    pub fn kind_text(&self) -> String {
        let kind = self.kind.as_deref().unwrap_or("object");
        match self.group.as_deref() {
            None | Some("") => kind.into(),
            Some(group) => format!("{kind} of the group {group}"),
        }
    }
}

/// The namespaces whose routes or ListenerSets may attach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Namespaces {
    pub from: Option<String>,
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupKind {
    pub group: Option<String>,
    pub kind: String,
}
