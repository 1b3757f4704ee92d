//! The next snapshot, while it is being compiled.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::attached::Attached;
use crate::base::sharded::Sharded;
use crate::config::redirect_port::RedirectPort;
use crate::gateway::attachment::Place;
use crate::gateway::listeners::Carriage;
use crate::model::backend::{Backend, BackendKey};
use crate::model::gateway::port::GatewayPort;
use crate::model::global::Global;
use crate::model::hosts::table::HostTable;
use crate::model::limit_store::LimitStore;
use crate::model::listener::{Listener, ListenerId};
use crate::model::relay::Relay;
use crate::model::snapshot::Snapshot;
use crate::model::streams::{Port, Transport};

/// The parts of the next snapshot, which the compiler edits in place.
#[derive(Debug, Default)]
pub struct Draft {
    pub global: Arc<Global>,
    pub limit_store: Option<Arc<LimitStore>>,
    /// The hosts of all Ingresses, which the HTTP and HTTPS listeners share.
    pub table: HostTable,
    pub stream_services: BTreeMap<Port, Arc<Relay>>,
    pub redirect_port: Option<RedirectPort>,
    pub backends: Sharded<Arc<Backend>, BackendKey>,
    /// The hosts of Gateways. A place without any is not here.
    pub gateway_ports: BTreeMap<Place, Arc<GatewayPort>>,
    /// What each socket of a Gateway serves.
    pub sockets: BTreeMap<Port, (Place, Carriage)>,
    /// What such a socket has in place of the hosts of Ingresses.
    pub without_hosts: Arc<HostTable>,
}

impl Draft {
    pub fn snapshot(&self) -> Snapshot {
        let hosts = Arc::new(self.table.clone());
        let shared = |is_tls| Listener::Http {
            hosts: hosts.clone(),
            gateway: self.gateway_ports.get(&Place::Shared { is_tls }).cloned(),
            is_tls,
        };
        let mut listeners = BTreeMap::from([(ListenerId::Http, shared(false)), (ListenerId::Https, shared(true))]);
        for (port, (place, carriage)) in &self.sockets {
            listeners.extend(
                self.gateway_listener(place, *carriage)
                    .map(|listener| (ListenerId::Port(*port), listener)),
            );
        }
        for (port, relay) in &self.stream_services {
            listeners.insert(ListenerId::Port(*port), Listener::Relay(relay.clone()));
        }
        if let Some(RedirectPort { port, hosts }) = self.redirect_port.clone() {
            listeners.insert(
                ListenerId::Port(port),
                Listener::Http {
                    hosts,
                    gateway: None,
                    is_tls: false,
                },
            );
        }
        let https_ports = self.gateway_ports.iter().filter_map(|(place, hosts)| match place {
            Place::Own(
                gateway,
                Port {
                    transport: Transport::Tcp,
                    number: 443,
                },
            ) => Some((gateway.clone(), hosts.clone())),
            _ => None,
        });
        Snapshot {
            https_ports: https_ports.collect(),
            global: self.global.clone(),
            limit_store: self.limit_store.clone(),
            listeners,
            backends: self.backends.clone(),
            stub: Attached::default(),
        }
    }

    /// The ports that the `ProxyConfig` has taken.
    pub fn taken_ports(&self) -> impl Iterator<Item = Port> {
        self.stream_services
            .keys()
            .copied()
            .chain(self.redirect_port.as_ref().map(|each| each.port))
    }

    fn gateway_listener(&self, place: &Place, carriage: Carriage) -> Option<Listener> {
        let port = self.gateway_ports.get(place)?;
        if carriage == Carriage::Unread {
            return port.hosts.get("")?.gateway.as_ref()?.relay.clone().map(Listener::Relay);
        }
        Some(Listener::Http {
            hosts: self.without_hosts.clone(),
            gateway: Some(port.clone()),
            is_tls: carriage == Carriage::Tls,
        })
    }
}
