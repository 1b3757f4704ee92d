//! Compiling backends. Pod churn comes only this far.

use std::sync::Arc;

use super::state::Compiler;
use super::state::services::BackendProblem;
use crate::base::attached::Attached;
use crate::base::key::Key;
use crate::ingress::hosts::canaries;
use crate::model::backend::{Backend, BackendKey, Endpoints, Scope};
use crate::model::balancing::{Balancing, Canary};
use crate::settings::Settings;
use crate::settings::table::balancing::{LOAD_BALANCE, SERVICE_UPSTREAM};
use crate::settings::table::upstream::DISABLE_SVC_EXTERNAL_NAME;

impl Compiler {
    /// Dirties every backend of the Service.
    pub(super) fn touch_service(&mut self, service: &Key) {
        let keys = Vec::from_iter(self.backends_of_service(service).cloned());
        self.dirty.backends.extend(keys);
    }

    pub(super) fn backends_of_service<'a>(&'a self, service: &'a Key) -> impl Iterator<Item = &'a BackendKey> {
        self.backend_users
            .from(BackendKey::first_of(service))
            .take_while(move |key| key.service == *service)
    }

    pub(super) fn compile_backends(&mut self, settings: Settings<'_>) {
        for key in std::mem::take(&mut self.dirty.backends) {
            if self.backend_users.contains(&key) {
                self.compile_backend(key, settings);
            } else {
                self.remove_backend(key);
            }
        }
    }

    fn remove_backend(&mut self, key: BackendKey) {
        self.backend_problems.remove(&key);
        if self.draft.backends.remove(&key).is_some() {
            self.changed.backends.insert(key);
        }
    }

    fn compile_backend(&mut self, key: BackendKey, settings: Settings<'_>) {
        let (balancing, cluster_ip) = self.balancing_of(&key).unwrap_or_default();
        let found = self.endpoints(&key, settings, cluster_ip);
        self.track_availability(&key, &found);
        let backend = Backend {
            key: key.clone(),
            upstream_name: key.upstream_name(),
            endpoints: found.unwrap_or_default(),
            balancing,
            affinity: match self.balancing_by_policies(&key) {
                Some(asked) => asked.affinity.clone(),
                None => self.balancing_users.affinity(&key),
            },
            canary: self.canary_of(&key).map(Box::new),
            salt: self
                .services
                .get(&key.service)
                .map(|service| service.uid.clone())
                .unwrap_or_default(),
            balancer: Attached::default(),
        };
        // An unchanged backend keeps its place in the rotation.
        if self.draft.backends.get(&key).is_none_or(|before| **before != backend) {
            self.draft.backends.insert(key.clone(), Arc::new(backend));
            self.changed.backends.insert(key);
        }
    }

    /// How a backend is balanced, and whether its requests go to the Service's own address.
    fn balancing_of(&self, key: &BackendKey) -> Option<(Balancing, bool)> {
        if let Some(asked) = self.balancing_by_policies(key) {
            return Some((asked.balancing.clone(), asked.cluster_ip));
        }
        if key.scope == Scope::Gateway {
            let settings = self.settings_of_route_backend(key)?;
            let balancing = if settings.value(&LOAD_BALANCE) == "ewma" {
                Balancing::Ewma
            } else {
                Balancing::default()
            };
            return Some((balancing, settings.value(&SERVICE_UPSTREAM)));
        }
        let oldest = self.balancing_users.oldest(key)?;
        Some((oldest.backend.balancing.clone(), oldest.backend.cluster_ip))
    }

    /// Stores the backend's problem. Its users' reports are dirtied if that has changed, or whether it has endpoints.
    fn track_availability(&mut self, key: &BackendKey, found: &Result<Endpoints, BackendProblem>) {
        let problem = found.as_ref().err().copied();
        let problem_before = match problem {
            Some(problem) => self.backend_problems.insert(key.clone(), problem),
            None => self.backend_problems.remove(key),
        };
        let is_empty = found.as_ref().map_or(true, Endpoints::is_empty);
        let was_empty = self.draft.backends.get(key).map(|backend| backend.endpoints.is_empty());
        if problem_before != problem || was_empty != Some(is_empty) {
            self.dirty.reports.extend(self.backend_users.dependents(key).cloned());
        }
    }

    fn canary_of(&self, key: &BackendKey) -> Option<Canary> {
        let candidates = self.links.canaries.get(key)?.iter().filter_map(|(_, pairing)| {
            let parsed = self.ingresses.get(&pairing.ingress)?.live.as_deref()?;
            Some((pairing, parsed))
        });
        canaries::choose(key, candidates, |parsed| self.precedence_of(parsed))
    }

    /// Finds the endpoints of a backend. With `cluster_ip`, the Service's own address is the only one.
    pub(super) fn endpoints(
        &self,
        key: &BackendKey,
        settings: Settings<'_>,
        cluster_ip: bool,
    ) -> Result<Endpoints, BackendProblem> {
        let service = self.services.get(&key.service).ok_or(BackendProblem::NoService)?;
        if let Some(host) = &service.external_name {
            if settings.value(&DISABLE_SVC_EXTERNAL_NAME) {
                return Err(BackendProblem::ExternalNameForbidden);
            }
            let port = service.external_port(key).ok_or(BackendProblem::NoPort)?;
            return Ok(Endpoints::External {
                host: host.to_string(),
                port,
            });
        }
        let port = service.port(key).ok_or(BackendProblem::NoPort)?;
        if cluster_ip && let Some(address) = service.cluster_ip {
            return Ok(Endpoints::Pods {
                ready: vec![(address, port.port).into()],
                draining: Vec::new(),
            });
        }
        if self.services.has_only_names(&key.service) {
            return Err(BackendProblem::OnlyNames);
        }
        Ok(self.services.pods(&key.service, port, &self.options.locality))
    }
}
