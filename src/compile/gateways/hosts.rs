//! Putting the dirty hosts of Gateways into the snapshot.

use std::cmp::Reverse;
use std::mem::take;
use std::sync::Arc;

use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::compile::state::Compiler;
use crate::compile::state::gateways::HostId;
use crate::gateway::attachment::{Attachment, Place};
use crate::gateway::gateways::ReadGateway;
use crate::gateway::hosts::{Member, build, host_name};
use crate::model::gateway::listener::Handling;

use crate::gateway::listeners::Listener;

use crate::model::gateway::hostnames;
use crate::model::gateway::port::{GatewayHost, GatewayPort};
use crate::model::hosts::host::{Host, WideSettings};
use crate::model::hosts::table::CATCH_ALL;

/// The two hosts that a name has on the shared address.
pub(super) fn shared_hosts(name: &str) -> [HostId; 2] {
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
            let is_wide = |host: Option<&Host>| host.is_some_and(|host| host.wide != WideSettings::default());
            let has_wide_settings = is_wide(host.as_ref()) || is_wide(self.host_of_routes(&id));
            let has_other_holder = before.map(holder) != now.map(holder);
            if has_wide_settings {
                let name = host_name(&id.1).to_owned();
                self.dirty
                    .reports
                    .extend(self.members.dependents(name.as_str()).map(ObjectRef::ingress));
            }
            if has_other_holder || has_wide_settings {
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

    pub(super) fn host_of_routes(&self, (place, hostname): &HostId) -> Option<&Host> {
        self.draft
            .gateway_ports
            .get(place)?
            .hosts
            .get(hostnames::key(hostname))
            .map(Arc::as_ref)
    }

    pub(super) fn served_host(&self, id: &HostId) -> Option<&GatewayHost> {
        self.host_of_routes(id)?.gateway.as_deref()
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

            // Only a route that may use the name counts, so nobody takes a host with a listener alone.
            Place::Shared { .. } => {
                let has_ingress = self.host_of_ingresses(hostname).is_some();
                // Connections cannot be shared out by their paths.
                members.retain(|each| !has_ingress || each.attachment.listener.model.handling == Handling::Http);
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
                        &listener.owner,
                    )
                })?
            }
        };
        members.retain(|each| each.attachment.listener.is(listener));
        (!members.is_empty() || listener.spec.hostname == *hostname)
            .then(|| build(hostname, gateway, listener, members))
    }

    pub(super) fn members_of<'a>(&'a self, id: &HostId) -> Vec<Member<'a>> {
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
    fn listener_with_place<'a>(&'a self, attachment: &'a Attachment) -> Option<(&'a ReadGateway, &'a Listener)> {
        let (gateway, own) = (
            self.gateway_api.gateway(&attachment.listener.model.gateway)?,
            &*attachment.listener,
        );
        let specificity = |listener: &Listener| hostnames::specificity(&listener.spec.hostname);
        let rival = gateway.ports.get(&own.port())?.listener_for(&attachment.hostname);
        (own.has_its_place && rival.is_none_or(|rival| specificity(rival) <= specificity(own)))
            .then_some((gateway, own))
    }

    /// The host of the Ingresses that serve exactly this hostname.
    pub(super) fn host_of_ingresses(&self, hostname: &str) -> Option<&Host> {
        let table = &self.draft.table;
        match hostname {
            "" => table.is_catch_all_used.then_some(&table.catch_all),
            name => table.has_name(name).then(|| &**table.host(name)),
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
