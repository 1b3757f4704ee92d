//! Storing the objects of Gateway API, and marking what depends on each.

use std::collections::BTreeMap;

use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile::state::Compiler;
use crate::compile::state::gateways::{Entry, gateway_of_set, within};
use crate::gateway::api::routes::RouteSpec;
use crate::gateway::api::{self, Body, ROUTE_KINDS};
use crate::gateway::routes::ReadRoute;

/// Stores a version of an object. Returns whether it has to be read.
pub(super) fn store<K: Ord + Clone, S: Clone + PartialEq, R: Default>(
    all: &mut BTreeMap<K, Entry<S, R>>,
    key: &K,
    body: &Body<S>,
) -> bool {
    let object = Box::new(body.trimmed());
    match all.get_mut(key) {
        Some(entry) => !std::mem::replace(&mut entry.object, object).means_the_same_as(body),
        None => all
            .insert(
                key.clone(),
                Entry {
                    object,
                    read: R::default(),
                    references: Vec::new(),
                },
            )
            .is_none(),
    }
}

impl Compiler {
    pub(in crate::compile) fn set_gateway_class(&mut self, key: Key, class: Option<api::GatewayClass>) {
        self.dirty.reports.insert(ObjectRef::new(Kind::GatewayClass, &key));
        let configs_before = self.configs();
        let classes = &mut self.gateway_api.classes;
        let before = match &class {
            Some(class) => classes.insert(key.name.clone(), class.0.trimmed()),
            None => classes.remove(&key.name),
        };
        if before.as_ref().map(|each| &each.spec) == class.as_ref().map(|each| &each.0.spec) {
            return;
        }
        let of_class = self
            .gateway_api
            .gateways
            .iter()
            .filter(|(_, entry)| entry.object.spec.gateway_class_name == key.name);
        self.dirty
            .gateway_api
            .gateways
            .extend(of_class.map(|(key, _)| key.clone()));
        self.follow_named_configs(configs_before);
    }

    pub(in crate::compile) fn set_gateway(&mut self, key: Key, gateway: Option<api::Gateway>) {
        let object = ObjectRef::new(Kind::Gateway, &key);
        self.touch_reports_of_policies_on(&object);
        self.dirty.reports.insert(object);
        let Some(gateway) = gateway else {
            self.set_read_gateway(&key, None, Vec::new());
            self.gateway_api.gateways.remove(&key);
            return;
        };
        if store(&mut self.gateway_api.gateways, &key, &gateway.0) {
            self.dirty.gateway_api.gateways.insert(key);
        }
    }

    pub(in crate::compile) fn set_listener_set(&mut self, key: Key, set: Option<api::ListenerSet>) {
        let object = ObjectRef::new(Kind::ListenerSet, &key);
        self.touch_reports_of_policies_on(&object);
        let state = &mut self.gateway_api;
        let before = match &set {
            Some(set) => state.sets.insert(key.clone(), Box::new(set.0.trimmed())),
            None => state.sets.remove(&key),
        };
        self.dirty.reports.insert(object);
        if before
            .as_ref()
            .zip(set.as_ref())
            .is_some_and(|(before, now)| before.means_the_same_as(&now.0))
        {
            return;
        }
        if let Some(gateway) = before.and_then(|before| gateway_of_set(&key, &before)) {
            state.sets_of_gateway.remove(&gateway, &key);
            self.dirty.gateway_api.gateways.insert(gateway);
        }
        if let Some(gateway) = set.and_then(|now| gateway_of_set(&key, &now.0)) {
            state.sets_of_gateway.add(gateway.clone(), &key);
            self.dirty.gateway_api.gateways.insert(gateway);
        }
    }

    pub(in crate::compile) fn set_http_route(&mut self, key: Key, route: Option<api::HTTPRoute>) {
        self.set_route(
            ObjectRef {
                kind: Kind::HTTPRoute,
                key,
            },
            route.map(Body::from),
        );
    }

    pub(in crate::compile) fn set_grpc_route(&mut self, key: Key, route: Option<api::GRPCRoute>) {
        self.set_route(
            ObjectRef {
                kind: Kind::GRPCRoute,
                key,
            },
            route.map(Body::from),
        );
    }

    pub(in crate::compile) fn set_tls_route(&mut self, key: Key, route: Option<api::TLSRoute>) {
        self.set_route(
            ObjectRef {
                kind: Kind::TLSRoute,
                key,
            },
            route.map(Body::from),
        );
    }

    pub(in crate::compile) fn set_tcp_route(&mut self, key: Key, route: Option<api::TCPRoute>) {
        self.set_route(
            ObjectRef {
                kind: Kind::TCPRoute,
                key,
            },
            route.map(Body::from),
        );
    }

    pub(in crate::compile) fn set_udp_route(&mut self, key: Key, route: Option<api::UDPRoute>) {
        self.set_route(
            ObjectRef {
                kind: Kind::UDPRoute,
                key,
            },
            route.map(Body::from),
        );
    }

    fn set_route(&mut self, owner: ObjectRef, route: Option<Body<RouteSpec>>) {
        let parents = |route: &Body<RouteSpec>| {
            Vec::from_iter(
                route
                    .spec
                    .parent_refs
                    .iter()
                    .filter_map(|each| each.parent(&owner.key.namespace)),
            )
        };
        let state = &mut self.gateway_api;
        for parent in state
            .routes
            .get(&owner)
            .map(|before| parents(&before.object))
            .unwrap_or_default()
        {
            state.routes_of_parent.remove(&parent, &owner);
        }
        self.dirty.reports.insert(owner.clone());
        let Some(route) = route else {
            self.set_read_route(&owner, ReadRoute::default());
            self.gateway_api.routes.remove(&owner);
            return;
        };
        for parent in parents(&route) {
            state.routes_of_parent.add(parent, &owner);
        }
        if store(&mut state.routes, &owner, &route) {
            self.dirty.gateway_api.routes.insert(owner);
        }
    }

    pub(in crate::compile) fn set_grant(&mut self, key: Key, grant: Option<api::ReferenceGrant>) {
        let now = grant.map(|grant| (*grant.0.spec).clone());
        let before = match now.clone() {
            Some(spec) => self.gateway_api.grants.insert(key, spec),
            None => self.gateway_api.grants.remove(&key),
        };
        if before != now {
            for from in before.iter().chain(&now).flat_map(|grant| &grant.from) {
                self.touch_gateway_objects(&from.namespace);
            }
        }
    }

    pub(in crate::compile) fn set_backend_tls_policy(&mut self, key: Key, policy: Option<api::BackendTLSPolicy>) {
        let object = ObjectRef::new(Kind::BackendTLSPolicy, &key);
        self.dirty.reports.insert(object.clone());
        let before = self.gateway_api.policies.get(&key);
        if before
            .zip(policy.as_ref())
            .is_none_or(|(before, now)| !before.object.means_the_same_as(&now.0))
        {
            for service in self.targets_of_policy(&key) {
                self.touch_gateway_users_of(&service);
                self.gateway_api.policies_of_service.remove(&service, &key);
            }
        }
        match policy {
            Some(policy) if store(&mut self.gateway_api.policies, &key, &policy.0) => {
                _ = self.dirty.gateway_api.policies.insert(key)
            }
            Some(_) => {}
            None => {
                let references = self.gateway_api.policies.remove(&key).map(|entry| entry.references);
                self.reference_cache
                    .replace_needs(&object, &references.unwrap_or_default(), &[]);
            }
        }
    }

    pub(in crate::compile) fn set_namespace_labels(&mut self, name: &str, labels: Option<BTreeMap<String, String>>) {
        let all = &mut self.gateway_api.namespace_labels;
        let before = match labels {
            Some(labels) => all.insert(name.into(), labels),
            None => all.remove(name),
        };
        if before.as_ref() != all.get(name) {
            self.touch_gateway_objects(name);
        }
    }

    /// Dirties all that a namespace has of Gateway API.
    pub(in crate::compile) fn touch_gateway_objects(&mut self, namespace: &str) {
        let (state, dirty) = (&self.gateway_api, &mut self.dirty.gateway_api);
        dirty
            .policies
            .extend(within(&state.policies, namespace).map(|(key, _)| key.clone()));
        dirty
            .route_policies
            .extend(within(&state.route_policies, namespace).map(|(key, _)| key.clone()));
        dirty
            .gateways
            .extend(within(&state.gateways, namespace).map(|(key, _)| key.clone()));
        dirty
            .gateways
            .extend(within(&state.sets, namespace).filter_map(|(key, set)| gateway_of_set(key, set)));
        dirty.routes.extend(
            ROUTE_KINDS
                .into_iter()
                .flat_map(|kind| state.routes_in(kind, namespace))
                .cloned(),
        );
    }
}
