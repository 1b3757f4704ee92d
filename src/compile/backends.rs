//! Compiling backends. Pod churn comes only this far.

use std::sync::Arc;

use super::{Compiler, Diagnostic, Key};
use crate::model::attached::Attached;
use crate::model::backend::{Backend, BackendKey, Endpoints};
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
            let found = self.endpoints(&key, settings);
            let problem_before = match &found {
                Ok(_) => self.backend_problems.remove(&key),
                Err(problem) => self.backend_problems.insert(key.clone(), problem.clone()),
            };
            let endpoints = found.clone().unwrap_or_default();
            let was_empty = held.as_ref().map(|backend| backend.endpoints.is_empty());
            if problem_before != found.err() || was_empty != Some(endpoints.is_empty()) {
                self.dirty.reports.extend(self.backend_users.dependents(&key).cloned());
            }
            if held.is_none_or(|backend| backend.endpoints != endpoints) {
                let upstream_name = key.upstream_name();
                let backend = Backend { key: key.clone(), upstream_name, endpoints, balancer: Attached::default() };
                self.draft.backends.insert(key.id().clone(), Arc::new(backend));
                self.changed.backends.insert(key);
            }
        }
    }

    pub(super) fn endpoints(&self, key: &BackendKey, settings: Settings<'_>) -> Result<Endpoints, Diagnostic> {
        let name = key.service();
        let problem = |cause: &str, fix: &str| {
            Diagnostic::warning("backend", format!("Service {name} {cause}"), fix).about_reference()
        };
        let no_port =
            || problem(&format!("has no TCP port {}", key.port().unwrap_or("at all")), "name one of its ports");
        let service = self.services.get(&name).ok_or_else(|| problem("does not exist", "create it"))?;
        let Some(host) = &service.external_name else {
            let port = service.port(key.port()).ok_or_else(no_port)?;
            return Ok(self.services.pods(&name, port, self.options.zone.as_ref()));
        };
        if settings.value(&DISABLE_SVC_EXTERNAL_NAME) {
            return Err(problem(
                "is an ExternalName, which disableSvcExternalName forbids",
                "use a Service with endpoints",
            ));
        }
        Ok(Endpoints::External { host: host.clone(), port: service.external_port(key.port()).ok_or_else(no_port)? })
    }
}
