//! What the compiler shows the readers of Gateway API.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::compile::state::Compiler;
use crate::compile::state::gateways::within;
use crate::compile::state::services::BackendProblem;
use crate::gateway::api::policies::GrantSpec;
use crate::gateway::cluster::{Cluster, ServicePort};
use crate::gateway::policy::parsed::{Policy, too_many};
use crate::gateway::standing::Fault;
use crate::model::backend::BackendKey;
use crate::model::tls::UpstreamTls;
use crate::references::Resolver;

impl Cluster for Compiler {
    fn resolver(&self) -> &dyn Resolver {
        &self.reference_cache
    }

    fn service_port(&self, backend: &BackendKey, field: &str) -> Result<ServicePort<'_>, Fault> {
        let not_found =
            |problem: BackendProblem| Fault::of("BackendNotFound", problem.diagnostic(backend, field.into()));
        let service = self
            .services
            .get(&backend.service)
            .ok_or_else(|| not_found(BackendProblem::NoService))?;
        // Such a name could lead into a namespace that has granted nothing.
        if service.external_name.is_some() {
            let cause = format!(
                "Service {} is an ExternalName, which a route may not use",
                backend.service
            );
            return Err(Fault::new(
                "InvalidKind",
                Code::RefUnusable,
                field,
                cause,
                "use a Service with endpoints",
            ));
        }
        let port = service.port(backend).ok_or_else(|| not_found(BackendProblem::NoPort))?;
        Ok(ServicePort {
            name: &port.name,
            app_protocol: port.app_protocol.as_deref(),
        })
    }

    fn backend_tls(&self, service: &Key, port_name: &str) -> Option<(&Key, Option<&Arc<UpstreamTls>>)> {
        let key = self
            .policy_for(service, Some(port_name))
            .or_else(|| self.policy_for(service, None))?;
        Some((key, self.gateway_api.policies.get(key)?.read.tls.as_ref()))
    }

    fn route_policy(&self, key: &Key) -> Option<&Arc<Policy>> {
        self.gateway_api.route_policies.get(key)?.read.policy.as_ref()
    }

    fn policies_on(&self, target: &ObjectRef, section: Option<&str>) -> Vec<Arc<Policy>> {
        if let Some(key) = self.excess_policy_on(target) {
            return vec![Arc::new(Policy::broken(key, too_many(target, "spec.targetRefs")))];
        }
        let newest_first = self.oldest_policies_on(target, section).into_iter().rev();
        newest_first.filter_map(|key| self.route_policy(key)).cloned().collect()
    }

    fn grants_in<'a>(&'a self, namespace: &'a str) -> Box<dyn Iterator<Item = &'a GrantSpec> + 'a> {
        Box::new(within(&self.gateway_api.grants, namespace).map(|(_, grant)| grant))
    }

    fn labels_of(&self, namespace: &str) -> BTreeMap<String, String> {
        self.gateway_api
            .namespace_labels
            .get(namespace)
            .cloned()
            .unwrap_or_default()
    }
}
