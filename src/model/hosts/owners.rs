//! Which namespaces may use each host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::sharded::Sharded;

/// In `hostOwners`, any namespace, or any host.
pub const ANY: &str = "*";

/// The longest name in DNS. No wildcard is looked up for a longer part of a name, of which a client could send thousands.
pub const MAX_NAME_LENGTH: usize = 253;

pub type Namespaces = Arc<BTreeSet<String>>;

/// The owners of all hosts, by grant or by claim.
#[derive(Clone, Debug, Default)]
pub struct Owners {
    pub grants: Arc<Grants>,
    /// The namespace that claimed each host first. It counts where no grant covers the host.
    pub claims: Sharded<Arc<str>>,
}

impl Owners {
    /// Whether `namespace` may use `host`.
    pub fn admits(&self, host: &str, namespace: &str) -> bool {
        self.admission(host)(namespace)
    }

    /// The same test, for asking about many namespaces.
    pub fn admission(&self, host: &str) -> impl Fn(&str) -> bool + use<'_> {
        let (grant, claim) = (self.grants.of(host), self.claims.get(host));
        move |namespace| match grant {
            Some(grant) => grant.admits(namespace),
            None => claim.is_none_or(|owner| **owner == *namespace),
        }
    }
}

/// The field `hostOwners`, by each name or wildcard that it lists.
#[derive(Clone, Debug, Default)]
pub struct Grants(BTreeMap<String, Grant>);

/// The namespaces of all the entries that list one name.
#[derive(Clone, Debug, Default)]
pub struct Grant(Vec<Namespaces>);

impl Grants {
    pub fn add(&mut self, hosts: &str, namespaces: Namespaces) {
        self.0.entry(hosts.to_owned()).or_default().0.push(namespaces);
    }

    /// The most specific grant for a host: that of its name, else of the longest wildcard above it, else of any host.
    pub fn of(&self, host: &str) -> Option<&Grant> {
        if self.0.is_empty() {
            return None;
        }
        let dots = host
            .match_indices('.')
            .filter(|(at, _)| host.len() - at <= MAX_NAME_LENGTH);
        let mut wildcards = dots.map(|(at, _)| format!("*{}", &host[at..]));
        self.0
            .get(host)
            .or_else(|| wildcards.find_map(|wildcard| self.0.get(&wildcard)))
            .or_else(|| self.0.get(ANY))
    }
}

impl Grant {
    pub fn admits(&self, namespace: &str) -> bool {
        self.0
            .iter()
            .any(|namespaces| namespaces.contains(namespace) || namespaces.contains(ANY))
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.0
            .iter()
            .flat_map(|namespaces| namespaces.iter())
            .map(String::as_str)
            .collect()
    }
}
