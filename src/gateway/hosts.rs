//! Builds the host for one hostname of one port, from the routes that are attached there.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::attachment::Attachment;
use super::gateways::ReadGateway;
use super::listeners::Listener;
use super::policy::host_wide::HostWide;
use super::routes::{ReadRoute, Served};
use crate::base::object::ObjectRef;
use crate::config::controller::ControllerConfig;
use crate::families::redirects;
use crate::model::gateway::listener::{Dialect, Handling};
use crate::model::gateway::port::GatewayHost;
use crate::model::gateway::rules::{PathTest, Rules};
use crate::model::hosts::host::Host;
use crate::model::hosts::router::{Location, Matcher, Router};
use crate::model::hosts::table::CATCH_ALL;
use crate::model::relay::{Relay, RelaySource};
use crate::model::route::split::Split;
use crate::model::tls::TlsPolicy;

/// A route that has the hostname.
pub struct Member<'a> {
    pub owner: &'a ObjectRef,
    pub route: &'a ReadRoute,
    pub served: &'a Served,
    pub attachment: &'a Attachment,
}

/// The name of a host, by which it is also claimed.
pub fn host_name(hostname: &str) -> &str {
    if hostname.is_empty() { CATCH_ALL } else { hostname }
}

/// `members` are those of `listener`, which is the most specific that covers the hostname.
pub fn build(hostname: &str, gateway: &ReadGateway, listener: &Listener, mut members: Vec<Member<'_>>) -> Host {
    let defaults = &gateway.terms.defaults;
    let mut host = Host {
        name: host_name(hostname).into(),
        tls: listener.tls.clone(),
        ..defaults.host.clone()
    };
    let mut served = GatewayHost::without_rules(&listener.model);
    sort(&mut members);
    if gateway.terms.is_shared {
        let namespaces = BTreeSet::from_iter(members.iter().map(|each| &each.owner.key.namespace));
        served.namespaces = namespaces.into_iter().cloned().collect();
    }
    if listener.failure().is_some() {
        host.tls = Arc::new(TlsPolicy {
            reject_handshake: true,
            ..TlsPolicy::default()
        });
    } else if listener.model.handling == Handling::Http {
        served.rules = rules(&members, defaults.dialect);
        if defaults.dialect == Dialect::Ingress {
            let first_names = members.iter().map(|each| &each.route.first_hostname);
            served.main_name = first_names.min_by_key(|name| ***name != *hostname).cloned();
            follow_policies(&mut host, &members, &defaults.controller);
        }
    } else {
        served.relay = Some(Arc::new(relay(gateway, listener, &members)));
    }
    // The load balancer of the shared address goes on probing it.
    if gateway.terms.is_shared && hostname.is_empty() {
        let rest = Location::new(Matcher::Prefix("/".into()), defaults.controller.default_route.clone());
        let rest = Some(&rest).filter(|_| defaults.dialect == Dialect::Ingress);
        host.router = Router::new(
            host.router
                .locations()
                .chain([&defaults.controller.health_check])
                .chain(rest)
                .cloned(),
        );
    }
    host.gateway = Some(Box::new(served));
    host
}

/// Puts the oldest first. A route that is attached twice counts by its more specific hostname.
pub fn sort(members: &mut Vec<Member<'_>>) {
    members.sort_by_key(|each| {
        (
            each.route.created,
            alphabetical(each.owner),
            Reverse(each.attachment.specificity),
        )
    });
    members.dedup_by_key(|each| each.owner);
}

/// Gives a host the settings that policies have for all of it. Of each, the oldest route's counts.
fn follow_policies(host: &mut Host, members: &[Member<'_>], controller: &ControllerConfig) {
    let with_www = members
        .iter()
        .filter(|each| each.served.host_wide().any(|wide| wide.wants_www));
    let mut www_targets = with_www.map(|each| &*each.route.first_hostname);
    if let Some(to) = www_targets.find(|to| redirects::www_name(to).is_some_and(|www| www == *host.name)) {
        host.base = controller.host_base.clone();
        Arc::make_mut(&mut host.base)
            .script
            .push(redirects::www(to, controller.profile.settings()));
        return;
    }
    let wishes = HostWide::merge(members.iter().flat_map(|each| each.served.host_wide()));
    let server = wishes.server(controller);
    host.wide = wishes.summary(members.first().and_then(|each| each.route.created));
    host.tls = wishes.tls(&host.name, &host.tls, &server, controller);
    host.base = wishes.base(&server, controller);
    host.router = Router::new(server.locations(&host.base));
    host.named = server.named_locations(&host.base).into();
}

/// The specification compares `namespace/name` as one text, in which `a-b/` comes before `a/`.
fn alphabetical(owner: &ObjectRef) -> impl Ord + use<'_> {
    let namespace = smallvec::SmallVec::<[u8; 64]>::from_iter(owner.key.namespace.bytes().chain([b'/']));
    (namespace, &owner.key.name, owner.kind)
}

/// `members` are in order of age. The sort is stable, so that decides on a tie, and then the order of the rules.
fn rules(members: &[Member<'_>], dialect: Dialect) -> Rules {
    let mut all = Vec::new();
    for member in members {
        all.extend(
            member
                .served
                .matches
                .iter()
                .map(|each| (member.attachment.specificity, each)),
        );
    }
    all.sort_by_key(|(specificity, each)| {
        let regex = match &each.matched.path {
            PathTest::Regex(source, _) if dialect == Dialect::Ingress => &**source,
            _ => "",
        };
        Reverse((*specificity, each.rank.with_tie(regex)))
    });
    Rules::new(all.into_iter().map(|(_, each)| each.matched.clone()).collect())
}

/// The oldest of the routes with the most specific hostname takes every stream.
fn relay(gateway: &ReadGateway, listener: &Listener, members: &[Member<'_>]) -> Relay {
    let winner = members.iter().min_by_key(|each| Reverse(each.attachment.specificity));
    let mut targets = winner
        .and_then(|each| each.served.targets.as_deref().cloned())
        .unwrap_or(Split::single(None));
    // What is passed through is TLS already.
    if listener.model.handling == Handling::Relay {
        for target in targets.targets_mut().flatten() {
            target.tls = None;
        }
    }
    let of_policies = winner.and_then(|each| each.served.access.as_deref().cloned());
    let profile = &gateway.terms.defaults.profile;
    Relay {
        source: RelaySource::Listener {
            listener: listener.model.clone(),
            route: winner.map(|each| each.owner.clone()),
        },
        targets,
        access: of_policies.unwrap_or_else(|| profile.lists.access(profile.settings())),
    }
}
