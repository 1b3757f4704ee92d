//! Whose annotations count on each backend. Thousands of Ingresses may share one, so no change looks at them all.

use std::cmp::Ordering;
use std::sync::Arc;

use super::index::Index;
use crate::ingress::Reading;
use crate::model::backend::BackendKey;
use crate::model::balancing::Affinity;

#[derive(Default)]
pub struct Seniority {
    users: Index<BackendKey, ByAge>,
    with_affinity: Index<BackendKey, ByAge>,
}

impl Seniority {
    /// A default backend is balanced by nobody's annotations.
    pub fn add(&mut self, backend: &BackendKey, user: &Arc<Reading>) {
        if backend.port().is_some() {
            self.users.add(backend.clone(), &ByAge(user.clone()));
            if user.backend.affinity.is_some() && !user.is_canary() {
                self.with_affinity.add(backend.clone(), &ByAge(user.clone()));
            }
        }
    }

    pub fn remove(&mut self, backend: &BackendKey, user: &Arc<Reading>) {
        for index in [&mut self.users, &mut self.with_affinity] {
            index.remove(backend, &ByAge(user.clone()));
        }
    }

    pub fn oldest(&self, backend: &BackendKey) -> Option<Arc<Reading>> {
        self.users.dependents(backend).next().map(|oldest| oldest.0.clone())
    }

    /// ingress-nginx overwrites the cookie's settings with each Ingress that has affinity.
    pub fn affinity(&self, backend: &BackendKey) -> Option<Arc<Affinity>> {
        self.with_affinity.dependents(backend).next_back()?.0.backend.affinity.clone()
    }
}

#[derive(Clone)]
struct ByAge(Arc<Reading>);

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
