//! A map whose clones share all that did not change, so that publishing one host does not copy the rest.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;

const SHARDS: usize = 128;

/// A hash map in shards, each of which is copied when a clone first writes to it. The keys are names by default.
#[derive(Clone)]
pub struct Sharded<V, K = Arc<str>> {
    shards: Vec<Arc<HashMap<K, V>>>,
    len: usize,
}

fn shard_of(key: &(impl Hash + ?Sized)) -> usize {
    FixedState::default().hash_one(key) as usize % SHARDS
}

impl<V: Clone, K: Clone + Eq + Hash> Sharded<V, K> {
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        if self.len == 0 {
            None
        } else {
            self.shards[shard_of(key)].get(key)
        }
    }

    pub fn insert(&mut self, key: K, value: V) {
        // Every port of a Gateway has maps that stay empty, so the shards are made only now.
        if self.shards.is_empty() {
            self.shards.resize(SHARDS, Arc::default());
        }
        let shard = Arc::make_mut(&mut self.shards[shard_of(&key)]);
        if shard.insert(key, value).is_none() {
            self.len += 1;
        }
    }

    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        // Looking first spares a shard that lacks the key from being copied.
        self.get(key)?;
        self.len -= 1;
        Arc::make_mut(&mut self.shards[shard_of(key)]).remove(key)
    }
}

impl<V, K> Sharded<V, K> {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The entries, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.shards.iter().flat_map(|shard| shard.iter())
    }
}

impl<V, K> Default for Sharded<V, K> {
    fn default() -> Self {
        Self {
            shards: Vec::new(),
            len: 0,
        }
    }
}

impl<V: fmt::Debug, K: fmt::Debug + Ord> fmt::Debug for Sharded<V, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().collect::<std::collections::BTreeMap<_, _>>().fmt(f)
    }
}
