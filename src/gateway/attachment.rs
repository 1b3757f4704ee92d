//! Which listeners a route attaches to, and for which hostnames.

use std::sync::Arc;

use super::api::references::Ref;
use super::cluster::Cluster;
use super::gateways::{Parent, ReadGateway};
use super::listeners::{Carriage, Listener};
use super::standing::Fault;
use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::model::gateway::hostnames;
use crate::model::streams::Port;

/// A socket's worth of hosts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// The HTTP or the HTTPS port of the Ingresses.
    Shared { is_tls: bool },
    /// A port of one Gateway.
    Own(Arc<Key>, Port),
}

impl Place {
    pub fn of(gateway: &ReadGateway, listener: &Listener) -> Self {
        if gateway.terms.is_shared {
            let is_tls = listener
                .protocol
                .is_some_and(|protocol| protocol.carriage() == Carriage::Tls);
            Self::Shared { is_tls }
        } else {
            Self::Own(gateway.key.clone(), listener.port())
        }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Shared { .. })
    }
}

/// One hostname of a route on one listener.
#[derive(Clone)]
pub struct Attachment {
    pub place: Place,
    pub listener: Arc<Listener>,
    /// The names that both the route's hostname and the listener's cover.
    pub hostname: String,
    /// That of the route's own hostname, by which routes rank.
    pub specificity: usize,
}

/// A route that asks one parent to take it.
pub struct Applicant<'a> {
    pub route: &'a ObjectRef,
    pub hostnames: &'a [String],
    pub reference: &'a Ref,
    pub field: &'a str,
}

impl Applicant<'_> {
    /// Attaches to each listener that the reference selects, that allows the route, and that has a name of it.
    pub fn attach(
        &self,
        gateway: &ReadGateway,
        parent: &Parent,
        cluster: &dyn Cluster,
    ) -> Result<Vec<Attachment>, Fault> {
        let refusal = |reason, code, cause: &str, fix: &str| Err(Fault::new(reason, code, self.field, cause, fix));
        if parent.standing.refusal.is_some() {
            return refusal(
                "NoMatchingParent",
                Code::RefUnusable,
                "the parent is not accepted",
                "read its conditions",
            );
        }
        let mut listeners = Vec::from_iter(parent.listeners.iter().filter(|each| self.selects(each)));
        if listeners.is_empty() {
            return refusal(
                "NoMatchingParent",
                Code::InvalidValue,
                "the parent has no listener of this sectionName and port",
                "correct them",
            );
        }
        listeners.retain(|each| {
            let allowed = &each.spec.allowed_routes.namespaces;
            each.kinds.contains(&self.route.kind)
                && cluster.allows(allowed, "Same", &each.owner.key.namespace, &self.route.key.namespace)
        });
        if listeners.is_empty() {
            let cause = format!(
                "no listener allows the kind {} from the namespace {}",
                self.route.kind, self.route.key.namespace
            );
            return refusal(
                "NotAllowedByListeners",
                Code::NotAllowed,
                &cause,
                "see to the parent's allowedRoutes",
            );
        }
        let any = [String::new()];
        let own = if self.hostnames.is_empty() {
            &any
        } else {
            self.hostnames
        };
        let mut attachments = Vec::new();
        for listener in listeners {
            attachments.extend(own.iter().filter_map(|own| {
                Some(Attachment {
                    hostname: hostnames::intersection(own, &listener.spec.hostname)?.into(),
                    place: Place::of(gateway, listener),
                    listener: listener.clone(),
                    specificity: hostnames::specificity(own),
                })
            }));
        }
        if attachments.is_empty() {
            return refusal(
                "NoMatchingListenerHostname",
                Code::InvalidValue,
                "no listener has any of the route's hostnames",
                "correct spec.hostnames",
            );
        }
        attachments.shrink_to_fit();
        Ok(attachments)
    }

    fn selects(&self, listener: &Listener) -> bool {
        self.reference
            .section_name
            .as_ref()
            .is_none_or(|name| *name == listener.spec.name)
            && self.reference.port.is_none_or(|port| port == listener.spec.port)
    }
}
