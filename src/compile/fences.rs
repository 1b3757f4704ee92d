//! A refused Ingress claims no paths. If it has a guard, its paths must still not fall to a broader route, so that
//! route gets a first step which answers 503 for them.

use std::sync::Arc;

use super::host::Claim;
use crate::ingress::Reading;
use crate::ingress::rewrites::location_pattern;
use crate::ingress::rules::PathRule;
use crate::model::host::Host;
use crate::model::pattern::Pattern;
use crate::model::proxying::Destination;
use crate::model::route::Route;
use crate::model::router::{Location, Matcher, Router};
use crate::model::script::{Condition, Step};
use crate::model::variable::{Builtin, Variable};

pub fn needs_fences(reading: &Reading) -> bool {
    reading.is_refused() && reading.guarded && !reading.is_canary()
}

/// Fences `route` against each path that a refused Ingress would have won from it. `claim` is absent for a route
/// of another host, which loses to any path.
pub fn fence(route: &mut Route, claim: Option<&Claim<'_>>, host: &str, readings: &[Arc<Reading>]) {
    let leads_to_a_backend =
        route.proxying.as_ref().is_some_and(|each| !matches!(each.destination, Destination::DefaultBackend(_)));
    for refused in readings.iter().filter(|reading| leads_to_a_backend && needs_fences(reading)) {
        let would_win = |rule: &&PathRule| {
            claim.is_none_or(|claim| match (rule.path.len(), rule.exact).cmp(&(claim.path.len(), claim.exact)) {
                std::cmp::Ordering::Equal => refused.age() < claim.owner.age() || claim.is_implied,
                longer => longer.is_gt(),
            })
        };
        let patterns = refused.rules.paths_on(host).iter().filter(would_win).filter_map(|rule| pattern(refused, rule));
        let steps = patterns
            .map(|pattern| Step::when(Condition::Matches(Variable::Builtin(Builtin::Uri), pattern), Step::status(503)));
        route.script.splice(0..0, steps);
    }
    if let Some((_, other)) = &mut route.except {
        fence(Arc::make_mut(other), claim, host, readings);
    }
}

fn pattern(reading: &Reading, rule: &PathRule) -> Option<Pattern> {
    match rule.mode.as_deref() {
        Some(Matcher::Regex(pattern)) => return Some(pattern.clone()),
        Some(Matcher::Prefix(start)) => return Pattern::new(&format!("^{}", regex::escape(start)), false).ok(),
        _ => {}
    }
    let as_regex = reading.wants_regex(&rule.path).then(|| location_pattern(&rule.path).ok()).flatten();
    let literal = match rule.exact {
        true => format!("^{}$", regex::escape(&rule.path)),
        false => format!("^{}(?:/|$)", regex::escape(rule.path.trim_end_matches('/'))),
    };
    as_regex.or_else(|| Pattern::new(&literal, false).ok())
}

pub fn fenced_copy(broader: &Host, name: &str, readings: &[Arc<Reading>]) -> Host {
    let fenced = |location: &Location| {
        let mut route = Route::clone(&location.route);
        fence(&mut route, None, name, readings);
        Location { route: Arc::new(route), ..location.clone() }
    };
    Host {
        name: name.into(),
        aliases: Vec::new(),
        router: Router::new(broader.router.locations().map(fenced)),
        ..broader.clone()
    }
}
