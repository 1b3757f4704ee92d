//! Which settings of the policies over a rule hold. The most specific wins, but none lifts a guard of another owner.

use std::fmt;
use std::sync::Arc;

use super::groups::{EXTERNAL_AUTH, FIREWALL, LIMITS, PASSWORD, are_rivals};
use super::parsed::Policy;
use crate::base::diagnostic::{Code, Severity};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::gateway::cluster::Cluster;
use crate::gateway::listeners::Listener;
use crate::gateway::standing::Fault;
use crate::script::rewrite::is_url;
use crate::settings::policy::in_own_words;
use crate::settings::table::auth::SATISFY;
use crate::settings::table::routing::REWRITE_TARGET;

pub const ADDRESS_LISTS: [&str; 2] = ["allowlist-source-range", "denylist-source-range"];
/// The guards that `satisfy` combines.
const CHECKS: [&str; 5] = [
    "allowlist-source-range",
    "denylist-source-range",
    "auth-secret",
    "auth-url",
    "enable-global-auth",
];

/// The policies over a rule, by their owner: the Gateway, the ListenerSet and the route. Each list has the most specific
/// last.
#[derive(Clone, Default)]
pub struct Layers([Vec<Arc<Policy>>; 3]);

/// One setting of one policy.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub key: &'static str,
    pub policy: &'a Policy,
}

/// What a setting does under the settings of the owners above it.
enum Fate<'a> {
    Replaces,
    AddsUp,
    /// It would weaken this guard, and nothing is exposed without it.
    YieldsTo(Held<'a>),
    /// It cannot hold together with this guard, and must not be left out.
    ClashesWith(Held<'a>),
}

impl Layers {
    /// The policies of a Gateway, and of one of its listeners.
    pub fn above_routes(gateway: &Key, listener: Option<&Listener>, cluster: &dyn Cluster) -> Self {
        let mut of_gateway = cluster.policies_on(&ObjectRef::new(Kind::Gateway, gateway), None);
        let mut of_set = Vec::new();
        if let Some(Listener { owner, spec, .. }) = listener {
            let of_listener = cluster.policies_on(owner, Some(&spec.name));
            if owner.kind == Kind::Gateway {
                of_gateway.extend(of_listener);
            } else {
                of_set = [cluster.policies_on(owner, None), of_listener].concat();
            }
        }
        Self([of_gateway, of_set, Vec::new()])
    }

    /// Adds policies of the route, which are more specific than all so far.
    pub fn followed_by(mut self, policies: impl IntoIterator<Item = Arc<Policy>>) -> Self {
        let [.., of_route] = &mut self.0;

        of_route.extend(policies);
        self
    }

    pub fn has_any_above_route(&self) -> bool {
        self.policies().count() > self.of_route().len()
    }

    pub fn of_route(&self) -> &[Arc<Policy>] {
        let [.., of_route] = &self.0;
        of_route
    }

    pub fn policies(&self) -> impl DoubleEndedIterator<Item = &Arc<Policy>> {
        self.0.iter().flatten()
    }

    /// Whether they are the same readings of the same policies.
    pub fn are(&self, other: &Self) -> bool {
        let are_same = |(a, b): (&Vec<_>, &Vec<_>)| a.iter().map(Arc::as_ptr).eq(b.iter().map(Arc::as_ptr));
        self.0.iter().zip(&other.0).all(are_same)
    }

    /// The settings that hold, the most specific last, or why the rule is closed. What yields goes to `warnings`.
    pub(super) fn settle(&self, warnings: &mut Vec<Fault>) -> Result<Vec<Held<'_>>, Fault> {
        if let Some(fault) = self.policies().find_map(|policy| broken(policy)) {
            return Err(fault);
        }
        let mut held: Vec<Held<'_>> = Vec::new();
        for of_owner in &self.0 {
            let above = held.clone();
            for each in most_specific(of_owner) {
                // One policy may be attached at both heights.
                if above.iter().any(|outer| outer.is(each)) {
                    continue;
                }
                match each.fate(&above) {
                    Fate::Replaces => {
                        held.retain(|outer| {
                            !(are_rivals(outer.key, each.key) && above.iter().any(|one| one.is(*outer)))
                        });
                        held.push(each);
                    }
                    Fate::AddsUp => held.push(each),
                    Fate::YieldsTo(guard) => {
                        let cause = format!("{each} has no effect, since it would weaken {guard}");
                        warnings.push(each.fault(Code::NoEffect, cause).with_severity(Severity::Warning));
                    }
                    Fate::ClashesWith(guard) => {
                        let cause = format!("{each} cannot hold together with {guard}, so the traffic is closed");
                        return Err(each.fault(Code::GuardNotEnforceable, cause));
                    }
                }
            }
        }
        Ok(held)
    }
}

/// What a route says of a policy that closes it.
fn broken(policy: &Policy) -> Option<Fault> {
    let first = &policy.standing.refusal.as_ref()?.diagnostic;
    let cause = format!(
        "RoutePolicy {} is not valid, so the traffic is closed: {}: {}",
        policy.key, first.field, first.cause
    );
    let mut fault = Fault::new("InvalidPolicy", first.code, "spec", cause, &first.fix);
    fault.diagnostic.about.clone_from(&first.about);
    Some(fault)
}

/// The settings that hold among the policies of one owner.
fn most_specific(policies: &[Arc<Policy>]) -> Vec<Held<'_>> {
    let mut held: Vec<Held<'_>> = Vec::new();
    for policy in policies {
        held.retain(|each| !policy.replaces(each.key) && each.policy.key != policy.key);
        held.extend(policy.keys().map(|key| Held { key, policy }));
    }
    held
}

impl<'a> Held<'a> {
    fn is(self, other: Self) -> bool {
        self.key == other.key && self.policy.key == other.policy.key
    }

    /// Whether it keeps some requests out.
    pub fn is_guard(self) -> bool {
        match self.key {
            "configuration-snippet" => self.policy.has_deciding_snippet,
            "server-snippet" | "auth-tls-secret" => true,
            key if FIREWALL.has(key) => self.policy.firewall.is_some(),
            key => (CHECKS.contains(&key) || LIMITS.leads.contains(&key)) && self.policy.values.is_on(key),
        }
    }

    /// Whether a stream, which has no requests, can be held to it.
    pub fn fits_streams(self) -> bool {
        ADDRESS_LISTS.contains(&self.key) || !self.is_guard()
    }

    fn is_check(self) -> bool {
        CHECKS.contains(&self.key) && self.is_guard()
    }

    fn is_satisfy_any(self) -> bool {
        self.key == SATISFY.declaration.key && self.policy.values.get(&SATISFY) == Some(&"any")
    }

    /// Whether it may answer a request before the guards have run, or undo them.
    fn goes_round_guards(self) -> bool {
        match self.key {
            "permanent-redirect" | "temporal-redirect" | "server-snippet" | "app-root" | "from-to-www-redirect" => true,
            "rewrite-target" => self
                .policy
                .values
                .get(&REWRITE_TARGET)
                .is_some_and(|target| is_url(target)),
            "configuration-snippet" => self.policy.has_deciding_snippet,
            _ => false,
        }
    }

    fn fate(self, above: &[Self]) -> Fate<'a> {
        let find = |test: &dyn Fn(Self) -> bool| above.iter().copied().find(|outer| test(*outer));
        let key = self.key;
        let guard = find(&Self::is_guard);
        let snippet = find(&|outer| outer.key == "configuration-snippet" && outer.is_guard());
        let check = find(&|outer| outer.is_check()).or(snippet);
        // Under `satisfy: any` another check is another way in, and a snippet may have checks of any kind.
        let open_to_checks = check.and(find(&Self::is_satisfy_any)).or(snippet);
        let rival = find(&|outer| are_rivals(outer.key, key) && outer.is_guard());
        match key {
            _ if let Some(outer) = open_to_checks.filter(|_| self.is_check()) => Fate::ClashesWith(outer),
            _ if let Some(outer) = guard.filter(|_| self.goes_round_guards()) => Fate::ClashesWith(outer),
            _ if ADDRESS_LISTS.contains(&key) || LIMITS.has(key) => Fate::AddsUp,
            _ if let Some(outer) = check.filter(|_| self.is_satisfy_any()) => Fate::YieldsTo(outer),
            // An error page takes the place of a guard's refusal.
            "custom-http-errors" if let Some(outer) = guard => Fate::YieldsTo(outer),
            "default-backend" if let Some(outer) = guard.and(find(&|outer| outer.key == "custom-http-errors")) => {
                Fate::YieldsTo(outer)
            }
            "limit-rate" | "limit-rate-after" if let Some(outer) = find(&|outer| outer.is_on("limit-rate")) => {
                Fate::YieldsTo(outer)
            }
            "enable-global-auth" | "force-ssl-redirect" | "ssl-redirect"
                if let Some(outer) = guard.and(find(&|outer| outer.is_on(key))) =>
            {
                if self.is_on(key) {
                    Fate::AddsUp
                } else {
                    Fate::YieldsTo(outer)
                }
            }
            // A policy's own auth server takes the place of the global one.
            "auth-url" if let Some(outer) = find(&|outer| outer.is_on("enable-global-auth")) => {
                Fate::ClashesWith(outer)
            }
            _ => match rival {
                Some(outer) if self.is_guard() || PASSWORD.has(key) || EXTERNAL_AUTH.has(key) => {
                    Fate::ClashesWith(outer)
                }
                Some(outer) => Fate::YieldsTo(outer),
                None => Fate::Replaces,
            },
        }
    }

    fn is_on(self, key: &str) -> bool {
        self.key == key && self.policy.values.is_on(key)
    }

    pub fn fault(self, code: Code, cause: String) -> Fault {
        Fault::new("InvalidPolicy", code, "spec", cause, "remove one of them")
    }
}

impl fmt::Display for Held<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of RoutePolicy {}", in_own_words(self.key), self.policy.key)
    }
}
