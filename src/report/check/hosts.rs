//! What the Ingresses of one host do to each other, where the compiler has no reason to warn.

use std::collections::HashMap;

use super::findings::{Finding, Level};
use crate::compile::{Diagnostic, Key, Kind};
use crate::model::router::Matcher;
use crate::model::snapshot::CATCH_ALL;
use crate::report::world::{World, paths};
use crate::sources::manifest::Document;

pub struct Effects {
    /// For each host whose paths the router takes as regexes, an Ingress that asks for that.
    regex_hosts: HashMap<String, Key>,
}

impl Effects {
    pub fn new(world: &World) -> Self {
        let mut regex_hosts = HashMap::new();
        for ingress in world.documents(Kind::Ingress).filter(|ingress| asks_for_regexes(world, ingress)) {
            for each in paths(ingress).filter(|each| !regex_hosts.contains_key(each.host)).collect::<Vec<_>>() {
                if has_regex_of(world, each.host, &ingress.key()) {
                    regex_hosts.insert(each.host.to_owned(), ingress.key());
                }
            }
        }
        Self { regex_hosts }
    }

    pub fn on(&self, world: &World, ingress: &Document, diagnostics: &[Diagnostic]) -> Vec<Finding> {
        let mut findings = Vec::new();
        let spread = paths(ingress).find_map(|each| Some((self.regex_hosts.get(each.host)?, each)));
        if let Some((other, each)) = spread.filter(|_| !asks_for_regexes(world, ingress)) {
            let cause = format!(
                "Ingress {other} makes every path of the host {:?} a regex, so {:?} matches in any letter case, and \
                 also any path that merely begins with it",
                each.host, each.path
            );
            findings.push(Finding::new(Level::Note, each.subject(), cause, ""));
        }
        let has_lost = diagnostics.iter().any(|diagnostic| diagnostic.cause.contains("already belong"));
        if has_lost && world.options.from_files && ingress.json["metadata"]["creationTimestamp"].is_null() {
            let cause = "the older Ingress wins a path, and the files do not say which that is";
            findings.push(Finding::new(Level::NotChecked, "metadata.creationTimestamp", cause, "check with --cluster"));
        }
        findings
    }
}

fn asks_for_regexes(world: &World, ingress: &Document) -> bool {
    let value = |name| world.annotation(ingress, name).map(|(_, value)| value);
    value("rewrite-target").is_some_and(|target| !target.is_empty())
        || value("use-regex").is_some_and(|flag| flag.starts_with(['t', 'T', '1']))
}

fn has_regex_of(world: &World, host: &str, key: &Key) -> bool {
    let Some(snapshot) = &world.snapshot else { return false };
    let host = snapshot.hosts.get(if host.is_empty() { CATCH_ALL } else { host }).unwrap_or(&snapshot.catch_all);
    let regexes = host.router.locations().filter(|location| matches!(location.matcher, Matcher::Regex(_)));
    let mut origins = regexes.filter_map(|location| location.route.origin.as_ref());
    origins.any(|origin| origin.namespace == key.namespace && origin.ingress == key.name)
}
