//! The socket that a request arrives on. A URL does not say at which address its name points, so that is worked out.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Request;
use super::explanation::Explanation;
use crate::base::key::Key;
use crate::model::gateway::hostnames;
use crate::model::listener::{Listener, ListenerId};
use crate::model::snapshot::Snapshot;
use crate::model::streams::{Port, Transport};

pub struct Entrance {
    pub listener: ListenerId,
    /// The port that the client has connected to.
    pub port: u16,
    /// The Gateway whose own address this is.
    pub gateway: Option<Key>,
    /// The other Gateways that would take the URL at their addresses.
    others: Vec<Key>,
    /// The Gateways whose listener for the URL has no certificate, and so no routes.
    without_certificate: Vec<Key>,
}

/// A Gateway's own port that fits the URL.
struct Candidate<'a> {
    listener: ListenerId,
    gateway: &'a Key,
    /// How well its routes fit the name. `None` if it has none for it.
    fit: Option<usize>,
    lacks_certificate: bool,
}

impl Entrance {
    /// The address of the Ingresses.
    pub fn shared(snapshot: &Snapshot, request: &Request) -> Self {
        let port = request.port();
        // The port of a URL is that of a load balancer or a node, unless it is one that the ProxyConfig opens.
        let is_opened = matches!(
            snapshot.listeners.get(&ListenerId::Port(port)),
            Some(Listener::Http { gateway: None, .. })
        );
        let (listener, port) = match request.url.scheme_str() {
            Some("https") => (ListenerId::Https, 443),
            Some("http") if !is_opened => (ListenerId::Http, 80),
            _ => (ListenerId::Port(port), port.number),
        };
        Self {
            listener,
            port,
            gateway: None,
            others: Vec::new(),
            without_certificate: Vec::new(),
        }
    }

    /// The Gateway that the request names. Otherwise the shared address if that has the name, else the Gateway whose
    /// routes fit best.
    pub fn choose(snapshot: &Snapshot, request: &Request) -> Result<Self, String> {
        let (shared, name) = (Self::shared(snapshot, request), request.host_name());
        let mut candidates = candidates(snapshot, request);
        candidates.sort_by_key(|each| (Reverse(each.fit), each.gateway));
        let own = |chosen: &Candidate, others| Self {
            listener: chosen.listener,
            port: request.port().number,
            gateway: Some(chosen.gateway.clone()),
            others,
            without_certificate: Vec::new(),
        };
        if let Some(wanted) = &request.gateway {
            let is_wanted = |key: &Key| key.to_string() == *wanted || key.name == *wanted;
            let is_shared = || {
                snapshot
                    .host(shared.listener, &name)
                    .gateway
                    .as_ref()
                    .is_some_and(|host| is_wanted(&host.listener.gateway))
            };
            return match candidates.iter().find(|each| is_wanted(each.gateway)) {
                Some(chosen) => Ok(own(chosen, Vec::new())),
                None if is_shared() => Ok(shared),
                None => Err(format!(
                    "no Gateway {wanted} serves this scheme on {}; `tidegate check` says why",
                    request.port()
                )),
            };
        }
        let is_shared = match snapshot.listeners.get(&shared.listener) {
            Some(Listener::Relay(relay)) => relay.service().is_some(),
            Some(Listener::Http { hosts, .. }) => {
                let is_usual_port = request.url.port_u16().is_none_or(|port| port == shared.port);
                is_usual_port && !Arc::ptr_eq(snapshot.host(shared.listener, &name), &hosts.catch_all)
            }
            None => false,
        };
        let mut fitting = candidates.iter().filter(|each| each.fit.is_some());
        let best = if is_shared { None } else { fitting.next() };
        let others = fitting.map(|each| each.gateway.clone()).collect();
        let mut entrance = match best {
            Some(best) => own(best, others),
            None => Self { others, ..shared },
        };
        let lacking = candidates
            .iter()
            .filter(|each| each.lacks_certificate && each.fit.is_none());
        entrance.without_certificate = lacking.map(|each| each.gateway.clone()).collect();
        Ok(entrance)
    }

    pub fn describe(&self, explanation: &mut Explanation) {
        const MOST: usize = 5;
        if let Some(gateway) = &self.gateway {
            explanation.gateway.get_or_insert_with(|| gateway.clone());
        }
        for other in self.others.iter().take(MOST) {
            explanation.step(
                "note",
                format!(
                    "Gateway {other} has routes for this URL too, at its own address; --gateway {other} shows them"
                ),
            );
        }
        for gateway in self.without_certificate.iter().take(MOST) {
            let why = "it is not valid or its Secret is not in the input, so it has no routes";
            explanation.step(
                "note",
                format!("Gateway {gateway} has a listener for this URL, but {why}"),
            );
        }
    }
}

fn candidates<'a>(snapshot: &'a Snapshot, request: &Request) -> Vec<Candidate<'a>> {
    let (wanted, name, scheme) = (request.port(), request.host_name(), request.url.scheme_str());
    let candidate = |(id, listener): (&ListenerId, &'a Listener)| {
        let ListenerId::Port(Port { transport, .. }) = id else {
            return None;
        };
        if *transport != wanted.transport || snapshot.public_port(*id) != Some(wanted.number) {
            return None;
        }
        let (gateway, fit) = match listener {
            Listener::Relay(relay) if *transport == Transport::Udp || scheme == Some("tcp") => {
                (&relay.listener()?.gateway, Some(0))
            }
            Listener::Http {
                gateway: Some(port),
                is_tls,
                ..
            } if scheme == Some(if *is_tls { "https" } else { "http" }) => {
                let mut with_routes = port
                    .covering(&name)
                    .filter(|host| host.gateway.as_ref().is_some_and(|each| each.has_routes()));
                let any = port.hosts.iter().find_map(|(_, host)| host.gateway.as_ref())?;
                (
                    &any.listener.gateway,
                    with_routes.next().map(|host| hostnames::specificity(&host.name)),
                )
            }
            _ => return None,
        };
        let lacks_certificate = match listener {
            Listener::Http {
                gateway: Some(port),
                is_tls: true,
                ..
            } => {
                let taker = port.covering(&name).find_map(|host| host.gateway.as_ref());
                taker.is_some_and(|host| host.listener.certificates.is_empty())
            }
            _ => false,
        };
        Some(Candidate {
            listener: *id,
            gateway,
            fit,
            lacks_certificate,
        })
    };
    snapshot.listeners.iter().filter_map(candidate).collect()
}
