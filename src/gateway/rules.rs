//! The rules of an HTTPRoute or a GRPCRoute, as matches that lead to routes.

use std::sync::{Arc, LazyLock};

use super::api::routes::{MatchSpec, RuleSpec};
use super::backends::{Backends, Resolved};
use super::filters::Filters;
use super::matches::{self, Rank, Tests};
use super::standing::Fault;
use super::timing::Timing;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::config::routes::bare_route;
use crate::families::routes::RouteMaker;
use crate::model::gateway::rules::{Match, PathTest, Rule, Target};
use crate::model::hosts::router::Router;
use crate::model::reason::Reason;
use crate::model::route::answer::Answer;
use crate::model::route::proxying::{AccelHeaders, Proxying};
use crate::model::route::split::Split;
use crate::model::route::{Origin, Route};

/// A match, with its rank among those of one hostname.
pub struct Ranked {
    pub rank: Rank,
    pub matched: Arc<Match>,
}

/// Compiles the rules of one route under one Gateway.
pub struct RuleReader<'a, 'b> {
    pub maker: RouteMaker<'a>,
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
        let mut common = Common {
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
            targets: targets.unwrap_or_else(|| Split::single(self.target(&common, &Filters::default(), None))),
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
            targets.push((
                named.weight.unwrap_or(1),
                self.target(common, &filters, backend.as_ref()),
            ));
        }
        Ok(Split::new(targets))
    }

    /// The route to one backend. Without a backend it redirects, or else fails.
    fn target(&self, common: &Common, filters: &Filters, backend: Option<&Resolved>) -> Target {
        let mut route = self.maker.route(&common.shared_start, |route| {
            route.origin = Some(Arc::new(self.origin(&common.path, backend)));
            let proxying = route.proxying_mut();
            leave_quirks_out(proxying);
            if let Some(backend) = backend {
                backend.aim(proxying);
            }
        });
        common.timing.apply(route.proxying_mut());
        self.apply_filters(filters, &mut route);
        let answer = match &filters.redirect {
            _ if self.is_closed => Some(Arc::new(Answer::Fail(Reason::RouteClosed))),
            Some(redirect) if !filters.is_unresolved => Some(redirect.clone()),
            None if !filters.is_unresolved && backend.is_some() => None,
            _ => Some(Arc::new(Answer::Fail(Reason::InvalidRule))),
        };
        if answer.is_some() {
            // As with an Ingress, a redirect to HTTPS must come before anybody is asked for a password.
            (route.access.external, route.access.password) = (None, None);
            (route.proxying, route.answer) = (None, answer);
        }
        let nested = self.maker.finish(&mut route);
        route.script.shrink_to_fit();
        Target {
            route: Arc::new(route),
            nested: (!nested.is_empty()).then(|| Arc::new(Router::new(nested))),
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
                ..bare_route(self.maker.profile)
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
