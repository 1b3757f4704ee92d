//! Reading Gateways with their ListenerSets, under the terms of their classes.

use std::collections::{BTreeMap, HashSet};
use std::mem::{replace, take};
use std::sync::Arc;

use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile::state::Compiler;
use crate::config::controller::ControllerConfig;
use crate::gateway::api::Body;
use crate::gateway::api::gateways::ClassSpec;
use crate::gateway::attachment::Place;
use crate::gateway::certificates::Fetcher;
use crate::gateway::classes;
use crate::gateway::defaults::{Defaults, without_hosts};
use crate::gateway::gateways::{self, Class, ReadGateway};
use crate::gateway::standing::Fault;
use crate::model::gateway::hostnames;
use crate::model::gateway::listener::Dialect;
use crate::references::Reference;

impl Compiler {
    /// The GatewayClasses that name this controller.
    pub(super) fn own_gateway_classes(&self) -> impl Iterator<Item = (&String, &Body<ClassSpec>)> {
        let all = self.gateway_api.classes.iter();
        all.filter(|(_, class)| class.spec.controller_name == self.options.gateways.controller)
    }

    /// The names of the `ProxyConfig`s that our GatewayClasses name.
    pub(in crate::compile) fn gateway_class_configs(&self) -> impl Iterator<Item = &String> {
        self.own_gateway_classes()
            .filter_map(|(_, class)| classes::config_name(&class.spec).ok()?)
    }

    /// Takes in new settings, on which every Gateway depends.
    pub(in crate::compile) fn renew_gateway_defaults(&mut self, controller: &Arc<ControllerConfig>) {
        self.gateway_api.defaults.clear();
        self.draft.without_hosts = Arc::new(without_hosts(controller));
        self.dirty
            .gateway_api
            .gateways
            .extend(self.gateway_api.gateways.keys().cloned());
        self.dirty.gateway_api.sockets = true;
        let policies = self.gateway_api.route_policies.keys();
        self.dirty.gateway_api.route_policies.extend(policies.cloned());
        let classes = self.gateway_api.classes.keys();
        self.dirty
            .reports
            .extend(classes.map(|name| ObjectRef::new(Kind::GatewayClass, &Key::cluster_scoped(name))));
    }

    /// The name of a class's own `ProxyConfig` if it has one, or why the class is not accepted.
    pub(super) fn config_of_class(&self, class: &ClassSpec) -> Result<Option<String>, Fault> {
        match classes::config_name(class)? {
            Some(name) if name == self.own_config() => Ok(None),
            Some(name) if !self.class_profiles.contains_key(name) => Err(classes::missing_config(name)),
            name => Ok(name.cloned()),
        }
    }

    /// The same for the class of this name, if that is ours.
    fn config_of_named_class(&self, name: &String) -> Option<Result<Option<String>, Fault>> {
        let options = &self.options;
        match self.gateway_api.classes.get(name) {
            Some(class) => {
                (class.spec.controller_name == options.gateways.controller).then(|| self.config_of_class(&class.spec))
            }
            None => (options.from_files
                && (name == classes::USUAL_CLASS || options.selection.assumed_classes.contains(name)))
            .then_some(Ok(None)),
        }
    }

    /// The name of the `ProxyConfig` that a Gateway has from its class, if it has one.
    pub fn config_of_gateway(&self, key: &Key) -> Option<String> {
        self.config_of_named_class(&self.gateway_api.gateways.get(key)?.object.spec.gateway_class_name)?
            .ok()?
    }

    pub fn dialect_of(&self, gateway: &Key) -> Dialect {
        self.gateway_api
            .gateway(gateway)
            .map(|read| read.terms.defaults.dialect)
            .unwrap_or_default()
    }

    /// The class of a Gateway, if that is ours.
    fn class_of_gateway(&mut self, key: &Key, controller: &Arc<ControllerConfig>) -> Option<Class> {
        let name = &self
            .gateway_api
            .gateways
            .get(key)
            .filter(|_| self.watches(&key.namespace))?
            .object
            .spec
            .gateway_class_name;
        let (config, fault) = self
            .config_of_named_class(name)?
            .map_or_else(|fault| (None, Some(fault)), |config| (config, None));
        let profile = config.as_ref().and_then(|name| self.class_profiles.get(name));
        let fields = profile.map_or(&controller.profile.fields, |profile| &profile.fields);
        let defaults = self
            .gateway_api
            .defaults
            .entry(config)
            .or_insert_with(|| Arc::new(Defaults::new(fields, controller)));
        Some(Class {
            defaults: defaults.clone(),
            fault,
            is_always_shared: self.options.gateways.are_all_shared,
        })
    }

    pub(in crate::compile) fn compile_gateways(&mut self, controller: &Arc<ControllerConfig>) {
        for key in take(&mut self.dirty.gateway_api.gateways) {
            let class = self.class_of_gateway(&key, controller);
            let state = &self.gateway_api;
            let Some((entry, class)) = state.gateways.get(&key).zip(class) else {
                self.set_read_gateway(&key, None, Vec::new());
                continue;
            };
            let watched = state
                .sets_of_gateway
                .dependents(&key)
                .filter(|set| self.watches(&set.namespace));
            let mut sets = Vec::from_iter(watched.filter_map(|set| Some((set, &**state.sets.get(set)?))));
            sets.sort_by_key(|(_, set)| set.created());
            let mut fetcher = Fetcher::new(self);
            let mut read = Some(Arc::new(gateways::read(
                &key,
                &entry.object,
                &sets,
                class,
                &mut fetcher,
            )));
            let Fetcher {
                mut references,
                is_waiting,
                ..
            } = fetcher;
            // What is being served stays until its successor is whole.
            if is_waiting {
                read.clone_from(&entry.read);
                references.extend(entry.references.iter().cloned());
                references.sort();
                references.dedup();
            }
            self.set_read_gateway(&key, read, references);
        }
    }

    /// Replaces the reading of a Gateway, and dirties what differs under it.
    pub(super) fn set_read_gateway(&mut self, key: &Key, now: Option<Arc<ReadGateway>>, references: Vec<Reference>) {
        let Some(entry) = self.gateway_api.gateways.get_mut(key) else {
            return;
        };
        let own = ObjectRef::new(Kind::Gateway, key);
        let needed_before = replace(&mut entry.references, references);
        self.reference_cache
            .replace_needs(&own, &needed_before, &entry.references);
        let before = replace(&mut entry.read, now.clone());
        self.dirty.reports.insert(own);
        self.dirty.gateway_api.sockets = true;

        let both = before
            .as_ref()
            .zip(now.as_ref())
            .filter(|(a, b)| a.terms.are_the_same_as(&b.terms) && a.created == b.created);
        let mut changed: BTreeMap<Place, HashSet<&str>> = BTreeMap::new();
        for gateway in before.iter().chain(&now) {
            for (owner, parent) in &gateway.parents {
                let pair = both.and_then(|(a, b)| a.parents.get(owner).zip(b.parents.get(owner)));
                if pair.is_none_or(|(a, b)| {
                    a.generation != b.generation || a.standing != b.standing || !a.is_the_same_as(b)
                }) {
                    self.dirty.reports.insert(owner.clone());
                    self.touch_reports_of_policies_on(owner);
                }
                if pair.is_some_and(|(a, b)| a.is_the_same_as(b)) {
                    continue;
                }
                self.dirty
                    .gateway_api
                    .routes
                    .extend(self.gateway_api.routes_of_parent.dependents(owner).cloned());
                for listener in &parent.listeners {
                    let place = Place::of(gateway, listener);
                    self.dirty
                        .gateway_api
                        .hosts
                        .insert((place.clone(), listener.spec.hostname.clone()));
                    changed
                        .entry(place)
                        .or_default()
                        .insert(hostnames::key(&listener.spec.hostname));
                }
            }
        }
        self.touch_hosts_under(&changed);
    }

    /// Dirties the hosts that some listeners cover, since they may now belong to another listener.
    fn touch_hosts_under(&mut self, listeners: &BTreeMap<Place, HashSet<&str>>) {
        for (place, keys) in listeners {
            let hosts = self
                .gateway_api
                .members
                .from((place.clone(), String::new()))
                .take_while(|(each, _)| each == place);
            let covered = hosts.filter(|(_, hostname)| hostnames::covering(hostname).any(|key| keys.contains(key)));
            self.dirty.gateway_api.hosts.extend(covered.cloned());
        }
    }
}
