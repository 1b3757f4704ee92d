//! Taking in events, and the order of the compiler's steps.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::IngressClass;

use super::event::Event;
use super::options::Options;
use super::publication::Change;
use super::state::reference_cache::{FetchPlan, ReferenceCache};
use super::state::{Dirty, reference_cache};
use super::{Compiler, Publication};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::ingress::classes::Class;
use crate::model::global::DENIED_UPSTREAMS_FOR_FILES;
use crate::references::Reference;
use crate::settings::table::upstream::DENIED_UPSTREAM_CIDRS;

impl Compiler {
    pub fn new(mut options: Options) -> Self {
        if options.from_files {
            // A constant that a test parses.
            let _ = options
                .flag_settings
                .set_text(&DENIED_UPSTREAM_CIDRS, DENIED_UPSTREAMS_FOR_FILES);
        }
        let dirty = Dirty {
            settings: true,
            ..Dirty::default()
        };
        Self {
            reference_cache: ReferenceCache::new(options.from_files),
            options,
            dirty,
            ..Self::default()
        }
    }

    /// Takes note of an event. Nothing is compiled yet, so a burst costs one compilation.
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Applied(object) => self.store(object),
            Event::Deleted(kind, key) => self.forget(kind, key),
            Event::NamespaceSelected(name, is_selected) => self.select_namespace(name, is_selected),
            Event::Record(name, map) => self.set_record(name, map.as_deref()),
            Event::DatabasesChanged => self.touch_own_config_report(),
            Event::TrialEnded => self.touch_ended_trials(),
            Event::Clock(now) => self.set_clock(now),
            Event::Unreadable(reference, error) => {
                if self.reference_cache.fail(&reference, error) {
                    self.touch_users_of(&reference);
                }
            }
        }
    }

    pub(super) fn set_service(&mut self, key: Key, service: Option<Service>) {
        if self.services.set_service(&key, service) {
            self.touch_service(&key);
            self.touch_gateway_users_of(&key);
        }
    }

    pub(super) fn set_slice(&mut self, key: Key, slice: Option<EndpointSlice>) {
        for service in self.services.set_slice(&key, slice) {
            self.touch_service(&service);
        }
    }

    pub(super) fn set_secret(&mut self, key: Key, secret: Option<Secret>) {
        self.set_contents(Reference::Secret(key), secret.map(reference_cache::secret_data));
    }

    pub(super) fn set_config_map(&mut self, key: Key, map: Option<ConfigMap>) {
        self.set_contents(Reference::ConfigMap(key), map.map(reference_cache::config_map_data));
    }

    fn set_contents(&mut self, reference: Reference, data: Option<BTreeMap<String, Vec<u8>>>) {
        if self.reference_cache.answer(&reference, data) {
            self.touch_users_of(&reference);
        }
    }

    fn touch_users_of(&mut self, reference: &Reference) {
        for user in self.reference_cache.users.dependents(reference) {
            match user.kind {
                Kind::Gateway => self.dirty.gateway_api.gateways.insert(user.key.clone()),
                Kind::BackendTLSPolicy => self.dirty.gateway_api.policies.insert(user.key.clone()),
                Kind::RoutePolicy => self.dirty.gateway_api.route_policies.insert(user.key.clone()),
                _ => self.dirty.objects.insert(user.clone()),
            };
        }
    }

    pub(super) fn set_class(&mut self, key: Key, class: Option<IngressClass>) {
        let name = key.name.clone();
        let class = class.map(|class| Class::new(class, &self.options.selection));
        if self.classes.0.get(&name) == class.as_ref() {
            return;
        }
        let configs_before = self.configs();
        self.touch_ingresses_of_class(&name);
        match class {
            Some(class) => self.classes.0.insert(name, class),
            None => self.classes.0.remove(&name),
        };
        self.follow_named_configs(configs_before);
    }

    /// Has the settings compiled again if the classes now name other `ProxyConfig`s.
    pub(super) fn follow_named_configs(&mut self, configs_before: Vec<String>) {
        if self.configs() != configs_before {
            self.dirty.settings = true;
            self.changed
                .configs
                .extend(configs_before.into_iter().chain(self.configs()));
        }
    }

    fn select_namespace(&mut self, name: String, selected: bool) {
        let all = &mut self.selected_namespaces;
        let changed = if selected {
            all.insert(name.clone())
        } else {
            all.remove(&name)
        };
        if changed {
            self.touch_namespace(&name);
            self.touch_gateway_objects(&name);
        }
    }

    /// Whether the flags let this controller serve a namespace.
    pub(super) fn watches(&self, namespace: &str) -> bool {
        let options = &self.options;
        options
            .watch_namespace
            .as_ref()
            .is_none_or(|watched| watched == namespace)
            && (!options.select_namespaces || self.selected_namespaces.contains(namespace))
    }

    pub(super) fn touch_namespace(&mut self, name: &str) {
        let inside = self
            .ingresses
            .range(Key::new(name, "")..)
            .take_while(|(key, _)| key.namespace == name);
        self.dirty
            .objects
            .extend(inside.map(|(key, _)| ObjectRef::ingress(key)));
    }

    fn touch_ingresses_of_class(&mut self, name: &str) {
        let keys = self
            .ingresses
            .iter()
            .filter(|(_, entry)| entry.object.class_name.as_deref() == Some(name))
            .map(|(key, _)| key);
        self.dirty.objects.extend(keys.map(ObjectRef::ingress));
    }

    /// Compiles what the events so far have dirtied, and says which references that needs or frees.
    pub fn compile(&mut self) -> FetchPlan {
        self.started = true;
        if self.dirty.settings || self.controller.is_none() {
            self.dirty.settings = false;
            self.compile_settings();
        }
        let Some(controller) = self.controller.clone() else {
            return FetchPlan::default();
        };
        for object in take(&mut self.dirty.objects) {
            match object.kind {
                Kind::ProxyConfig => self.compile_own_secrets(&controller),
                _ => self.compile_ingress(&object.key, &controller),
            }
        }
        self.compile_policies();
        self.compile_gateways(&controller);
        self.compile_route_policies(&controller);
        self.compile_routes();
        self.compile_claims();
        self.compile_hosts(&controller);
        self.compile_gateway_hosts();
        self.compile_sockets();
        self.compile_backends(controller.profile.settings());
        for object in take(&mut self.dirty.reports) {
            match object.kind {
                Kind::ProxyConfig => self.touch_own_config_report(),
                Kind::Ingress => self.refresh_report(&object.key),
                _ => self.refresh_gateway_report(object),
            }
        }
        self.reference_cache.take_fetch_plan()
    }

    /// Whether some reference that was asked for has no answer yet.
    pub fn waiting(&self) -> bool {
        self.reference_cache.first_awaited().is_some()
    }

    /// Hands out what has changed since the last publication. The first snapshot waits for every reference and for
    /// ModSecurity's rules, so that a new replica never serves less than an old one.
    pub fn publish(&mut self) -> Publication {
        let dirty = &self.dirty;
        let is_read = dirty.objects.is_empty()
            && dirty.gateway_api.gateways.is_empty()
            && dirty.gateway_api.policies.is_empty()
            && dirty.gateway_api.route_policies.is_empty();
        let is_complete = || !self.waiting() && is_read && self.first_awaited_trial().is_none();
        if !self.published && (self.controller.is_none() || !is_complete()) {
            let mut publication = Publication::default();
            if self.controller.is_none() {
                // A `ProxyConfig` that is not accepted is reported even though nothing is served.
                publication.changes = self.changed.configs.iter().cloned().map(Change::Config).collect();
            }
            return publication;
        }
        self.published = true;
        let changed = take(&mut self.changed);
        let has_changes = changed.global || !changed.hosts.is_empty() || !changed.backends.is_empty();
        let changes = changed
            .left
            .into_iter()
            .chain(changed.ingresses.into_iter().map(Change::Ingress))
            .chain(changed.gateway_api.into_iter().map(Change::GatewayApi));
        let changes = changes.chain(changed.configs.into_iter().map(Change::Config));
        Publication {
            snapshot: if has_changes {
                Some(Arc::new(self.draft.snapshot()))
            } else {
                None
            },
            changes: changes.chain(changed.records.into_iter().map(Change::Record)).collect(),
            changed_hosts: changed.hosts.into_iter().collect(),
            changed_backends: changed.backends.iter().map(|key| key.to_string()).collect(),
        }
    }

    /// Succeeds once the first snapshot is published, and otherwise says what it waits for.
    pub fn readiness(&self) -> Result<(), String> {
        if self.published {
            return Ok(());
        }
        if self.started
            && let Some(reason) = self.missing_settings()
        {
            return Err(reason);
        }
        if let Some(object) = self.first_awaited_trial() {
            return Err(format!("the ModSecurity rules of {object} are being loaded"));
        }
        match self.reference_cache.first_awaited() {
            Some(reference) => Err(format!("{reference} is being fetched")),
            None => Err("the first full snapshot is not in yet".into()),
        }
    }
}
