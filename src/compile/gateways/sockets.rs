//! Which socket serves each port of a Gateway, and what each Gateway needs from the cluster.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::{replace, take};
use std::net::IpAddr;

use jiff::Timestamp;

use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::compile::options::PortSource;
use crate::compile::state::Compiler;
use crate::compile::state::gateways::gateway_of_set;
use crate::compile::state::records::RecordId;
use crate::gateway::attachment::Place;
use crate::gateway::gateways::ReadGateway;
use crate::gateway::infrastructure::ServicePlan;
use crate::gateway::listeners::Listener;
use crate::gateway::ports::{Demand, Holder, Ledger};
use crate::gateway::standing::Fault;
use crate::model::streams::{Port, Transport};

/// What the leader has to provide for a Gateway.
#[derive(Clone, PartialEq)]
pub struct Provision {
    pub uid: String,
    pub class: String,
    pub wanted_addresses: Vec<IpAddr>,
    pub need: Need,
}

#[derive(Clone, PartialEq)]
pub enum Need {
    /// A Service with these ports. Each leads to a port of the replicas, once the ledger has one.
    Service(ServicePlan, Vec<(Port, Option<u16>)>),
    SharedAddress,
    /// It serves nothing for now. It keeps its Service, since an address that is given up may never come back.
    Dormant,
    /// It is another controller's.
    Nothing,
}

impl Compiler {
    pub(in crate::compile) fn compile_sockets(&mut self) {
        if !take(&mut self.dirty.gateway_api.sockets) {
            return;
        }
        let mut ledger = self.gateway_api.ledger.clone();
        if self.options.gateways.ports == PortSource::Assumed {
            ledger.settle(&self.port_demand(), Timestamp::UNIX_EPOCH);
        }
        let numbers = ledger.numbers();
        let mut taken: HashSet<_> = self.taken_ports().collect();
        let (mut sockets, mut served, mut uses) = (BTreeMap::new(), BTreeMap::new(), HashMap::new());
        for gateway in self
            .gateway_api
            .oldest_first()
            .into_iter()
            .filter(|each| !each.terms.is_shared)
        {
            for (port, used) in &gateway.ports {
                let place = Place::Own(gateway.key.clone(), *port);
                uses.insert(holder(gateway, *port), (place.clone(), used.carriage));
                let number = match self.options.gateways.ports {
                    PortSource::AsDeclared => Some(port.number),
                    PortSource::Ledger | PortSource::Assumed => numbers.get(&holder(gateway, *port)).copied(),
                };
                if let Some(socket) = number
                    .map(|number| Port { number, ..*port })
                    .filter(|socket| taken.insert(*socket))
                {
                    served.insert(socket, (place.clone(), used.carriage));
                    sockets.insert(place, socket);
                }
            }
        }
        // A port that has got another number is still served at the old one, since nodes learn of that only later.
        for (number, holder) in ledger.resting() {
            let socket = Port { number, ..holder.port };
            served.extend(
                uses.get(holder)
                    .filter(|_| taken.insert(socket))
                    .map(|used| (socket, used.clone())),
            );
        }
        self.changed.global |= replace(&mut self.draft.sockets, served) != self.draft.sockets;
        self.changed.records.insert(RecordId::Ports);
        let before = replace(&mut self.gateway_api.sockets, sockets);
        let state = &self.gateway_api;
        for place in before
            .keys()
            .chain(state.sockets.keys())
            .filter(|place| before.get(place) != state.sockets.get(place))
        {
            if let Place::Own(key, _) = place {
                self.dirty.reports.extend(
                    state
                        .gateway(key)
                        .iter()
                        .flat_map(|gateway| gateway.parents.keys())
                        .cloned(),
                );
            }
        }
    }

    /// The ports that the flags and the `ProxyConfig` have taken.
    fn taken_ports(&self) -> impl Iterator<Item = Port> {
        let of_flags = self.options.gateways.reserved_ports.iter().map(|number| Port {
            transport: Transport::Tcp,
            number: *number,
        });
        of_flags.chain(self.draft.taken_ports())
    }

    pub(super) fn missing_socket(&self, gateway: &ReadGateway, listener: &Listener) -> Option<Fault> {
        let place = Place::of(gateway, listener);
        if place.is_shared() || self.gateway_api.sockets.contains_key(&place) {
            return None;
        }
        let field = format!("{}.port", listener.field);
        Some(if self.options.gateways.ports == PortSource::AsDeclared {
            let cause = format!("an older Gateway, the ProxyConfig or a flag has {}", listener.port());
            Fault::new(
                "PortUnavailable",
                Code::LostToOlder,
                &field,
                cause,
                "use another port, or the shared address",
            )
        } else {
            let fix = "if that lasts, gatewayPortRange or the namespace's share of it is used up";
            Fault::new(
                "Pending",
                Code::Incomplete,
                &field,
                "no port of the replicas is assigned to it yet",
                fix,
            )
        })
    }

    /// The ledger that is being served.
    pub fn port_ledger(&self) -> &Ledger {
        &self.gateway_api.ledger
    }

    /// The ports that the ledger should hold.
    pub fn port_demand(&self) -> Demand {
        let mut demand = Demand {
            watched: self.options.watch_namespace.clone(),
            reserved: self.taken_ports().map(|port| port.number).collect(),
            ..Demand::default()
        };
        for gateway in self.gateway_api.oldest_first() {
            if let Some(plan) = &gateway.service {
                demand.wanted.extend(
                    gateway
                        .ports
                        .keys()
                        .map(|port| (holder(gateway, *port), plan.port_range.clone())),
                );
            }
        }
        let provisions = self.gateway_api.gateways.keys().filter_map(|key| self.provision(key));
        demand.dormant.extend(
            provisions
                .filter(|each| each.need == Need::Dormant)
                .map(|each| each.uid),
        );
        demand
    }

    /// Every Gateway of the cluster, ours or not.
    pub fn gateway_keys(&self) -> impl Iterator<Item = &Key> {
        self.gateway_api.gateways.keys()
    }

    /// The ListenerSets that name a Gateway.
    pub fn sets_of_gateway(&self, key: &Key) -> impl Iterator<Item = &Key> {
        self.gateway_api.sets_of_gateway.dependents(key)
    }

    pub fn gateway_of_set(&self, key: &Key) -> Option<Key> {
        gateway_of_set(key, self.gateway_api.sets.get(key)?)
    }

    pub fn is_gateway_leaving(&self, key: &Key) -> bool {
        let entry = self.gateway_api.gateways.get(key);
        entry.is_some_and(|entry| entry.object.metadata.deletion_timestamp.is_some())
    }

    pub fn provision(&self, key: &Key) -> Option<Provision> {
        let entry = self.gateway_api.gateways.get(key)?;
        let (uid, class) = (
            entry.object.metadata.uid.clone().unwrap_or_default(),
            &entry.object.spec.gateway_class_name,
        );
        let is_foreign = self
            .gateway_api
            .classes
            .get(class)
            .is_some_and(|class| class.spec.controller_name != self.options.gateways.controller);
        // A reading that waits for a Secret may still be that of an earlier Gateway of this name.
        let read = entry
            .read
            .as_ref()
            .filter(|read| read.terms.uid == uid && !read.ports.is_empty());
        let need = match read.map(|read| (read, &read.service)) {
            None if is_foreign => Need::Nothing,
            None => Need::Dormant,
            Some((_, None)) => Need::SharedAddress,
            Some((read, Some(plan))) => {
                let socket = |port: &Port| self.gateway_api.sockets.get(&Place::Own(read.key.clone(), *port));
                Need::Service(
                    plan.clone(),
                    read.ports
                        .keys()
                        .map(|port| (*port, socket(port).map(|each| each.number)))
                        .collect(),
                )
            }
        };
        Some(Provision {
            uid,
            class: class.clone(),
            wanted_addresses: read.map(|read| read.wanted_addresses.clone()).unwrap_or_default(),
            need,
        })
    }
}

/// A Gateway in a file has no UID.
fn holder(gateway: &ReadGateway, port: Port) -> Holder {
    let uid = Some(gateway.terms.uid.clone()).filter(|uid| !uid.is_empty());
    Holder {
        namespace: gateway.key.namespace.clone(),
        uid: uid.unwrap_or_else(|| gateway.key.to_string()),
        port,
    }
}
