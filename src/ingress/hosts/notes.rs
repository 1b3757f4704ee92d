//! What building a host has to say to each of its Ingresses.

use foldhash::HashMap;

use crate::base::diagnostic::Diagnostic;
use crate::base::key::Key;
use crate::ingress::parsed::ParsedIngress;

/// The diagnostics from building one host, by Ingress.
pub type Notes = HashMap<Key, Vec<Diagnostic>>;

pub fn note(notes: &mut Notes, parsed: &ParsedIngress, diagnostic: Diagnostic) {
    notes.entry(parsed.key.clone()).or_default().push(diagnostic);
}
