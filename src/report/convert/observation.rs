//! All that can be told of one request without sending it, in a form that does not say who owns its route.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;

use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::engine::trail::Decision;
use crate::model::backend::{Backend, BackendKey};
use crate::model::balancing::Affinity;
use crate::model::hosts::host::Host;
use crate::model::listener::ListenerId;
use crate::model::reason::Reason;
use crate::model::route::access::Zone;
use crate::model::route::proxying::{Destination, Proxying};
use crate::model::route::steps::Step;
use crate::model::route::{Program, Route};
use crate::model::snapshot::Snapshot;
use crate::model::tls::TlsPolicy;
use crate::report::explain::{self, Dependency, Request, upstream};

pub const ANSWER: &str = "the answer";
const HANDSHAKES: &str = "the settings for handshakes";

#[derive(Clone, PartialEq)]
pub enum Seen {
    Text(String),
    /// A digest of settings that are too many to print.
    Settings(u64),
}

impl Seen {
    fn of(settings: impl Debug) -> Self {
        Self::Settings(FixedState::default().hash_one(format!("{settings:?}")))
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// By aspect, such as "the answer".
pub type Observation = BTreeMap<String, Seen>;

/// Remembers the settings of each route and host by its address, and holds it so that no other gets that.
#[derive(Default)]
pub struct Observer {
    routes: HashMap<*const Route, (Arc<Route>, Observation)>,
    hosts: HashMap<*const Host, (Arc<Host>, Observation)>,
}

impl Observer {
    pub fn observe(&mut self, snapshot: &Arc<Snapshot>, request: &Request) -> Observation {
        let mut seen = Observation::from([(ANSWER.into(), Seen::Text(answer(snapshot, request)))]);
        let Some((mut exchange, routed)) = explain::routed(snapshot.clone(), request.clone()) else {
            return seen;
        };
        let (host, route) = (exchange.host.clone(), exchange.route.clone());
        let certificate = snapshot.certificate(ListenerId::Https, &exchange.hostname, |_| true);
        let certificate =
            certificate.map_or_else(|| "the default one".into(), |each| format!("Secret {}", each.secret));
        seen.insert("the certificate".into(), Seen::Text(certificate));
        let (_, of_host) = self
            .hosts
            .entry(Arc::as_ptr(host.shared()))
            .or_insert_with(|| (host.shared().clone(), of_host(&host)));
        seen.extend(of_host.clone());
        if exchange.connection.tls.is_none() {
            seen.remove(HANDSHAKES);
        }
        let (_, of_route) = self
            .routes
            .entry(Arc::as_ptr(route.shared()))
            .or_insert_with(|| (route.shared().clone(), of_route(&route)));
        seen.extend(of_route.clone());

        // The guards have been compared, and would hide what lies behind them.
        if routed.is_ok() {
            add_upstream(&mut exchange, "the backend", &mut seen);
            seen.extend(shares(&exchange, snapshot));
        }
        if let Some(status) = route.error_pages.first().and_then(|page| page.statuses.first()) {
            let entered = exchange.enter_error_page(&LocalReply::page(Reason::UpstreamIntercepted, *status));
            if matches!(entered, Some(Ok(()))) {
                add_upstream(&mut exchange, "the error page", &mut seen);
            }
        }
        seen
    }
}

/// How the request ends when it goes through all phases.
fn answer(snapshot: &Arc<Snapshot>, request: &Request) -> String {
    let explanation = match explain::follow(None, snapshot.clone(), request.clone()) {
        Ok((explanation, _)) => explanation,
        Err(cause) => return cause,
    };
    let mut words = Vec::new();
    match explanation.answer {
        Some(answer) => words.extend(
            [Some(answer.status.to_string()), answer.location, answer.body]
                .into_iter()
                .flatten(),
        ),
        None => words.push("the backend's".into()),
    }
    let checks = explanation
        .depends_on
        .iter()
        .filter(|each| **each != Dependency::Chance);
    words.extend(checks.map(|each| format!("after {each:?}")));
    words.join(" ")
}

/// Adds the request that the upstream of the present route would get. `whose` names that upstream.
fn add_upstream(exchange: &mut Exchange, whose: &str, seen: &mut Observation) {
    let route = exchange.route.clone();
    let Some(proxying) = &route.proxying else { return };
    // This number gives a canary the request only if it takes them all, as the first backend of a rule does.
    let Ok(headers) = exchange.choose_backend(&route, |total| total.saturating_sub(1)) else {
        return;
    };
    let Ok(sent) = upstream::describe(exchange, proxying, headers) else {
        return;
    };
    let service = exchange.target_backend().map(|backend| backend.key.service.to_string());
    let place = service.or_else(|| sent.endpoints?.pop()).unwrap_or_default();
    let line = format!("{} {} over {} to {place}", sent.method, sent.target, sent.protocol);
    seen.insert(format!("the request to {whose}"), Seen::Text(line));
    for (name, value) in sent.headers {
        let aspect = seen.entry(format!("the header {name} for {whose}"));
        let joined =
            |earlier: &mut Seen| *earlier = Seen::Text(format!("{}, {value}", earlier.text().unwrap_or_default()));
        aspect.and_modify(joined).or_insert_with(|| Seen::Text(value.clone()));
    }
}

/// The backends that may get the request, with the chance of each, and how each picks a pod.
fn shares(exchange: &Exchange, snapshot: &Snapshot) -> Observation {
    let Some(main) = &exchange.backend else {
        return Observation::new();
    };
    let backend = |key: &BackendKey| snapshot.backends.get(key).map(|each| &**each);
    let mut all: Vec<(u64, &Backend, Option<&Arc<Affinity>>)> = vec![(1, main, main.affinity.as_ref())];
    for decision in exchange.trail.iter().flatten() {
        match decision {
            Decision::Canary {
                canary,
                is_taken,
                is_by_weight,
            } if let Some(other) = backend(&canary.backend) => {
                let rule = &canary.rule;
                let (share, total) = if *is_by_weight {
                    (rule.weight.min(rule.total), rule.total)
                } else {
                    (u64::from(*is_taken), 1)
                };
                all = vec![
                    (total - share, main, main.affinity.as_ref()),
                    (share, other, main.affinity.as_ref().filter(|_| rule.sticky)),
                ];
            }
            Decision::Matched(found) if found.rule.targets.weighted().len() > 1 => {
                let targets = found.rule.targets.weighted().iter().filter_map(|(weight, target)| {
                    let each = backend(target.route.backend_keys().first()?)?;
                    Some((u64::from(*weight), each, each.affinity.as_ref()))
                });
                all = targets.collect();
            }
            _ => {}
        }
    }
    all.retain(|(weight, ..)| *weight > 0);
    let total: u64 = all.iter().map(|(weight, ..)| weight).sum();
    let (mut seen, mut chances) = (Observation::new(), Vec::new());
    for (weight, backend, affinity) in all {
        let service = &backend.key.service;
        chances.push(format!("{}% for {service}", 100.0 * weight as f64 / total as f64));
        seen.insert(
            format!("the endpoints of Service {service}"),
            Seen::of(&backend.endpoints),
        );
        seen.insert(
            format!("the balancing of Service {service}"),
            Seen::of((&backend.balancing, affinity)),
        );
    }
    seen.insert("the share of each Service".into(), Seen::Text(chances.join(", ")));
    seen
}

fn of_host(host: &Host) -> Observation {
    let tls = TlsPolicy {
        session_scope: String::new(),
        ..TlsPolicy::clone(&host.tls)
    };
    let aspects = [
        ("the check of client certificates", Seen::of(&host.tls.client_auth)),
        (HANDSHAKES, Seen::of(tls)),
        ("the settings of the whole host", Seen::of((&host.base, &host.named))),
    ];
    aspects
        .into_iter()
        .map(|(aspect, seen)| (aspect.to_owned(), seen))
        .collect()
}

/// The settings of a route. Every field is named, so that a new one cannot be forgotten here.
fn of_route(route: &Route) -> Observation {
    let Route {
        origin,
        destination,
        program,
    } = route;
    let Program {
        internal,
        except,
        header_limits,
        header_names,
        body,
        script,
        referers,
        request_edits,
        real_ip,
        https_redirect,
        firewall,
        limits,
        access,
        mirrors,
        sample,
        proxying,
        answer,
        idle_proxying,
        error_pages,
        recursive_error_pages,
        response_headers,
        filters,
        replies,
        observation,
    } = &**program;
    // The names of counters and of cached answers say whose they are.
    let zone = |zone: &Zone| Zone {
        name: "".into(),
        ..zone.clone()
    };
    let mut limits = limits.clone();
    limits.shared.iter_mut().for_each(|each| each.zone = zone(&each.zone));
    limits.requests.iter_mut().for_each(|each| each.zone = zone(&each.zone));
    limits
        .connections
        .iter_mut()
        .for_each(|each| each.zone = zone(&each.zone));
    let mut access = access.clone();
    let external = access.external.take();
    let external = external.as_ref().map(|auth| {
        (
            &auth.target,
            auth.cache.as_ref().map(|cache| (&cache.key, &cache.lifetimes)),
        )
    });
    // A rewrite shows in the request that the backend gets.
    let script = Vec::from_iter(
        script
            .iter()
            .filter(|step| !matches!(step, Step::Rewrite(_) | Step::ChangePath(_))),
    );
    let sets_affinity = proxying.as_ref().is_some_and(|each| each.sets_affinity);
    let cookie_path = origin.as_ref().map(|origin| &origin.path).filter(|_| sets_affinity);
    let aspects = [
        (
            "the guards",
            Seen::of((
                access,
                external,
                internal,
                except.as_deref().map(|(methods, _)| methods),
                referers,
                real_ip,
            )),
        ),
        (
            "the firewall",
            Seen::of(
                firewall
                    .as_ref()
                    .map(|each| (each.rules.is_loaded(), &each.transaction_id)),
            ),
        ),
        ("the limits", Seen::of((limits, header_limits, header_names, body))),
        ("the redirect to HTTPS", Seen::of(https_redirect)),
        ("the script", Seen::of((script, request_edits, answer))),
        ("the mirrors", Seen::of((mirrors, sample))),
        (
            "the timeouts, buffers or TLS for the backend",
            Seen::of(
                [proxying.as_ref(), idle_proxying.as_deref()]
                    .map(|each| each.map(|each| without_target(each, destination))),
            ),
        ),
        ("the error pages", Seen::of((error_pages, recursive_error_pages))),
        (
            "the changes to responses",
            Seen::of((response_headers, filters, replies)),
        ),
        ("the path of the affinity cookie", Seen::of(cookie_path)),
        ("the logs or traces", Seen::of(observation)),
    ];
    aspects
        .into_iter()
        .map(|(aspect, seen)| (aspect.to_owned(), seen))
        .collect()
}

/// Leaves out what shows in the request that the backend gets.
fn without_target(proxying: &Proxying, destination: &Destination) -> impl Debug + use<> {
    let standby = destination.backend_keys().into_iter().nth(1).cloned();
    (
        standby,
        Proxying {
            headers: Default::default(),
            ..proxying.clone()
        },
    )
}
