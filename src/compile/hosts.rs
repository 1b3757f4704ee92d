//! Putting dirty hosts into the snapshot.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::canaries::Pairing;
use super::host::{self, Built};
use super::{Compiler, fences};
use crate::ingress::Reading;
use crate::ingress::shared::Shared;
use crate::model::backend::BackendKey;
use crate::model::host::Host;
use crate::model::snapshot::CATCH_ALL;

/// What hosts have to do with each other.
#[derive(Default)]
pub struct HostLinks {
    /// Hosts that only refused Ingresses with guards name, and the host that takes their requests instead.
    stand_ins: BTreeMap<String, Arc<str>>,
    /// The canaries of each host, and the same by main backend.
    pairings: HashMap<String, Vec<Pairing>>,
    pub canaries: BTreeMap<BackendKey, BTreeSet<(String, Pairing)>>,
    /// The name that redirects to each host that has one.
    www_names: HashMap<String, Arc<str>>,
}

impl Compiler {
    /// Oldest first.
    fn readings_of(&self, host: &str) -> Vec<Arc<Reading>> {
        let keys = self.members.dependents(&host.to_owned());
        let mut readings: Vec<_> = keys.filter_map(|key| self.ingresses.get(key)?.live.clone()).collect();
        readings.sort_by_cached_key(|reading| reading.age());
        readings
    }

    pub(super) fn compile_hosts(&mut self, shared: &Shared) {
        let dirty = std::mem::take(&mut self.dirty.hosts);
        for name in &dirty {
            let readings = self.readings_of(name);
            let exists = name == CATCH_ALL || readings.iter().any(|reading| reading.makes_hosts());
            let mut built = host::build(name, &readings, shared);
            self.take_notes(name, &readings, &mut built);
            self.links.stand_ins.remove(name);
            self.link_canaries(name, built.pairings);
            self.link_names(name, &built.host, built.www);
            if let Some(passthrough) = built.passthrough {
                Arc::make_mut(&mut self.draft.passthrough).insert(name.clone(), Arc::new(passthrough));
            } else if self.draft.passthrough.contains_key(name) {
                Arc::make_mut(&mut self.draft.passthrough).remove(name);
            }
            if name == CATCH_ALL {
                self.draft.catch_all = Arc::new(built.host);
            } else if exists {
                self.draft.hosts.insert(name.as_str().into(), Arc::new(built.host));
            } else {
                self.draft.hosts.remove(name);
                if readings.iter().any(|reading| fences::needs_fences(reading)) {
                    self.links.stand_ins.insert(name.clone(), "".into());
                }
            }
        }
        if !dirty.is_empty() {
            self.compile_stand_ins(&dirty);
        }
        self.changed.hosts.extend(dirty);
    }

    fn link_canaries(&mut self, host: &str, pairings: Vec<Pairing>) {
        let links = &mut self.links;
        for before in links.pairings.remove(host).unwrap_or_default() {
            let main = before.main.clone();
            if links.canaries.get_mut(&main).is_some_and(|all| all.remove(&(host.into(), before)) && all.is_empty()) {
                links.canaries.remove(&main);
            }
            self.dirty.backends.insert(main);
        }
        for pairing in &pairings {
            links.canaries.entry(pairing.main.clone()).or_default().insert((host.into(), pairing.clone()));
            self.dirty.backends.insert(pairing.main.clone());
        }
        links.pairings.extend((!pairings.is_empty()).then(|| (host.into(), pairings)));
    }

    /// Aliases and www redirects yield to a real host when a request is routed, so they depend on no other host.
    fn link_names(&mut self, name: &str, host: &Host, www: Option<Host>) {
        if let Some(before) = self.draft.hosts.get(name).cloned() {
            self.draft.aliases.remove(name, &before.aliases);
        }
        if name != CATCH_ALL {
            self.draft.aliases.add(&host.name, &host.aliases);
        }
        if let Some(before) = self.links.www_names.remove(name) {
            self.draft.redirects.remove(&before);
        }
        if let Some(www) = www {
            self.links.www_names.insert(name.into(), www.name.clone());
            self.draft.redirects.insert(www.name.clone(), Arc::new(www));
        }
    }

    fn take_notes(&mut self, host: &str, readings: &[Arc<Reading>], built: &mut Built) {
        for key in readings.iter().map(|reading| &reading.key) {
            let Some(entry) = self.ingresses.get_mut(key) else { continue };
            let notes = built.notes.remove(key);
            if entry.host_notes.get(host) != notes.as_ref() {
                self.dirty.reports.insert(key.clone());
                entry.host_notes.remove(host);
                entry.host_notes.extend(notes.map(|notes| (host.to_owned(), notes)));
            }
        }
    }

    /// Gives such a host a fenced copy of the wildcard or catch-all host that would serve it. Wildcards sort first,
    /// so a name under one copies the fences of both.
    fn compile_stand_ins(&mut self, dirty: &BTreeSet<String>) {
        let mut redone = BTreeSet::new();
        for (name, before) in self.links.stand_ins.clone() {
            let broader = self.draft.broader_host(&name).clone();
            let is_stale = dirty.contains(&*broader.name) || redone.contains(&broader.name) || before != broader.name;
            if is_stale {
                let copy = fences::fenced_copy(&broader, &name, &self.readings_of(&name));
                redone.insert(copy.name.clone());
                self.draft.hosts.insert(name.as_str().into(), Arc::new(copy));
                self.links.stand_ins.insert(name, broader.name.clone());
            }
        }
    }
}
