//! A map whose clones share all that did not change, so that publishing one host does not copy the rest.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;

const SHARDS: usize = 128;

#[derive(Clone)]
pub struct Sharded<V> {
    shards: Vec<Arc<HashMap<Arc<str>, V>>>,
    len: usize,
}

fn shard_of(key: &str) -> usize {
    FixedState::default().hash_one(key) as usize % SHARDS
}

impl<V: Clone> Sharded<V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        if self.len == 0 { None } else { self.shards[shard_of(key)].get(key) }
    }

    pub fn insert(&mut self, key: Arc<str>, value: V) {
        let shard = Arc::make_mut(&mut self.shards[shard_of(&key)]);
        self.len += usize::from(shard.insert(key, value).is_none());
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        self.get(key)?;
        self.len -= 1;
        Arc::make_mut(&mut self.shards[shard_of(key)]).remove(key)
    }
}

impl<V> Sharded<V> {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &V)> {
        self.shards.iter().flat_map(|shard| shard.iter())
    }
}

impl<V> Default for Sharded<V> {
    fn default() -> Self {
        Self { shards: (0..SHARDS).map(|_| Arc::default()).collect(), len: 0 }
    }
}

impl<V: fmt::Debug> fmt::Debug for Sharded<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().collect::<std::collections::BTreeMap<_, _>>().fmt(f)
    }
}
