//! The compiler's state, and the order of its steps.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;

use k8s_openapi::api::networking::v1::Ingress;

use super::classes::{Class, class_name};
use super::configs::{CONTROLLER, Config};
use super::hosts::HostLinks;
use super::index::Index;
use super::ingresses::Entry;
use super::library::{self, Library, Wants};
use super::seniority::Seniority;
use super::services::Services;
use super::{Change, Diagnostic, Event, Key, Kind, Object, Reference};
use crate::ingress;
use crate::ingress::profile::Profile;
use crate::ingress::shared::Shared;
use crate::model::backend::BackendKey;
use crate::model::global::DENIED_UPSTREAMS_FOR_FILES;
use crate::model::snapshot::Snapshot;
use crate::settings::Values;
use crate::settings::table::upstream::DENIED_UPSTREAM_CIDRS;

#[derive(Clone)]
pub struct Options {
    pub controller_class: String,
    pub ingress_class: String,
    pub class_by_name: bool,
    pub without_class: bool,
    pub disable_catch_all: bool,
    /// A `ProxyConfig` that must exist. Without it, `default` is used if it does.
    pub config: Option<String>,
    pub watch_namespace: Option<String>,
    /// Only the namespaces that are given as objects count.
    pub select_namespaces: bool,
    /// Every object is given, and `ingress_class` needs no IngressClass.
    pub from_files: bool,
    pub reading: ingress::Options,
    /// This replica's, for topology-aware routing.
    pub zone: Option<String>,
    /// The traffic flags, which a field beats.
    pub flag_settings: Values,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            controller_class: "k8s.io/ingress-nginx".into(),
            ingress_class: "nginx".into(),
            class_by_name: false,
            without_class: false,
            disable_catch_all: false,
            config: None,
            watch_namespace: None,
            select_namespaces: false,
            from_files: false,
            reading: ingress::Options::default(),
            zone: None,
            flag_settings: Values::default(),
        }
    }
}

#[derive(Default)]
pub struct Publication {
    /// `None` when nothing that is served changed, or there is nothing to serve yet.
    pub snapshot: Option<Arc<Snapshot>>,
    pub changes: Vec<Change>,
    pub changed_hosts: Vec<String>,
    pub changed_backends: Vec<String>,
}

/// What has to be compiled again.
#[derive(Default)]
pub(super) struct Dirty {
    pub settings: bool,
    pub ingresses: BTreeSet<Key>,
    pub hosts: BTreeSet<String>,
    pub backends: BTreeSet<BackendKey>,
    pub reports: BTreeSet<Key>,
}

/// What has been compiled again since the last publication.
#[derive(Default)]
pub(super) struct Changed {
    pub global: bool,
    pub hosts: BTreeSet<String>,
    pub backends: BTreeSet<BackendKey>,
    pub ingresses: BTreeSet<Key>,
    pub configs: BTreeSet<String>,
    pub left: Vec<Change>,
}

#[derive(Default)]
pub struct Compiler {
    pub(super) options: Options,
    pub(super) namespaces: HashSet<String>,
    pub(super) classes: HashMap<String, Class>,
    pub(super) configs: HashMap<String, Config>,
    pub(super) ingresses: BTreeMap<Key, Entry>,
    pub(super) services: Services,
    pub(super) library: Library,

    /// `None` until there is an acceptable spec.
    pub(super) shared: Option<Arc<Shared>>,
    pub(super) class_profiles: HashMap<String, Arc<Profile>>,
    /// The Ingresses of each host.
    pub(super) members: Index<String>,
    pub(super) links: HostLinks,
    pub(super) backend_users: Index<BackendKey>,
    pub(super) seniority: Seniority,
    pub(super) backend_problems: HashMap<BackendKey, Diagnostic>,
    pub(super) verdicts: [usize; 4],
    pub(super) problems: BTreeSet<Key>,

    pub(super) dirty: Dirty,
    pub(super) changed: Changed,
    pub(super) draft: Snapshot,
    started: bool,
    published: bool,
}

impl Compiler {
    pub fn new(mut options: Options) -> Self {
        if options.from_files {
            // A constant that a test parses.
            let _ = options.flag_settings.set_text(&DENIED_UPSTREAM_CIDRS, DENIED_UPSTREAMS_FOR_FILES);
        }
        let dirty = Dirty { settings: true, ..Dirty::default() };
        Self { library: Library::new(options.from_files), options, dirty, ..Self::default() }
    }

    /// Takes note of an event. Nothing is compiled yet, so a burst costs one compilation.
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Applied(object) => self.store(object),
            Event::Deleted(kind, key) => self.forget(kind, key),
            Event::Counted(kind, census) => _ = self.library.censuses.insert(kind, census),
            Event::DatabasesChanged => _ = self.changed.configs.insert(self.own_config().to_owned()),
            Event::Unreadable(reference, error) => {
                if self.library.fail(&reference, error) {
                    self.dirty.ingresses.extend(self.library.users.dependents(&reference).cloned());
                }
            }
        }
    }

    fn store(&mut self, object: Object) {
        let key = object.key();
        match object {
            Object::Ingress(ingress) => self.set_ingress(key, *ingress),
            Object::Class(class) => self.set_class(key.name, Some(Class::new(*class, &self.options))),
            Object::Service(service) => {
                self.services.set_service(&key, Some(*service));
                self.touch_service(&key);
            }
            Object::Slice(slice) => {
                self.services.set_slice(&key, Some(*slice)).iter().for_each(|each| self.touch_service(each))
            }
            Object::Namespace(name) => self.select_namespace(name, true),
            Object::Config(config) => self.set_config(key.name, Some(&config)),
            Object::Secret(secret) => self.answer(Reference::Secret(key), Some(library::secret_data(*secret))),
            Object::ConfigMap(map) => self.answer(Reference::ConfigMap(key), Some(library::config_map_data(*map))),
        }
    }

    fn forget(&mut self, kind: Kind, key: Key) {
        match kind {
            Kind::Ingress => self.delete_ingress(&key),
            Kind::Class => self.set_class(key.name, None),
            Kind::Service => {
                self.services.set_service(&key, None);
                self.touch_service(&key);
            }
            Kind::Slice => self.services.set_slice(&key, None).iter().for_each(|each| self.touch_service(each)),
            Kind::Namespace => self.select_namespace(key.name, false),
            Kind::Config => self.set_config(key.name, None),
            Kind::Secret => self.answer(Reference::Secret(key), None),
            Kind::ConfigMap => self.answer(Reference::ConfigMap(key), None),
        }
    }

    fn answer(&mut self, reference: Reference, data: Option<BTreeMap<String, Vec<u8>>>) {
        if self.library.answer(&reference, data) {
            self.dirty.ingresses.extend(self.library.users.dependents(&reference).cloned());
        }
    }

    fn set_class(&mut self, name: String, class: Option<Class>) {
        if self.classes.get(&name) == class.as_ref() {
            return;
        }
        let configs_before = self.configs();
        self.touch_ingresses(|ingress| class_name(ingress) == Some(&name));
        match class {
            Some(class) => self.classes.insert(name, class),
            None => self.classes.remove(&name),
        };
        if self.configs() != configs_before {
            self.dirty.settings = true;
            self.changed.configs.extend(configs_before.into_iter().chain(self.configs()));
        }
    }

    fn select_namespace(&mut self, name: String, selected: bool) {
        let changed = if selected { self.namespaces.insert(name.clone()) } else { self.namespaces.remove(&name) };
        let inside =
            self.ingresses.range(Key::new(&name, "")..).take_while(|(key, _)| changed && key.namespace == name);
        self.dirty.ingresses.extend(inside.map(|(key, _)| key.clone()));
    }

    fn touch_ingresses(&mut self, affected: impl Fn(&Ingress) -> bool) {
        let keys = self.ingresses.iter().filter(|(_, entry)| affected(&entry.object)).map(|(key, _)| key.clone());
        self.dirty.ingresses.extend(keys);
    }

    /// Compiles what the events so far have dirtied, and says which references that needs or frees.
    pub fn compile(&mut self) -> Wants {
        self.started = true;
        if take(&mut self.dirty.settings) || self.shared.is_none() {
            self.compile_settings();
        }
        let Some(shared) = self.shared.clone() else { return Wants::default() };
        for key in take(&mut self.dirty.ingresses) {
            if key == *CONTROLLER {
                self.compile_default_certificate(&shared)
            } else {
                self.compile_ingress(&key, &shared)
            }
        }
        self.compile_hosts(&shared);
        self.compile_backends(shared.profile.settings());
        take(&mut self.dirty.reports).iter().for_each(|key| self.refresh_report(key));
        self.library.take_wants()
    }

    /// Some reference that was asked for has no answer yet.
    pub fn waiting(&self) -> bool {
        self.library.waiting()
    }

    /// The first snapshot waits for every reference, so that a new replica never serves less than an old one.
    pub fn publish(&mut self) -> Publication {
        let whole = self.library.first_open().is_none() && self.dirty.ingresses.is_empty();
        if !self.published && (self.shared.is_none() || !whole) {
            let unaccepted = self.changed.configs.iter().filter(|_| self.shared.is_none());
            return Publication {
                changes: unaccepted.cloned().map(Change::Config).collect(),
                ..Publication::default()
            };
        }
        self.published = true;
        let changed = take(&mut self.changed);
        let any = changed.global || !changed.hosts.is_empty() || !changed.backends.is_empty();
        let changes = changed.left.into_iter().chain(changed.ingresses.into_iter().map(Change::Ingress));
        Publication {
            snapshot: any.then(|| Arc::new(self.draft.clone())),
            changes: changes.chain(changed.configs.into_iter().map(Change::Config)).collect(),
            changed_hosts: changed.hosts.into_iter().collect(),
            changed_backends: changed.backends.iter().map(|key| key.id().to_string()).collect(),
        }
    }

    pub fn readiness(&self) -> Result<(), String> {
        if self.published {
            return Ok(());
        }
        let reference = self.library.first_open().map(|reference| match self.library.error(reference) {
            Some(error) => format!("{reference} cannot be read: {error}"),
            None => format!("{reference} is being fetched"),
        });
        let reason = self.missing_settings().filter(|_| self.started).or(reference);
        Err(reason.unwrap_or_else(|| "the first full snapshot is not in yet".into()))
    }
}
