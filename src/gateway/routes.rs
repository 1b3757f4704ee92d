//! Reads one route of any kind, under each parent of ours that it names.

use std::sync::Arc;

use jiff::Timestamp;

use super::api::Body;
use super::api::routes::{RouteSpec, RuleSpec};
use super::attachment::{Applicant, Attachment};
use super::backends::Backends;
use super::cluster::Cluster;
use super::gateways::{Parent, ReadGateway};
use super::listeners::check_hostname;
pub use super::rules::Ranked;
use super::rules::RuleReader;
use super::standing::{Fault, Standing};
use crate::base::attached::Attached;
use crate::base::diagnostic::{Code, Severity};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::base::pattern::{is_over_compile_budget, with_compile_budget};
use crate::families::findings::Findings;
use crate::families::options::Options;
use crate::families::reader::Reader;
use crate::families::routes::RouteMaker;
use crate::families::surroundings::Surroundings;
use crate::families::{client_certificates, parts, snippets};
use crate::model::backend::BackendKey;
use crate::model::relay::RelayTarget;
use crate::model::route::split::Split;
use crate::panics;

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
}

/// What a route's rules come to under one Gateway.
#[derive(Default)]
pub struct Served {
    pub standing: Standing,
    pub matches: Vec<Ranked>,
    /// The backends of a route for streams.
    pub targets: Option<Box<Split<Option<RelayTarget>>>>,
}

impl ReadRoute {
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
        ..ReadRoute::default()
    };
    let checked = check(owner, &route.spec);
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
            let earlier = read.bindings.iter().find(|each| each.gateway == gateway.key);
            let served = match earlier {
                Some(earlier) => earlier.served.clone(),
                None if checked.is_err() => Arc::default(),
                // Every replica reads the same routes, so a panic here would otherwise stop them all.
                None => Arc::new(
                    panics::contain(|| serve(owner, route, gateway, cluster, &mut read.backends))
                        .unwrap_or_else(after_panic),
                ),
            };
            read.bindings.push(Binding {
                index,
                gateway: gateway.key.clone(),
                attachments,
                served,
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
    cluster: &dyn Cluster,
    used: &mut Vec<BackendKey>,
) -> Served {
    let mut backends = Backends {
        route: owner,
        terms: &gateway.terms,
        cluster,
        standing: Standing::of(&route.spec),
        used: Vec::new(),
    };
    // The CRD gives an HTTPRoute without rules one that matches everything.
    let usual = Vec::from_iter((owner.kind == Kind::HTTPRoute).then(RuleSpec::default));
    let rules = route.spec.rules.as_ref().unwrap_or(&usual);
    let mut served = Served::default();
    match owner.kind {
        Kind::HTTPRoute | Kind::GRPCRoute => served.matches = read_requests(rules, &gateway.key, &mut backends),
        _ => served.targets = read_streams(rules, &mut backends).map(Box::new),
    }
    used.append(&mut backends.used);
    Served {
        standing: backends.standing,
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

fn read_requests(rules: &[RuleSpec], gateway: &Key, backends: &mut Backends<'_>) -> Vec<Ranked> {
    let (owner, terms) = (backends.route, backends.terms);
    let profile = &terms.defaults.profile;
    let mut reader = Reader {
        key: &owner.key,
        scope: format!("{owner} of Gateway {gateway}"),
        options: &Options::default(),
        profile,
        settings: profile.settings(),
        resolver: backends.cluster.resolver(),
        present: &[],
        declared: profile.snippets.declared.clone(),
        findings: Findings::default(),
    };
    let snippets = snippets::read(&[], &mut reader);
    let parts = parts::read(Some(&[]), &mut reader, None, snippets);
    let certificate_headers = if terms.asks_for_certificates {
        client_certificates::headers(true)
    } else {
        Vec::new()
    };
    // Only a fault of the `ProxyConfig` can be found here, and it closes the routes as it does an Ingress's.
    let mut of_config = reader.findings.diagnostics;
    of_config.retain(|each| each.severity != Severity::Warning && each.code != Code::OverBudget);
    let mut rule_reader = RuleReader {
        maker: RouteMaker {
            parts: &parts,
            profile,
            settings: profile.settings(),
            host: Surroundings {
                certificate_headers: &certificate_headers,
                backend_tls: None,
                server: &terms.defaults.controller.profile.snippets.server,
            },
        },
        backends,
        label: Arc::new(owner.label()),
        is_closed: !of_config.is_empty() || is_over_compile_budget(),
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
    if let Some(diagnostic) = of_config.into_iter().next() {
        standing.refuse(Fault::of("UnsupportedValue", diagnostic));
    }
    matches.shrink_to_fit();
    matches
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
