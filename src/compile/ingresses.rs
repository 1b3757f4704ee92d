//! Reading Ingresses again when they or their references change, and keeping the version that is served.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::networking::v1::Ingress;

use super::reports::Standing;
use super::{Change, Compiler, Diagnostic, Key, Reference, Severity};
use crate::ingress::references::Library;
use crate::ingress::shared::Shared;
use crate::ingress::{self, Reading};
use crate::panics;

/// Holds a whole second copy of the object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Entry {
    pub object: Arc<Ingress>,
    /// The last version that was not refused: the compiler's only memory.
    unrefused: Option<Arc<Ingress>>,
    /// What hosts are built from.
    pub live: Option<Arc<Reading>>,
    /// Why `live` is not a reading of `object`, when it is not.
    pub held_back: Vec<Diagnostic>,
    references: Vec<Reference>,
    /// What compiling each of its hosts found.
    pub host_notes: BTreeMap<String, Vec<Diagnostic>>,
    /// `None` while it is not ours.
    pub standing: Option<Standing>,
}

pub fn means_the_same(a: &Ingress, b: &Ingress) -> bool {
    a.spec == b.spec && a.metadata.annotations == b.metadata.annotations && a.metadata.uid == b.metadata.uid
}

impl Compiler {
    pub(super) fn set_ingress(&mut self, key: Key, mut ingress: Ingress) {
        ingress.metadata.managed_fields = None;
        ingress.metadata.annotations.iter_mut().for_each(|all| drop(all.remove(LAST_APPLIED)));
        let object = Arc::new(ingress);
        let Some(entry) = self.ingresses.get_mut(&key) else {
            let entry = Entry {
                object,
                unrefused: None,
                live: None,
                held_back: Vec::new(),
                references: Vec::new(),
                host_notes: BTreeMap::new(),
                standing: None,
            };
            self.ingresses.insert(key.clone(), entry);
            self.dirty.ingresses.insert(key);
            return;
        };
        entry.unrefused.take_if(|before| before.metadata.uid != object.metadata.uid);
        if let Some(before) = entry.unrefused.as_mut().filter(|before| means_the_same(before, &object)) {
            *before = object.clone();
        }
        let same = means_the_same(&entry.object, &object)
            && entry.object.metadata.creation_timestamp == object.metadata.creation_timestamp;
        entry.object = object;
        if same {
            self.dirty.reports.insert(key)
        } else {
            self.dirty.ingresses.insert(key)
        };
    }

    pub(super) fn delete_ingress(&mut self, key: &Key) {
        panics::tripwire("deleting", key);
        self.retire(key);
        self.ingresses.remove(key);
    }

    /// Takes an Ingress out of everything that is served and reported.
    fn retire(&mut self, key: &Key) {
        self.set_live(key, None);
        self.set_references(key, Vec::new());
        if let Some(entry) = self.ingresses.get_mut(key) {
            entry.unrefused = None;
            entry.held_back.clear();
        }
        self.refresh_report(key);
    }

    pub(super) fn read(&self, ingress: &Ingress, shared: &Shared) -> Option<Reading> {
        self.read_with(ingress, shared, &self.library)
    }

    pub(super) fn read_with(&self, ingress: &Ingress, shared: &Shared, library: &dyn Library) -> Option<Reading> {
        let (profile, problems) = self.profile_of(self.class_of(ingress)?, &shared.profile);
        let read =
            |ingress: &Ingress, problems| ingress::read(ingress, &self.options.reading, &profile, library, problems);
        let whole = panics::contain(|| {
            panics::tripwire("reading", ingress.metadata.name.as_deref().unwrap_or_default());
            read(ingress, problems)
        });
        // Every replica reads the same Ingresses, so a panic here would otherwise stop them all.
        whole.or_else(|| {
            let mut bare = ingress.clone();
            bare.metadata.annotations = None;
            let (cause, fix) =
                ("reading them met a bug in tidegate", "report it, with the panic in the controller's log");
            let mut refused = read(&bare, vec![Diagnostic::new(Severity::Refuses, "metadata.annotations", cause, fix)]);
            refused.guarded = true;
            Some(refused)
        })
    }

    pub(super) fn compile_ingress(&mut self, key: &Key, shared: &Shared) {
        let Some(entry) = self.ingresses.get(key) else { return };
        let object = entry.object.clone();
        let Some(latest) = self.read(&object, shared) else {
            self.changed.left.extend(entry.standing.map(|_| Change::IngressLeft(object)));
            return self.retire(key);
        };
        let before = entry.unrefused.as_ref().filter(|_| latest.is_refused());
        let before = before.and_then(|before| self.read(before, shared)).filter(|before| !before.is_refused());
        let mut references = latest.references.clone();
        let (mut held_back, refused) = (Vec::new(), latest.is_refused());
        let serve = match before {
            Some(before) => {
                references.extend(before.references.iter().cloned());
                held_back = latest.diagnostics;
                before
            }
            None => latest,
        };
        let is_served = entry.live.as_ref().is_some_and(|live| !live.is_refused() && !live.unreadable);
        let waits = (serve.waiting || (serve.unreadable && is_served)) && !serve.is_refused();
        if waits {
            // What is being served keeps its references until its successor is whole.
            references.extend(entry.live.iter().flat_map(|live| live.references.iter().cloned()));
            held_back.extend(serve.references.iter().filter_map(|reference| self.unreadable(reference)));
        } else {
            self.set_live(key, Some(Arc::new(serve)));
        }
        self.set_references(key, references);
        if let Some(entry) = self.ingresses.get_mut(key) {
            entry.held_back = held_back;
            if !refused {
                entry.unrefused = Some(object);
            }
        }
        self.dirty.reports.insert(key.clone());
    }

    fn unreadable(&self, reference: &Reference) -> Option<Diagnostic> {
        let cause =
            format!("this version waits for {reference}, which cannot be read: {}", self.library.error(reference)?);
        Some(
            Diagnostic::warning("reference", cause, "it is tried again; check the controller's RBAC").about_reference(),
        )
    }

    fn set_references(&mut self, key: &Key, references: Vec<Reference>) {
        if let Some(entry) = self.ingresses.get_mut(key) {
            self.library.replace_needs(key, &entry.references, &references);
            entry.references = references;
        }
    }

    fn set_live(&mut self, key: &Key, live: Option<Arc<Reading>>) {
        let Some(entry) = self.ingresses.get_mut(key) else { return };
        entry.host_notes.clear();
        if let Some(before) = std::mem::replace(&mut entry.live, live.clone()) {
            for host in before.rules.host_names().map(String::from) {
                self.members.remove(&host, key);
                self.dirty.hosts.insert(host);
            }
            for backend in before.backends() {
                self.backend_users.remove(backend, key);
                self.seniority.remove(backend, &before);
                self.dirty.backends.insert(backend.clone());
            }
        }
        let Some(live) = live else { return };
        for host in live.rules.host_names().map(String::from) {
            self.members.add(host.clone(), key);
            self.dirty.hosts.insert(host);
        }
        for backend in live.backends().filter(|_| !live.is_refused()) {
            self.backend_users.add(backend.clone(), key);
            self.seniority.add(backend, &live);
            self.dirty.backends.insert(backend.clone());
        }
    }
}
