//! The table of watched kinds. A row is all that the watches, the file reader, `check` and the log need of a kind.

use std::fmt::Debug;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::core::DeserializeGuard;
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::state::Compiler;
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::gateway::api::{
    BackendTLSPolicy, GRPCRoute, Gateway, GatewayClass, HTTPRoute, ListenerSet, ReferenceGrant, RoutePolicy, TCPRoute,
    TLSRoute, UDPRoute,
};
use crate::references::key_of;
use crate::settings::crd::ProxyConfig;

/// How a running replica gets the objects of a kind from the cluster.
#[derive(Clone, Copy, PartialEq)]
pub enum Watching {
    /// It watches them all, and is not ready without them.
    Always,
    /// The same, except that the cluster may lack the CRD.
    IfInstalled,
    /// The same, but only with `--gateway-api`.
    WithGatewayApi,
    /// `sources/cluster` has code of its own for the kind.
    Custom,
}

/// A Kubernetes type that has a row in the table.
pub trait Watched:
    Resource<DynamicType = (), Scope: Scoped<Self> + Scoped<DeserializeGuard<Self>>>
    + Into<Object>
    + Serialize
    + DeserializeOwned
    + Clone
    + Debug
    + Send
    + 'static
{
    const KIND: Kind;
    /// What the log calls its objects.
    const PLURAL: &str;
    const WATCHING: Watching;
    const IS_NAMESPACED: bool = <Self::Scope as Scoped<Self>>::IS_NAMESPACED;
}

/// What differs between namespaced and cluster-scoped kinds.
pub trait Scoped<K> {
    const IS_NAMESPACED: bool;

    /// The objects of one namespace, or all of them.
    fn api(client: Client, namespace: Option<&str>) -> Api<K>;
}

impl<K: Resource<DynamicType = (), Scope = Self>> Scoped<K> for NamespaceResourceScope {
    const IS_NAMESPACED: bool = true;

    fn api(client: Client, namespace: Option<&str>) -> Api<K> {
        match namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        }
    }
}

impl<K: Resource<DynamicType = ()>> Scoped<K> for ClusterResourceScope {
    const IS_NAMESPACED: bool = false;

    fn api(client: Client, _: Option<&str>) -> Api<K> {
        Api::all(client)
    }
}

/// Does one thing for each row of the table.
pub trait Visitor {
    fn visit<K: Watched>(&mut self);
}

macro_rules! kinds {
    ($($kind:ident { plural: $plural:expr, watch: $watching:ident, logged: $logged:expr, store: $store:ident })*) => {
        /// An object of any watched kind. It has no `Debug`, so that no Secret can reach a log.
        #[derive(Clone, PartialEq)]
        pub enum Object {
            $($kind(Box<$kind>),)*
        }

        $(
            impl Watched for $kind {
                const KIND: Kind = Kind::$kind;
                const WATCHING: Watching = Watching::$watching;
                const PLURAL: &str = $plural;
            }

            impl From<$kind> for Object {
                fn from(object: $kind) -> Self {
                    Self::$kind(Box::new(object))
                }
            }
        )*

        pub fn visit_kinds(visitor: &mut impl Visitor) {
            $(visitor.visit::<$kind>();)*
        }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$kind(_) => Kind::$kind,)*
                }
            }

            pub fn key(&self) -> Key {
                match self {
                    $(Self::$kind(object) => scoped_key(&**object),)*
                }
            }

            /// The object as JSON, unless its kind must stay out of the log.
            pub fn for_log(&self) -> Option<String> {
                match self {
                    $(Self::$kind(object) if $logged => serde_json::to_string(object).ok(),)*
                    _ => None,
                }
            }
        }

        impl Compiler {
            pub(super) fn store(&mut self, object: Object) {
                let key = object.key();
                match object {
                    $(Object::$kind(object) => self.$store(key, Some(*object)),)*
                }
            }

            pub(super) fn forget(&mut self, kind: Kind, key: Key) {
                match kind {
                    $(Kind::$kind => self.$store(key, None),)*
                }
            }
        }
    };
}

// `store` is the compiler's method that takes the object, or `None` once it is deleted.
kinds! {
    Ingress { plural: "Ingresses", watch: Custom, logged: true, store: set_ingress }
    IngressClass { plural: "IngressClasses", watch: Custom, logged: true, store: set_class }
    ProxyConfig { plural: "ProxyConfigs", watch: IfInstalled, logged: true, store: set_config }
    Service { plural: "Services", watch: Always, logged: true, store: set_service }
    EndpointSlice { plural: "EndpointSlices", watch: Always, logged: true, store: set_slice }
    Namespace { plural: "Namespaces", watch: Custom, logged: false, store: set_namespace }
    Secret { plural: "Secrets", watch: Custom, logged: false, store: set_secret }
    // ConfigMaps hold header values, which are often credentials too.
    ConfigMap { plural: "ConfigMaps", watch: Custom, logged: false, store: set_config_map }
    GatewayClass { plural: "GatewayClasses", watch: WithGatewayApi, logged: true, store: set_gateway_class }
    Gateway { plural: "Gateways", watch: WithGatewayApi, logged: true, store: set_gateway }
    ListenerSet { plural: "ListenerSets", watch: WithGatewayApi, logged: true, store: set_listener_set }
    HTTPRoute { plural: "HTTPRoutes", watch: WithGatewayApi, logged: true, store: set_http_route }
    GRPCRoute { plural: "GRPCRoutes", watch: WithGatewayApi, logged: true, store: set_grpc_route }
    TLSRoute { plural: "TLSRoutes", watch: WithGatewayApi, logged: true, store: set_tls_route }
    TCPRoute { plural: "TCPRoutes", watch: WithGatewayApi, logged: true, store: set_tcp_route }
    UDPRoute { plural: "UDPRoutes", watch: WithGatewayApi, logged: true, store: set_udp_route }
    ReferenceGrant { plural: "ReferenceGrants", watch: WithGatewayApi, logged: true, store: set_grant }
    BackendTLSPolicy { plural: "BackendTLSPolicies", watch: WithGatewayApi, logged: true, store: set_backend_tls_policy }
    RoutePolicy { plural: "RoutePolicies", watch: WithGatewayApi, logged: true, store: set_route_policy }
}

/// The key of an object, without a namespace if its kind has none. A file may give a cluster-scoped object a namespace,
/// which Kubernetes ignores.
fn scoped_key<K: Watched>(object: &K) -> Key {
    let key = key_of(object);
    if K::IS_NAMESPACED {
        key
    } else {
        Key::cluster_scoped(key.name.clone())
    }
}
