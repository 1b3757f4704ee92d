//! What the webhook says of an Ingress that is about to be stored.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::Ingress;

use super::classes::LEGACY_ANNOTATION;
use super::library::Unfetched;
use super::{Compiler, Diagnostic, Severity};
use crate::ingress::rules::PathRule;
use crate::ingress::{Reading, match_modes};

#[derive(Debug, Default)]
pub struct Review {
    pub denials: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Compiler {
    /// It looks only at the Ingress's own hosts, and fetches nothing.
    pub fn review(&self, new: &Ingress, old: Option<&Ingress>) -> Review {
        let Some(shared) = &self.shared else { return Review::default() };
        let unchanged =
            old.is_some_and(|old| old.spec == new.spec && self.our_annotations(old) == self.our_annotations(new));
        let Some(reading) = self.read_with(new, shared, &Unfetched(&self.library)).filter(|_| !unchanged) else {
            return Review::default();
        };
        let before = old.and_then(|old| self.read(old, shared));
        let is_own_fault = |each: &Diagnostic| each.severity != Severity::Warning && !each.missing_reference;
        let (mut denials, mut warnings): (Vec<_>, Vec<_>) = reading.diagnostics.iter().cloned().partition(is_own_fault);
        warnings
            .extend(reading.backends().filter_map(|key| self.endpoints(key, shared.profile.settings(), false).err()));
        warnings.dedup();
        for host in &reading.rules.hosts {
            let had =
                |path: &PathRule| before.as_ref().is_some_and(|before| claims(before, &reading, &host.name, path));
            for path in host.paths.iter().filter(|path| !had(path)) {
                let others = self.members.dependents(&host.name).filter(|key| **key != reading.key);
                let mut others = others.filter_map(|key| self.ingresses.get(key)?.live.as_ref());
                if let Some(owner) =
                    others.find(|other| !other.is_refused() && claims(other, &reading, &host.name, path))
                {
                    let cause = format!(
                        "host {:?} and path {:?} are already defined in Ingress {}",
                        host.name, path.path, owner.key
                    );
                    denials.push(Diagnostic::new(Severity::Refuses, "spec.rules", cause, "use another host or path"));
                }
            }
        }
        Review { denials, warnings }
    }

    fn our_annotations<'a>(&self, ingress: &'a Ingress) -> BTreeMap<&'a String, &'a String> {
        let prefix = self.options.reading.annotations_prefix.as_str();
        let is_ours = |name: &str| {
            [LEGACY_ANNOTATION, match_modes::ANNOTATION].contains(&name)
                || name.split_once('/').is_some_and(|(first, _)| first == prefix)
        };
        ingress.metadata.annotations.iter().flatten().filter(|(name, _)| is_ours(name)).collect()
    }
}

/// Whether `other` has the path in the same role as `reading` wants it.
fn claims(other: &Reading, reading: &Reading, host: &str, path: &PathRule) -> bool {
    other.is_canary() == reading.is_canary()
        && other.rules.paths_on(host).iter().any(|each| each.path == path.path && each.exact == path.exact)
}
