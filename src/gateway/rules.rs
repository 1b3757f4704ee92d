//! The rules of an HTTPRoute or a GRPCRoute, as matches that lead to routes.

use std::sync::{Arc, LazyLock};

use http::HeaderName;

use super::api::routes::{MatchSpec, RuleSpec};
use super::backends::{Backends, Resolved};
use super::filters::Filters;
use super::matches::{self, Rank, Tests};
use super::policy::layers::Layers;
use super::policy::prepared::Prepared;
use super::standing::Fault;
use super::timing::Timing;
use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::base::pattern::Pattern;
use crate::config::error_pages;
use crate::config::routes::bare_route;
use crate::families::routes::RouteMaker;
use crate::families::surroundings::Surroundings;
use crate::model::gateway::rules::{Match, PathTest, Rule, Target};
use crate::model::hosts::router::Router;
use crate::model::reason::Reason;
use crate::model::route::answer::Answer;
use crate::model::route::proxying::{AccelHeaders, Protocol, Proxying};
use crate::model::route::split::Split;
use crate::model::route::{Origin, Route};
use crate::script::template::Template;
use crate::settings::table::balancing::{BACKEND_PROTOCOL, PROXY_HTTP_VERSION};
use crate::settings::table::routing::REWRITE_TARGET;
use crate::settings::table::snippets::CONFIGURATION_SNIPPET;

/// A match, with its rank among those of one hostname.
pub struct Ranked {
    pub rank: Rank,
    pub matched: Arc<Match>,
}

/// Compiles the rules of one route under one Gateway.
pub struct RuleReader<'a, 'b> {
    /// The parts for a rule without policies.
    pub plain: &'a Prepared,
    /// The policies over all rules.
    pub layers: &'a Layers,
    pub certificate_headers: &'a [(HeaderName, Template)],
    pub gateway: &'a Key,
    pub backends: &'a mut Backends<'b>,
    pub label: Arc<Key>,
    /// A global guard cannot be enforced, so every request fails.
    pub is_closed: bool,
}

/// What the routes of one rule have in common.
struct Common {
    /// The path that names the rule in metrics, and what all its paths start with.
    path: String,
    shared_start: String,
    timing: Timing,
    /// For `rewriteTarget`: the regexes of its paths, and then `None` if it has any other path.
    patterns: Vec<Option<Pattern>>,
    layers: Layers,
    field: String,
}

impl RuleReader<'_, '_> {
    /// A match that is not valid is left out. After any other fault the matches stay and their requests fail, so that
    /// no broader rule serves them without a filter.
    pub fn read(&mut self, index: usize, spec: &RuleSpec) -> (Vec<Ranked>, Result<(), Fault>) {
        let (field, owner) = (format!("spec.rules[{index}]"), self.backends.route);
        let is_grpc = owner.kind == Kind::GRPCRoute;
        let everything = [MatchSpec::default()];
        let specs = if spec.matches.is_empty() {
            &everything
        } else {
            &spec.matches[..]
        };
        let (mut tests, mut outcome) = (Vec::new(), Ok(()));
        for (at, each) in specs.iter().enumerate() {
            match matches::read(each, is_grpc, &format!("{field}.matches[{at}]")) {
                Ok(each) => tests.push(each),
                Err(fault) => outcome = outcome.and(Err(fault)),
            }
        }
        let of_rule = spec
            .name
            .iter()
            .flat_map(|name| self.backends.cluster.policies_on(owner, Some(name)));
        let mut common = Common {
            patterns: patterns(&tests),
            layers: self.layers.clone().followed_by(of_rule),
            field: field.clone(),
            path: tests.first().map(|first| first.path.to_string()).unwrap_or_default(),
            shared_start: shared_start(&tests),
            timing: Timing::default(),
        };
        let targets = self.targets(spec, &tests, &mut common, &field).unwrap_or_else(|fault| {
            outcome = outcome.clone().and(Err(fault));
            None
        });
        let rule = Arc::new(Rule {
            owner: owner.clone(),
            index,
            targets: targets.unwrap_or_else(|| Split::single(self.failing(&common, Reason::InvalidRule))),
        });
        let ranked = |tests: Tests| Ranked {
            rank: tests.rank,
            matched: Arc::new(Match {
                path: tests.path,
                method: tests.method,
                headers: tests.headers.into(),
                query: tests.query.into(),
                is_grpc,
                rule: rule.clone(),
            }),
        };
        (tests.into_iter().map(ranked).collect(), outcome)
    }

    /// `None` if no backend has any weight.
    fn targets(
        &mut self,
        spec: &RuleSpec,
        tests: &[Tests],
        common: &mut Common,
        field: &str,
    ) -> Result<Option<Split<Target>>, Fault> {
        let prefix = match tests {
            [
                Tests {
                    path: PathTest::Prefix(prefix),
                    ..
                },
            ] => Some(&**prefix),
            _ => None,
        };
        common.timing = Timing::read(spec, field, &mut self.backends.standing)?;
        let of_rule = Filters::default().followed_by(&spec.filters, prefix, field, self.backends)?;
        if spec.backend_refs.is_empty() {
            return Ok(Some(Split::single(self.target(common, &of_rule, None))));
        }
        let mut targets = Vec::new();
        for (index, named) in spec.backend_refs.iter().enumerate() {
            let field = format!("{field}.backendRefs[{index}]");
            let filters = of_rule
                .clone()
                .followed_by(&named.filters, prefix, &field, self.backends)?;
            let backend = self.backends.resolve(&named.target(), &field);
            targets.push((named.weight.unwrap_or(1), self.target(common, &filters, backend)));
        }
        Ok(Split::new(targets))
    }

    /// The route to one backend. Without a backend it redirects, or else fails.
    fn target(&mut self, common: &Common, filters: &Filters, mut backend: Option<Resolved>) -> Target {
        let layers = common.layers.clone().followed_by(filters.policies.iter().cloned());
        if layers.policies().next().is_none() {
            return self.build(self.plain, common, filters, backend.as_ref(), Reason::InvalidRule);
        }
        let Some(prepared) = self.backends.prepare(&layers, &common.field) else {
            return self.failing(common, Reason::RouteClosed);
        };
        if filters.is_unresolved || self.is_closed {
            return self.failing(common, Reason::InvalidRule);
        }
        if let Some(backend) = &mut backend {
            self.backends.balance(backend, &prepared);
        }
        self.warn_of_unused(&prepared, common, filters, backend.as_ref());
        self.build(&prepared, common, filters, backend.as_ref(), Reason::InvalidRule)
    }

    /// Says which settings of its policies this rule leaves without effect.
    fn warn_of_unused(&mut self, prepared: &Prepared, common: &Common, filters: &Filters, backend: Option<&Resolved>) {
        let own = prepared.settings().annotations;
        let target = own.get(&REWRITE_TARGET);
        let has_groups = target.is_some_and(|text| {
            text.split('$')
                .skip(1)
                .any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        });
        let is_grpc = self.backends.route.kind == Kind::GRPCRoute;
        let cases = [
            (
                target.is_some() && filters.path.is_some(),
                "its URLRewrite takes the place of its policy's rewriteTarget",
            ),
            (
                has_groups && common.patterns.iter().any(Option::is_none),
                "a path that is no RegularExpression has no groups for its policy's rewriteTarget",
            ),
            (
                prepared.backend_tls.is_some() && backend.is_some_and(|each| each.tls.is_some()),
                "a BackendTLSPolicy takes the place of its policy's proxySSLSecret",
            ),
            (
                is_grpc && own.get(&BACKEND_PROTOCOL).is_some_and(|name| !name.starts_with("GRPC")),
                "a GRPCRoute speaks gRPC whatever its policy's backendProtocol is",
            ),
        ];
        for (_, cause) in cases.into_iter().filter(|(holds, _)| *holds) {
            self.backends
                .standing
                .warn(Code::NoEffect, &common.field, cause, "change one of them");
        }
    }

    /// A route that only fails. Nothing of its policies runs, since a snippet could serve it.
    fn failing(&self, common: &Common, reason: Reason) -> Target {
        self.build(self.plain, common, &Filters::default(), None, reason)
    }

    /// `failure` is why its requests fail, if it has no backend and no redirect.
    fn build(
        &self,
        prepared: &Prepared,
        common: &Common,
        filters: &Filters,
        backend: Option<&Resolved>,
        failure: Reason,
    ) -> Target {
        let defaults = &self.backends.terms.defaults;
        let maker = RouteMaker {
            parts: &prepared.parts,
            profile: &defaults.profile,
            settings: prepared.settings(),
            host: Surroundings {
                certificate_headers: self.certificate_headers,
                backend_tls: None,
                server: &defaults.controller.profile.snippets.server,
            },
        };
        // A rule that changes the path could lead from an exempt path to any other, so it has no exemption.
        let has_snippet = maker.settings.annotations.get(&CONFIGURATION_SNIPPET).is_some();
        let may_rewrite = filters.path.is_some() || has_snippet || maker.settings.get(&REWRITE_TARGET).is_some();
        let path = if may_rewrite { "" } else { &common.shared_start };
        let mut route = maker.route(path, |route| {
            route.origin = Some(Arc::new(self.origin(&common.path, backend)));
            self.keep_auth_answers_apart(route, &common.field);
            let proxying = route.proxying_mut();
            leave_quirks_out(proxying);
            if let Some(backend) = backend {
                self.aim(proxying, backend, prepared);
            }
        });
        common.timing.apply(route.proxying_mut());
        self.apply_filters(filters, &mut route);
        if filters.path.is_none() {
            prepared.parts.rewrites.apply_for(&common.patterns, &mut route);
        }
        if let Some(key) = prepared.custom_backend.clone() {
            error_pages::add_standby(key, route.proxying_mut());
        }
        let answer = match &filters.redirect {
            _ if self.is_closed => Some(Arc::new(Answer::Fail(Reason::RouteClosed))),
            Some(redirect) if !filters.is_unresolved => Some(redirect.clone()),
            None if !filters.is_unresolved && backend.is_some() => None,
            _ => Some(Arc::new(Answer::Fail(failure))),
        };
        if answer.is_some() {
            // As with an Ingress, a redirect to HTTPS must come before anybody is asked for a password. A snippet may
            // send some requests on, though.
            if !has_snippet {
                (route.access.external, route.access.password) = (None, None);
            }
            (route.proxying, route.answer) = (None, answer);
        }
        let nested = maker.finish(&mut route);
        route.script.shrink_to_fit();
        Target {
            route: Arc::new(route),
            nested: (!nested.is_empty()).then(|| Arc::new(Router::new(nested))),
            sources: prepared.sources.clone(),
        }
    }

    /// What an auth server has said of one rule's requests does not hold for another's.
    fn keep_auth_answers_apart(&self, route: &mut Route, field: &str) {
        let auth = route.access.external.as_mut().and_then(Arc::get_mut);
        if let Some(cache) = auth.and_then(|auth| auth.cache.as_mut()) {
            cache.scope += &format!(" {field} of {} of Gateway {}", self.backends.route, self.gateway);
        }
    }

    /// A policy may name another protocol than the Service does, but a BackendTLSPolicy holds whatever it says.
    fn aim(&self, proxying: &mut Proxying, backend: &Resolved, prepared: &Prepared) {
        let (protocol, security) = (proxying.protocol, proxying.security);
        let own = prepared.settings().annotations;
        backend.aim(proxying);
        let has_protocol = own.get(&BACKEND_PROTOCOL).is_some();
        let has_version = own.get(&PROXY_HTTP_VERSION).is_some() && proxying.protocol == Protocol::Http11;
        if (has_protocol || has_version) && self.backends.route.kind != Kind::GRPCRoute {
            proxying.protocol = protocol;
        }
        if backend.tls.is_none() {
            proxying.security = security;
            if let Some(tls) = &prepared.backend_tls {
                proxying.tls = tls.clone();
            }
        }
    }

    fn apply_filters(&self, filters: &Filters, route: &mut Route) {
        filters.apply(route);
        for mirror in &filters.mirrors {
            let mut proxying = route.proxying_mut().clone();
            mirror.backend.aim(&mut proxying);
            // A copy is not worth a second try.
            proxying.retries.tries = 1;
            route.mirrors.push(Arc::new(Route {
                proxying: Some(proxying),
                sample: mirror.share,
                ..bare_route(&self.backends.terms.defaults.profile)
            }));
        }
    }

    fn origin(&self, path: &str, backend: Option<&Resolved>) -> Origin {
        Origin {
            owner: Some(ObjectRef::clone(self.backends.route)),
            label: Some(self.label.clone()),
            service: backend.map(|each| each.key.service.name.clone()).unwrap_or_default(),
            service_port: backend.map(|each| each.key.port_text()).unwrap_or_default(),
            path: path.into(),
            ..Origin::default()
        }
    }
}

fn leave_quirks_out(proxying: &mut Proxying) {
    static PLAIN: LazyLock<Arc<AccelHeaders>> = LazyLock::new(|| Arc::new(AccelHeaders::without_meaning()));
    proxying.accel_headers = Some(PLAIN.clone());
}

fn patterns(tests: &[Tests]) -> Vec<Option<Pattern>> {
    let pattern = |each: &Tests| match &each.path {
        PathTest::Regex(_, pattern) => Some(pattern.clone()),
        PathTest::Exact(_) | PathTest::Prefix(_) => None,
    };
    let (mut regexes, others): (Vec<_>, Vec<_>) = tests.iter().map(pattern).partition(Option::is_some);
    regexes.extend(others.into_iter().take(1));
    regexes
}

/// What every path of the rule starts with. `noAuthLocations` exempts a rule only if it lists that.
fn shared_start(tests: &[Tests]) -> String {
    let mut paths = tests.iter().map(|each| match &each.path {
        PathTest::Exact(path) | PathTest::Prefix(path) => &**path,
        PathTest::Regex(..) => &[],
    });
    let mut start = paths.next().unwrap_or_default();
    for path in paths {
        start = &start[..start.iter().zip(path).take_while(|(a, b)| a == b).count()];
    }
    String::from_utf8_lossy(start).into_owned()
}
