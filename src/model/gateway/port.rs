//! The hosts on one port of a Gateway, or on a port that Gateways share with the Ingresses.

use std::sync::Arc;

use super::hostnames;
use super::listener::{Dialect, GatewayListener};
use super::rules::Rules;
use super::sides::Sides;
use crate::base::sharded::Sharded;
use crate::model::hosts::host::Host;
use crate::model::hosts::table::{CATCH_ALL, HostTable, wildcard_above};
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
    /// In the dialect of Ingresses, the host that its routes stand for. Its own name may be an alias of that.
    pub main_name: Option<Box<str>>,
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

    /// The hosts that have a name. The Ingresses in `table` have their names together with the routes for those, and their
    /// wildcards beat the Gateways'.
    pub fn sides<'a>(&'a self, table: &'a HostTable, name: &str) -> Sides<'a> {
        let of_ingresses = table.host(name);
        let is_catch_all = Arc::ptr_eq(of_ingresses, &table.catch_all);
        if let Some(exact) = self.hosts.get(name).filter(|host| *host.name == *name) {
            // An alias or a www redirect that had yielded to the routes' Ingress yields to them too.
            let main_name = exact.gateway.as_ref().and_then(|gateway| gateway.main_name.as_deref());
            let is_their_alias =
                main_name.is_none_or(|main| main != name && [main, name].contains(&&*of_ingresses.name));
            let is_shared = table.hosts.get(name).is_some() || (table.has_name(name) && is_their_alias);
            return if is_shared {
                Sides::both(of_ingresses, Some(exact))
            } else {
                Sides::one(exact)
            };
        }
        if !is_catch_all {
            return Sides::both(of_ingresses, self.hosts.get(hostnames::key(&of_ingresses.name)));
        }
        if table.fences_of_absent_hosts(name, of_ingresses).next().is_some() {
            return Sides::one(of_ingresses);
        }
        match self.covering(name).find(|host| self.may_take(host, table, name)) {
            Some(host) if *host.name != *CATCH_ALL || !table.is_catch_all_used => Sides::one(host),
            without_hostname => Sides::both(of_ingresses, without_hostname),
        }
    }

    /// A wildcard does not take the names of other namespaces, not even to show its certificate.
    fn may_take(&self, host: &Host, table: &HostTable, name: &str) -> bool {
        let Some(gateway) = host.gateway.as_ref().filter(|_| self.public.is_none()) else {
            return true;
        };
        let spans_one_label = gateway.listener.dialect == Dialect::Ingress && host.name.starts_with('*');
        let admits = table.owners.admission(name);
        gateway.namespaces.iter().any(|each| admits(each))
            && (!spans_one_label || wildcard_above(name).is_some_and(|wildcard| wildcard == *host.name))
    }
}

impl GatewayHost {
    pub fn without_rules(listener: &Arc<GatewayListener>) -> Self {
        Self {
            listener: listener.clone(),
            rules: Rules::default(),
            namespaces: Box::default(),
            main_name: None,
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
