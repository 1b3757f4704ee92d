//! The objects of Gateway API, what was read of each, and who depends on whom.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::base::diagnostic::Verdict;
use crate::base::index::Index;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::gateway::api::Body;
use crate::gateway::api::gateways::{ClassSpec, GatewaySpec, ListenerSetSpec};
use crate::gateway::api::policies::{BackendTlsSpec, GrantSpec, RoutePolicySpec};
use crate::gateway::api::routes::RouteSpec;
use crate::gateway::attachment::Place;
use crate::gateway::backend_tls::ReadPolicy;
use crate::gateway::defaults::Defaults;
use crate::gateway::gateways::{Parent, ReadGateway};
use crate::gateway::policy::parsed::Policy;
use crate::gateway::ports::Ledger;
use crate::gateway::routes::ReadRoute;
use crate::model::streams::Port;
use crate::references::Reference;
use crate::waf::Load;

/// One hostname on one socket.
pub type HostId = (Place, String);

/// Every object is kept, since a change of another may make it ours.
#[derive(Default)]
pub struct GatewayState {
    pub classes: BTreeMap<String, Body<ClassSpec>>,
    pub gateways: BTreeMap<Key, Entry<GatewaySpec, Option<Arc<ReadGateway>>>>,
    pub sets: BTreeMap<Key, Box<Body<ListenerSetSpec>>>,
    pub routes: BTreeMap<ObjectRef, Entry<RouteSpec, ReadRoute>>,
    pub policies: BTreeMap<Key, Entry<BackendTlsSpec, ReadPolicy>>,
    pub route_policies: BTreeMap<Key, Entry<RoutePolicySpec, PolicyInUse>>,
    pub grants: BTreeMap<Key, GrantSpec>,
    pub namespace_labels: HashMap<String, BTreeMap<String, String>>,
    pub ledger: Ledger,

    /// By the name of a class's `ProxyConfig`. `None` is for the classes that name none.
    pub defaults: HashMap<Option<String>, Arc<Defaults>>,
    pub sets_of_gateway: Index<Key>,
    pub routes_of_parent: Index<ObjectRef, ObjectRef>,
    pub policies_of_service: Index<Key>,
    /// The RoutePolicies that target each object, and the routes whose filters name each RoutePolicy.
    pub policies_of_target: Index<ObjectRef>,
    pub routes_naming: Index<Key, ObjectRef>,
    /// The RoutePolicies to read again once these ModSecurity rules are loaded.
    pub policies_on_trial: BTreeMap<Key, Arc<Load>>,
    /// The routes that are attached for each host.
    pub members: Index<HostId, ObjectRef>,
    /// How many accepted routes each listener has, by its owner and its name.
    pub attached_routes: HashMap<(ObjectRef, String), usize>,
    /// The replicas' port for each port of a Gateway with an address of its own.
    pub sockets: BTreeMap<Place, Port>,
    /// The verdict on each object that is ours, and how many of each kind have each.
    pub verdicts: BTreeMap<ObjectRef, Verdict>,
    pub verdict_counts: BTreeMap<(Kind, Verdict), usize>,
}

/// An object, and what was last read of it.
pub struct Entry<S, R> {
    pub object: Box<Body<S>>,
    pub read: R,
    pub references: Vec<Reference>,
}

/// The reading of a RoutePolicy that routes get. There is none in a namespace that is not watched.
#[derive(Default)]
pub struct PolicyInUse {
    pub policy: Option<Arc<Policy>>,
    /// Its latest version waits for a reference or a trial, so there is nothing to say of that yet.
    pub is_pending: bool,
}

/// What has to be compiled again. Each step dirties only later ones.
#[derive(Default)]
pub struct DirtyGateways {
    pub policies: BTreeSet<Key>,
    pub route_policies: BTreeSet<Key>,
    pub gateways: BTreeSet<Key>,
    pub routes: BTreeSet<ObjectRef>,
    pub hosts: BTreeSet<HostId>,
    pub sockets: bool,
}

impl GatewayState {
    /// A Gateway that is ours.
    pub fn gateway(&self, key: &Key) -> Option<&Arc<ReadGateway>> {
        self.gateways.get(key)?.read.as_ref()
    }

    /// A Gateway or a ListenerSet that is ours, with its Gateway.
    pub fn parent(&self, parent: &ObjectRef) -> Option<(&ReadGateway, &Parent)> {
        let gateway = match parent.kind {
            Kind::ListenerSet => self.gateway(&gateway_of_set(&parent.key, self.sets.get(&parent.key)?)?)?,
            _ => self.gateway(&parent.key)?,
        };
        Some((gateway, gateway.parents.get(parent)?))
    }

    /// The Gateways that are ours, oldest first.
    pub fn oldest_first(&self) -> Vec<&Arc<ReadGateway>> {
        let mut all = Vec::from_iter(self.gateways.values().flat_map(|entry| &entry.read));
        all.sort_by_key(|each| each.created);
        all
    }

    pub fn routes_in<'a>(&'a self, kind: Kind, namespace: &'a str) -> impl Iterator<Item = &'a ObjectRef> {
        let from = self
            .routes
            .range(ObjectRef::new(kind, &Key::new(namespace, ""))..)
            .map(|(route, _)| route);
        from.take_while(move |route| route.kind == kind && route.key.namespace == namespace)
    }
}

/// The entries of one namespace.
pub fn within<'a, V>(all: &'a BTreeMap<Key, V>, namespace: &'a str) -> impl Iterator<Item = (&'a Key, &'a V)> {
    all.range(Key::new(namespace, "")..)
        .take_while(move |(key, _)| key.namespace == namespace)
}

pub fn gateway_of_set(key: &Key, set: &Body<ListenerSetSpec>) -> Option<Key> {
    let parent = set.spec.parent_ref.parent(&key.namespace)?;
    (parent.kind == Kind::Gateway).then_some(parent.key)
}
