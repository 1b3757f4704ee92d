//! Reading routes, and entering them in the indexes of hosts, listeners and backends.

use std::collections::BTreeSet;
use std::mem::take;

use crate::base::object::{Kind, ObjectRef};
use crate::compile::state::Compiler;
use crate::families::balancing::BackendSettings;
use crate::gateway::hosts::host_name;
use crate::gateway::routes::{self, ReadRoute};
use crate::model::backend::BackendKey;
use crate::settings::Settings;

impl Compiler {
    pub(in crate::compile) fn compile_routes(&mut self) {
        for owner in take(&mut self.dirty.gateway_api.routes) {
            let Some(entry) = self.gateway_api.routes.get(&owner) else {
                continue;
            };
            let is_watched = self.watches(&owner.key.namespace);
            let read = routes::read(&owner, &entry.object, self, |parent| {
                self.gateway_api.parent(parent).filter(|_| is_watched)
            });
            self.set_read_route(&owner, read);
        }
    }

    pub(super) fn set_read_route(&mut self, owner: &ObjectRef, now: ReadRoute) {
        let Some(entry) = self.gateway_api.routes.get_mut(owner) else {
            return;
        };
        let before = take(&mut entry.read);
        self.link_route(owner, &before, false);
        self.link_route(owner, &now, true);
        let (had, has) = (listeners_that_accept(&before), listeners_that_accept(&now));
        for listener in had.symmetric_difference(&has) {
            let counts = &mut self.gateway_api.attached_routes;
            let count = counts.remove(listener).unwrap_or(0) + usize::from(has.contains(listener))
                - usize::from(had.contains(listener));
            if count > 0 {
                counts.insert(listener.clone(), count);
            }
            self.dirty.reports.insert(listener.0.clone());
        }
        if let Some(entry) = self.gateway_api.routes.get_mut(owner) {
            entry.read = now;
        }
        self.dirty.reports.insert(owner.clone());
        self.touch_reports_of_policies_on(owner);
    }

    /// Enters a reading in the indexes or takes it out, and dirties what it has a part in.
    fn link_route(&mut self, owner: &ObjectRef, read: &ReadRoute, is_entering: bool) {
        for (_, attachment) in read.attachments() {
            let host = (attachment.place.clone(), attachment.hostname.clone());
            if is_entering {
                self.gateway_api.members.add(host.clone(), owner);
            } else {
                self.gateway_api.members.remove(&host, owner);
            }
            if attachment.place.is_shared() {
                self.dirty.claims.insert(host_name(&attachment.hostname).into());
            }
            self.dirty.gateway_api.hosts.insert(host);
        }
        for policy in read.named_policies() {
            if is_entering {
                self.gateway_api.routes_naming.add(policy.clone(), owner);
            } else {
                self.gateway_api.routes_naming.remove(policy, owner);
            }
            self.dirty.reports.insert(ObjectRef::new(Kind::RoutePolicy, policy));
        }
        for backend in &read.backends {
            if is_entering {
                self.backend_users.add(backend.clone(), owner);
            } else {
                self.backend_users.remove(backend, owner);
            }
            self.dirty.backends.insert(backend.clone());
            self.touch_policy_reports(&backend.service);
        }
    }

    /// What the policies that a backend is named after ask of it.
    pub(in crate::compile) fn balancing_by_policies(&self, backend: &BackendKey) -> Option<&BackendSettings> {
        let first = self.backend_users.dependents(backend).next()?;
        self.gateway_api.routes.get(first)?.read.balancing_of(backend)
    }

    /// The settings that balance a backend of routes: those of the class of its first route.
    pub(in crate::compile) fn settings_of_route_backend(&self, backend: &BackendKey) -> Option<Settings<'_>> {
        let route = self
            .gateway_api
            .routes
            .get(self.backend_users.dependents(backend).next()?)?;
        let gateway = self.gateway_api.gateway(&route.read.bindings.first()?.gateway)?;
        Some(gateway.terms.defaults.profile.settings())
    }
}

/// Each listener by its owner and its name.
fn listeners_that_accept(route: &ReadRoute) -> BTreeSet<(ObjectRef, String)> {
    let accepted = route
        .attachments()
        .filter(|(binding, _)| binding.served.standing.refusal.is_none());
    accepted
        .map(|(_, each)| (each.listener.owner.clone(), each.listener.spec.name.clone()))
        .collect()
}
