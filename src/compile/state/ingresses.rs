//! What is kept of each Ingress.

use std::sync::Arc;

use super::packed::PackedIngress;

use crate::base::diagnostic::{Diagnostic, Verdict};
use crate::ingress::parsed::ParsedIngress;
use crate::references::Reference;
use crate::waf::Load;

/// One Ingress of the cluster, ours or not, with the versions of it that still matter.
#[derive(Default)]
pub struct IngressEntry {
    /// The latest version.
    pub object: PackedIngress,
    /// The last version that was not refused.
    pub unrefused: Option<PackedIngress>,
    /// The version that hosts are built from.
    pub live: Option<Arc<ParsedIngress>>,
    /// The version that `live` was read from, while a later one waits for a Secret or ConfigMap.
    pub interim: Option<PackedIngress>,
    /// A refused edit, beside the version before. Only its fences count.
    pub fencing: Option<Arc<ParsedIngress>>,
    /// `live` is the version before a refused edit that touches a guard.
    pub is_closed_by_edit: bool,
    /// Why `live` was not read from `object`, when it was not.
    pub held_back: Vec<Diagnostic>,
    pub references: Vec<Reference>,
    /// The ModSecurity rules of the version that is to be served, which may be a later one than `live`.
    pub firewall_rules: Option<Arc<Load>>,
    /// Its verdict and the state of its backends. It is `None` while the Ingress is not ours.
    pub summary: Option<Summary>,
}

impl IngressEntry {
    /// The parsed versions that have a part in its hosts.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<ParsedIngress>> {
        self.live.iter().chain(&self.fencing)
    }

    /// The version that `live` was read from, unless that was refused.
    pub fn served_version(&self) -> Option<&PackedIngress> {
        self.interim.as_ref().or(self.unrefused.as_ref())
    }

    /// The version before a refused edit, which a replica that starts later needs too.
    pub fn version_to_keep(&self) -> Option<&PackedIngress> {
        self.unrefused
            .as_ref()
            .filter(|before| !before.means_the_same_as(&self.object))
    }
}

/// What the gauges and the counts of verdicts need of an Ingress's report.
#[derive(Clone, Copy)]
pub struct Summary {
    pub verdict: Verdict,
    pub lacks_service: bool,
    pub lacks_endpoints: bool,
    /// How many of its references are missing or unusable.
    pub unresolved: u32,
}
