//! A set of objects, where each came from, and what the compiler made of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value as Json;

use super::files::Leftovers;
use super::placeholders;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile::{Compiler, Event, Options};
use crate::gateway;
use crate::model::snapshot::Snapshot;
use crate::settings::Entry;
use crate::sources::manifest::{Document, Fault, Problem, items};

pub const LEGACY_CLASS: &str = "kubernetes.io/ingress.class";

pub struct World {
    pub(super) options: Options,
    /// The flags that stand for settings.
    pub(super) flags: Vec<(&'static dyn Entry, String)>,
    pub(super) compiler: Compiler,
    /// Without one, `compiler.readiness()` says why.
    pub(super) snapshot: Option<Arc<Snapshot>>,
    /// Why Kubernetes would refuse each of these Ingresses.
    pub(super) faults: BTreeMap<Key, Vec<Fault>>,
    pub(super) leftovers: Leftovers,
    /// The Services, Secrets and the like that cannot be read. They matter only if something names them.
    pub(super) unreadable: Vec<(ObjectRef, Problem)>,
    pub(super) unknown: Unknown,
    pub(super) accepted_configs: BTreeSet<String>,
    pub(super) selected_namespaces: Option<BTreeSet<String>>,
    documents: BTreeMap<(Kind, Key), Document>,
    /// The Ingresses whose routes are made from the version before a refused edit, in that version.
    pub(super) earlier_versions: BTreeMap<Key, Document>,
    /// The Services that the input lacks, and that `explain` takes to exist.
    pub(super) assumed_services: BTreeSet<Key>,
}

/// What may exist although it was not seen: files are rarely all there is, and a user may not read everything.
pub struct Unknown {
    pub kinds: BTreeSet<Kind>,
    pub objects: BTreeSet<ObjectRef>,
    /// The cluster may have records of who owns each host, which were not read.
    pub records: bool,
}

/// What is said of a contested host in a cluster whose records were not read.
pub const CLAIMS_UNKNOWN: &str = "age decided who owns the host; a running install may have recorded another owner, but \
                                  no ProxyConfig names one whose records may be read";

impl World {
    pub(super) fn new(options: Options, flags: Vec<(&'static dyn Entry, String)>) -> Self {
        let kinds = [Kind::Service, Kind::EndpointSlice, Kind::Secret, Kind::ConfigMap].into();
        Self {
            compiler: Compiler::new(options.clone()),
            options,
            flags,
            snapshot: None,
            faults: BTreeMap::new(),
            leftovers: Leftovers::default(),
            unreadable: Vec::new(),
            unknown: Unknown {
                kinds,
                objects: BTreeSet::new(),
                records: false,
            },
            accepted_configs: BTreeSet::new(),
            selected_namespaces: None,
            documents: BTreeMap::new(),
            earlier_versions: BTreeMap::new(),
            assumed_services: BTreeSet::new(),
        }
    }

    /// An Ingress whose only faults are unquoted annotations is compiled as if they were quoted.
    pub(super) fn add(&mut self, mut document: Document) {
        let is_ingress = document.kind() == "Ingress" && !document.key().name.is_empty();
        let mut faults = if is_ingress {
            document.quote_annotations()
        } else {
            Vec::new()
        };
        let id = match document.object() {
            Ok(None) => return,
            Ok(Some(object)) => {
                let id = (object.kind(), object.key());
                self.compiler.apply(Event::Applied(object));
                id
            }
            Err(fault) if is_ingress => {
                faults.push(fault);
                self.compiler.apply(Event::Deleted(Kind::Ingress, document.key()));
                (Kind::Ingress, document.key())
            }
            Err(fault) => return self.leave_out(&document, fault),
        };
        if is_ingress {
            self.faults.insert(id.1.clone(), faults);
        }
        let earlier = self
            .documents
            .get(&id)
            .filter(|earlier| !earlier.file.is_empty() && earlier.json != document.json);
        let is_checked = matches!(id.0, Kind::Ingress | Kind::ProxyConfig) || gateway::api::KINDS.contains(&id.0);
        if let Some(earlier) = earlier.filter(|_| is_checked) {
            self.leftovers.problems.push(earlier.replaced_by(&document));
        }
        self.documents.insert(id, document);
    }

    fn leave_out(&mut self, document: &Document, fault: Fault) {
        let problem = document.problem(fault);
        match document.kind().parse() {
            Ok(Kind::Ingress | Kind::IngressClass | Kind::ProxyConfig) | Err(_) => {
                self.leftovers.problems.push(problem)
            }
            // It is not what the cluster gets.
            Ok(_) if placeholders::names(&document.json.to_string()).next().is_some() => {
                self.leftovers.passed_over.push(problem)
            }
            Ok(kind) if gateway::api::KINDS.contains(&kind) => self.leftovers.problems.push(problem),
            Ok(kind) => self.unreadable.push((ObjectRef::new(kind, &document.key()), problem)),
        }
    }

    pub(super) fn publish(&mut self) {
        self.snapshot = self.compiler.publish().snapshot.or(self.snapshot.take());
        let is_accepted = |name: &String| {
            self.compiler
                .config(name)
                .is_some_and(|report| report.problems.is_empty())
        };
        self.accepted_configs = self.compiler.configs().into_iter().filter(is_accepted).collect();
        let earlier_version = |key: &Key| {
            let json = serde_json::to_value(self.compiler.earlier_version(key)?).ok()?;
            Some((key.clone(), Document::without_lines("", json)))
        };
        self.earlier_versions = self.compiler.ingresses().filter_map(earlier_version).collect();
    }

    /// An Ingress in the version that its routes are made from.
    pub(super) fn served_ingress(&self, key: &Key) -> Option<&Document> {
        self.earlier_versions.get(key).or(self.document(Kind::Ingress, key))
    }

    pub(super) fn document(&self, kind: Kind, key: &Key) -> Option<&Document> {
        self.documents.get(&(kind, key.clone()))
    }

    pub(super) fn documents(&self, kind: Kind) -> impl Iterator<Item = &Document> {
        self.documents
            .range((kind, Key::default())..)
            .take_while(move |(id, _)| id.0 == kind)
            .map(|(_, each)| each)
    }

    pub(super) fn is_watched(&self, namespace: &str) -> bool {
        self.options
            .watch_namespace
            .as_ref()
            .is_none_or(|watched| watched == namespace)
            && self
                .selected_namespaces
                .as_ref()
                .is_none_or(|selected| selected.contains(namespace))
    }

    /// A hint at the Service that may have been meant, to follow a sentence. It is empty if there is none.
    pub(super) fn similar_service(&self, missing: &Key) -> String {
        let keys = self
            .documents(Kind::Service)
            .map(Document::key)
            .filter(|key| !self.assumed_services.contains(key));
        let similar = most_similar(
            &missing.name,
            keys.filter(|key| key.namespace == missing.namespace)
                .map(|key| key.name.clone()),
        );
        similar
            .map(|name| format!("; did you mean {name}?"))
            .unwrap_or_default()
    }

    /// The class that may have been meant.
    pub(super) fn similar_class(&self, missing: &str) -> Option<String> {
        let names = self.documents(Kind::IngressClass).map(|class| class.key().name.clone());
        most_similar(missing, names.chain([self.options.selection.ingress_class.clone()]))
    }

    pub(super) fn own_config(&self) -> &str {
        self.options.config.as_deref().unwrap_or("default")
    }

    /// Whether the owner of a host is only a guess, since the cluster's records were not read.
    pub(super) fn guesses_owner_of(&self, host: &str) -> bool {
        self.unknown.records && self.compiler.is_contested(host)
    }

    /// What the files hold that may have changed an answer, in sentences.
    pub fn unseen_ingresses(&self) -> impl Iterator<Item = String> {
        let skipped: usize = self.leftovers.skipped.iter().map(|each| each.ingresses).sum();
        let skipped = (skipped > 0).then(|| {
            format!("Ingresses in Helm values, templates and the like: {skipped}; `tidegate check` names their files")
        });
        let hosts = self.documents(Kind::Ingress).flat_map(paths).map(|path| path.host);
        let names: BTreeSet<_> = hosts.flat_map(placeholders::names).collect();
        let unfilled = names
            .into_iter()
            .map(|name| format!("the hosts that have ${{{name}}}; give --var {name}=VALUE"));
        skipped.into_iter().chain(unfilled)
    }

    /// The files, documents and Ingresses that took no part.
    pub fn left_out(&self) -> impl Iterator<Item = Problem> {
        let faulty = self
            .documents(Kind::Ingress)
            .filter_map(|each| Some(each.problem(each.object().err()?)));
        let unreadable = self.unreadable.iter().map(|(_, problem)| problem);
        self.leftovers.problems.iter().chain(unreadable).cloned().chain(faulty)
    }

    /// The object that a diagnostic misses, if it may exist all the same.
    pub(super) fn unseen<'a>(&self, diagnostic: &'a Diagnostic) -> Option<&'a ObjectRef> {
        let object = diagnostic.about.as_ref()?;
        // Beside others of its kind, a policy's missing target is more likely a slip.
        let is_target = object.kind != Kind::RoutePolicy && gateway::api::KINDS.contains(&object.kind);
        let is_elsewhere = is_target && self.options.from_files && self.documents(object.kind).next().is_none();
        let may_exist =
            is_elsewhere || self.unknown.kinds.contains(&object.kind) || self.unknown.objects.contains(object);
        let is_unseen = diagnostic.code == Code::RefNotFound && may_exist && object.kind != Kind::ProxyConfig;
        if is_unseen { Some(object) } else { None }
    }

    /// An annotation under the prefix in use, by the rest of its name: its whole name, and its value.
    pub(super) fn annotation<'a>(&self, ingress: &'a Document, name: &str) -> Option<(&'a str, &'a str)> {
        let is_it = |whole: &str| {
            whole.strip_suffix(name).and_then(|rest| rest.strip_suffix('/'))
                == Some(&self.options.ingress.annotations_prefix)
        };
        ingress
            .annotations()
            .find(|(whole, _)| is_it(whole))
            .and_then(|(whole, value)| Some((whole.as_str(), value.as_str()?)))
    }
}

/// The name that is the fewest typing errors away, if those are two at most.
fn most_similar(typed: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let typed = &typed[..typed.floor_char_boundary(253)];
    let scored = names
        .filter(|name| name != typed)
        .map(|name| (strsim::damerau_levenshtein(&typed.to_lowercase(), &name), name));
    scored.min().filter(|(errors, _)| *errors <= 2).map(|(_, name)| name)
}

/// An entry of `http.paths`.
pub struct IngressPath<'a> {
    /// Empty in a rule without one.
    pub host: &'a str,
    pub path: &'a str,
    pub json: &'a Json,
    place: (usize, usize),
}

impl IngressPath<'_> {
    pub fn subject(&self) -> String {
        format!("spec.rules[{}].http.paths[{}]", self.place.0, self.place.1)
    }
}

pub fn paths(ingress: &Document) -> impl Iterator<Item = IngressPath<'_>> {
    items(&ingress.json["spec"]["rules"])
        .iter()
        .enumerate()
        .flat_map(|(rule_index, rule)| {
            items(&rule["http"]["paths"])
                .iter()
                .enumerate()
                .map(move |(index, json)| IngressPath {
                    host: rule["host"].as_str().unwrap_or_default(),
                    path: json["path"].as_str().filter(|path| !path.is_empty()).unwrap_or("/"),
                    json,
                    place: (rule_index, index),
                })
        })
}
