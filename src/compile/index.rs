//! Which Ingresses depend on what.

use std::collections::{BTreeMap, BTreeSet};

use super::Key;

pub struct Index<T>(BTreeMap<T, BTreeSet<Key>>);

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Clone> Index<T> {
    pub fn add(&mut self, needed: T, dependent: &Key) {
        self.0.entry(needed).or_default().insert(dependent.clone());
    }

    pub fn remove(&mut self, needed: &T, dependent: &Key) {
        if self.0.get_mut(needed).is_some_and(|dependents| dependents.remove(dependent) && dependents.is_empty()) {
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
