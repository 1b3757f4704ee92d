//! Puts the engine's decisions on a request into words.

use super::explanation::{Dependency, Explanation, text};
use super::{gateways, upstream};
use crate::base::diagnostic::Verdict;
use crate::base::object::{Kind, ObjectRef};
use crate::engine::client::Client;
use crate::engine::exchange::Exchange;
use crate::engine::trail::Decision;
use crate::model::balancing::Canary;

use crate::model::hosts::router::Matcher;
use crate::model::hosts::table::CATCH_ALL;
use crate::model::reason::Reason;
use crate::model::route::{Origin, Route};
use crate::report::world::{CLAIMS_UNKNOWN, World, paths};
use crate::settings::table;

pub struct Narrator<'a> {
    /// A replica has none, and then says nothing that only the objects tell.
    world: Option<&'a World>,
    /// The request as it was at its end.
    exchange: &'a Exchange,
    explanation: &'a mut Explanation,
    /// The refused Ingress whose fence the request has met.
    fenced_by: Option<ObjectRef>,
}

impl<'a> Narrator<'a> {
    pub fn new(world: Option<&'a World>, exchange: &'a Exchange, explanation: &'a mut Explanation) -> Self {
        Self {
            world,
            exchange,
            explanation,
            fenced_by: None,
        }
    }

    /// Adds a step for each decision, and returns the object that decided the request's end.
    pub fn narrate(mut self, client: &Client, trail: Vec<Decision>) -> Option<ObjectRef> {
        self.describe_client(client);
        let (mut target, mut is_on_error_page) = (self.exchange.target.clone(), false);
        for decision in trail {
            match decision {
                Decision::Admitted { path } => self.describe_admission(&path),
                Decision::Located { matcher, route, path } => {
                    self.fenced_by = None;
                    if route.origin.as_ref().is_some_and(|origin| origin.owner.is_some()) {
                        self.explanation.gateway = None;
                    }
                    self.describe_route(&matcher, &route, &path);
                }
                Decision::Fenced(owner) => self.fenced_by = Some(owner),
                Decision::Matched(found) => {
                    let sides = self
                        .exchange
                        .snapshot
                        .sides(self.exchange.connection.listener, &self.exchange.hostname);
                    if sides.other.is_some()
                        && let Some(routes) = sides.of_routes().and_then(|host| host.gateway.as_ref())
                    {
                        self.explanation.gateway = Some(routes.listener.gateway.clone());
                        self.explanation
                            .step("route", "Ingresses have this host too, but none keeps this path");
                    }
                    gateways::describe_match(self.world, &found, self.explanation)
                }
                Decision::Rewritten(after) if after != target && !is_on_error_page => {
                    self.explanation.step("rewrite", format!("{target} becomes {after}"));
                    target = after;
                }
                Decision::Canary {
                    canary,
                    is_taken,
                    is_by_weight,
                } => self.describe_canary(&canary, is_taken, is_by_weight),
                Decision::Guarding(Some(owner)) if !is_on_error_page => self.list_guards(&owner),
                Decision::AddressAdmitted { is_enough } => {
                    let enough = if is_enough { ", which is enough" } else { "" };
                    self.explanation
                        .step("guard", format!("the source ranges admit this client{enough}"));
                }
                Decision::Replied { reason, route } => self.describe_reply(reason, &route),
                Decision::ErrorPage(status) => {
                    is_on_error_page = true;
                    self.explanation
                        .step("error page", format!("it takes the status {status}"));
                }
                Decision::Rewritten(_) | Decision::Guarding(_) => {}
            }
        }
        self.fenced_by.or_else(|| self.exchange.owner().cloned())
    }

    fn describe_admission(&mut self, path: &[u8]) {
        self.describe_host();
        let typed = self.exchange.target.path();
        if path != typed.as_bytes() {
            self.explanation
                .step("path", format!("{typed} is routed as {}", text(path)));
        }
    }

    fn describe_client(&mut self, client: &Client) {
        let peer = self.exchange.connection.peer.ip();
        let (address, scheme) = (client.address.ip(), text(client.scheme.as_bytes()));
        let word = if address == peer {
            String::new()
        } else {
            format!(", on the word of the trusted peer {peer}")
        };
        self.explanation
            .step("client", format!("{address} over {scheme}{word}"));
    }

    fn describe_host(&mut self) {
        if let Some(host) = &self.exchange.host.gateway {
            return gateways::describe_listener(self.exchange, &host.listener, self.explanation);
        }
        if self
            .exchange
            .snapshot
            .public_port(self.exchange.connection.listener)
            .is_some()
        {
            return self.explanation.step(
                "host",
                format!("no listener on this port of the Gateway has {}", self.exchange.hostname),
            );
        }
        let (asked, name) = (&self.exchange.hostname, &*self.exchange.host.name);
        let why = match name {
            CATCH_ALL => format!("no Ingress serves {asked}, so the rules without a host apply"),
            _ if name == asked => name.to_owned(),
            _ if !name.starts_with('*') => format!("{name}, of which {asked} is an alias"),
            _ => format!("{name}, since no Ingress serves {asked} itself"),
        };
        self.explanation.step("host", why);
        if self.world.is_some_and(|world| world.guesses_owner_of(name)) {
            self.explanation.step("host", CLAIMS_UNKNOWN);
        }
        if let Some(server_name) = self
            .exchange
            .connection
            .tls
            .as_ref()
            .and_then(|tls| tls.server_name.as_ref())
        {
            let (snapshot, listener) = (&self.exchange.snapshot, self.exchange.connection.listener);
            let certificate = match snapshot.certificate(listener, server_name, |_| true) {
                Some(certificate) => format!("the certificate of Secret {}", certificate.secret),
                None if snapshot.has_tls(server_name) => {
                    "the default certificate, since no usable Secret was seen for the host".into()
                }
                None => "the default certificate".into(),
            };
            self.explanation.step("tls", certificate);
        }
    }

    fn describe_route(&mut self, matcher: &Matcher, route: &Route, path: &[u8]) {
        let why = match matcher {
            Matcher::Exact(_) => "it is the whole path, which beats any prefix or regex".into(),
            Matcher::Regex(pattern) => {
                format!("{pattern} is the first regex that matches; longer paths are tried first")
            }
            Matcher::Prefix(prefix) if prefix.len() > path.len() => "only a final slash is missing".into(),
            Matcher::Prefix(prefix) => format!("{prefix} is the longest prefix that matches"),
        };
        let Some(origin @ Origin { owner: Some(owner), .. }) = route.origin.as_deref() else {
            return self.explanation.step(
                "route",
                format!("no Ingress path takes it, but a location of a server snippet or of the proxy's own: {why}"),
            );
        };
        let key = owner.key.clone();
        let Some(world) = self.world else {
            return self
                .explanation
                .step("route", format!("Ingress {key}, path {}: {why}", origin.path));
        };
        if world.earlier_versions.contains_key(&key) {
            self.explanation.step(
                "route",
                format!("the last edit of Ingress {key} is refused, so this is the version before it"),
            );
        }
        let host = Some(&*self.exchange.host.name)
            .filter(|name| *name != CATCH_ALL)
            .unwrap_or_default();
        let claim = |ingress| paths(ingress).find(|each| each.host == host && each.path == origin.path);
        let winner = world
            .served_ingress(&key)
            .and_then(|ingress| Some((ingress, claim(ingress)?)));
        let Some((ingress, own)) = winner else {
            return self.explanation.step(
                "route",
                format!("no path matches, so Ingress {key} sends it to the default backend"),
            );
        };
        let kind = own.json["pathType"].as_str().unwrap_or_default();
        let place = ingress
            .line(&own.subject())
            .map(|line| format!(" ({}:{line})", ingress.file))
            .unwrap_or_default();
        self.explanation.step(
            "route",
            format!("Ingress {key}, {kind} path {}{place}: {why}", origin.path),
        );

        for other in world
            .documents(Kind::Ingress)
            .filter(|other| claim(other).is_some() && other.key() != key)
        {
            let why = match world.compiler.ingress(&other.key()).map(|report| report.verdict) {
                None => "is not this controller's",
                _ if !self
                    .exchange
                    .hosts()
                    .owners
                    .admits(&self.exchange.host.name, &other.key().namespace) =>
                {
                    "the host is not its namespace's"
                }
                Some(Verdict::Refused) => "is refused",
                _ if world.annotation(other, "canary").is_some() => "is a canary",
                _ if claim(other).is_some_and(|each| (each.json["pathType"] == "Exact") != (kind == "Exact")) => {
                    "with another pathType"
                }
                _ => "is not the older",
            };
            self.explanation
                .step("", format!("Ingress {} has the path too, but {why}", other.key()));
        }
    }

    fn describe_canary(&mut self, canary: &Canary, is_taken: bool, is_by_weight: bool) {
        let (service, rule) = (upstream::name(&canary.backend), &canary.rule);
        if is_by_weight && (1..rule.total).contains(&rule.weight) {
            let share = format!(
                "{} of {} such requests go to the canary, Service {service}",
                rule.weight, rule.total
            );
            self.explanation
                .provided(Dependency::Chance, format!("chance picks this backend: {share}"));
        } else {
            let verb = if is_taken { "takes" } else { "does not take" };
            let why = if is_by_weight { ", by its weight" } else { "" };
            self.explanation
                .step("canary", format!("Service {service} {verb} this request{why}"));
        }
    }

    /// Names the settings that guard the routes of an object.
    fn list_guards(&mut self, owner: &ObjectRef) {
        let Some(world) = self.world else { return };
        let sources = self.explanation.sources.clone();
        let gateway = self.explanation.gateway.clone().filter(|_| owner.kind != Kind::Ingress);
        let effective = |entry| match &gateway {
            Some(gateway) => world.effective_under(entry, gateway, &sources),
            None => Vec::from_iter(world.effective(entry, world.served_ingress(&owner.key))),
        };
        let guards =
            table::settings().filter(|entry| entry.declaration().guard && entry.declaration().annotation.is_some());
        for setting in guards.flat_map(effective) {
            if setting.is_set() {
                self.explanation.step(
                    "guard",
                    format!("{} is {:.100} ({})", setting.name, setting.value, setting.place),
                );
            }
        }
    }

    fn describe_reply(&mut self, reason: Reason, route: &Route) {
        let why = match (reason, &self.fenced_by) {
            (Reason::PathFenced, Some(refused)) => format!("{}: {}", reason.describe(), refused.key),
            (Reason::BodyTooLarge, _) => format!("the body is longer than {} bytes", route.body.max_size),
            (Reason::NoEndpoints, _) => self.why_no_endpoints(route).unwrap_or_else(|| reason.describe().into()),
            _ => reason.describe().into(),
        };
        self.explanation.step(reason.phase(), why);
    }

    fn why_no_endpoints(&self, route: &Route) -> Option<String> {
        let key = *route.backend_keys().first()?;
        Some(match self.world {
            Some(world) if world.document(Kind::Service, &key.service).is_none() => {
                format!(
                    "Service {} does not exist{}",
                    key.service,
                    world.similar_service(&key.service)
                )
            }
            Some(_) => format!("Service {} has no such port, or no ready pod", upstream::name(key)),
            None => format!("Service {} is missing, or has no ready pod", upstream::name(key)),
        })
    }
}
