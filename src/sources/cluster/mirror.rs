//! Turns the steps of a watch into events, so that a new list yields only what changed.

use std::collections::{HashMap, HashSet};

use kube::core::DeserializeGuard;
use kube::{Resource, ResourceExt};
use tokio::sync::mpsc::UnboundedSender;

use super::key_of;
use super::watch::{Step, Watch, Watched};
use crate::compile::{Event, Kind, Object};
use crate::model::key::Key;
use crate::panics;

pub struct Mirror {
    kind: Kind,
    versions: HashMap<Key, Option<String>>,
    /// During a list, the objects that it has not shown yet.
    unseen: HashSet<Key>,
    events: UnboundedSender<Vec<Event>>,
    /// Dropped when the first list is complete. It carries a failure that trying again will not mend.
    listing: Option<UnboundedSender<String>>,
}

impl Mirror {
    pub fn new(kind: Kind, events: UnboundedSender<Vec<Event>>, listing: UnboundedSender<String>) -> Self {
        Self { kind, versions: HashMap::new(), unseen: HashSet::new(), events, listing: Some(listing) }
    }

    pub async fn follow<K: Resource>(mut self, mut watch: Watch<DeserializeGuard<K>>, convert: fn(K) -> Object)
    where
        DeserializeGuard<K>: Watched,
    {
        loop {
            self.take(watch.next().await, convert);
        }
    }

    pub fn take<K: Resource>(&mut self, step: Step<DeserializeGuard<K>>, convert: impl Fn(K) -> Object) {
        match step {
            Step::Listing => self.unseen = self.versions.keys().cloned().collect(),
            Step::Seen(object) => self.see(object, convert),
            Step::Deleted(object) => self.delete([key_of(&object)]),
            Step::Listed => {
                let gone = std::mem::take(&mut self.unseen);
                self.delete(gone);
                self.listing = None;
            }
            Step::Failed(failure) => {
                if let (Some(400), Some(listing)) = (failure.status, &self.listing) {
                    let _ = listing.send(failure.message);
                }
            }
        }
    }

    pub fn assume_empty(&mut self) {
        let all: Vec<_> = self.versions.keys().cloned().collect();
        self.delete(all);
        self.listing = None;
    }

    /// Makes the next list yield every object.
    pub fn forget_versions(&mut self) {
        self.versions.values_mut().for_each(|version| *version = None);
    }

    fn see<K: Resource>(&mut self, object: DeserializeGuard<K>, convert: impl Fn(K) -> Object) {
        let (key, version) = (key_of(&object), object.resource_version());
        panics::tripwire("watch", &key);
        self.unseen.remove(&key);
        if self.versions.insert(key.clone(), version.clone()) == Some(version) {
            return;
        }
        match object.0 {
            Ok(mut object) => {
                object.meta_mut().managed_fields = None;
                let _ = self.events.send(vec![Event::Applied(convert(object))]);
            }
            Err(error) => tracing::warn!(kind = ?self.kind, object = %key, "this version cannot be read: {error}"),
        }
    }

    fn delete(&mut self, keys: impl IntoIterator<Item = Key>) {
        let held = keys.into_iter().filter(|key| self.versions.remove(key).is_some());
        let events: Vec<_> = held.map(|key| Event::Deleted(self.kind, key)).collect();
        if !events.is_empty() {
            let _ = self.events.send(events);
        }
    }
}
