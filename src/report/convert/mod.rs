//! Turns Ingresses into objects of Gateway API, host by host, and keeps only those that are seen to answer alike.
//!
//! `source.rs` gathers what a host is made of. `listeners.rs`, `routes.rs` and `policies.rs` write its objects, and
//! `proof.rs` compares the two compiled forms.

mod canaries;
mod earlier;
mod listeners;
mod neighbours;
mod objects;
mod observation;
mod outcome;
mod policies;
mod proof;
mod requests;
mod routes;
mod source;
mod stand_ins;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value as Json;

use self::earlier::{Earlier, is_converted};
use self::objects::Object;
pub use self::outcome::Conversion;
use self::source::Source;
use super::explain::assume::{self, Assume};
use super::world::World;
use crate::base::diagnostic::Severity;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile::Event;
use crate::model::hosts::table::CATCH_ALL;
use crate::model::snapshot::Snapshot;
use crate::sources::manifest::Document;

/// The namespace of the manifests.
const USUAL_NAMESPACE: &str = "tidegate";

#[derive(Default)]
pub struct Wanted {
    /// Without any, all hosts are converted.
    pub hosts: Vec<String>,
    pub gateway_namespace: Option<String>,
}

/// A host on its way.
struct Candidate {
    source: Source,
    objects: Vec<Object>,
    /// Why it stays on its Ingresses.
    obstacles: Vec<String>,
    is_wanted: bool,
}

impl Candidate {
    fn converts(&self) -> bool {
        self.is_wanted && self.obstacles.is_empty()
    }
}

/// Converts the Ingresses of `world`, which is left as it would be afterwards.
pub fn convert(world: &mut World, wanted: &Wanted, stage: &dyn Fn(String)) -> Result<Conversion, String> {
    let stand_ins = stand_ins::add(world)?;
    let before = assume::with_pods(world, Assume::Everywhere).ok_or_else(|| not_ready(world))?;
    let mut candidates = choose(source::all(world), wanted).map_err(|cause| match world.left_out().next() {
        Some(problem) => format!("{cause}\n{problem}"),
        None => cause,
    })?;
    let namespace = wanted
        .gateway_namespace
        .clone()
        .unwrap_or_else(|| namespace_of_install(world));

    stage("converting".into());
    let writer = objects::Writer {
        world,
        snapshot: &before,
        stand_ins: &stand_ins,
        earlier: &Earlier::of(world),
        gateway_namespace: &namespace,
    };
    for candidate in candidates.iter_mut().filter(|each| each.is_wanted) {
        match writer.objects_of(&candidate.source) {
            Ok(objects) => candidate.objects = objects,
            Err(obstacle) => candidate.obstacles.push(obstacle),
        }
    }
    refuse_taken_names(world, &mut candidates);
    let ingresses = outcome::Ingresses::of(world);

    let beside = apply_objects(world, &mut candidates)?;
    let after = remove_ingresses(world, &candidates)?;
    let total = candidates.len();
    for (count, candidate) in candidates.iter_mut().enumerate().filter(|(_, each)| each.converts()) {
        stage(format!("checking host {} of {total}", count + 1));
        candidate.obstacles = proof::differences(&candidate.source, &before, &beside, &after);
        if let Some(stranger) = candidate.source.stranger().filter(|_| !candidate.obstacles.is_empty()) {
            let cause = format!(
                "Ingress {stranger} names it too, and may take it over; have that removed, or grant the host to its owner in hostOwners"
            );
            candidate.obstacles.insert(0, cause);
        }
    }
    neighbours::spare(&mut candidates, &before);
    Ok(Conversion::new(candidates, &ingresses))
}

fn not_ready(world: &World) -> String {
    world.compiler.readiness().err().unwrap_or_default()
}

fn choose(sources: Vec<Source>, wanted: &Wanted) -> Result<Vec<Candidate>, String> {
    let names = BTreeSet::from_iter(
        wanted
            .hosts
            .iter()
            .map(|name| name.trim_end_matches('.').to_ascii_lowercase()),
    );
    if sources.is_empty() {
        return Err("the input has no Ingress of this controller; `tidegate check` says why".into());
    }
    if let Some(unknown) = names
        .iter()
        .find(|name| sources.iter().all(|source| source.name != **name))
    {
        return Err(format!("no Ingress of this controller has a rule for host {unknown:?}"));
    }
    let candidate = |source: Source| Candidate {
        is_wanted: names.is_empty() || names.contains(&source.name),
        source,
        objects: Vec::new(),
        obstacles: Vec::new(),
    };
    Ok(sources.into_iter().map(candidate).collect())
}

/// Where the Gateways go unless a flag says: the only namespace that is watched, or else tidegate's own.
fn namespace_of_install(world: &World) -> String {
    let config = world.document(Kind::ProxyConfig, &Key::cluster_scoped(world.own_config()));
    let of_status = config.and_then(|config| Some(config.json["status"]["controller"].as_str()?.split_once('/')?.0));
    world
        .options
        .watch_namespace
        .as_deref()
        .or(of_status)
        .unwrap_or(USUAL_NAMESPACE)
        .into()
}

/// Keeps each host back whose objects would replace one of the user's, or one of another host.
fn refuse_taken_names(world: &World, candidates: &mut [Candidate]) {
    let mut taken = BTreeMap::<&ObjectRef, &Json>::new();
    for Candidate { objects, obstacles, .. } in candidates {
        for Object { id, json } in &*objects {
            let existing = world.document(id.kind, &id.key);
            if existing.is_some_and(|each| !is_converted(each)) {
                obstacles.push(format!("{id} exists, and was not made by a conversion; rename it"));
            } else if *taken.entry(id).or_insert(json) != json {
                obstacles.push(format!(
                    "two objects need the name of {id}; rename one of the Ingresses"
                ));
            }
        }
    }
}

/// Compiles the objects beside the Ingresses, and keeps each host back whose objects are not served whole.
fn apply_objects(world: &mut World, candidates: &mut [Candidate]) -> Result<Arc<Snapshot>, String> {
    let converting = candidates.iter().filter(|each| each.converts());
    let distinct = BTreeMap::from_iter(
        converting
            .flat_map(|each| &each.objects)
            .map(|each| (&each.id, &each.json)),
    );
    for json in distinct.into_values() {
        world.add(Document::without_lines("", json.clone()));
    }
    let snapshot = compiled(world)?;
    for candidate in candidates.iter_mut().filter(|each| each.converts()) {
        let fault = |object: &Object| {
            let mut all = world.compiler.gateway_diagnostics(&object.id).into_iter();
            let fault = all.find(|each| each.severity != Severity::Warning)?;
            Some(format!("{} would not be served: {fault}", object.id))
        };
        candidate.obstacles.extend(candidate.objects.iter().find_map(fault));
    }
    Ok(snapshot)
}

/// Takes the rules of the converted hosts out of their Ingresses, and deletes those that have no other.
fn remove_ingresses(world: &mut World, candidates: &[Candidate]) -> Result<Arc<Snapshot>, String> {
    let mut hosts = BTreeMap::<&Key, BTreeSet<&str>>::new();
    for Candidate { source, .. } in candidates.iter().filter(|each| each.converts()) {
        for ingress in &source.ingresses {
            hosts.entry(&ingress.key).or_default().insert(&source.name);
        }
    }
    for (key, hosts) in hosts {
        let mut json = world
            .document(Kind::Ingress, key)
            .map(|each| each.json.clone())
            .unwrap_or_default();
        let is_moved = |rule: &Json| {
            let host = rule["host"].as_str().filter(|host| !host.is_empty());
            hosts.contains(&*host.unwrap_or(CATCH_ALL).to_ascii_lowercase())
        };
        let rules = json.pointer_mut("/spec/rules").and_then(Json::as_array_mut);
        let keeps_some = rules.is_some_and(|rules| {
            rules.retain(|rule| !is_moved(rule));
            !rules.is_empty()
        });
        if keeps_some {
            world.add(Document::without_lines("", json));
        } else {
            world.compiler.apply(Event::Deleted(Kind::Ingress, key.clone()));
        }
    }
    compiled(world)
}

fn compiled(world: &mut World) -> Result<Arc<Snapshot>, String> {
    world.compiler.compile();
    world.publish();
    world.snapshot.clone().ok_or_else(|| not_ready(world))
}
