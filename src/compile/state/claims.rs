//! The claims of namespaces on hosts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::host_records::ClaimedHosts;
use crate::base::index::Index;

/// A namespace's right to a host.
#[derive(Clone, PartialEq)]
pub struct Claim {
    pub namespace: String,
    /// When the claim ends. It is `None` while an Ingress of the namespace names the host.
    pub end: Option<Timestamp>,
}

/// The claims by namespace and by their end. By host, they are in the snapshot.
#[derive(Default)]
pub struct Claims {
    pub now: Timestamp,
    pub by_namespace: BTreeMap<String, ClaimedHosts>,
    pub ends: BTreeSet<(Timestamp, String)>,
    /// The namespaces whose records list each host.
    pub recorded: Index<Arc<str>, Arc<str>>,
    /// Whether each namespace is being deleted. Empty where namespaces may not be listed.
    pub is_terminating: HashMap<String, bool>,
}

impl Claims {
    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.by_namespace.keys()
    }

    /// Every host that is claimed or recorded.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.by_namespace
            .values()
            .flat_map(BTreeMap::keys)
            .chain(self.recorded.all())
            .map(|host| &**host)
    }

    /// Whether the namespace is being deleted.
    pub fn terminates(&self, namespace: &str) -> bool {
        self.is_terminating.get(namespace) == Some(&true)
    }

    /// Whether the namespace is known not to exist. That is never so where namespaces may not be listed.
    pub fn is_gone(&self, namespace: &str) -> bool {
        !self.is_terminating.is_empty() && !self.is_terminating.contains_key(namespace)
    }
}
