//! What hosts have to do with each other.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::base::key::Key;
use crate::ingress::hosts::canaries::Pairing;
use crate::ingress::hosts::notes::Notes;
use crate::model::backend::BackendKey;

/// What each host has put outside itself, so that it can be taken back when the host is built again.
#[derive(Default)]
pub struct HostLinks {
    /// The canaries of each host, and the same by main backend.
    pub pairings: HashMap<String, Vec<Pairing>>,
    pub canaries: BTreeMap<BackendKey, BTreeSet<(String, Pairing)>>,
    /// The name that redirects to each host that has one.
    pub www_names: HashMap<String, Arc<str>>,
    /// What building each host had to say to its Ingresses, if anything.
    pub notes: HashMap<String, Notes>,
    /// The Ingress that makes every path a regex, for each host that has one.
    pub regex_owners: HashMap<String, Key>,
}
