//! Reads one route of any kind, under each parent of ours that it names.

use std::sync::Arc;

use jiff::Timestamp;

use super::api::Body;
use super::api::routes::{RouteSpec, RuleSpec};
use super::attachment::{Applicant, Attachment};
use super::backends::Backends;
use super::cluster::Cluster;
use super::gateways::{Parent, ReadGateway};
use super::listeners::{Listener, check_hostname};
use super::policy::host_wide::HostWide;
use super::policy::layers::{ADDRESS_LISTS, Layers};
use super::policy::prepared::Prepared;
pub use super::rules::Ranked;
use super::rules::RuleReader;
use super::standing::{Fault, Standing};
use super::targets::OfRoute;
use crate::base::attached::Attached;
use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::base::pattern::{is_over_compile_budget, with_compile_budget};
use crate::families::balancing::BackendSettings;
use crate::families::client_certificates;
use crate::model::backend::BackendKey;
use crate::model::relay::RelayTarget;
use crate::model::route::access::Access;
use crate::model::route::split::Split;
use crate::panics;
use crate::settings::policy::in_own_words;

/// The limits of the CRDs, which files are held to here. TLSRoute has the most hostnames.
const MAX_PARENTS: usize = 32;
const MAX_HOSTNAMES: usize = 1024;
const MAX_RULES: usize = 16;
/// The most pairs of a listener and a hostname under one parent.
const MAX_ATTACHMENTS: usize = 4096;

/// A route as it was read.
#[derive(Default)]
pub struct ReadRoute {
    pub created: Option<Timestamp>,
    /// In the dialect of Ingresses, its other hostnames are aliases of this one.
    pub first_hostname: Box<str>,
    pub bindings: Vec<Binding>,
    pub backends: Vec<BackendKey>,
}

/// A route under one of its `parentRefs`.
pub struct Binding {
    /// Its place in that list.
    pub index: usize,
    pub gateway: Arc<Key>,
    /// Where it is attached, or why it is not.
    pub attachments: Result<Vec<Attachment>, Fault>,
    pub served: Arc<Served>,
    /// What takes its place on the listeners that have other policies.
    pub variants: Vec<(Arc<Listener>, Arc<Served>)>,
}

/// What a route's rules come to under one Gateway, and the policies above them.
#[derive(Default)]
pub struct Served {
    pub standing: Standing,
    pub matches: Vec<Ranked>,
    /// The backends of a route for streams.
    pub targets: Option<Box<Split<Option<RelayTarget>>>>,
    /// Who may have those streams, if a policy says.
    pub access: Option<Box<Access>>,
    named_policies: Vec<Key>,
    /// Held so that other routes can share them.
    prepared: Vec<Arc<Prepared>>,
}

impl Served {
    /// What its policies ask of its hosts.
    pub fn host_wide(&self) -> impl Iterator<Item = &HostWide> {
        self.prepared.iter().filter_map(|each| each.host_wide.as_deref())
    }
}

impl Binding {
    pub fn served_on(&self, listener: &Listener) -> &Served {
        let variant = self.variants.iter().find(|(each, _)| each.is(listener));
        variant.map_or(&self.served, |(_, served)| served)
    }

    fn all_served(&self) -> impl Iterator<Item = &Arc<Served>> {
        [&self.served]
            .into_iter()
            .chain(self.variants.iter().map(|(_, served)| served))
    }

    /// What was found on all its listeners.
    pub fn standing(&self) -> Standing {
        let mut standing = self.served.standing.clone();
        for (_, served) in &self.variants {
            standing.extend(&served.standing);
        }
        standing
    }
}

impl ReadRoute {
    /// The policies that its filters name.
    pub fn named_policies(&self) -> impl Iterator<Item = &Key> {
        self.bindings.iter().flat_map(|binding| &binding.served.named_policies)
    }

    /// How its policies balance one of its backends.
    pub fn balancing_of(&self, backend: &BackendKey) -> Option<&BackendSettings> {
        let names = backend.balanced_by.as_ref()?;
        let served = self.bindings.iter().flat_map(Binding::all_served);
        let mut prepared = served.flat_map(|served| &served.prepared);
        prepared
            .find(|each| each.balanced_by.as_ref() == Some(names))
            .map(|each| &each.balancing)
    }

    pub fn attachments(&self) -> impl Iterator<Item = (&Binding, &Attachment)> {
        self.bindings
            .iter()
            .flat_map(|binding| binding.attachments.iter().flatten().map(move |each| (binding, each)))
    }
}

/// `find_parent` knows only the parents that are ours.
pub fn read<'a>(
    owner: &ObjectRef,
    route: &Body<RouteSpec>,
    cluster: &dyn Cluster,
    find_parent: impl Fn(&ObjectRef) -> Option<(&'a ReadGateway, &'a Parent)>,
) -> ReadRoute {
    let mut read = ReadRoute {
        created: route.created(),
        first_hostname: route
            .spec
            .hostnames
            .first()
            .map(|first| first.as_str().into())
            .unwrap_or_default(),
        ..ReadRoute::default()
    };
    let checked = check(owner, &route.spec);
    let mut compiled: Vec<(&Key, Layers, Arc<Served>)> = Vec::new();
    with_compile_budget(|| {
        for (index, reference) in route.spec.parent_refs.iter().enumerate().take(MAX_PARENTS) {
            let Some((gateway, parent)) = reference
                .parent(&owner.key.namespace)
                .and_then(|each| find_parent(&each))
            else {
                continue;
            };
            let field = format!("spec.parentRefs[{index}]");
            let applicant = Applicant {
                route: owner,
                hostnames: &route.spec.hostnames,
                reference,
                field: &field,
            };
            let attachments = checked
                .clone()
                .and_then(|()| applicant.attach(gateway, parent, cluster))
                .and_then(|all| within_limit(all, &field));
            let mut served_on = |listener: Option<&Listener>| {
                if checked.is_err() {
                    return Arc::default();
                }
                let layers =
                    Layers::above_routes(&gateway.key, listener, cluster).followed_by(cluster.policies_on(owner, None));
                if let Some((.., served)) = compiled
                    .iter()
                    .find(|(key, each, _)| **key == *gateway.key && each.are(&layers))
                {
                    return served.clone();
                }
                // Every replica reads the same routes, so a panic here would otherwise stop them all.
                let served = panics::contain(|| serve(owner, route, gateway, &layers, cluster, &mut read.backends));
                let served = Arc::new(served.unwrap_or_else(after_panic));
                compiled.push((&gateway.key, layers, served.clone()));
                served
            };
            let mut listeners = Vec::from_iter(attachments.iter().flatten().map(|each| &each.listener));
            listeners.dedup_by(|a, b| a.is(b));
            let served = served_on(listeners.first().map(|first| &***first));
            let others = listeners
                .into_iter()
                .skip(1)
                .map(|each| (each.clone(), served_on(Some(each))));
            let variants = others.filter(|(_, other)| !Arc::ptr_eq(other, &served)).collect();
            read.bindings.push(Binding {
                index,
                gateway: gateway.key.clone(),
                attachments,
                served,
                variants,
            });
        }
    });
    read.bindings.shrink_to_fit();
    read.backends.sort();
    read.backends.dedup();
    read
}

fn check(owner: &ObjectRef, spec: &RouteSpec) -> Result<(), Fault> {
    let counts = [
        ("spec.parentRefs", spec.parent_refs.len(), MAX_PARENTS),
        (
            "spec.hostnames",
            spec.hostnames.len(),
            if matches!(owner.kind, Kind::TCPRoute | Kind::UDPRoute) {
                0
            } else {
                MAX_HOSTNAMES
            },
        ),
        ("spec.rules", spec.rules.as_ref().map_or(0, Vec::len), MAX_RULES),
    ];
    if let Some((field, _, most)) = counts.into_iter().find(|(_, count, most)| count > most) {
        return Err(Fault::unsupported(
            field,
            format!("a {} may have {most} at most", owner.kind),
            "split the route",
        ));
    }
    let mut hostnames = spec.hostnames.iter().enumerate();
    hostnames.try_for_each(|(index, hostname)| check_hostname(hostname, &format!("spec.hostnames[{index}]")))
}

fn within_limit(attachments: Vec<Attachment>, field: &str) -> Result<Vec<Attachment>, Fault> {
    if attachments.len() > MAX_ATTACHMENTS {
        let cause = format!("its hostnames meet the listeners in more than {MAX_ATTACHMENTS} pairs");
        return Err(Fault::unsupported(field, cause, "name a listener in sectionName"));
    }
    Ok(attachments)
}

fn serve(
    owner: &ObjectRef,
    route: &Body<RouteSpec>,
    gateway: &ReadGateway,
    layers: &Layers,
    cluster: &dyn Cluster,
    used: &mut Vec<BackendKey>,
) -> Served {
    let mut backends = Backends {
        route: owner,
        terms: &gateway.terms,
        cluster,
        standing: Standing::of(&route.spec),
        used: Vec::new(),
        named_policies: Vec::new(),
        prepared: Vec::new(),
    };
    // The CRD gives an HTTPRoute without rules one that matches everything.
    let usual = Vec::from_iter((owner.kind == Kind::HTTPRoute).then(RuleSpec::default));
    let rules = route.spec.rules.as_ref().unwrap_or(&usual);
    let mut served = Served::default();
    match owner.kind {
        Kind::HTTPRoute | Kind::GRPCRoute => {
            served.matches = read_requests(rules, route.converted_from(), &gateway.key, layers, &mut backends)
        }
        _ => {
            served.targets = read_streams(rules, &mut backends).map(Box::new);
            guard_streams(rules, layers, &mut served, &mut backends);
        }
    }
    used.append(&mut backends.used);
    Served {
        standing: backends.standing,
        named_policies: backends.named_policies,
        prepared: backends.prepared,
        ..served
    }
}

fn after_panic() -> Served {
    let mut served = Served::default();
    let (cause, fix) = (
        "reading them met a bug in tidegate",
        "report it, with the panic in the controller's log",
    );
    served.standing.refuse(Fault::new(
        "UnsupportedValue",
        Code::InternalError,
        "spec.rules",
        cause,
        fix,
    ));
    served
}

fn read_requests(
    rules: &[RuleSpec],
    converted_from: Option<&String>,
    gateway: &Key,
    layers: &Layers,
    backends: &mut Backends<'_>,
) -> Vec<Ranked> {
    let (owner, terms) = (backends.route, backends.terms);
    let plain = Prepared::of(
        &Layers::default(),
        &terms.defaults,
        &owner.key,
        backends.cluster.resolver(),
    );
    let certificate_headers = if terms.asks_for_certificates {
        client_certificates::headers(true)
    } else {
        Vec::new()
    };
    let mut rule_reader = RuleReader {
        plain: &plain,
        layers,
        backends,
        of_route: OfRoute {
            certificate_headers: &certificate_headers,
            gateway,
            label: Arc::new(owner.label()),
            converted_from: converted_from.cloned().map(Arc::new),
            // A fault of the `ProxyConfig` closes the routes as it does an Ingress's.
            is_closed: plain.fault.is_some() || is_over_compile_budget(),
        },
    };
    let (mut matches, mut faults) = (Vec::new(), Vec::new());
    for (index, rule) in rules.iter().enumerate() {
        let (ranked, outcome) = rule_reader.read(index, rule);
        matches.extend(ranked);
        faults.extend(outcome.err());
    }
    let standing = &mut backends.standing;
    if faults.len() == rules.len() && !faults.is_empty() {
        standing.refuse(faults.remove(0));
    }
    standing.invalid_rules = faults;
    if let Some(fault) = &plain.fault {
        standing.refuse(fault.clone());
    }
    matches.shrink_to_fit();
    matches
}

/// Holds streams to the address lists of their policies. One list of backends has the policies of all its rules.
fn guard_streams(rules: &[RuleSpec], layers: &Layers, served: &mut Served, backends: &mut Backends<'_>) {
    let names = rules.iter().filter_map(|rule| rule.name.as_deref());
    let layers = layers
        .clone()
        .followed_by(names.flat_map(|name| backends.cluster.policies_on(backends.route, Some(name))));
    if layers.policies().next().is_none() {
        return;
    }
    for policy in layers.of_route() {
        let unused = Vec::from_iter(policy.keys().filter(|key| !ADDRESS_LISTS.contains(key)));
        if !unused.is_empty() {
            let cause = format!(
                "RoutePolicy {} has fields that do nothing for streams: {}",
                policy.key,
                in_own_words(&unused.join(", "))
            );
            backends
                .standing
                .warn(Code::NoEffect, "spec.rules", cause, "remove them");
        }
    }
    match backends.prepare(&layers, "spec.rules") {
        Some(prepared) => served.access = Some(Box::new(prepared.parts.common.access.clone())),
        None => served.targets = None,
    }
}

/// The rules of a route for streams have no matches, so their backends are one list.
fn read_streams(rules: &[RuleSpec], backends: &mut Backends<'_>) -> Option<Split<Option<RelayTarget>>> {
    let mut targets = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        let has_filters = !rule.filters.is_empty() || rule.backend_refs.iter().any(|each| !each.filters.is_empty());
        if has_filters || !rule.matches.is_empty() || rule.timeouts.is_some() || rule.retry.is_some() {
            let cause = "it has a field of another kind of route";
            backends.standing.refuse(Fault::unsupported(
                &format!("spec.rules[{index}]"),
                cause,
                "remove that",
            ));
            return None;
        }
        for (at, named) in rule.backend_refs.iter().enumerate() {
            let resolved = backends.resolve(&named.target(), &format!("spec.rules[{index}].backendRefs[{at}]"));
            let target = resolved.map(|resolved| RelayTarget {
                backend: resolved.key,
                tls: resolved.tls,
                rotation: Attached::default(),
            });
            targets.push((named.weight.unwrap_or(1), target));
        }
    }
    Split::new(targets)
}
