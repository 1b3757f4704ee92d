//! The verdict on each Ingress, from all that was found about it.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::networking::v1::Ingress;

use super::state::Compiler;
use super::state::ingresses::{IngressEntry, Summary};
use crate::base::diagnostic::{Diagnostic, Verdict};
use crate::base::key::Key;
use crate::ingress::classes::Class;
use crate::ingress::hosts::notes;
use crate::model::backend::BackendKey;
use crate::settings::Entry;

/// The verdict on one Ingress, with its reasons.
#[derive(Clone, Debug)]
pub struct IngressReport {
    /// The latest version.
    pub object: Arc<Ingress>,
    pub verdict: Verdict,
    pub diagnostics: Vec<Diagnostic>,
    /// The verdict is on the latest version, but an earlier one is being served.
    pub serving_previous: bool,
    /// Its Services that exist, and have no pod that serves.
    pub without_pods: Vec<Key>,
}

impl Compiler {
    /// Collects all that was found about an Ingress: by reading it, and from its hosts, backends and claims.
    fn diagnostics(&self, entry: &IngressEntry) -> Vec<Diagnostic> {
        let Some(live) = &entry.live else {
            return entry.held_back.clone();
        };
        let excluded = self.excluded_rules(live).into_iter().map(|(_, diagnostic)| diagnostic);
        if !entry.held_back.is_empty() {
            return entry.held_back.iter().cloned().chain(excluded).collect();
        }
        let mut all = live.diagnostics.clone();
        for host in live.rules.host_names() {
            let noted = self.links.notes.get(host).and_then(|notes| notes.get(&live.key));
            let noted = noted.map_or(&[][..], Vec::as_slice);
            all.extend_from_slice(noted);
            all.extend(self.lead_of_routes(host));
            if let Some(regex_owner) = self.links.regex_owners.get(host)
                && live.makes_hosts()
                && self.draft.table.owners.admits(host, &live.key.namespace)
            {
                all.extend(notes::beside_regex(live, host, regex_owner, noted));
            }
        }
        if !live.is_refused() {
            for (key, field) in live.backend_fields() {
                if let Some(problem) = self.backend_problems.get(key) {
                    all.push(problem.diagnostic(key, field));
                }
            }
        }
        all.extend(excluded.chain(self.excluded_names(live)));
        all.sort_by(|a, b| b.severity.cmp(&a.severity).then_with(|| a.cmp(b)));
        all.dedup();
        all
    }

    fn backends_of<'a>(&self, entry: &'a IngressEntry) -> impl Iterator<Item = &'a BackendKey> + use<'a> {
        let served = entry.live.iter().filter(|live| !live.is_refused());
        served.flat_map(|live| live.rules.backends())
    }

    fn has_no_pods(&self, key: &BackendKey) -> bool {
        let is_empty = self
            .draft
            .backends
            .get(key)
            .is_some_and(|backend| backend.endpoints.is_empty());
        is_empty && !self.backend_problems.contains_key(key)
    }

    fn summary_of(&self, entry: &IngressEntry) -> Option<Summary> {
        if entry.live.is_none() && entry.held_back.is_empty() {
            return None;
        }
        let diagnostics = self.diagnostics(entry);
        Some(Summary {
            verdict: Verdict::of(&diagnostics),
            lacks_service: self
                .backends_of(entry)
                .any(|key| self.backend_problems.contains_key(key)),
            lacks_endpoints: self.backends_of(entry).any(|key| self.has_no_pods(key)),
            unresolved: diagnostics.iter().filter(|each| each.code.is_about_reference()).count() as u32,
        })
    }

    /// Recomputes the summary of an Ingress and the counts of verdicts, and marks its report as changed.
    pub(super) fn refresh_report(&mut self, key: &Key) {
        let now = self.ingresses.get(key).and_then(|entry| self.summary_of(entry));
        let Some(entry) = self.ingresses.get_mut(key) else {
            return;
        };
        let before = std::mem::replace(&mut entry.summary, now);
        if let Some(before) = before {
            self.verdicts[before.verdict as usize] -= 1;
            self.without_pods -= usize::from(before.lacks_endpoints);
            self.problems.remove(key);
        }
        if let Some(now) = now {
            self.verdicts[now.verdict as usize] += 1;
            self.without_pods += usize::from(now.lacks_endpoints);
            if now.verdict >= Verdict::Closed {
                self.problems.insert(key.clone());
            }
        }
        if before.is_some() || now.is_some() {
            self.changed.ingresses.insert(key.clone());
        }
    }

    /// The version of an Ingress that its routes are made from, if that is not its latest.
    pub fn earlier_version(&self, key: &Key) -> Option<Ingress> {
        let entry = self.ingresses.get(key)?;
        if entry.held_back.is_empty() || entry.live.is_none() {
            return None;
        }
        Some(entry.served_version()?.unpack())
    }

    /// Whether an Ingress has a value of its own for the setting: an annotation that was found valid.
    pub fn uses_annotation(&self, key: &Key, setting: &dyn Entry) -> bool {
        let live = self.ingresses.get(key).and_then(|entry| entry.live.as_ref());
        live.is_some_and(|live| live.settings().annotations.has(setting.declaration().key))
    }

    /// The hosts that an Ingress has rules for, whether it is served or not.
    pub fn hosts_named_by(&self, key: &Key) -> Vec<String> {
        let versions = self.ingresses.get(key).into_iter().flat_map(|entry| entry.versions());
        let names = BTreeSet::from_iter(versions.flat_map(|parsed| parsed.rules.host_names()));
        names.into_iter().map(String::from).collect()
    }

    /// The name of the `ProxyConfig` that an Ingress has from its class, if it has one.
    pub fn class_config(&self, key: &Key) -> Option<&str> {
        let ingress = &self.ingresses.get(key)?.object.unpack();
        match self.class_of(ingress)? {
            Class::Configured(name) => Some(name),
            Class::Foreign | Class::Plain | Class::OtherParameters(_) => None,
        }
    }

    /// The diagnostics of its report alone, which costs less.
    pub fn ingress_diagnostics(&self, key: &Key) -> Vec<Diagnostic> {
        let entry = self.ingresses.get(key).filter(|entry| entry.summary.is_some());
        entry.map(|entry| self.diagnostics(entry)).unwrap_or_default()
    }

    /// Reports on an Ingress. It returns `None` for one that is not ours.
    pub fn ingress(&self, key: &Key) -> Option<IngressReport> {
        let entry = self.ingresses.get(key)?;
        let empty = self.backends_of(entry).filter(|key| self.has_no_pods(key));
        let without_pods: BTreeSet<_> = empty.map(|key| key.service.clone()).collect();
        Some(IngressReport {
            without_pods: without_pods.into_iter().collect(),
            object: Arc::new(entry.object.unpack()),
            verdict: entry.summary?.verdict,
            diagnostics: self.diagnostics(entry),
            serving_previous: !entry.held_back.is_empty()
                && !entry.is_closed_by_edit
                && entry.live.as_ref().is_some_and(|live| !live.is_refused()),
        })
    }

    /// The Ingresses that are ours, in no particular order.
    pub fn ingresses(&self) -> impl Iterator<Item = &Key> {
        self.ingresses
            .iter()
            .filter(|(_, entry)| entry.summary.is_some())
            .map(|(key, _)| key)
    }

    /// How many are served, served with warnings, closed and refused.
    pub fn verdict_counts(&self) -> [usize; 4] {
        self.verdicts
    }

    /// How many have a Service without a pod that serves.
    pub fn count_without_pods(&self) -> usize {
        self.without_pods
    }

    /// The Ingresses that are closed or refused, sorted.
    pub fn problems(&self) -> impl Iterator<Item = &Key> {
        self.problems.iter()
    }
}
