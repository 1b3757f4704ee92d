//! Storing and reading RoutePolicies, finding what each is attached to, and saying so.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::sync::Arc;

use super::intake::store;
use super::reports::GatewayReport;
use crate::base::diagnostic::{Code, Severity};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile::state::Compiler;
use crate::compile::state::gateways::PolicyInUse;
use crate::config::controller::ControllerConfig;
use crate::gateway::api::RoutePolicy;
use crate::gateway::api::references::Ref;
use crate::gateway::api::status::Status;
use crate::gateway::cluster::Cluster;
use crate::gateway::policy::parsed::{MAX_POLICIES, Policy, too_many};
use crate::gateway::policy::reading::{self, Reading};
use crate::gateway::standing::{Fault, Standing};
use crate::gateway::status;
use crate::settings::policy::in_own_words;

/// How a policy fares under one ancestor: for each way in which it is attached there, what is wrong with that.
type Attachments = Vec<Option<Fault>>;

impl Compiler {
    pub(in crate::compile) fn set_route_policy(&mut self, key: Key, policy: Option<RoutePolicy>) {
        let object = ObjectRef::new(Kind::RoutePolicy, &key);
        self.dirty.reports.insert(object.clone());
        let before = self.gateway_api.route_policies.get(&key);
        if before
            .zip(policy.as_ref())
            .is_none_or(|(before, now)| !before.object.means_the_same_as(&now.0))
        {
            self.touch_users_of_policy(&key);
            for target in self.targets_of_route_policy(&key) {
                self.gateway_api.policies_of_target.remove(&target, &key);
            }
        }
        let Some(policy) = policy else {
            let references = self
                .gateway_api
                .route_policies
                .remove(&key)
                .map(|entry| entry.references);
            self.reference_cache
                .replace_needs(&object, &references.unwrap_or_default(), &[]);
            self.gateway_api.policies_on_trial.remove(&key);
            return;
        };
        if store(&mut self.gateway_api.route_policies, &key, &policy.0) {
            for target in self.targets_of_route_policy(&key) {
                self.gateway_api.policies_of_target.add(target, &key);
            }
            self.dirty.gateway_api.route_policies.insert(key);
        }
    }

    pub(in crate::compile) fn compile_route_policies(&mut self, controller: &ControllerConfig) {
        for key in take(&mut self.dirty.gateway_api.route_policies) {
            let Some(entry) = self.gateway_api.route_policies.get(&key) else {
                continue;
            };
            let reading = self
                .watches(&key.namespace)
                .then(|| reading::read(&key, &entry.object.spec, &controller.profile, self, self.resolver()));
            self.set_read_policy(&key, reading);
            self.touch_users_of_policy(&key);
        }
    }

    fn set_read_policy(&mut self, key: &Key, reading: Option<Reading>) {
        let state = &mut self.gateway_api;
        let Some(entry) = state.route_policies.get_mut(key) else {
            return;
        };
        let on_trial = reading.as_ref().filter(|each| each.is_on_trial);
        match on_trial.and_then(|each| each.policy.firewall_rules.clone()) {
            Some(rules) => state.policies_on_trial.insert(key.clone(), rules),
            None => state.policies_on_trial.remove(key),
        };
        let is_pending = reading.as_ref().is_some_and(|each| each.is_waiting || each.is_on_trial);
        let (mut policy, mut references) = reading
            .map(|each| (Some(Arc::new(each.policy)), each.references))
            .unwrap_or_default();
        // What is being served stays until its successor is whole.
        if is_pending && entry.read.policy.is_some() {
            policy = entry.read.policy.take();
            references.extend(entry.references.iter().cloned());
            references.sort();
            references.dedup();
        }
        entry.read = PolicyInUse { policy, is_pending };
        let (object, before) = (
            ObjectRef::new(Kind::RoutePolicy, key),
            replace(&mut entry.references, references),
        );
        self.reference_cache.replace_needs(&object, &before, &entry.references);
        self.dirty.reports.insert(object);
    }

    fn targets_of_route_policy(&self, key: &Key) -> Vec<ObjectRef> {
        let named = self
            .gateway_api
            .route_policies
            .get(key)
            .into_iter()
            .flat_map(|entry| entry.object.spec.targets());
        named.filter_map(|each| each.policy_target(&key.namespace)).collect()
    }

    /// Dirties the routes under a policy, and the reports of the policies that share a target with it.
    fn touch_users_of_policy(&mut self, key: &Key) {
        let state = &self.gateway_api;
        let mut routes = Vec::from_iter(state.routes_naming.dependents(key).cloned());
        let targets = self.targets_of_route_policy(key);
        for target in &targets {
            match target.kind {
                Kind::Gateway | Kind::ListenerSet => {
                    let sets = state
                        .sets_of_gateway
                        .dependents(&target.key)
                        .filter(|_| target.kind == Kind::Gateway);
                    for parent in sets
                        .map(|set| ObjectRef::new(Kind::ListenerSet, set))
                        .chain([target.clone()])
                    {
                        routes.extend(state.routes_of_parent.dependents(&parent).cloned());
                    }
                }
                _ => routes.push(target.clone()),
            }
        }
        self.dirty.gateway_api.routes.extend(routes);
        for target in &targets {
            // Past the limit, all of them say the same.
            let rivals = self
                .gateway_api
                .policies_of_target
                .dependents(target)
                .take(MAX_POLICIES + 1);
            self.dirty
                .reports
                .extend(rivals.map(|key| ObjectRef::new(Kind::RoutePolicy, key)));
        }
    }

    pub(super) fn touch_reports_of_policies_on(&mut self, target: &ObjectRef) {
        let policies = self.gateway_api.policies_of_target.dependents(target);
        self.dirty
            .reports
            .extend(policies.map(|key| ObjectRef::new(Kind::RoutePolicy, key)));
    }

    /// The first policy past the limit for one target.
    pub(super) fn excess_policy_on(&self, target: &ObjectRef) -> Option<&Key> {
        self.gateway_api.policies_of_target.dependents(target).nth(MAX_POLICIES)
    }

    /// The policies that target a whole object, or else one section of it, by age and then by name.
    pub(super) fn oldest_policies_on(&self, target: &ObjectRef, section: Option<&str>) -> Vec<&Key> {
        let is_it = |named: &Ref| {
            named.section_name.as_deref() == section
                && named.policy_target(&target.key.namespace).as_ref() == Some(target)
        };
        let mut found = Vec::new();
        for key in self.gateway_api.policies_of_target.dependents(target) {
            let entry = self.gateway_api.route_policies.get(key);
            found.extend(
                entry
                    .filter(|each| each.object.spec.targets().iter().any(is_it))
                    .map(|each| (each.object.created(), key)),
            );
        }
        found.sort();
        found.into_iter().map(|(_, key)| key).collect()
    }

    pub(super) fn report_on_route_policy(&self, key: &Key) -> Option<GatewayReport<'_>> {
        let entry = self
            .gateway_api
            .route_policies
            .get(key)
            .filter(|entry| !entry.read.is_pending)?;
        let policy = entry.read.policy.as_ref()?;
        let (controller, generation) = (&self.options.gateways.controller, entry.object.metadata.generation);
        let (mut ancestors, mut diagnostics) = (Vec::new(), Vec::new());
        for (ancestor, attachments) in self.ancestors_of_route_policy(policy, entry.object.spec.targets()) {
            let standing = with_attachments(policy.standing.clone(), attachments);
            ancestors.push(status::of_ancestor(&ancestor, &standing, controller, generation));
            diagnostics.extend(standing.diagnostics().cloned());
        }
        // One that nothing names yet is still worth checking.
        let is_ours =
            !ancestors.is_empty() || policy.standing.refusal.is_some() || entry.object.spec.targets().is_empty();
        diagnostics.extend(policy.standing.diagnostics().filter(|_| is_ours).cloned());
        let status = Status {
            ancestors: Some(ancestors),
            ..Status::default()
        };
        Some(GatewayReport::new(&entry.object, status, diagnostics, is_ours))
    }

    /// Our Gateways that have something under the policy, and each target that does not exist.
    fn ancestors_of_route_policy(&self, policy: &Policy, targets: &[Ref]) -> BTreeMap<ObjectRef, Attachments> {
        let mut all: BTreeMap<ObjectRef, Attachments> = BTreeMap::new();
        for (index, named) in targets.iter().enumerate() {
            let Some(target) = named.policy_target(&policy.key.namespace) else {
                continue;
            };
            let (field, section) = (format!("spec.targetRefs[{index}]"), named.section_name.as_deref());
            let not_found = |code, cause| Fault::new("TargetNotFound", code, &field, cause, "correct it");
            let fault = match self.sections_of(&target) {
                None => {
                    let mut fault = not_found(Code::RefNotFound, format!("{target} does not exist"));
                    fault.diagnostic.about = Some(target.clone());
                    all.entry(target).or_default().push(Some(fault));
                    continue;
                }
                Some(_) if self.excess_policy_on(&target).is_some() => Some(too_many(&target, &field)),
                Some(names) if let Some(name) = section.filter(|name| !names.contains(name)) => Some(not_found(
                    Code::InvalidValue,
                    format!("{target} has no listener or rule named {name:?}"),
                )),
                Some(_) => self.conflict(policy, &target, section, &field),
            };
            for gateway in self.gateways_over(&target) {
                all.entry(gateway).or_default().push(fault.clone());
            }
        }
        for route in self.gateway_api.routes_naming.dependents(&policy.key) {
            for gateway in self.gateways_over(route) {
                all.entry(gateway).or_default().push(None);
            }
        }
        all
    }

    /// The names of a target's listeners or rules, or `None` if it does not exist.
    fn sections_of(&self, target: &ObjectRef) -> Option<Vec<&str>> {
        let state = &self.gateway_api;
        let listeners = match target.kind {
            Kind::Gateway => &state.gateways.get(&target.key)?.object.spec.listeners,
            Kind::ListenerSet => &state.sets.get(&target.key)?.spec.listeners,
            _ => {
                let rules = state.routes.get(target)?.object.spec.rules.iter().flatten();
                return Some(rules.filter_map(|rule| rule.name.as_deref()).collect());
            }
        };
        Some(listeners.iter().map(|each| each.name.as_str()).collect())
    }

    /// Whether an object exists, and has nothing to do with our Gateways.
    pub(in crate::compile) fn is_anothers(&self, target: &ObjectRef) -> bool {
        self.sections_of(target).is_some() && self.gateways_over(target).is_empty()
    }

    fn gateways_over(&self, target: &ObjectRef) -> Vec<ObjectRef> {
        let state = &self.gateway_api;
        let keys = match state.routes.get(target) {
            Some(route) => Vec::from_iter(route.read.bindings.iter().map(|each| &each.gateway)),
            None if matches!(target.kind, Kind::Gateway | Kind::ListenerSet) => {
                Vec::from_iter(state.parent(target).map(|(gateway, _)| &gateway.key))
            }
            None => Vec::new(),
        };
        keys.into_iter().map(|key| ObjectRef::new(Kind::Gateway, key)).collect()
    }

    /// Names the settings that older policies on the same target take from this one. It is a warning if some are left.
    fn conflict(&self, policy: &Policy, target: &ObjectRef, section: Option<&str>, field: &str) -> Option<Fault> {
        let older = self
            .oldest_policies_on(target, section)
            .into_iter()
            .take_while(|key| **key != policy.key);
        let older = Vec::from_iter(older.filter_map(|key| self.route_policy(key)));
        let winner = |key| Some((key, older.iter().find(|each| each.replaces(key))?));
        let lost = Vec::from_iter(policy.keys().filter_map(winner));
        let names = in_own_words(&Vec::from_iter(lost.iter().map(|(key, _)| *key)).join(", "));
        let cause = format!(
            "the older RoutePolicy {} has the same target, and decides {names}",
            lost.first()?.1.key
        );
        let severity = if lost.len() < policy.keys().count() {
            Severity::Warning
        } else {
            Severity::Closes
        };
        Some(Fault::new("Conflicted", Code::LostToOlder, field, cause, "remove that from one").with_severity(severity))
    }
}

/// A policy is not accepted where none of its attachments has any effect.
fn with_attachments(mut standing: Standing, attachments: Attachments) -> Standing {
    let is_void = |each: &Option<Fault>| {
        each.as_ref()
            .is_some_and(|fault| fault.diagnostic.severity != Severity::Warning)
    };
    let holds_nowhere = attachments.iter().all(is_void);
    for fault in attachments.into_iter().flatten() {
        if holds_nowhere && standing.refusal.is_none() {
            standing.refuse(fault);
        } else {
            standing.warn_of(fault);
        }
    }
    standing
}
