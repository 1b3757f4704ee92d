//! The kinds of Gateway API, as far as they are read. They are written by hand, since no crate has them for this version
//! of kube, and none needs a schema.
//!
//! A field with a fixed set of values is text, so that a value of a later version is reported and breaks no watch.

pub mod gateways;
pub mod policies;
pub mod references;
pub mod routes;
pub mod status;

use std::borrow::Cow;

use jiff::Timestamp;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::core::{ApiResource, ObjectMeta};
use serde::{Deserialize, Deserializer, Serialize};

use self::gateways::{ClassSpec, GatewaySpec, ListenerSetSpec};
use self::policies::{BackendTlsSpec, GrantSpec, RoutePolicySpec};
pub use self::references::{GROUP, ROUTE_KINDS};
use self::routes::RouteSpec;
use self::status::Status;
use crate::base::object::Kind;
use crate::settings::crd;

/// The annotation of a route that names the Ingress which it was made from.
pub const CONVERTED_FROM: &str = "tidegate.dev/converted-from";

/// The most unknown fields that are kept of one object.
const MAX_UNKNOWN_FIELDS: usize = 8;

/// An object of any of the kinds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Body<S> {
    pub metadata: ObjectMeta,
    #[serde(bound(deserialize = "S: Deserialize<'de>"))]
    pub spec: Spec<S>,
    #[serde(default)]
    pub status: Status,
}

/// A spec, and the paths of the fields in it that this version does not know.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Spec<S> {
    known: S,
    #[serde(skip)]
    pub unknown: Vec<String>,
}

impl<S> Body<S> {
    /// When it was made. One without a time, as in a file, counts as the oldest.
    pub fn created(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.as_ref().map(|time| time.0)
    }

    pub fn converted_from(&self) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(CONVERTED_FROM)
    }
}

impl<S: Clone + PartialEq> Body<S> {
    /// A copy with only what is read, and no spare room. Thousands are kept.
    pub fn trimmed(&self) -> Self {
        let all = &self.metadata;
        Self {
            metadata: ObjectMeta {
                uid: all.uid.clone(),
                generation: all.generation,
                resource_version: all.resource_version.clone(),
                creation_timestamp: all.creation_timestamp.clone(),
                deletion_timestamp: all.deletion_timestamp.clone(),
                annotations: self
                    .converted_from()
                    .map(|name| [(CONVERTED_FROM.into(), name.clone())].into()),
                ..ObjectMeta::default()
            },
            spec: self.spec.clone(),
            status: self.status.clone(),
        }
    }

    /// Whether only the status or the labels differ.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        let (a, b) = (&self.metadata, &other.metadata);
        (&a.uid, a.generation, self.created()) == (&b.uid, b.generation, other.created())
            && self.spec == other.spec
            && self.converted_from() == other.converted_from()
    }
}

impl<S> std::ops::Deref for Spec<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.known
    }
}

impl<'de, S: Deserialize<'de>> Deserialize<'de> for Spec<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unknown = Vec::new();
        let known = serde_ignored::deserialize(deserializer, |path| {
            if unknown.len() < MAX_UNKNOWN_FIELDS {
                unknown.push(field_name(&path));
            }
        })?;
        Ok(Self { known, unknown })
    }
}

/// Writes a path as in `spec.rules[0].name`.
fn field_name(path: &serde_ignored::Path<'_>) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => "spec".into(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_name(parent)),
        Path::Map { parent, key } => format!("{}.{key}", field_name(parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => field_name(parent),
    }
}

macro_rules! resources {
    ($($kind:ident($spec:ty), $group:expr, $version:literal, $plural:literal, $scope:ty;)*) => {
        /// The kinds of Gateway API, and our own policy for it.
        pub const KINDS: &[Kind] = &[$(Kind::$kind),*];

        /// Where the API server has a kind, if it is one of Gateway API.
        pub fn resource(kind: Kind) -> Option<ApiResource> {
            match kind {
                $(Kind::$kind => Some(ApiResource::erase::<$kind>(&())),)*
                _ => None,
            }
        }
    $(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $kind(pub Body<$spec>);

        impl kube::Resource for $kind {
            type DynamicType = ();
            type Scope = $scope;

            fn kind(_: &()) -> Cow<'_, str> {
                stringify!($kind).into()
            }

            fn group(_: &()) -> Cow<'_, str> {
                $group.into()
            }

            fn version(_: &()) -> Cow<'_, str> {
                $version.into()
            }

            fn plural(_: &()) -> Cow<'_, str> {
                $plural.into()
            }

            fn meta(&self) -> &ObjectMeta {
                &self.0.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.0.metadata
            }
        }

        impl From<$kind> for Body<$spec> {
            fn from(object: $kind) -> Self {
                object.0
            }
        }
    )*};
}

resources! {
    GatewayClass(ClassSpec), GROUP, "v1", "gatewayclasses", ClusterResourceScope;
    Gateway(GatewaySpec), GROUP, "v1", "gateways", NamespaceResourceScope;
    ListenerSet(ListenerSetSpec), GROUP, "v1", "listenersets", NamespaceResourceScope;
    HTTPRoute(RouteSpec), GROUP, "v1", "httproutes", NamespaceResourceScope;
    GRPCRoute(RouteSpec), GROUP, "v1", "grpcroutes", NamespaceResourceScope;
    TLSRoute(RouteSpec), GROUP, "v1", "tlsroutes", NamespaceResourceScope;
    TCPRoute(RouteSpec), GROUP, "v1", "tcproutes", NamespaceResourceScope;
    UDPRoute(RouteSpec), GROUP, "v1", "udproutes", NamespaceResourceScope;
    // Every release of the CRDs serves this version, and only the newer ones serve v1.
    ReferenceGrant(GrantSpec), GROUP, "v1beta1", "referencegrants", NamespaceResourceScope;
    BackendTLSPolicy(BackendTlsSpec), GROUP, "v1", "backendtlspolicies", NamespaceResourceScope;
    RoutePolicy(RoutePolicySpec), crd::GROUP, "v1", "routepolicies", NamespaceResourceScope;
}
