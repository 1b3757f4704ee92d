//! Reading BackendTLSPolicies, and which one holds for a Service.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile::state::Compiler;
use crate::gateway::api::references::Ref;
use crate::gateway::backend_tls;
use crate::gateway::certificates::Fetcher;
use crate::gateway::standing::{Fault, Standing};

impl Compiler {
    pub(in crate::compile) fn compile_policies(&mut self) {
        for key in take(&mut self.dirty.gateway_api.policies) {
            let Some(entry) = self.gateway_api.policies.get(&key) else {
                continue;
            };
            let object = ObjectRef::new(Kind::BackendTLSPolicy, &key);
            let mut fetcher = Fetcher::new(self);
            let read = backend_tls::read(&object, &entry.object, &mut fetcher);
            let Fetcher {
                mut references,
                is_waiting,
                ..
            } = fetcher;
            let Some(entry) = self.gateway_api.policies.get_mut(&key) else {
                continue;
            };
            if is_waiting {
                references.extend(entry.references.iter().cloned());
            } else {
                entry.read = read;
            }
            let before = replace(&mut entry.references, references);
            self.reference_cache.replace_needs(&object, &before, &entry.references);
            for service in self.targets_of_policy(&key) {
                self.gateway_api.policies_of_service.add(service.clone(), &key);
                self.touch_gateway_users_of(&service);
            }
            self.dirty.reports.insert(object);
        }
    }

    /// Dirties the routes that use a Service, and the reports of its policies.
    pub(in crate::compile) fn touch_gateway_users_of(&mut self, service: &Key) {
        let routes = Vec::from_iter(self.routes_using(service).cloned());
        self.dirty.gateway_api.routes.extend(routes);
        self.touch_policy_reports(service);
    }

    pub(super) fn touch_policy_reports(&mut self, service: &Key) {
        let policies = self.gateway_api.policies_of_service.dependents(service);
        self.dirty
            .reports
            .extend(policies.map(|key| ObjectRef::new(Kind::BackendTLSPolicy, key)));
    }

    fn routes_using<'a>(&'a self, service: &'a Key) -> impl Iterator<Item = &'a ObjectRef> {
        let users = self
            .backends_of_service(service)
            .flat_map(|key| self.backend_users.dependents(key));
        users.filter(|user| self.gateway_api.routes.contains_key(user))
    }

    /// The references of a policy to Services, each with its place in the list.
    fn service_targets(&self, policy: &Key) -> impl Iterator<Item = (usize, &Ref)> {
        let all = self
            .gateway_api
            .policies
            .get(policy)
            .into_iter()
            .flat_map(|entry| &entry.object.spec.target_refs);
        all.enumerate()
            .filter(|(_, target)| target.is_core(Kind::Service, Kind::Service))
    }

    pub(super) fn targets_of_policy(&self, policy: &Key) -> Vec<Key> {
        self.service_targets(policy)
            .map(|(_, target)| Key::new(&policy.namespace, &target.name))
            .collect()
    }

    /// The oldest policy for one port of a Service, or for the whole of it.
    pub(super) fn policy_for(&self, service: &Key, section: Option<&str>) -> Option<&Key> {
        let has_target = |policy: &&Key| {
            self.service_targets(policy)
                .any(|(_, each)| each.name == service.name && each.section_name.as_deref() == section)
        };
        let candidates = self
            .gateway_api
            .policies_of_service
            .dependents(service)
            .filter(has_target);
        candidates.min_by_key(|policy| {
            self.gateway_api
                .policies
                .get(policy)
                .map(|entry| entry.object.created())
        })
    }

    /// The Gateways with a route to one of the policy's Services.
    pub(super) fn ancestors_of_policy(&self, policy: &Key) -> BTreeSet<&Key> {
        let mut gateways = BTreeSet::new();
        for service in self.targets_of_policy(policy) {
            let routes = self
                .routes_using(&service)
                .filter_map(|route| self.gateway_api.routes.get(route));
            let bindings = routes
                .flat_map(|entry| &entry.read.bindings)
                .filter(|each| each.attachments.is_ok());
            gateways
                .extend(bindings.filter_map(|each| Some(self.gateway_api.gateways.get_key_value(&*each.gateway)?.0)));
        }
        gateways
    }

    /// Adds to what reading a policy has found: it is refused if it holds for none of its targets.
    pub(super) fn standing_of_policy(&self, policy: &Key, mut standing: Standing) -> Standing {
        let faults = Vec::from_iter(
            self.service_targets(policy)
                .filter_map(|(index, target)| self.target_fault(policy, index, target)),
        );
        let holds_nowhere = faults.len() == self.service_targets(policy).count();
        for fault in faults {
            if holds_nowhere && standing.refusal.is_none() {
                standing.refuse(fault);
            } else {
                standing.warn_of(fault);
            }
        }
        standing
    }

    fn target_fault(&self, policy: &Key, index: usize, target: &Ref) -> Option<Fault> {
        let (service, section) = (
            Key::new(&policy.namespace, &target.name),
            target.section_name.as_deref(),
        );
        let field = format!("spec.targetRefs[{index}]");
        if self
            .services
            .get(&service)
            .is_none_or(|found| section.is_some_and(|name| !found.has_port_named(name)))
        {
            let cause = format!("Service {service} does not exist, or has no port of that name");
            let mut fault = Fault::new("TargetNotFound", Code::RefNotFound, &field, cause, "correct it");
            fault.diagnostic.about = Some(ObjectRef::new(Kind::Service, &service));
            return Some(fault);
        }
        let older = self.policy_for(&service, section).filter(|winner| *winner != policy)?;
        let cause = format!("the older BackendTLSPolicy {older} has the same target");
        Some(Fault::new("Conflicted", Code::LostToOlder, &field, cause, "remove one"))
    }
}
