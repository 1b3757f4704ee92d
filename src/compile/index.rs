//! Which Ingresses depend on what.

use std::collections::BTreeMap;

use super::Key;

/// Each list is sorted. Most have one key, for which a set would take ten times the room.
pub struct Index<T>(BTreeMap<T, Vec<Key>>);

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Clone> Index<T> {
    pub fn add(&mut self, needed: T, dependent: &Key) {
        let dependents = self.0.entry(needed).or_insert_with(|| Vec::with_capacity(1));
        if let Err(at) = dependents.binary_search(dependent) {
            dependents.insert(at, dependent.clone());
        }
    }

    pub fn remove(&mut self, needed: &T, dependent: &Key) {
        let Some(dependents) = self.0.get_mut(needed) else { return };
        if let Ok(at) = dependents.binary_search(dependent) {
            dependents.remove(at);
        }
        if dependents.is_empty() {
            self.0.remove(needed);
        }
    }

    pub fn dependents(&self, needed: &T) -> impl Iterator<Item = &Key> + use<'_, T> {
        self.0.get(needed).into_iter().flatten()
    }

    pub fn contains(&self, needed: &T) -> bool {
        self.0.contains_key(needed)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.keys()
    }

    pub fn from(&self, first: T) -> impl Iterator<Item = &T> {
        self.0.range(first..).map(|(needed, _)| needed)
    }
}
