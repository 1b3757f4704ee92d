//! What the compiler knows. The files beside this folder are the steps that work on it.

pub mod claims;
pub mod configs;
pub mod draft;
pub mod gateways;
pub mod host_links;
pub mod host_records;
pub mod ingresses;
pub mod members;
pub mod packed;
pub mod records;
pub mod reference_cache;
pub mod services;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::options::Options;
use super::publication::Change;
use super::state::claims::Claims;
use super::state::configs::Config;
use super::state::draft::Draft;
use super::state::gateways::{DirtyGateways, GatewayState};
use super::state::host_links::HostLinks;
use super::state::ingresses::IngressEntry;
use super::state::members::RankedMembers;
use super::state::records::{RecordId, Records};
use super::state::reference_cache::ReferenceCache;
use super::state::services::{BackendProblem, Services};
use crate::base::index::Index;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::config::controller::ControllerConfig;
use crate::config::profile::Profile;
use crate::ingress::backend_users::BackendUsers;
use crate::ingress::classes::Classes;
use crate::model::backend::BackendKey;

/// What has to be compiled again.
#[derive(Default)]
pub(super) struct Dirty {
    pub settings: bool,
    /// The objects to read again, since they or their references have changed.
    pub objects: BTreeSet<ObjectRef>,
    /// The hosts whose owner may have changed.
    pub claims: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
    pub backends: BTreeSet<BackendKey>,
    pub reports: BTreeSet<ObjectRef>,
    pub gateway_api: DirtyGateways,
}

/// What has been compiled again since the last publication.
#[derive(Default)]
pub(super) struct Changed {
    pub global: bool,
    pub hosts: BTreeSet<String>,
    pub backends: BTreeSet<BackendKey>,
    pub ingresses: BTreeSet<Key>,
    pub gateway_api: BTreeSet<ObjectRef>,
    pub configs: BTreeSet<String>,
    pub records: BTreeSet<RecordId>,
    /// The Ingresses that still exist but are no longer ours.
    pub left: Vec<Change>,
}

/// Holds the cluster's objects, and compiles them to snapshots. Call `apply` for each event, then `compile`, then
/// `publish`.
#[derive(Default)]
pub struct Compiler {
    pub(super) options: Options,
    pub(super) selected_namespaces: HashSet<String>,
    pub(super) classes: Classes,
    pub(super) configs: HashMap<String, Config>,
    pub(super) ingresses: BTreeMap<Key, Box<IngressEntry>>,
    pub(super) gateway_api: GatewayState,
    pub(super) services: Services,
    pub(super) reference_cache: ReferenceCache,
    pub(super) records: Records,

    /// What follows from the controller's own `ProxyConfig`. It is `None` until there is an acceptable spec.
    pub(super) controller: Option<Arc<ControllerConfig>>,
    /// The profiles of our classes, by the name of their `ProxyConfig`.
    pub(super) class_profiles: HashMap<String, Arc<Profile>>,
    /// The Ingresses of each host.
    pub(super) members: Index<Arc<str>>,
    /// Their versions, in order of precedence.
    pub(super) ranked_members: RankedMembers,
    /// The Ingresses that have each name as an alias or a www redirect.
    pub(super) alias_users: Index<Arc<str>>,
    pub(super) claims: Claims,
    pub(super) links: HostLinks,
    /// The objects that name each backend.
    pub(super) backend_users: Index<BackendKey, ObjectRef>,
    /// The Ingresses whose annotations may decide each backend's balancing.
    pub(super) balancing_users: BackendUsers,
    pub(super) backend_problems: HashMap<BackendKey, BackendProblem>,
    /// How many Ingresses have each verdict.
    pub(super) verdicts: [usize; 4],
    /// How many Ingresses have a Service without pods.
    pub(super) without_pods: usize,
    /// The Ingresses that are closed or refused.
    pub(super) problems: BTreeSet<Key>,
    /// The Ingresses to read again once their ModSecurity rules are loaded.
    pub(super) on_trial: BTreeSet<Key>,

    pub(super) dirty: Dirty,
    pub(super) changed: Changed,
    pub(super) draft: Draft,
    /// Whether `compile` has run.
    pub(super) started: bool,
    /// Whether the first snapshot is out.
    pub(super) published: bool,
}
