//! One consistent configuration. A request is routed by the snapshot that was current when it arrived.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use super::backend::{Backend, BackendKey};
use super::gateway::listener::{Dialect, Handling};
use super::gateway::port::GatewayPort;
use super::gateway::sides::Sides;
use super::global::Global;
use super::hosts::host::{Host, HostCertificate};
use super::hosts::table::{CATCH_ALL, HostTable};
use super::limit_store::LimitStore;
use super::listener::{Listener, ListenerId};
use super::relay::Relay;
use super::streams::{Port, StreamService};
use crate::base::attached::Attached;
use crate::base::key::Key;
use crate::base::sharded::Sharded;
use crate::pki::certificate::Certificate;

/// Everything that the proxy serves at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub global: Arc<Global>,
    pub limit_store: Option<Arc<LimitStore>>,
    pub listeners: BTreeMap<ListenerId, Listener>,
    /// Port 443 of each Gateway with an address of its own.
    pub https_ports: BTreeMap<Arc<Key>, Arc<GatewayPort>>,
    pub backends: Sharded<Arc<Backend>, BackendKey>,
    pub stub: Attached,
}

impl Snapshot {
    /// This snapshot's global settings alone, for a request that waits and must not keep the rest alive.
    pub fn stub(self: &Arc<Self>) -> &Arc<Self> {
        static EMPTY: LazyLock<Snapshot> = LazyLock::new(Snapshot::default);
        let make = || {
            Arc::new(Self {
                global: self.global.clone(),
                ..EMPTY.clone()
            })
        };
        self.stub.get_or_init(make).unwrap_or(self)
    }

    /// The hosts of a listener. One that is gone has none, so its open connections get 404.
    pub fn hosts(&self, listener: ListenerId) -> &HostTable {
        static NONE: LazyLock<HostTable> = LazyLock::new(HostTable::default);
        match self.listeners.get(&listener) {
            Some(Listener::Http { hosts, .. }) => hosts,
            Some(Listener::Relay(_)) | None => &NONE,
        }
    }

    /// The host tables of all listeners. A table that several share comes once.
    pub fn host_tables(&self) -> impl Iterator<Item = &HostTable> {
        let mut tables = BTreeMap::new();
        for listener in self.listeners.values() {
            if let Listener::Http { hosts, .. } = listener {
                tables.insert(Arc::as_ptr(hosts), &**hosts);
            }
        }
        tables.into_values()
    }

    /// The hosts that Gateways have on a listener.
    pub fn gateway_port(&self, listener: ListenerId) -> Option<&GatewayPort> {
        match self.listeners.get(&listener)? {
            Listener::Http { gateway, .. } => gateway.as_deref(),
            Listener::Relay(_) => None,
        }
    }

    /// The port of the Gateway's listener that a socket stands for, if it does.
    pub fn public_port(&self, listener: ListenerId) -> Option<u16> {
        match self.listeners.get(&listener)? {
            Listener::Http { gateway, .. } => gateway.as_ref()?.public,
            Listener::Relay(relay) => relay.listener().map(|listener| listener.port),
        }
    }

    /// The host that takes a name on a listener. `name` is in lower case, without a port or a final dot.
    pub fn host(&self, listener: ListenerId, name: &str) -> &Arc<Host> {
        self.sides(listener, name).leading
    }

    /// That host, and the one that has the name beside it.
    pub fn sides(&self, listener: ListenerId, name: &str) -> Sides<'_> {
        match self.listeners.get(&listener) {
            Some(Listener::Http {
                hosts,
                gateway: Some(gateway),
                ..
            }) => gateway.sides(hosts, name),
            Some(Listener::Http { hosts, .. }) => Sides::one(hosts.host(name)),
            Some(Listener::Relay(_)) | None => Sides::one(&self.hosts(listener).catch_all),
        }
    }

    /// The host whose certificate and policy a TLS handshake gets. On the shared address one without a name may be for
    /// anybody's host, so no Gateway has it.
    pub fn handshake_host(&self, listener: ListenerId, name: &str) -> &Arc<Host> {
        if name.is_empty() && listener == ListenerId::Https {
            self.hosts(listener).host(name)
        } else {
            self.host(listener, name)
        }
    }

    /// The certificate for a handshake, unless that is the default one. `is_usable` tells what the client can verify.
    pub fn certificate(
        &self,
        listener: ListenerId,
        name: &str,
        is_usable: impl Fn(&Certificate) -> bool,
    ) -> Option<&Arc<Certificate>> {
        let of_ingresses = || self.certificate_of_ingresses(listener, name)?.own();
        if self.gateway_port(listener).is_none() || (name.is_empty() && listener == ListenerId::Https) {
            return of_ingresses();
        }
        let sides = self.sides(listener, name);
        if let Some(gateway) = sides.leading.standard_gateway() {
            return gateway.listener.certificate(name, is_usable);
        }
        // The Ingress that had the certificate may be the first to go.
        let of_routes = || {
            let gateway = sides.of_routes()?.gateway.as_ref()?;
            gateway
                .listener
                .certificate(name, &is_usable)
                .filter(|each| each.covers(name))
        };
        match sides.leading.certificate.as_ref().and_then(HostCertificate::own) {
            Some(_) => of_ingresses().or_else(of_routes),
            None => of_routes().or_else(of_ingresses),
        }
    }

    fn certificate_of_ingresses(&self, listener: ListenerId, name: &str) -> Option<&HostCertificate> {
        let is_of_routes_alone = || {
            let sides = self.sides(listener, name);
            sides.other.is_none() && sides.leading.gateway.is_some()
        };
        if self.gateway_port(listener).is_some() && is_of_routes_alone() {
            self.hosts(listener).certificate_for_routes(name)
        } else {
            self.hosts(listener).certificate(name)
        }
    }

    /// Whether a name of the shared address has TLS as an Ingress has it: by `spec.tls`, or by a listener of its own in
    /// the dialect of Ingresses.
    pub fn has_tls(&self, name: &str) -> bool {
        let has_listener = || {
            let routes = self
                .sides(ListenerId::Https, name)
                .of_routes()
                .and_then(|host| host.gateway.as_ref());
            routes.is_some_and(|routes| {
                routes.listener.dialect == Dialect::Ingress && !routes.listener.hostname.is_empty()
            })
        };
        self.certificate_of_ingresses(ListenerId::Https, name).is_some()
            || (self.gateway_port(ListenerId::Https).is_some() && has_listener())
    }

    /// Whether a name that a Gateway has on this listener is served over HTTPS too, on port 443 of the same address.
    pub fn serves_https(&self, listener: ListenerId, gateway: &Key, name: &str) -> bool {
        let port = match listener {
            ListenerId::Port(_) => self.https_ports.get(gateway).map(Arc::as_ref),
            _ => self.gateway_port(ListenerId::Https),
        };
        let secure = port.and_then(|port| port.covering(name).next()?.gateway.as_ref());
        secure.is_some_and(|host| host.listener.handling == Handling::Http && !host.listener.certificates.is_empty())
    }

    /// The hosts of all Gateways, each with the listener that it is served on.
    pub fn gateway_hosts(&self) -> impl Iterator<Item = (ListenerId, &Arc<Host>)> {
        let ports = self
            .listeners
            .keys()
            .filter_map(|id| Some((*id, self.gateway_port(*id)?)));
        ports.flat_map(|(id, port)| port.hosts.iter().map(move |(_, host)| (id, host)))
    }

    /// The relays of Gateways: those of whole ports, and those of TLS names.
    pub fn gateway_relays(&self) -> impl Iterator<Item = (&str, &Arc<Relay>)> {
        let of_names = self
            .gateway_hosts()
            .filter_map(|(_, host)| Some((&*host.name, host.gateway.as_ref()?.relay.as_ref()?)));
        let of_ports = self.relays().filter(|(_, relay)| relay.listener().is_some());
        of_ports.map(|(_, relay)| ("", relay)).chain(of_names)
    }

    /// The certificates of the Gateways' listeners, by the listener's hostname and the Secret.
    pub fn gateway_certificates(&self) -> BTreeMap<(&str, &Key), &Arc<Certificate>> {
        let mut all = BTreeMap::new();
        for listener in self
            .gateway_hosts()
            .filter_map(|(_, host)| Some(&host.gateway.as_ref()?.listener))
        {
            let name = if listener.hostname.is_empty() {
                CATCH_ALL
            } else {
                &listener.hostname
            };
            all.extend(listener.certificates.iter().map(|each| ((name, &each.secret), each)));
        }
        all
    }

    /// The hosts of all Ingresses and Gateways.
    pub fn all_hosts(&self) -> impl Iterator<Item = &Arc<Host>> {
        let of_gateways = self.gateway_hosts().map(|(_, host)| host);
        self.host_tables().flat_map(HostTable::all).chain(of_gateways)
    }

    pub fn relay(&self, port: Port) -> Option<&Arc<Relay>> {
        match self.listeners.get(&ListenerId::Port(port))? {
            Listener::Relay(relay) => Some(relay),
            Listener::Http { .. } => None,
        }
    }

    /// The ports that are relayed whole.
    pub fn relays(&self) -> impl Iterator<Item = (Port, &Arc<Relay>)> {
        self.listeners.iter().filter_map(|entry| match entry {
            (ListenerId::Port(port), Listener::Relay(relay)) => Some((*port, relay)),
            _ => None,
        })
    }

    pub fn stream_services(&self) -> impl Iterator<Item = &Arc<StreamService>> {
        self.relays().filter_map(|(_, relay)| relay.service())
    }
}
