//! Pairing canaries with their main Ingresses. As in ingress-nginx, a canary attaches to the main path's backend,
//! so it also takes its share of every other route to that Service port.

use std::sync::Arc;

use super::host::{Claim, Notes, note};
use super::{Diagnostic, Key};
use crate::ingress::Reading;
use crate::model::backend::BackendKey;
use crate::model::snapshot::CATCH_ALL;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pairing {
    pub main: BackendKey,
    pub ingress: Key,
    pub canary: BackendKey,
}

/// `readings` are oldest first.
pub fn pair(host: &str, readings: &[Arc<Reading>], claims: &[Claim<'_>], notes: &mut Notes) -> Vec<Pairing> {
    let mut pairings: Vec<Pairing> = Vec::new();
    for canary in readings.iter().filter(|reading| reading.is_canary() && !reading.is_refused()) {
        let catch_all =
            canary.rules.catch_all_backend().filter(|_| host == CATCH_ALL).map(|backend| ("/", false, backend));
        let paths = canary.rules.paths_on(host).iter().map(|rule| (rule.path.as_str(), rule.exact, &rule.backend));
        for (path, exact, backend) in paths.chain(catch_all) {
            let mut warn = |subject: String, cause: String, fix: &str| {
                note(notes, canary, Diagnostic::warning(subject, cause, fix))
            };
            let claim = claims.iter().find(|claim| claim.path == path && claim.exact == exact);
            let Some((owner, main)) = claim.and_then(|claim| Some((claim.owner, claim.backend?))) else {
                let cause = format!(
                    "no main Ingress has host {host:?} and path {path:?} of this type, so the canary gets nothing"
                );
                warn("spec.rules".into(), cause, "give the two the same host, path and pathType");
                continue;
            };
            for subject in canary.annotations_unlike(owner) {
                warn(subject, format!("a canary takes this from its main Ingress, {}", owner.key), "set it there");
            }
            match pairings.iter().find(|earlier| earlier.main == *main) {
                _ if main == backend => warn(
                    "spec.rules".into(),
                    format!("path {path:?} has the main Ingress's backend"),
                    "name the canary's Service",
                ),
                Some(earlier) if earlier.ingress == canary.key && earlier.canary == *backend => {}
                Some(earlier) => {
                    let cause =
                        format!("the backend of path {path:?} already has a canary, from Ingress {}", earlier.ingress);
                    warn("spec.rules".into(), cause, "keep one canary for each Service port");
                }
                None => {
                    pairings.push(Pairing { main: main.clone(), ingress: canary.key.clone(), canary: backend.clone() })
                }
            }
        }
    }
    pairings
}
