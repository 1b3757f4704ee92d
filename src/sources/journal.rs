//! Logs what a publication changed, and each diagnostic once.

use std::collections::{BTreeSet, HashMap};

use tracing::{info, warn};

use crate::base::diagnostic::{Diagnostic, Verdict};
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::compile::{Change, Compiler, Event, Publication};
use crate::references::key_of;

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
        Self {
            verbosity,
            seen: Vec::new(),
            logged: HashMap::new(),
        }
    }

    pub fn saw(&mut self, event: &Event) {
        if self.verbosity < CHANGES {
            return;
        }
        self.seen.push(match event {
            Event::Applied(object) => {
                let content = if self.verbosity >= OBJECTS {
                    object.for_log()
                } else {
                    None
                };
                Seen {
                    what: "applied",
                    kind: object.kind(),
                    key: object.key(),
                    content,
                }
            }
            Event::Deleted(kind, key) => Seen {
                what: "absent",
                kind: *kind,
                key: key.clone(),
                content: None,
            },
            _ => return,
        });
    }

    pub fn published(&mut self, publication: &Publication, compiler: &Compiler) {
        for Seen {
            what,
            kind,
            key,
            content,
        } in std::mem::take(&mut self.seen)
        {
            info!(%kind, object = %key, content, "{what}");
        }
        let Publication {
            changed_hosts: hosts,
            changed_backends: backends,
            ..
        } = publication;
        if self.verbosity >= CHANGES && !(hosts.is_empty() && backends.is_empty()) {
            info!(hosts = hosts.join(","), backends = backends.join(","), "published");
        }
        for change in &publication.changes {
            match change {
                Change::Ingress(key) => {
                    self.diagnose(
                        Kind::Ingress,
                        key.clone(),
                        compiler.ingress_diagnostics(key).into_iter().collect(),
                    );
                }
                Change::IngressLeft(ingress) => {
                    let key = key_of(&**ingress);
                    self.diagnose(Kind::Ingress, key, BTreeSet::new());
                }
                Change::GatewayApi(object) => {
                    let diagnostics = compiler.gateway_diagnostics(object).into_iter().collect();
                    self.diagnose(object.kind, object.key.clone(), diagnostics);
                }
                Change::Record(_) => {}
                Change::Config(name) => {
                    let diagnostics = compiler.config(name).map(|report| {
                        report
                            .problems
                            .iter()
                            .chain(&report.unresolved)
                            .chain(&report.warnings)
                            .cloned()
                            .collect()
                    });
                    self.diagnose(
                        Kind::ProxyConfig,
                        Key::cluster_scoped(name),
                        diagnostics.unwrap_or_default(),
                    );
                }
            }
        }
    }

    fn diagnose(&mut self, kind: Kind, key: Key, diagnostics: BTreeSet<Diagnostic>) {
        let id = (kind, key);
        let verdict = Verdict::of(&diagnostics).as_str();
        for diagnostic in diagnostics.difference(&self.logged.remove(&id).unwrap_or_default()) {
            warn!(%kind, object = %id.1, subject = %diagnostic.field, reason = %diagnostic.code, verdict, "{diagnostic}");
        }
        if !diagnostics.is_empty() {
            self.logged.insert(id, diagnostics);
        }
    }
}
