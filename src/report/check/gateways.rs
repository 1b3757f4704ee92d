//! A verdict on each object of Gateway API.

use std::collections::BTreeSet;

use super::findings::{Checked, Finding, Level, Outcome};
use super::{diagnosed, located};
use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::gateway::api::references::Ref;
use crate::report::world::World;
use crate::sources::manifest::{Document, items};

/// Those that are ours, and those of the files. A cluster may have thousands of another controller's.
pub fn check_all(world: &World) -> Vec<Checked> {
    let mut all = Vec::from_iter(
        world
            .compiler
            .gateway_objects()
            .filter_map(|object| check(world, object)),
    );
    all.sort_by_key(|each| each.verdict);
    all
}

fn check(world: &World, object: ObjectRef) -> Option<Checked> {
    let document = world.document(object.kind, &object.key)?;
    let report = world
        .compiler
        .gateway_report(&object)
        .filter(|report| report.verdict.is_some());
    let mut findings = match &report {
        Some(report) => diagnosed(world, document, &report.diagnostics),
        None if document.file.is_empty() => return None,
        None => vec![why_not_ours(world, &object, document)],
    };
    excuse_unseen_authorities(&mut findings);
    let spec = &document.json["spec"];
    let hosts = items(&spec["hostnames"])
        .iter()
        .chain(items(&spec["listeners"]).iter().map(|each| &each["hostname"]));
    let checked = located(object.key, Some(document), findings);
    Some(Checked {
        kind: Some(object.kind.into()),
        verdict: if report.is_some() {
            checked.verdict
        } else {
            Outcome::Ignored
        },
        hosts: Vec::from_iter(BTreeSet::from_iter(
            hosts.filter_map(|host| Some(host.as_str()?.to_owned())),
        )),
        ..checked
    })
}

/// A list of CAs is not known to be unusable while one of them is only not in the input.
fn excuse_unseen_authorities(findings: &mut Vec<Finding>) {
    let unseen = findings.iter().filter(|each| each.level == Level::NotChecked);
    let lists = BTreeSet::from_iter(unseen.filter_map(|each| Some(each.subject.rsplit_once('[')?.0.to_owned())));
    findings.retain(|each| each.reason != Some(Code::RefUnusable) || !lists.contains(&each.subject));
}

pub fn why_not_ours(world: &World, object: &ObjectRef, document: &Document) -> Finding {
    let spec = &document.json["spec"];
    let note = |subject: &str, cause: String, fix: &str| Finding::new(Level::Note, subject, cause, fix);
    let absent = if world.options.from_files {
        "is not in the input"
    } else {
        "does not exist"
    };
    match object.kind {
        Kind::GatewayClass => note(
            "spec.controllerName",
            format!("it is for the controller {}", spec["controllerName"]),
            "to serve it, give that to --gateway-controller-name",
        ),
        _ if !world.is_watched(&object.key.namespace) => {
            note("metadata.namespace", "its namespace is not watched".into(), "")
        }
        Kind::Gateway => {
            let name = spec["gatewayClassName"].as_str().unwrap_or_default();
            match world.document(Kind::GatewayClass, &Key::cluster_scoped(name)) {
                Some(_) => note(
                    "spec.gatewayClassName",
                    format!("the class {name} is another controller's"),
                    "",
                ),
                None => note(
                    "spec.gatewayClassName",
                    format!("the class {name} {absent}"),
                    "add the GatewayClass, or give its name to --assume-class",
                ),
            }
        }
        Kind::RoutePolicy => note(
            "spec.targetRefs",
            "none of its targets is under our Gateways".into(),
            "",
        ),
        Kind::BackendTLSPolicy => note(
            "spec.targetRefs",
            "no route of our Gateways uses its targets".into(),
            "",
        ),
        kind => {
            let field = if kind == Kind::ListenerSet {
                "parentRef"
            } else {
                "parentRefs"
            };
            let named = items(&spec[field])
                .iter()
                .chain([&spec[field]])
                .filter_map(|each| serde_json::from_value::<Ref>(each.clone()).ok());
            let mut parents = named.filter_map(|each| each.parent(&object.key.namespace));
            match parents.find(|parent| world.document(parent.kind, &parent.key).is_none()) {
                Some(parent) => note(
                    &format!("spec.{field}"),
                    format!("{parent} {absent}"),
                    "add it, or correct the name",
                ),
                None => note(
                    &format!("spec.{field}"),
                    "it names no parent of this controller's".into(),
                    "",
                ),
            }
        }
    }
}
