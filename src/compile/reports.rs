//! The verdict on each Ingress, from all that was found about it.

use std::sync::Arc;

use k8s_openapi::api::networking::v1::Ingress;

use super::configs::CONTROLLER;
use super::ingresses::Entry;
use super::{Compiler, Diagnostic, Key, Verdict};
use crate::model::backend::BackendKey;

#[derive(Clone, Debug)]
pub struct IngressReport {
    /// The latest version.
    pub object: Arc<Ingress>,
    pub verdict: Verdict,
    pub diagnostics: Vec<Diagnostic>,
    /// The verdict is on the latest version, but an earlier one is being served.
    pub serving_previous: bool,
}

#[derive(Clone, Copy)]
pub struct Standing {
    pub verdict: Verdict,
    pub lacks_service: bool,
    pub lacks_endpoints: bool,
}

impl Compiler {
    fn diagnostics(&self, entry: &Entry) -> Vec<Diagnostic> {
        let Some(live) = entry.live.as_ref().filter(|_| entry.held_back.is_empty()) else {
            return entry.held_back.clone();
        };
        let backends = live.backends().filter(|_| !live.is_refused()).filter_map(|key| self.backend_problems.get(key));
        let mut all: Vec<_> =
            live.diagnostics.iter().chain(entry.host_notes.values().flatten()).chain(backends).cloned().collect();
        all.sort_by(|a, b| b.severity.cmp(&a.severity).then_with(|| a.cmp(b)));
        all.dedup();
        all
    }

    fn standing_of(&self, entry: &Entry) -> Option<Standing> {
        let backends = || entry.live.iter().filter(|live| !live.is_refused()).flat_map(|live| live.rules.backends());
        let is_empty = |key: &_| {
            !self.backend_problems.contains_key(key)
                && self.draft.backends.get(BackendKey::id(key)).is_some_and(|backend| backend.endpoints.is_empty())
        };
        (entry.live.is_some() || !entry.held_back.is_empty()).then(|| Standing {
            verdict: Verdict::of(&self.diagnostics(entry)),
            lacks_service: backends().any(|key| self.backend_problems.contains_key(key)),
            lacks_endpoints: backends().any(is_empty),
        })
    }

    pub(super) fn refresh_report(&mut self, key: &Key) {
        if key == CONTROLLER {
            self.changed.configs.insert(self.own_config().to_owned());
        }
        let now = self.ingresses.get(key).and_then(|entry| self.standing_of(entry));
        let Some(entry) = self.ingresses.get_mut(key) else { return };
        let before = std::mem::replace(&mut entry.standing, now);
        if let Some(before) = before {
            self.verdicts[before.verdict as usize] -= 1;
            self.problems.remove(key);
        }
        if let Some(now) = now {
            self.verdicts[now.verdict as usize] += 1;
            self.problems.extend((now.verdict >= Verdict::Closed).then(|| key.clone()));
        }
        if before.is_some() || now.is_some() {
            self.changed.ingresses.insert(key.clone());
        }
    }

    /// `None` for one that is not ours.
    pub fn ingress(&self, key: &Key) -> Option<IngressReport> {
        let entry = self.ingresses.get(key)?;
        Some(IngressReport {
            object: entry.object.clone(),
            verdict: entry.standing?.verdict,
            diagnostics: self.diagnostics(entry),
            serving_previous: !entry.held_back.is_empty() && entry.live.as_ref().is_some_and(|live| !live.is_refused()),
        })
    }

    /// Ours, in no particular order.
    pub fn ingresses(&self) -> impl Iterator<Item = &Key> {
        self.ingresses.iter().filter(|(_, entry)| entry.standing.is_some()).map(|(key, _)| key)
    }

    /// How many are served, served with warnings, closed and refused.
    pub fn verdict_counts(&self) -> [usize; 4] {
        self.verdicts
    }

    /// Those that are closed or refused, sorted.
    pub fn problems(&self) -> impl Iterator<Item = &Key> {
        self.problems.iter()
    }
}
