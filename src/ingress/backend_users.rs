//! Whose annotations count on each backend. Thousands of Ingresses may share one, so no change looks at them all.

use std::cmp::Ordering;
use std::sync::Arc;

use super::parsed::ParsedIngress;
use crate::base::index::Index;
use crate::model::backend::BackendKey;
use crate::model::balancing::Affinity;

/// The Ingresses that use each backend, by age.
#[derive(Default)]
pub struct BackendUsers {
    users: Index<BackendKey, ByAge>,
    with_affinity: Index<BackendKey, ByAge>,
}

impl BackendUsers {
    /// Adds a user of a backend. A default backend, which has no port, is left out: nobody's annotations balance it.
    pub fn add(&mut self, backend: &BackendKey, user: &Arc<ParsedIngress>) {
        if backend.port.is_some() {
            self.users.add(backend.clone(), &ByAge(user.clone()));
            if user.backend.affinity.is_some() && !user.is_canary() {
                self.with_affinity.add(backend.clone(), &ByAge(user.clone()));
            }
        }
    }

    pub fn remove(&mut self, backend: &BackendKey, user: &Arc<ParsedIngress>) {
        for index in [&mut self.users, &mut self.with_affinity] {
            index.remove(backend, &ByAge(user.clone()));
        }
    }

    /// The oldest user, whose annotations decide how the backend is balanced.
    pub fn oldest(&self, backend: &BackendKey) -> Option<Arc<ParsedIngress>> {
        self.users.dependents(backend).next().map(|oldest| oldest.0.clone())
    }

    /// The affinity of the newest user that has one, since ingress-nginx overwrites the cookie's settings with each.
    pub fn affinity(&self, backend: &BackendKey) -> Option<Arc<Affinity>> {
        self.with_affinity
            .dependents(backend)
            .next_back()?
            .0
            .backend
            .affinity
            .clone()
    }
}

/// Orders Ingresses from the oldest to the newest.
#[derive(Clone)]
struct ByAge(Arc<ParsedIngress>);

impl Ord for ByAge {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.age().cmp(&other.0.age())
    }
}

impl PartialOrd for ByAge {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByAge {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByAge {}
