//! What is served after an edit that gets an Ingress refused: the version before, unless the edit touches a guard.

use k8s_openapi::api::networking::v1::Ingress;

use super::state::Compiler;
use super::state::packed::PackedIngress;
use crate::base::diagnostic::{Code, Diagnostic, Field, Severity, Verdict};
use crate::base::key::Key;
use crate::config::controller::ControllerConfig;
use crate::ingress::classes::Class;
use crate::ingress::guards;
use crate::ingress::hosts::fences::needs_fences;
use crate::ingress::parsed::ParsedIngress;

/// What hosts are to be built from, for one Ingress.
pub struct Version {
    /// The version to serve.
    pub parsed: ParsedIngress,
    /// The refused edit, with the paths that it needs fences for.
    pub fencing: Option<ParsedIngress>,
    /// Why `parsed` is not of the latest version, when it is not.
    pub held_back: Vec<Diagnostic>,
    /// Whether `parsed` is closed because the refused edit touches a guard.
    pub is_closed_by_edit: bool,
}

impl Version {
    pub fn latest(parsed: ParsedIngress) -> Self {
        Self {
            parsed,
            fencing: None,
            held_back: Vec::new(),
            is_closed_by_edit: false,
        }
    }
}

/// The `resourceVersion` as a number, which orders the versions of one object. The API server counts them in decimal
/// digits.
pub fn revision(ingress: &Ingress) -> Option<u128> {
    ingress.metadata.resource_version.as_ref()?.parse().ok()
}

/// Leaves `next` only the paths that `served` lacks.
fn keep_added_paths(next: &mut ParsedIngress, served: &ParsedIngress) {
    let mut added = next.rules.clone();
    added.remove_shared(&served.rules, |path| {
        next.wants_regex(path) && !served.wants_regex(path)
    });
    next.rules = added;
}

/// Fences for the paths that a version adds, while its rules are on trial. No broader route may take those meanwhile.
pub(super) fn fences_during_trial(mut next: ParsedIngress, served: &ParsedIngress) -> ParsedIngress {
    keep_added_paths(&mut next, served);
    (next.verdict, next.guarded) = (Verdict::Refused, true);
    next
}

impl Compiler {
    /// The last version that was not refused, of those that this replica has seen and that the cluster keeps.
    pub(super) fn last_unrefused(&self, key: &Key) -> Option<PackedIngress> {
        let entry = self.ingresses.get(key)?;
        let kept = self
            .records
            .version(key)
            .filter(|kept| kept.unpack().metadata.uid == entry.object.unpack().metadata.uid);
        kept.into_iter()
            .chain(&entry.unrefused)
            .max_by_key(|version| revision(&version.unpack()))
            .cloned()
    }

    /// The version before a refused edit, while the IngressClass is missing. The class may only be being replaced.
    pub(super) fn version_to_outlast_its_class(&self, key: &Key) -> Option<PackedIngress> {
        let latest = &self.ingresses.get(key)?.object;
        if self.classes.0.contains_key(latest.class_name.as_deref()?) {
            return None;
        }
        self.last_unrefused(key)
            .filter(|before| before.class_name == latest.class_name && !before.means_the_same_as(latest))
    }

    /// Decides what is served after a refused edit: the version `before`, which is closed if the edit touches a guard.
    /// `refused` is what `edited` was parsed to.
    pub(super) fn fall_back(
        &self,
        before: &Ingress,
        edited: &Ingress,
        mut refused: ParsedIngress,
        controller: &ControllerConfig,
    ) -> Version {
        let Some(mut parsed) = self.read(before, controller).filter(|before| !before.is_refused()) else {
            return Version::latest(refused);
        };
        let mut held_back = std::mem::take(&mut refused.diagnostics);
        let changed_guard = self.changed_guard(before, edited, &refused);
        let is_closed_by_edit = changed_guard.is_some();
        if let Some(field) = changed_guard {
            let cause = "the refused edit adds or changes this guard, so the paths of the Ingress are closed";
            held_back.push(Diagnostic::new(
                Severity::Closes,
                Code::RefusedEdit,
                field,
                cause,
                "correct the edit, or undo it",
            ));
            // The version before stays, closed, so that its hosts keep their certificates and their own guards.
            parsed.close();
            refused.guarded = true;
        } else if !parsed.is_canary() {
            keep_added_paths(&mut refused, &parsed);
        }
        let fencing = Some(refused).filter(needs_fences);
        Version {
            parsed,
            fencing,
            held_back,
            is_closed_by_edit,
        }
    }

    /// The field with which the edit adds or changes a guard, if it does.
    fn changed_guard(&self, before: &Ingress, edited: &Ingress, refused: &ParsedIngress) -> Option<Field> {
        // A canary has the guards of its main Ingress.
        if refused.is_canary() {
            return None;
        }
        let class = self.class_of(edited);
        let has_new_class = matches!(class, Some(Class::Configured(_))) && class != self.class_of(before);
        match guards::changed(before, edited, &self.options.ingress, refused.settings().fields) {
            Some(annotation) => Some(Field::Annotation(annotation.into())),
            None if has_new_class && refused.guarded => Some("spec.ingressClassName".into()),
            None => None,
        }
    }
}
