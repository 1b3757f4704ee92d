//! Logs what a publication changed, and each diagnostic once.

use std::collections::{BTreeSet, HashMap};

use tracing::{info, warn};

use crate::compile::{Change, Compiler, Event, Kind, Object, Publication, key_of};
use crate::model::diagnostic::{Diagnostic, Verdict};
use crate::model::key::Key;

const CHANGES: u8 = 2;
const OBJECTS: u8 = 3;

struct Seen {
    what: &'static str,
    kind: Kind,
    key: Key,
    content: Option<String>,
}

pub struct Journal {
    verbosity: u8,
    seen: Vec<Seen>,
    /// Only objects that have diagnostics are here.
    logged: HashMap<(Kind, Key), BTreeSet<Diagnostic>>,
}

impl Journal {
    pub fn new(verbosity: u8) -> Self {
        Self { verbosity, seen: Vec::new(), logged: HashMap::new() }
    }

    pub fn saw(&mut self, event: &Event) {
        if self.verbosity < CHANGES {
            return;
        }
        self.seen.push(match event {
            Event::Applied(object) => {
                let content = if self.verbosity >= OBJECTS { content(object) } else { None };
                Seen { what: "applied", kind: object.kind(), key: object.key(), content }
            }
            Event::Deleted(kind, key) => Seen { what: "absent", kind: *kind, key: key.clone(), content: None },
            Event::Unreadable(..) | Event::Counted(..) | Event::DatabasesChanged => return,
        });
    }

    pub fn published(&mut self, publication: &Publication, compiler: &Compiler) {
        for Seen { what, kind, key, content } in std::mem::take(&mut self.seen) {
            info!(?kind, object = %key, content, "{what}");
        }
        let Publication { changed_hosts: hosts, changed_backends: backends, .. } = publication;
        if self.verbosity >= CHANGES && !(hosts.is_empty() && backends.is_empty()) {
            info!(hosts = hosts.join(","), backends = backends.join(","), "published");
        }
        for change in &publication.changes {
            match change {
                Change::Ingress(key) => {
                    let diagnostics = compiler.ingress(key).map(|report| report.diagnostics.iter().cloned().collect());
                    self.diagnose(Kind::Ingress, key.clone(), diagnostics.unwrap_or_default());
                }
                Change::IngressLeft(ingress) => {
                    let key = key_of(&**ingress);
                    self.diagnose(Kind::Ingress, key, BTreeSet::new());
                }
                Change::Config(name) => {
                    let diagnostics = compiler.config(name).map(|report| {
                        report.problems.iter().chain(&report.unresolved).chain(&report.warnings).cloned().collect()
                    });
                    self.diagnose(Kind::Config, Key::new("", name), diagnostics.unwrap_or_default());
                }
            }
        }
    }

    fn diagnose(&mut self, kind: Kind, key: Key, diagnostics: BTreeSet<Diagnostic>) {
        let id = (kind, key);
        let verdict = Verdict::of(&diagnostics).as_str();
        for diagnostic in diagnostics.difference(&self.logged.remove(&id).unwrap_or_default()) {
            warn!(?kind, object = %id.1, subject = diagnostic.subject, verdict, "{diagnostic}");
        }
        if !diagnostics.is_empty() {
            self.logged.insert(id, diagnostics);
        }
    }
}

fn content(object: &Object) -> Option<String> {
    match object {
        Object::Ingress(ingress) => serde_json::to_string(ingress).ok(),
        Object::Class(class) => serde_json::to_string(class).ok(),
        Object::Service(service) => serde_json::to_string(service).ok(),
        Object::Slice(slice) => serde_json::to_string(slice).ok(),
        Object::Config(config) => Some(config.to_string()),
        // ConfigMaps hold header values, which are often credentials too.
        Object::Secret(_) | Object::ConfigMap(_) | Object::Namespace(_) => None,
    }
}
