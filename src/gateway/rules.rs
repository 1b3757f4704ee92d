//! The rules of an HTTPRoute or a GRPCRoute, as matches that lead to routes.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::api::routes::{MatchSpec, RuleSpec};
use super::backends::{Backends, Resolved};
use super::filters::Filters;
use super::matches::{self, Rank, Tests};
use super::policy::layers::Layers;
use super::policy::prepared::Prepared;
use super::standing::Fault;
use super::targets::{Aim, Common, OfRoute, TargetMaker};
use super::timing::Timing;
use crate::base::diagnostic::Code;
use crate::base::object::Kind;
use crate::base::pattern::Pattern;
use crate::model::gateway::listener::Dialect;
use crate::model::gateway::rules::{Match, PathTest, Rule, Target};
use crate::model::reason::Reason;
use crate::model::route::split::Split;
use crate::settings::table::balancing::BACKEND_PROTOCOL;
use crate::settings::table::routing::REWRITE_TARGET;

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
    pub of_route: OfRoute<'a>,
    pub backends: &'a mut Backends<'b>,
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
            match matches::read(
                each,
                is_grpc,
                self.backends.dialect(),
                &format!("{field}.matches[{at}]"),
            ) {
                Ok(each) => tests.push(each),
                Err(fault) => outcome = outcome.and(Err(fault)),
            }
        }
        let of_rule = spec
            .name
            .iter()
            .flat_map(|name| self.backends.cluster.policies_on(owner, Some(name)));
        let mut common = Common {
            patterns: patterns(&tests, self.backends.dialect()),
            layers: self.layers.clone().followed_by(of_rule),
            field: field.clone(),
            digest: FixedState::default().hash_one(serde_json::to_vec(&(&spec.matches, &spec.filters)).ok()),
            path: tests.first().map(|first| first.path.to_string()).unwrap_or_default(),
            shared_start: shared_start(&tests, self.backends.dialect()),
            timing: Timing::default(),
        };
        let targets = self.targets(spec, &tests, &mut common, &field).unwrap_or_else(|fault| {
            outcome = outcome.clone().and(Err(fault));
            Vec::new()
        });
        let has_fallback = self.backends.dialect() == Dialect::Ingress && targets.len() > 1;
        let rule = Arc::new(Rule {
            fallback: targets
                .first()
                .filter(|_| has_fallback)
                .map(|(_, first)| Box::new(first.clone())),
            owner: owner.clone(),
            index,
            targets: Split::new(targets).unwrap_or_else(|| Split::single(self.failing(&common, Reason::InvalidRule))),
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
        let redirects = Vec::from_iter(tests.iter().filter_map(Tests::without_slash));
        (tests.into_iter().chain(redirects).map(ranked).collect(), outcome)
    }

    /// Each with its weight.
    fn targets(
        &mut self,
        spec: &RuleSpec,
        tests: &[Tests],
        common: &mut Common,
        field: &str,
    ) -> Result<Vec<(u32, Target)>, Fault> {
        let prefix = match tests {
            [
                Tests {
                    path: PathTest::Prefix(prefix),
                    ..
                },
            ] => Some(&**prefix),
            [
                Tests {
                    path: PathTest::Folder(folder),
                    ..
                },
            ] => folder.strip_suffix(b"/"),
            _ => None,
        };
        common.timing = Timing::read(spec, field, &mut self.backends.standing)?;
        let of_rule = Filters::default().followed_by(&spec.filters, prefix, field, self.backends)?;
        if spec.backend_refs.is_empty() {
            return Ok(vec![(1, self.target(common, &of_rule, Aim::Nowhere))]);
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
                self.target(
                    common,
                    &filters,
                    backend.map_or(Aim::Failing(Reason::InvalidRule), Aim::At),
                ),
            ));
        }
        Ok(targets)
    }

    /// The route to one backend.
    fn target(&mut self, common: &Common, filters: &Filters, mut aim: Aim) -> Target {
        let layers = common.layers.clone().followed_by(filters.policies.iter().cloned());
        if layers.policies().next().is_none() {
            return self.maker(self.plain, common).target(filters, &aim);
        }
        let Some(prepared) = self.backends.prepare(&layers, &common.field) else {
            return self.failing(common, Reason::RouteClosed);
        };
        if filters.is_unresolved || self.of_route.is_closed {
            return self.failing(common, Reason::InvalidRule);
        }
        if let Aim::At(backend) = &mut aim {
            self.backends.balance(backend, &prepared);
        }
        self.warn_of_unused(&prepared, common, filters, aim.backend());
        self.maker(&prepared, common).target(filters, &aim)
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
                has_groups
                    && common.patterns.iter().any(Option::is_none)
                    && self.backends.dialect() == Dialect::Standard,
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
        self.maker(self.plain, common)
            .target(&Filters::default(), &Aim::Failing(reason))
    }

    fn maker<'a>(&'a self, prepared: &'a Prepared, common: &'a Common) -> TargetMaker<'a> {
        TargetMaker {
            prepared,
            common,
            of_route: &self.of_route,
            owner: self.backends.route,
            defaults: &self.backends.terms.defaults,
        }
    }
}

fn patterns(tests: &[Tests], dialect: Dialect) -> Vec<Option<Pattern>> {
    let pattern = |each: &Tests| match &each.path {
        // ingress-nginx's rewrite is not tied to the start of the path.
        PathTest::Regex(source, _) if dialect == Dialect::Ingress => Pattern::new(source, true).ok(),
        other => other.pattern().cloned(),
    };
    let (mut regexes, others): (Vec<_>, Vec<_>) = tests.iter().map(pattern).partition(Option::is_some);
    regexes.extend(others.into_iter().take(1));
    regexes
}

/// What every path of the rule starts with. `noAuthLocations` exempts a rule only if it lists that.
fn shared_start(tests: &[Tests], dialect: Dialect) -> String {
    let mut paths = tests.iter().map(|each| match &each.path {
        PathTest::Exact(path) | PathTest::Prefix(path) | PathTest::Folder(path) | PathTest::WithoutSlash(path) => {
            &**path
        }
        PathTest::Regex(source, _) if dialect == Dialect::Ingress => source.as_bytes(),
        PathTest::Regex(..) => &[],
    });
    let mut start = paths.next().unwrap_or_default();
    for path in paths {
        start = &start[..start.iter().zip(path).take_while(|(a, b)| a == b).count()];
    }
    String::from_utf8_lossy(start).into_owned()
}
