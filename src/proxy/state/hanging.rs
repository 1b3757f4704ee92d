//! The endpoints whose connects hang while others of their backend answer. All workers pass them over.

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::model::backend::BackendKey;

/// The most endpoints in a set. Each has a task that probes it, and often a descriptor.
const MAX_TOTAL: usize = 1024;
const MAX_PER_BACKEND: usize = 128;

/// A set of endpoints. They are kept by backend, so that what one tenant does to an address has no bearing on another's
/// use of it.
#[derive(Default)]
pub struct EndpointSet {
    endpoints: RwLock<HashMap<BackendKey, Vec<SocketAddr>>>,
    /// Spares requests the lock while all is well.
    count: AtomicUsize,
}

impl EndpointSet {
    /// Adds an endpoint. `false` if it is known already, or there is no room.
    pub fn add(&self, backend: &BackendKey, endpoint: SocketAddr) -> bool {
        let mut all = self.endpoints.write();
        let fits = |known: &Vec<_>| known.len() < MAX_PER_BACKEND && !known.contains(&endpoint);
        if self.count.load(Relaxed) >= MAX_TOTAL || !all.get(backend).is_none_or(fits) {
            return false;
        }
        all.entry(backend.clone()).or_default().push(endpoint);
        self.count.fetch_add(1, Relaxed);
        true
    }

    pub fn contains(&self, backend: &BackendKey, endpoint: SocketAddr) -> bool {
        self.endpoints
            .read()
            .get(backend)
            .is_some_and(|known| known.contains(&endpoint))
    }

    pub fn remove(&self, backend: &BackendKey, endpoint: SocketAddr) {
        let mut all = self.endpoints.write();
        let Some(known) = all.get_mut(backend) else { return };
        self.count
            .fetch_sub(known.extract_if(.., |each| *each == endpoint).count(), Relaxed);
        if known.is_empty() {
            all.remove(backend);
        }
    }

    /// Calls `choose` with the endpoints to avoid: those that were tried, and those in this set unless no other is
    /// left.
    pub fn pass_over<T>(
        &self,
        backend: &BackendKey,
        tried: &[SocketAddr],
        choose: impl Fn(&[SocketAddr]) -> Option<T>,
    ) -> Option<T> {
        if self.count.load(Relaxed) == 0 {
            return choose(tried);
        }
        let avoided = self
            .endpoints
            .read()
            .get(backend)
            .map(|hanging| [hanging, tried].concat());
        avoided.and_then(|avoided| choose(&avoided)).or_else(|| choose(tried))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::key::Key;

    #[test]
    fn one_backend_can_neither_fill_the_table_nor_speak_for_another() {
        let (hanging, address) = (EndpointSet::default(), |port| SocketAddr::from(([192, 0, 2, 1], port)));
        let [greedy, other] = ["greedy", "other"].map(|name| BackendKey::first_of(&Key::new(name, "web")));
        let avoided = |backend| hanging.pass_over(backend, &[], |avoided| Some(avoided.len()));
        assert_eq!(
            (0..2000).filter(|port| hanging.add(&greedy, address(*port))).count(),
            MAX_PER_BACKEND
        );
        assert_eq!(avoided(&other), Some(0));
        assert!(hanging.add(&other, address(0)) && !hanging.add(&other, address(0)));
        hanging.remove(&greedy, address(0));
        assert_eq!(
            [avoided(&greedy), avoided(&other)],
            [Some(MAX_PER_BACKEND - 1), Some(1)]
        );
    }
}
