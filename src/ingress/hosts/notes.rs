//! What building a host has to say to each of its Ingresses.

use foldhash::{HashMap, HashSet};

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::ingress::parsed::ParsedIngress;

/// The diagnostics from building one host, by Ingress.
pub type Notes = HashMap<Key, Vec<Diagnostic>>;

pub fn note(notes: &mut Notes, parsed: &ParsedIngress, diagnostic: Diagnostic) {
    notes.entry(parsed.key.clone()).or_default().push(diagnostic);
}

/// The warnings for the plain paths of an Ingress on a host where `regex_owner` uses a regex. Every Ingress of the host
/// has them, so they are made for a report and not with each build. `noted` is what the build had to say to this one.
pub fn beside_regex(parsed: &ParsedIngress, host: &str, regex_owner: &Key, noted: &[Diagnostic]) -> Vec<Diagnostic> {
    let lost: HashSet<_> = noted
        .iter()
        .filter(|note| note.code == Code::LostToOlder)
        .map(|note| &note.field)
        .collect();
    let mut warnings = Vec::new();
    for rule in parsed.rules.paths_on(host) {
        let (path, field) = (&rule.path, rule.field());
        if rule.mode.is_some() || parsed.wants_regex(path) || path == "/" || lost.contains(&field) {
            continue;
        }
        let cause = format!(
            "Ingress {regex_owner} uses a regex on host {host:?}, so {path:?} matches every path that starts with it, in any letter case"
        );
        let fix = "give the regex a host of its own if that is not meant";
        warnings.push(
            Diagnostic::warning(Code::AffectedByNeighbour, field, cause, fix).about(ObjectRef::ingress(regex_owner)),
        );
    }
    warnings
}
