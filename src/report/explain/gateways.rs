//! Puts into words what a Gateway does with a request.

use super::explanation::{Dependency, Explanation};
use super::upstream;
use crate::base::diagnostic::Verdict;
use crate::base::object::ObjectRef;
use crate::engine::exchange::Exchange;
use crate::gateway::api::ROUTE_KINDS;
use crate::model::gateway::hostnames;
use crate::model::gateway::listener::GatewayListener;
use crate::model::gateway::rules::{Match, Target};
use crate::model::route::split::Split;
use crate::report::check::why_not_ours;
use crate::report::world::World;
use crate::sources::manifest::{Document, items};

/// How many routes are named that have the host, and take no part.
const MAX_BYSTANDERS: usize = 5;

pub fn describe_listener(exchange: &Exchange, listener: &GatewayListener, explanation: &mut Explanation) {
    explanation.gateway = Some(listener.gateway.clone());
    explanation.step("host", format!("{listener} takes {}", exchange.hostname));
    if exchange.connection.tls.is_some() {
        let snapshot = &exchange.snapshot;
        let certificate = snapshot.certificate(exchange.connection.listener, &exchange.hostname, |_| true);
        let is_rejected = exchange.host.tls.reject_handshake;
        let text = match certificate {
            Some(certificate) if !is_rejected => format!("the certificate of Secret {}", certificate.secret),
            None if !is_rejected && exchange.host.standard_gateway().is_none() => "the default certificate".into(),
            _ => "the listener is not valid, or its Secret is not in the input, so it has no routes and no handshake"
                .into(),
        };
        explanation.step("tls", text);
    }
}

pub fn describe_match(world: Option<&World>, found: &Match, explanation: &mut Explanation) {
    let (owner, field) = (&found.rule.owner, format!("spec.rules[{}]", found.rule.index));
    let document = world.and_then(|world| world.document(owner.kind, &owner.key));
    let place = document.and_then(|each| Some(format!(" ({}:{})", each.file, each.line(&field)?)));
    explanation.step(
        "route",
        format!(
            "{owner}, {field}{}: {found} ranks first among the matches",
            place.unwrap_or_default()
        ),
    );
    if let Some((_, first)) = found.rule.targets.weighted().first() {
        explanation.sources = first.sources.clone();
    }
    let backend = |target: &Target| Some(upstream::name(target.route.backend_keys().first()?));
    describe_split(&found.rule.targets, backend, explanation);
}

/// Lists the shares of several backends. The explanation goes on with the first.
pub fn describe_split<T>(split: &Split<T>, backend: impl Fn(&T) -> Option<String>, explanation: &mut Explanation) {
    let share = |(weight, target): &(u32, T)| {
        format!(
            "{weight} to {}",
            backend(target).map_or_else(|| "no backend".into(), |name| format!("Service {name}"))
        )
    };
    if split.weighted().len() > 1 {
        let shares = Vec::from_iter(split.weighted().iter().map(share)).join(", ");
        explanation.provided(
            Dependency::Chance,
            format!("chance picks the first of these weights: {shares}"),
        );
    }
}

/// Names the routes that have the request's host, and are refused or are not this controller's.
pub fn name_bystanders(world: &World, host: &str, explanation: &mut Explanation) {
    let has_host = |route: &Document| {
        let mut own = items(&route.json["spec"]["hostnames"])
            .iter()
            .filter_map(|each| each.as_str());
        own.any(|own| hostnames::intersection(own, host).is_some())
    };
    let mut excuses = Vec::new();
    for kind in ROUTE_KINDS {
        for route in world.documents(kind).filter(|route| has_host(route)) {
            let object = ObjectRef::new(kind, &route.key());
            let report = world.compiler.gateway_report(&object);
            let why = match report
                .as_ref()
                .and_then(|report| Some((report.verdict?, report.diagnostics.first())))
            {
                None => why_not_ours(world, &object, route).cause,
                Some((Verdict::Refused, Some(first))) => format!("it is refused: {first}"),
                Some(_) => continue,
            };
            excuses.push(format!("{object} has this host, but {why}"));
        }
    }
    for excuse in excuses.into_iter().take(MAX_BYSTANDERS) {
        explanation.step("note", excuse);
    }
}
