//! The hosts on one port of a Gateway, or on a port that Gateways share with the Ingresses.

use std::sync::Arc;

use super::hostnames;
use super::listener::GatewayListener;
use super::rules::Rules;
use crate::base::sharded::Sharded;
use crate::model::hosts::host::Host;
use crate::model::hosts::table::HostTable;
use crate::model::relay::Relay;

/// Each host belongs to the most specific listener that covers it, so one look-up finds both.
#[derive(Clone, Debug, Default)]
pub struct GatewayPort {
    /// The port that clients connect to, where that is not the socket's.
    pub public: Option<u16>,
    /// By the keys of their hostnames.
    pub hosts: Sharded<Arc<Host>>,
    /// How many of them relay their connections.
    relaying: usize,
}

/// What a host of a Gateway has in place of locations.
#[derive(Clone, Debug)]
pub struct GatewayHost {
    pub listener: Arc<GatewayListener>,
    pub rules: Rules,
    /// On the shared address, the namespaces of its routes.
    pub namespaces: Box<[String]>,
    /// Where its TLS connections go, on a listener that relays them.
    pub relay: Option<Arc<Relay>>,
}

impl GatewayPort {
    pub fn new(public: Option<u16>) -> Self {
        Self {
            public,
            ..Self::default()
        }
    }

    /// Adds, replaces or removes the host for a hostname.
    pub fn set(&mut self, hostname: &str, host: Option<Host>) {
        let key = hostnames::key(hostname);
        let relays = |host: &Host| usize::from(host.gateway.as_ref().is_some_and(|each| each.relay.is_some()));
        self.relaying -= self.hosts.remove(key).map_or(0, |before| relays(&before));
        if let Some(host) = host {
            self.relaying += relays(&host);
            self.hosts.insert(key.into(), Arc::new(host));
        }
    }

    /// Whether a ClientHello must be read ahead, since its name may be one that is relayed.
    pub fn relays_tls(&self) -> bool {
        self.relaying > 0
    }

    /// The hosts that cover a name, most specific first.
    pub fn covering<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Arc<Host>> {
        hostnames::covering(name).filter_map(|key| self.hosts.get(key))
    }

    /// The host that takes a name. The Ingresses in `table` keep their names, and their wildcards beat the Gateways'.
    pub fn host_beside<'a>(&'a self, table: &'a HostTable, name: &str) -> &'a Arc<Host> {
        if table.has_name(name) {
            return table.host(name);
        }
        if let Some(exact) = self.hosts.get(name) {
            return exact;
        }
        let broader = table.host(name);
        if !Arc::ptr_eq(broader, &table.catch_all) || table.fences_of_absent_hosts(name, broader).next().is_some() {
            return broader;
        }
        // A wildcard does not take the names of other namespaces, not even to show its certificate.
        let admits = table.owners.admission(name);
        let may_take = |host: &&Arc<Host>| {
            self.public.is_some()
                || host
                    .gateway
                    .iter()
                    .flat_map(|each| &each.namespaces)
                    .any(|each| admits(each))
        };
        self.covering(name).find(may_take).unwrap_or(broader)
    }
}

impl GatewayHost {
    pub fn without_rules(listener: &Arc<GatewayListener>) -> Self {
        Self {
            listener: listener.clone(),
            rules: Rules::default(),
            namespaces: Box::default(),
            relay: None,
        }
    }

    pub fn has_routes(&self) -> bool {
        self.rules.matches().next().is_some() || self.relay.as_ref().is_some_and(|relay| relay.owner().is_some())
    }

    pub fn shares_listener_with(&self, other: &Host) -> bool {
        let other = other.gateway.as_ref();
        other.is_some_and(|other| other.listener.is(&self.listener))
    }
}
