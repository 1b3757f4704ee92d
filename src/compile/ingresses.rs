//! Reading Ingresses again when they or their references change, and keeping the version that is served.

use std::mem::replace;
use std::sync::Arc;

use k8s_openapi::api::networking::v1::Ingress;

use super::publication::Change;
use super::state::Compiler;
use super::state::ingresses::IngressEntry;
use super::state::members::Member;
use super::state::packed::{PackedIngress, means_the_same};
use super::state::records::RecordId;
use super::versions::{Version, fences_during_trial};
use crate::base::diagnostic::{Code, Diagnostic, Severity, Verdict};
use crate::base::intern::intern;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::config::controller::ControllerConfig;
use crate::ingress::classes::Class;
use crate::ingress::parsed::ParsedIngress;
use crate::ingress::{guards, parsed};
use crate::panics;
use crate::references::{Reference, Resolver};

/// This annotation is dropped, since it holds a whole second copy of the object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl Compiler {
    pub(super) fn set_ingress(&mut self, key: Key, ingress: Option<Ingress>) {
        let Some(mut ingress) = ingress else {
            return self.delete_ingress(&key);
        };
        ingress.metadata.managed_fields = None;
        if let Some(annotations) = &mut ingress.metadata.annotations {
            annotations.remove(LAST_APPLIED);
        }
        let object = PackedIngress::new(&ingress);
        let Some(entry) = self.ingresses.get_mut(&key) else {
            self.ingresses.insert(
                key.clone(),
                Box::new(IngressEntry {
                    object,
                    ..IngressEntry::default()
                }),
            );
            self.dirty.objects.insert(ObjectRef::ingress(&key));
            return;
        };
        if let Some(before) = entry.unrefused.as_ref().map(PackedIngress::unpack) {
            if before.metadata.uid != ingress.metadata.uid {
                entry.unrefused = None;
            } else if means_the_same(&before, &ingress) {
                entry.unrefused = Some(object.clone());
            }
        }
        let before = replace(&mut entry.object, object).unpack();
        let same = means_the_same(&before, &ingress)
            && before.metadata.creation_timestamp == ingress.metadata.creation_timestamp
            && before.metadata.deletion_timestamp == ingress.metadata.deletion_timestamp;
        if same {
            self.dirty.reports.insert(ObjectRef::ingress(&key));
        } else {
            self.dirty.objects.insert(ObjectRef::ingress(&key));
        }
    }

    fn delete_ingress(&mut self, key: &Key) {
        panics::tripwire("deleting", key);
        self.retire(key);
        self.ingresses.remove(key);
    }

    /// Takes an Ingress out of everything that is served and reported.
    fn retire(&mut self, key: &Key) {
        self.set_live(key, None, None);
        self.note_version(key);
        self.set_references(key, Vec::new());
        self.follow_trial(key, None);
        if let Some(entry) = self.ingresses.get_mut(key) {
            entry.unrefused = None;
            entry.interim = None;
            entry.held_back.clear();
        }
        self.refresh_report(key);
    }

    /// The class of an Ingress, or `None` for one that is not ours.
    pub(super) fn class_of(&self, ingress: &Ingress) -> Option<&Class> {
        let options = &self.options;
        if self.watches(ingress.metadata.namespace.as_ref()?) {
            self.classes.of(ingress, &options.selection, options.from_files)
        } else {
            None
        }
    }

    /// Reads an Ingress with the references that have been fetched. It returns `None` for one that is not ours.
    pub(super) fn read(&self, ingress: &Ingress, controller: &ControllerConfig) -> Option<ParsedIngress> {
        self.read_with(ingress, controller, &self.reference_cache)
    }

    /// Like `read`, with another resolver. If reading panics, the Ingress is refused and its paths are fenced.
    pub(super) fn read_with(
        &self,
        ingress: &Ingress,
        controller: &ControllerConfig,
        resolver: &dyn Resolver,
    ) -> Option<ParsedIngress> {
        let (profile, problems) = self
            .class_of(ingress)?
            .profile(&controller.profile, &self.class_profiles);
        let read =
            |ingress: &Ingress, problems| parsed::read(ingress, &self.options.ingress, profile, resolver, problems);
        let whole = panics::contain(|| {
            panics::tripwire("reading", ingress.metadata.name.as_deref().unwrap_or_default());
            read(ingress, Vec::from_iter(problems))
        });
        // Every replica reads the same Ingresses, so a panic here would otherwise stop them all.
        whole.or_else(|| {
            let mut bare = ingress.clone();
            bare.metadata.annotations = None;
            let cause = "reading them met a bug in tidegate";
            let fix = "report it, with the panic in the controller's log";
            let mut refused = read(
                &bare,
                vec![Diagnostic::new(
                    Severity::Refuses,
                    Code::InternalError,
                    "metadata.annotations",
                    cause,
                    fix,
                )],
            );
            refused.guarded = true;
            Some(refused)
        })
    }

    /// Reads an Ingress again, and decides which of its versions is served.
    pub(super) fn compile_ingress(&mut self, key: &Key, controller: &ControllerConfig) {
        let Some(entry) = self.ingresses.get(key) else { return };
        let (packed, object) = (entry.object.clone(), entry.object.unpack());
        let Some(latest) = self.read(&object, controller) else {
            return self.release(key);
        };
        let mut references = latest.references.clone();
        let unrefused = if latest.is_refused() {
            self.last_unrefused(key)
        } else {
            Some(packed)
        };
        let version = match &unrefused {
            Some(before) if latest.is_refused() => self.fall_back(&before.unpack(), &object, latest, controller),
            _ => Version::latest(latest),
        };
        self.follow_trial(key, Some(&version.parsed));
        let Some(entry) = self.ingresses.get(key) else { return };
        let waits = self.must_wait(entry, &version);
        let Version {
            parsed,
            fencing,
            mut held_back,
            is_closed_by_edit,
        } = version;
        if !held_back.is_empty() {
            references.extend(parsed.references.iter().cloned());
        }
        let fencing = fencing.map(Arc::new);
        let (live, fencing, interim) = if waits {
            // What is being served keeps its references until its successor is whole.
            references.extend(entry.live.iter().flat_map(|live| live.references.iter().cloned()));
            held_back.extend(waits_for_unreadable(&parsed));
            let served = entry.live.as_ref().filter(|_| parsed.is_on_trial);
            let fencing = fencing.or_else(|| Some(Arc::new(fences_during_trial(parsed, served?))));
            (
                entry.live.clone(),
                fencing.or(entry.fencing.clone()),
                entry.served_version().cloned(),
            )
        } else {
            (Some(Arc::new(parsed)), fencing, None)
        };
        self.set_live(key, live, fencing);
        self.set_references(key, references);
        if let Some(entry) = self.ingresses.get_mut(key) {
            entry.held_back = held_back;
            entry.unrefused = unrefused;
            entry.is_closed_by_edit = is_closed_by_edit;
            entry.interim = interim;
        }
        self.note_version(key);
        self.dirty.reports.insert(ObjectRef::ingress(key));
    }

    /// Whether what is being served stays for now, since the next version lacks a Secret, a ConfigMap or its rules.
    fn must_wait(&self, entry: &IngressEntry, next: &Version) -> bool {
        let parsed = &next.parsed;
        // A closed version needs nothing that is still to come, and must not leave an open one in its place.
        if parsed.is_refused() || next.is_closed_by_edit {
            return false;
        }
        let is_live = entry.live.as_ref().is_some_and(|live| !live.is_refused());
        if parsed.waiting || (parsed.is_on_trial && parsed.verdict < Verdict::Closed && is_live) {
            return true;
        }
        let is_served = entry
            .live
            .as_ref()
            .is_some_and(|live| !live.is_refused() && !live.unreadable);
        let has_same_guards = |served: &PackedIngress| {
            guards::changed(
                &served.unpack(),
                &entry.object.unpack(),
                &self.options.ingress,
                parsed.settings().fields,
            )
            .is_none()
        };
        parsed.unreadable && is_served && entry.served_version().is_none_or(has_same_guards)
    }

    /// Stops serving an Ingress that still exists, but is not ours.
    fn release(&mut self, key: &Key) {
        if let Some(entry) = self.ingresses.get(key).filter(|entry| entry.summary.is_some()) {
            self.changed
                .left
                .push(Change::IngressLeft(Arc::new(entry.object.unpack())));
        }
        let kept = self.version_to_outlast_its_class(key);
        self.retire(key);
        if let Some(entry) = self.ingresses.get_mut(key) {
            entry.unrefused = kept;
        }
    }

    /// Marks the Ingress's record as changed, if the cluster keeps a version of it or should.
    fn note_version(&mut self, key: &Key) {
        let is_needed = self
            .ingresses
            .get(key)
            .is_some_and(|entry| entry.version_to_keep().is_some());
        if is_needed || self.records.version(key).is_some() {
            self.changed.records.insert(RecordId::Version(key.clone()));
        }
    }

    fn set_references(&mut self, key: &Key, references: Vec<Reference>) {
        if let Some(entry) = self.ingresses.get_mut(key) {
            self.reference_cache
                .replace_needs(&ObjectRef::ingress(key), &entry.references, &references);
            entry.references = references;
        }
    }

    /// Replaces the versions of an Ingress that hosts are built from.
    fn set_live(&mut self, key: &Key, live: Option<Arc<ParsedIngress>>, fencing: Option<Arc<ParsedIngress>>) {
        let Some(entry) = self.ingresses.get_mut(key) else {
            return;
        };
        let before = [
            replace(&mut entry.live, live.clone()),
            replace(&mut entry.fencing, fencing.clone()),
        ];
        for (parsed, is_fencing) in before.iter().zip([false, true]) {
            if let Some(parsed) = parsed {
                self.ranked_members.remove(parsed, is_fencing);
                self.unlink(parsed);
            }
        }
        let is_leaving = self.is_leaving(key);
        for (parsed, is_fencing) in [(live, false), (fencing, true)] {
            if let Some(parsed) = parsed {
                self.link(&parsed);
                self.ranked_members.add(&Member {
                    parsed,
                    is_leaving,
                    is_fencing,
                });
            }
        }
    }

    /// Enters a version in the indexes of hosts and backends, and dirties those.
    fn link(&mut self, parsed: &Arc<ParsedIngress>) {
        for host in parsed.rules.host_names().map(String::from) {
            self.members.add(intern(&host), &parsed.key);
            self.dirty.claims.insert(host.clone());
            self.dirty.hosts.insert(host);
        }
        for name in parsed.other_names() {
            self.alias_users.add(intern(&name), &parsed.key);
            self.dirty.claims.insert(name);
        }
        if parsed.is_refused() {
            return;
        }
        for backend in parsed.backends() {
            self.backend_users.add(backend.clone(), &parsed.object());
            self.balancing_users.add(backend, parsed);
            self.dirty.backends.insert(backend.clone());
        }
    }

    /// Undoes `link`, and dirties the same.
    fn unlink(&mut self, parsed: &Arc<ParsedIngress>) {
        for host in parsed.rules.host_names().map(String::from) {
            self.members.remove(host.as_str(), &parsed.key);
            self.dirty.claims.insert(host.clone());
            self.dirty.hosts.insert(host);
        }
        for name in parsed.other_names() {
            self.alias_users.remove(name.as_str(), &parsed.key);
            self.dirty.claims.insert(name);
        }
        for backend in parsed.backends() {
            self.backend_users.remove(backend, &parsed.object());
            self.balancing_users.remove(backend, parsed);
            self.dirty.backends.insert(backend.clone());
        }
    }
}

/// A warning for each reference that keeps a version from being served, since it cannot be read.
fn waits_for_unreadable(parsed: &ParsedIngress) -> impl Iterator<Item = Diagnostic> {
    parsed
        .diagnostics
        .iter()
        .filter(|each| each.code == Code::RefUnreadable)
        .map(|each| Diagnostic {
            severity: Severity::Warning,
            cause: format!("this version waits, since {}", each.cause),
            ..each.clone()
        })
}
