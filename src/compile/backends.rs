//! Compiling backends. Pod churn comes only this far.

use std::sync::Arc;

use super::{Compiler, Diagnostic, Key};
use crate::model::attached::Attached;
use crate::model::backend::{Backend, BackendKey, Endpoints};
use crate::model::balancing::Canary;
use crate::model::streams::Transport;
use crate::settings::Settings;
use crate::settings::table::upstream::DISABLE_SVC_EXTERNAL_NAME;

impl Compiler {
    pub(super) fn touch_service(&mut self, service: &Key) {
        let keys = self.backend_users.from(BackendKey::new(service, "")).take_while(|key| key.service() == *service);
        self.dirty.backends.extend(keys.cloned());
    }

    pub(super) fn compile_backends(&mut self, settings: Settings<'_>) {
        for key in std::mem::take(&mut self.dirty.backends) {
            let held = self.draft.backends.get(key.id()).cloned();
            if !self.backend_users.contains(&key) {
                self.backend_problems.remove(&key);
                self.changed.backends.extend(self.draft.backends.remove(key.id()).map(|_| key));
                continue;
            }
            let oldest = self.seniority.oldest(&key);
            let cluster_ip = oldest.as_ref().is_some_and(|oldest| oldest.backend.cluster_ip);
            let found = self.endpoints(&key, settings, cluster_ip);
            let problem_before = match &found {
                Ok(_) => self.backend_problems.remove(&key),
                Err(problem) => self.backend_problems.insert(key.clone(), problem.clone()),
            };
            let endpoints = found.clone().unwrap_or_default();
            let was_empty = held.as_ref().map(|backend| backend.endpoints.is_empty());
            if problem_before != found.err() || was_empty != Some(endpoints.is_empty()) {
                self.dirty.reports.extend(self.backend_users.dependents(&key).cloned());
            }
            let backend = Backend {
                key: key.clone(),
                upstream_name: key.upstream_name(),
                endpoints,
                balancing: oldest.map(|oldest| oldest.backend.balancing.clone()).unwrap_or_default(),
                affinity: self.seniority.affinity(&key),
                canary: self.canary_of(&key),
                salt: self.services.get(&key.service()).map(|service| service.uid.clone()).unwrap_or_default(),
                balancer: Attached::default(),
            };
            // An unchanged backend keeps its place in the rotation.
            if held.is_none_or(|held| held.endpoints != backend.endpoints || policy(&held) != policy(&backend)) {
                self.draft.backends.insert(key.id().clone(), Arc::new(backend));
                self.changed.backends.insert(key);
            }
        }
    }

    fn canary_of(&self, key: &BackendKey) -> Option<Canary> {
        let pairings = self.links.canaries.get(key)?.iter().map(|(_, pairing)| pairing);
        let with_readings =
            pairings.filter_map(|pairing| Some((pairing, self.ingresses.get(&pairing.ingress)?.live.as_ref()?)));
        let (pairing, reading) = with_readings.min_by_key(|(_, reading)| reading.age())?;
        Some(Canary { backend: pairing.canary.clone(), rule: reading.backend.canary.clone()? })
    }

    pub(super) fn endpoints(
        &self,
        key: &BackendKey,
        settings: Settings<'_>,
        cluster_ip: bool,
    ) -> Result<Endpoints, Diagnostic> {
        let name = key.service();
        let problem = |cause: &str, fix: &str| {
            Diagnostic::warning("backend", format!("Service {name} {cause}"), fix).about_reference()
        };
        let transport = key.transport().unwrap_or(Transport::Tcp).as_str();
        let no_port =
            || problem(&format!("has no {transport} port {}", key.port().unwrap_or("at all")), "name one of its ports");
        let service = self.services.get(&name).ok_or_else(|| problem("does not exist", "create it"))?;
        let Some(host) = &service.external_name else {
            let port = service.port(key).ok_or_else(no_port)?;
            if let Some(address) = service.cluster_ip.filter(|_| cluster_ip) {
                return Ok(Endpoints::Pods { ready: vec![(address, port.port).into()], draining: Vec::new() });
            }
            return Ok(self.services.pods(&name, port, self.options.zone.as_ref()));
        };
        if settings.value(&DISABLE_SVC_EXTERNAL_NAME) {
            return Err(problem(
                "is an ExternalName, which disableSvcExternalName forbids",
                "use a Service with endpoints",
            ));
        }
        Ok(Endpoints::External { host: host.clone(), port: service.external_port(key).ok_or_else(no_port)? })
    }
}

/// Patterns cannot be compared, but their printed forms can.
fn policy(backend: &Backend) -> String {
    format!("{:?}", (&backend.balancing, &backend.affinity, &backend.canary, &backend.salt))
}
