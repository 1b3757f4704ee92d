//! Which Secrets and ConfigMaps exist, so that the webhook can warn of a missing one without a fetch.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;

use super::Reference;

/// Of one kind. It holds a hash for each name, since most are never referenced.
#[derive(Default)]
pub struct Census {
    hasher: RandomState,
    names: Mutex<Names>,
}

#[derive(Default)]
struct Names {
    /// `None` until a list has been whole.
    listed: Option<HashSet<u64>>,
    listing: Option<HashSet<u64>>,
}

impl Census {
    pub fn begin_list(&self) {
        self.names.lock().listing = Some(HashSet::new());
    }

    pub fn end_list(&self) {
        let mut names = self.names.lock();
        names.listed = names.listing.take();
    }

    pub fn set(&self, reference: &Reference, exists: bool) {
        let Names { listed, listing } = &mut *self.names.lock();
        let hash = self.hasher.hash_one(reference);
        if let Some(names) = listing.as_mut().or(listed.as_mut()) {
            if exists {
                names.insert(hash)
            } else {
                names.remove(&hash)
            };
        }
    }

    pub(super) fn lacks(&self, reference: &Reference) -> bool {
        self.names.lock().listed.as_ref().is_some_and(|names| !names.contains(&self.hasher.hash_one(reference)))
    }
}
