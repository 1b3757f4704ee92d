//! What the webhook says of an Ingress, a `ProxyConfig` or a RoutePolicy that is about to be stored.

use std::sync::Arc;

use k8s_openapi::api::networking::v1::Ingress;

use super::state::Compiler;
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::base::key::Key;
use crate::base::pattern::with_compile_budget;
use crate::config::{controller, firewall};
use crate::gateway::api::RoutePolicy;
use crate::gateway::policy::reading;
use crate::ingress::annotations;
use crate::ingress::hosts::paths::has_same_path;
use crate::ingress::parsed::ParsedIngress;
use crate::ingress::rules::HostRule;
use crate::references::{Lookup, Reference, Resolver, key_of};
use crate::settings::crd::ProxyConfig;
use crate::settings::spec;
use crate::settings::table::extensions::MODSECURITY_SNIPPET;
use crate::waf::Load;

const RULES: &str = "modsecuritySnippet";

/// The webhook's answer. With any denial, the object is not admitted.
#[derive(Default)]
pub struct Review {
    pub denials: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// ModSecurity rules that are still on trial. A later review has their verdict, if they are held until then.
    pub on_trial: Option<Arc<Load>>,
}

/// A resolver that knows no object. Anyone who reaches the webhook can ask about any namespace, so no answer may depend
/// on a Secret or a ConfigMap.
struct NothingFetched;

impl Resolver for NothingFetched {
    fn look_up(&self, _: &Reference) -> Lookup {
        Lookup::Unknown
    }
}

impl Compiler {
    /// Judges an Ingress for the webhook. It looks only at the Ingress's own hosts, and fetches nothing.
    pub fn review(&self, new: &Ingress, old: Option<&Ingress>) -> Review {
        let Some(controller) = &self.controller else {
            return Review::default();
        };
        let relevant = |ingress| annotations::relevant(ingress, &self.options.ingress);
        if old.is_some_and(|old| old.spec == new.spec && relevant(old) == relevant(new)) {
            return Review::default();
        }
        let Some(parsed) = self.read_with(new, controller, &NothingFetched) else {
            return Review::default();
        };
        let before = old.and_then(|old| self.read_with(old, controller, &NothingFetched));
        let is_own_fault = |each: &Diagnostic| each.severity != Severity::Warning && !each.code.is_about_reference();
        let (mut denials, mut warnings): (Vec<_>, Vec<_>) = parsed.diagnostics.iter().cloned().partition(is_own_fault);
        for (key, field) in parsed.backend_fields() {
            if let Err(problem) = self.endpoints(key, controller.profile.settings(), false) {
                warnings.push(problem.diagnostic(key, field));
            }
        }
        warnings.extend(self.excluded_names(&parsed));
        for (host, diagnostic) in self.excluded_rules(&parsed) {
            // An Ingress that has lost a host can still be edited, for the sake of its others.
            let is_new = before
                .as_ref()
                .is_none_or(|before| before.rules.host_names().all(|name| name != host));
            if is_new {
                denials.push(diagnostic)
            } else {
                warnings.push(diagnostic)
            }
        }
        denials.extend(self.taken_paths(&parsed, before.as_ref()));
        if parsed.is_on_trial && denials.is_empty() {
            warnings.push(Diagnostic::warning(
                Code::Incomplete,
                parsed.field(&MODSECURITY_SNIPPET),
                "ModSecurity's rules could not be tried in time, and will close the Ingress if they fail",
                "look at its Events",
            ));
        }
        Review {
            denials,
            warnings,
            on_trial: parsed.firewall_rules.clone().filter(|_| parsed.is_on_trial),
        }
    }

    /// Judges a `ProxyConfig` for the webhook, unless another install has it.
    pub fn review_config(&self, new: &ProxyConfig, old: Option<&ProxyConfig>) -> Review {
        let is_ours = new
            .metadata
            .name
            .as_ref()
            .is_some_and(|name| self.configs().contains(name));
        if old.is_some_and(|old| old.spec == new.spec || (!is_ours && old.status["controller"].is_string())) {
            return Review::default();
        }
        // A newer version, whose upgrade is under way, may have the fields that this one lacks.
        let mut known = new.spec.clone();
        let mut warnings = spec::take_unknown_fields(&mut known);
        let denials = with_compile_budget(|| match spec::parse(&known) {
            Err(problems) => problems,
            Ok(spec) => {
                if firewall::snippet(&spec.values).is_some() && old.is_none_or(|old| old.spec[RULES] != known[RULES]) {
                    let cause = "ModSecurity's rules are tried only once they are stored";
                    let fix = "wait for the condition Accepted";
                    warnings.push(Diagnostic::warning(
                        Code::Incomplete,
                        format!("spec.{RULES}"),
                        cause,
                        fix,
                    ));
                }
                controller::problems_besides_rules(&spec.values, &self.options.environment)
            }
        });
        Review {
            denials,
            warnings,
            on_trial: None,
        }
    }

    /// Judges a RoutePolicy for the webhook, unless all its targets are another controller's.
    pub fn review_policy(&self, new: &RoutePolicy, old: Option<&RoutePolicy>) -> Review {
        let (key, spec) = (key_of(new), &new.0.spec);
        let mut targets = spec.targets().iter().map(|each| each.policy_target(&key.namespace));
        let is_anothers = targets.len() > 0 && targets.all(|each| each.is_some_and(|target| self.is_anothers(&target)));
        let is_judged = self.watches(&key.namespace) && !is_anothers && old.is_none_or(|old| old.0.spec != *spec);
        let Some(controller) = self.controller.as_ref().filter(|_| is_judged) else {
            return Review::default();
        };
        let reading = reading::read(&key, spec, &controller.profile, self, &NothingFetched);
        let standing = reading.policy.standing;
        let mut review = Review {
            warnings: standing.warnings,
            ..Review::default()
        };
        // A grant may come later.
        review
            .warnings
            .extend(standing.unresolved.into_iter().map(|fault| *fault.diagnostic));
        review
            .denials
            .extend(standing.invalid_rules.into_iter().map(|fault| *fault.diagnostic));
        if reading.is_on_trial && review.denials.is_empty() {
            let cause = "ModSecurity's rules could not be tried in time, and will close the routes if they fail";
            review.warnings.push(Diagnostic::warning(
                Code::Incomplete,
                format!("spec.{RULES}"),
                cause,
                "read its conditions",
            ));
            review.on_trial = reading.policy.firewall_rules;
        }
        review
    }

    /// A denial for each path that the edit adds and another Ingress has.
    fn taken_paths(&self, parsed: &ParsedIngress, before: Option<&ParsedIngress>) -> Vec<Diagnostic> {
        let admits = |host: &str, key: &Key| self.draft.table.owners.admits(host, &key.namespace);
        let mut denials = Vec::new();
        for HostRule { name: host, paths } in parsed.rules.hosts.iter().filter(|host| admits(&host.name, &parsed.key)) {
            let rivals: Vec<_> = (self.members.dependents(host))
                .filter(|key| **key != parsed.key && admits(host, key) && !self.is_leaving(key))
                .filter_map(|key| self.ingresses.get(key)?.live.as_ref())
                .filter(|rival| !rival.is_refused())
                .collect();
            for path in paths {
                let is_new = before.is_none_or(|before| !has_same_path(before, parsed, host, path));
                if is_new && let Some(owner) = rivals.iter().find(|rival| has_same_path(rival, parsed, host, path)) {
                    let cause = format!(
                        "host {host:?} and path {:?} are already defined in Ingress {}",
                        path.path, owner.key
                    );
                    let fix = "use another host or path";
                    denials.push(
                        Diagnostic::new(Severity::Refuses, Code::LostToOlder, path.field(), cause, fix)
                            .about(owner.object()),
                    );
                }
            }
        }
        denials
    }
}
