//! Turns the steps of a watch into events, so that a new list yields only what changed.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::num::NonZeroU64;

use kube::Resource;
use kube::core::DeserializeGuard;
use tokio::sync::mpsc::UnboundedSender;

use super::watch::{Step, Watch, Watchable};
use crate::base::key::Key;
use crate::compile::Event;
use crate::panics;
use crate::references::key_of;

pub struct Reflector {
    /// A hash of the version of each object.
    versions: HashMap<Key, Option<NonZeroU64>>,
    /// During a list, the objects that it has not shown yet.
    unseen: HashSet<Key>,
    events: UnboundedSender<Vec<Event>>,
    /// Dropped when the first list is complete. It carries a failure that trying again will not mend.
    listing: Option<UnboundedSender<String>>,
}

/// Makes the event for a new version of an object, or for its deletion.
pub trait ToEvent<K>: Fn(Key, Option<K>) -> Event {}

impl<K, F: Fn(Key, Option<K>) -> Event> ToEvent<K> for F {}

impl Reflector {
    pub fn new(events: UnboundedSender<Vec<Event>>, listing: UnboundedSender<String>) -> Self {
        Self {
            versions: HashMap::new(),
            unseen: HashSet::new(),
            events,
            listing: Some(listing),
        }
    }

    pub async fn follow<K: Resource<DynamicType = ()>>(
        mut self,
        mut watch: Watch<DeserializeGuard<K>>,
        to_event: impl ToEvent<K>,
    ) where
        DeserializeGuard<K>: Watchable,
    {
        loop {
            let step = watch.next().await;
            self.take(step, &to_event);
        }
    }

    pub fn take<K: Resource<DynamicType = ()>>(&mut self, step: Step<DeserializeGuard<K>>, to_event: impl ToEvent<K>) {
        match step {
            Step::Listing => self.unseen = self.versions.keys().cloned().collect(),
            Step::Seen(object) => self.see(object, to_event),
            Step::Deleted(object) => self.delete([key_of(&object)], to_event),
            Step::Listed => {
                let gone = std::mem::take(&mut self.unseen);
                self.delete(gone, to_event);
                self.listing = None;
            }
            Step::Unavailable => {
                let all: Vec<_> = self.versions.keys().cloned().collect();
                self.delete(all, to_event);
                self.listing = None;
            }
            Step::Failed(failure) => {
                if let (Some(400), Some(listing)) = (failure.status, &self.listing) {
                    let _ = listing.send(failure.message);
                }
            }
        }
    }

    /// Makes the next list yield every object.
    pub fn forget_versions(&mut self) {
        for version in self.versions.values_mut() {
            *version = None;
        }
    }

    fn see<K: Resource<DynamicType = ()>>(&mut self, object: DeserializeGuard<K>, to_event: impl ToEvent<K>) {
        let (key, version) = (
            key_of(&object),
            NonZeroU64::new(self.versions.hasher().hash_one(&object.meta().resource_version)),
        );
        panics::tripwire("watch", &key);
        self.unseen.remove(&key);
        if self.versions.insert(key.clone(), version) == Some(version) {
            return;
        }
        match object.0 {
            Ok(mut object) => {
                object.meta_mut().managed_fields = None;
                let _ = self.events.send(vec![to_event(key, Some(object))]);
            }
            Err(error) => {
                tracing::warn!(kind = %K::kind(&()), object = %key, "this version cannot be read: {error}");
            }
        }
    }

    fn delete<K>(&mut self, keys: impl IntoIterator<Item = Key>, to_event: impl ToEvent<K>) {
        let held = keys.into_iter().filter(|key| self.versions.remove(key).is_some());
        let events: Vec<_> = held.map(|key| to_event(key, None)).collect();
        if !events.is_empty() {
            let _ = self.events.send(events);
        }
    }
}
