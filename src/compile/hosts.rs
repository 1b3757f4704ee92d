//! Putting dirty hosts into the snapshot.

use std::sync::Arc;

use super::state::Compiler;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::config::controller::ControllerConfig;
use crate::ingress::hosts::build::{Built, build};
use crate::ingress::hosts::canaries::Pairing;
use crate::ingress::hosts::notes::{Notes, note};
use crate::ingress::parsed::ParsedIngress;
use crate::model::hosts::aliases::Alias;
use crate::model::hosts::host::Host;
use crate::model::hosts::table::CATCH_ALL;

impl Compiler {
    /// The host's Ingresses from the namespaces that may use it, in order of precedence.
    pub fn ingresses_of(&self, host: &str) -> Vec<Arc<ParsedIngress>> {
        let admits = self.draft.table.owners.admission(host);
        let all = self.ranked_members.of(host).map(|member| &member.parsed);
        all.filter(|parsed| admits(&parsed.key.namespace)).cloned().collect()
    }

    /// The key that decides between two Ingresses. The older sorts first, but one that is on its way out yields to
    /// every other.
    pub(super) fn precedence_of(&self, parsed: &ParsedIngress) -> impl Ord + use<> {
        (self.is_leaving(&parsed.key), parsed.age())
    }

    /// Whether the Ingress is being deleted, or its namespace is.
    pub(super) fn is_leaving(&self, key: &Key) -> bool {
        let entry = self.ingresses.get(key);
        entry.is_some_and(|entry| entry.object.is_being_deleted) || self.claims.terminates(&key.namespace)
    }

    pub(super) fn compile_hosts(&mut self, controller: &ControllerConfig) {
        // A wildcard sorts before the hosts under it, which depend on its certificate.
        while let Some(name) = &self.dirty.hosts.pop_first() {
            let ingresses = self.ingresses_of(name);
            for other in self.other_names_of_host(name) {
                self.touch_shared_hosts(&other);
            }
            let exists = name == CATCH_ALL || ingresses.iter().any(|parsed| parsed.makes_hosts());
            let mut built = build(name, &ingresses, &self.draft.table.owners, controller);
            self.follow_wildcard_certificate(name, &ingresses, &mut built);
            self.store_notes(name, built.notes);
            self.store_regex_owner(name, built.regex_owner);
            self.draft.table.fences.remove(name.as_str());
            self.link_canaries(name, built.pairings);
            self.link_names(name, &built.host, built.www);
            if let Some(passthrough) = built.passthrough {
                Arc::make_mut(&mut self.draft.table.passthrough).insert(name.clone(), Arc::new(passthrough));
            } else if self.draft.table.passthrough.contains_key(name) {
                Arc::make_mut(&mut self.draft.table.passthrough).remove(name);
            }
            if name == CATCH_ALL {
                self.draft.table.catch_all = Arc::new(built.host);
                self.draft.table.is_catch_all_used = !ingresses.is_empty();
            } else if exists {
                self.draft
                    .table
                    .hosts
                    .insert(built.host.name.clone(), Arc::new(built.host));
            } else {
                self.draft.table.hosts.remove(name.as_str());
                if !built.fences.is_empty() {
                    self.draft.table.fences.insert(name.as_str().into(), built.fences);
                }
            }
            for other in self.other_names_of_host(name).iter().chain([name]) {
                self.touch_shared_hosts(other);
            }
            self.changed.hosts.insert(name.clone());
        }
    }

    /// The aliases and the www name that lead to a host, and that routes have only beside it.
    fn other_names_of_host(&self, name: &str) -> Vec<String> {
        let aliases = self
            .draft
            .table
            .hosts
            .get(name)
            .into_iter()
            .flat_map(|host| &host.aliases)
            .filter_map(Alias::name);
        aliases
            .chain(self.links.www_names.get(name).map(|www| &**www))
            .map(String::from)
            .collect()
    }

    /// Warns a host that may not borrow its wildcard's certificate. For a wildcard, has the hosts under it warned anew.
    fn follow_wildcard_certificate(&mut self, name: &str, ingresses: &[Arc<ParsedIngress>], built: &mut Built) {
        if let Some(suffix) = name.strip_prefix('*') {
            let giver_before = self
                .draft
                .table
                .hosts
                .get(name)
                .and_then(|host| host.certificate_giver());
            if giver_before != built.host.certificate_giver() {
                let under = self
                    .members
                    .all()
                    .filter(|host| host.ends_with(suffix) && !host.starts_with('*'));
                self.dirty.hosts.extend(under.map(ToString::to_string));
            }
        } else if built.host.certificate.is_none()
            && let Some(warning) = self.withheld_wildcard_certificate(name)
        {
            for parsed in ingresses.iter().filter(|parsed| parsed.makes_hosts()) {
                note(&mut built.notes, parsed, warning.clone());
            }
        }
    }

    /// Replaces the host's canary pairings, and dirties the main backends of the old and the new ones.
    fn link_canaries(&mut self, host: &str, pairings: Vec<Pairing>) {
        let links = &mut self.links;
        for before in links.pairings.remove(host).unwrap_or_default() {
            let main = before.main.clone();
            if let Some(all) = links.canaries.get_mut(&main) {
                all.remove(&(host.into(), before));
                if all.is_empty() {
                    links.canaries.remove(&main);
                }
            }
            self.dirty.backends.insert(main);
        }
        for pairing in &pairings {
            links
                .canaries
                .entry(pairing.main.clone())
                .or_default()
                .insert((host.into(), pairing.clone()));
            self.dirty.backends.insert(pairing.main.clone());
        }
        if !pairings.is_empty() {
            links.pairings.insert(host.into(), pairings);
        }
    }

    /// Replaces the host's aliases and its www redirect. They yield to a real host when a request is routed, so they
    /// depend on no other host.
    fn link_names(&mut self, name: &str, host: &Host, www: Option<Host>) {
        if let Some(before) = self.draft.table.hosts.get(name).cloned() {
            self.draft
                .table
                .aliases
                .remove(name, &before.alias_giver, &before.aliases);
        }
        if name != CATCH_ALL {
            self.draft
                .table
                .aliases
                .add(&host.name, &host.alias_giver, &host.aliases);
        }
        if let Some(before) = self.links.www_names.remove(name) {
            self.draft.table.redirects.remove(&before);
        }
        if let Some(www) = www {
            self.links.www_names.insert(name.into(), www.name.clone());
            self.draft.table.redirects.insert(www.name.clone(), Arc::new(www));
        }
    }

    /// Keeps the Ingress that makes the host's paths regexes. The reports of all the others name it.
    fn store_regex_owner(&mut self, host: &str, owner: Option<Key>) {
        if self.links.regex_owners.get(host) == owner.as_ref() {
            return;
        }
        self.dirty
            .reports
            .extend(self.members.dependents(host).map(ObjectRef::ingress));
        match owner {
            Some(owner) => self.links.regex_owners.insert(host.into(), owner),
            None => self.links.regex_owners.remove(host),
        };
    }

    /// Keeps the diagnostics from building the host, and dirties the reports of the Ingresses whose own have changed.
    fn store_notes(&mut self, host: &str, notes: Notes) {
        let mut before = self.links.notes.remove(host).unwrap_or_default();
        for (key, now) in &notes {
            if before.remove(key).as_ref() != Some(now) {
                self.dirty.reports.insert(ObjectRef::ingress(key));
            }
        }
        self.dirty.reports.extend(before.keys().map(ObjectRef::ingress));
        if !notes.is_empty() {
            self.links.notes.insert(host.into(), notes);
        }
    }
}
