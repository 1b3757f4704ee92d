//! Putting the dirty hosts of Gateways into the snapshot, and saying why a route does not get one.

use std::cmp::Reverse;
use std::mem::take;
use std::sync::Arc;

use crate::base::diagnostic::{Code, Severity};
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::compile::state::Compiler;
use crate::compile::state::gateways::HostId;
use crate::gateway::attachment::{Attachment, Place};
use crate::gateway::gateways::ReadGateway;
use crate::gateway::hosts::{Member, build, host_name};
use crate::gateway::listeners::Listener;
use crate::gateway::routes::ReadRoute;
use crate::gateway::standing::Fault;
use crate::model::gateway::hostnames;
use crate::model::gateway::port::{GatewayHost, GatewayPort};
use crate::model::hosts::host::Host;
use crate::model::hosts::table::CATCH_ALL;

/// The two hosts that a name has on the shared address.
fn shared_hosts(name: &str) -> [HostId; 2] {
    let hostname = if name == CATCH_ALL { "" } else { name };
    [false, true].map(|is_tls| (Place::Shared { is_tls }, hostname.to_owned()))
}

impl Compiler {
    /// The routes that want a name on the shared address, oldest first.
    pub(in crate::compile) fn routes_claiming(&self, name: &str) -> Vec<&ObjectRef> {
        let state = &self.gateway_api;
        let mut routes = Vec::from_iter(
            shared_hosts(name)
                .iter()
                .flat_map(|host| state.members.dependents(host)),
        );
        routes.sort_by_key(|route| (state.routes.get(route).map(|entry| entry.read.created), *route));
        routes
    }

    /// The names that routes want on the shared address.
    pub(in crate::compile) fn names_of_shared_routes(&self) -> Vec<String> {
        let shared = self.gateway_api.members.all().filter(|(place, _)| place.is_shared());
        shared.map(|(_, hostname)| host_name(hostname).to_owned()).collect()
    }

    /// Dirties what routes have of a name on the shared address, since its owner or its Ingresses have changed.
    pub(in crate::compile) fn touch_shared_hosts(&mut self, name: &str) {
        for host in shared_hosts(name)
            .into_iter()
            .filter(|host| self.gateway_api.members.contains(host))
        {
            self.dirty
                .reports
                .extend(self.gateway_api.members.dependents(&host).cloned());
            self.dirty.gateway_api.hosts.insert(host);
        }
    }

    pub(in crate::compile) fn compile_gateway_hosts(&mut self) {
        for id in take(&mut self.dirty.gateway_api.hosts) {
            let host = self.build_gateway_host(&id);
            let (before, now) = (
                self.served_host(&id),
                host.as_ref().and_then(|host| host.gateway.as_deref()),
            );
            if before.is_none() && now.is_none() {
                continue;
            }
            if before.map(holder) != now.map(holder) {
                self.dirty
                    .reports
                    .extend(self.gateway_api.members.dependents(&id).cloned());
            }
            let (place, hostname) = id;
            self.changed.hosts.insert(host_name(&hostname).into());
            let public = if let Place::Own(_, port) = &place {
                Some(port.number)
            } else {
                None
            };
            let port = self
                .draft
                .gateway_ports
                .entry(place.clone())
                .or_insert_with(|| Arc::new(GatewayPort::new(public)));
            Arc::make_mut(port).set(&hostname, host);
            if port.hosts.is_empty() {
                self.draft.gateway_ports.remove(&place);
            }
        }
    }

    fn served_host(&self, (place, hostname): &HostId) -> Option<&GatewayHost> {
        self.draft
            .gateway_ports
            .get(place)?
            .hosts
            .get(hostnames::key(hostname))?
            .gateway
            .as_deref()
    }

    fn build_gateway_host(&self, id: &HostId) -> Option<Host> {
        let (place, hostname) = id;
        let mut members = self.members_of(id);
        let (gateway, listener) = match place {
            Place::Own(key, port) => {
                let gateway = self
                    .gateway_api
                    .gateway(key)
                    .filter(|gateway| !gateway.terms.is_shared)?;
                (&**gateway, &**gateway.ports.get(port)?.listener_for(hostname)?)
            }
            Place::Shared { .. } if self.has_ingress_for(hostname) => return None,
            // Only a route that may use the name counts, so nobody takes a host with a listener alone.
            Place::Shared { .. } => {
                members.retain(|each| {
                    self.draft
                        .table
                        .owners
                        .admits(host_name(hostname), &each.owner.key.namespace)
                });
                let listeners = members
                    .iter()
                    .filter_map(|each| self.listener_with_place(each.attachment));
                listeners.min_by_key(|(gateway, listener)| {
                    (
                        Reverse(hostnames::specificity(&listener.spec.hostname)),
                        gateway.created,
                        &gateway.key,
                    )
                })?
            }
        };
        members.retain(|each| each.attachment.listener.is(listener));
        (!members.is_empty() || listener.spec.hostname == *hostname)
            .then(|| build(hostname, gateway, listener, members))
    }

    fn members_of<'a>(&'a self, id: &HostId) -> Vec<Member<'a>> {
        let mut members = Vec::new();
        for owner in self.gateway_api.members.dependents(id) {
            let Some(entry) = self.gateway_api.routes.get(owner) else {
                continue;
            };
            let here = entry
                .read
                .attachments()
                .filter(|(_, each)| each.hostname == id.1 && each.place == id.0);
            members.extend(here.map(|(binding, attachment)| Member {
                owner,
                route: &entry.read,
                served: binding.served_on(&attachment.listener),
                attachment,
            }));
        }
        members
    }

    /// The listener of an attachment, unless a more specific one of its Gateway has the hostname.
    fn listener_with_place(&self, attachment: &Attachment) -> Option<(&ReadGateway, &Listener)> {
        let gateway = self.gateway_api.gateway(&attachment.listener.model.gateway)?;
        let listener = gateway
            .ports
            .get(&attachment.listener.port())?
            .listener_for(&attachment.hostname)?;
        listener.is(&attachment.listener).then_some((gateway, listener))
    }

    fn has_ingress_for(&self, hostname: &str) -> bool {
        match hostname {
            "" => !self.ingresses_of(&CATCH_ALL.into()).is_empty(),
            name => self.draft.table.has_name(name),
        }
    }

    /// Why a route does not get the traffic for a hostname that it is attached for, if another does.
    pub(super) fn lost_host(&self, owner: &ObjectRef, route: &ReadRoute, attachment: &Attachment) -> Option<Fault> {
        const FIELD: &str = "spec.hostnames";
        let (id, name) = (
            (attachment.place.clone(), attachment.hostname.clone()),
            host_name(&attachment.hostname),
        );
        let lost = |cause: String, fix| Some(Fault::new("HostnameConflict", Code::LostToOlder, FIELD, cause, fix));
        if id.0.is_shared() && !self.draft.table.owners.admits(name, &owner.key.namespace) {
            let diagnostic = self.exclusion(Severity::Closes, FIELD.into(), name, owner);
            return Some(Fault::of("HostnameNotOwned", diagnostic));
        }
        if id.0.is_shared() && self.has_ingress_for(&id.1) {
            return lost(
                format!("an Ingress has host {name:?} on the shared address"),
                "this route takes over once no Ingress has it",
            );
        }
        // The listener's own status says why it serves nothing.
        if !attachment.listener.has_its_place {
            return None;
        }
        let mut alike = route
            .attachments()
            .filter(|(_, each)| each.hostname == id.1 && each.place == id.0);
        match self.served_host(&id) {
            Some(host) if alike.any(|(_, each)| each.listener.model.is(&host.listener)) => {
                let winner = host.relay.as_ref()?.owner().filter(|winner| *winner != owner)?;
                lost(format!("{winner} takes all streams for it"), "remove one of them")
            }
            Some(host) if host.listener.gateway != attachment.listener.model.gateway => lost(
                format!(
                    "Gateway {} has host {name:?} on the shared address",
                    host.listener.gateway
                ),
                "attach the route to that",
            ),
            _ => lost(
                format!("a more specific listener has host {name:?}"),
                "attach the route to that",
            ),
        }
    }
}

/// Who gets a host's traffic: the listener, and the route if only one can.
fn holder(host: &GatewayHost) -> (&Key, &str, Option<&ObjectRef>) {
    (
        &host.listener.gateway,
        &host.listener.hostname,
        host.relay.as_ref().and_then(|relay| relay.owner()),
    )
}
