//! A verdict on each Ingress and each object of Gateway API, from the compiler that the proxy uses.

mod differences;
mod findings;
mod gateways;
mod html;
mod schema;
mod terminal;
mod unfilled;

use std::collections::BTreeSet;
use std::path::Path;

use findings::Totals;
pub use findings::{Checked, Finding, Level, Outcome, Place, Report};
pub(super) use gateways::why_not_ours;
pub use html::Html;
pub use terminal::Terminal;

use super::world::{CLAIMS_UNKNOWN, LEGACY_CLASS, World, paths};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::geoip;
use crate::model::hosts::table::CATCH_ALL;
use crate::settings::table::owners::HostOwnersEntry;
use crate::sources::manifest::{Document, Fault, Problem, items};

pub fn check(world: &World) -> Report {
    let ingresses = world
        .documents(Kind::Ingress)
        .map(|ingress| check_ingress(world, ingress));
    let ingresses: Vec<_> = if world.snapshot.is_some() {
        ingresses.collect()
    } else {
        Vec::new()
    };
    let configs = check_configs(world);
    let gateway_api = if world.snapshot.is_some() {
        gateways::check_all(world)
    } else {
        Vec::new()
    };
    let problems = problems(world, ingresses.iter().chain(&gateway_api).chain(&configs));
    let mut report = Report::new(
        ingresses,
        gateway_api,
        configs,
        problems,
        world.leftovers.skipped.clone(),
    );
    report.host_owners = host_owners(world);
    let Totals { ingresses, skipped, .. } = report.totals;
    let is_expected = ingresses + skipped + report.gateway_api.len() > 0 || world.leftovers.has_folder;
    report.checked_none = is_expected
        && report
            .ingresses
            .iter()
            .chain(&report.gateway_api)
            .all(|each| each.verdict == Outcome::Ignored);
    report
}

/// What could not be read. It is only a note where it has no bearing on what was checked.
fn problems<'a>(world: &World, checked: impl Iterator<Item = &'a Checked>) -> Vec<Finding> {
    let named: BTreeSet<_> = checked
        .flat_map(|each| &each.findings)
        .filter_map(|each| each.about.as_ref())
        .collect();
    let finding = |level, problem: &Problem| Finding {
        place: Place {
            file: Some(problem.file.clone()),
            line: problem.line,
        },
        ..Finding::new(level, "", &problem.cause, "")
    };
    let mut findings = Vec::new();
    findings.extend(
        world
            .leftovers
            .problems
            .iter()
            .map(|problem| finding(Level::Refuses, problem)),
    );
    for (object, problem) in &world.unreadable {
        let level = if named.contains(&object.to_string()) {
            Level::Refuses
        } else {
            Level::Note
        };
        findings.push(finding(level, problem));
    }
    findings.extend(
        world
            .leftovers
            .passed_over
            .iter()
            .map(|problem| finding(Level::Note, problem)),
    );
    findings
}

/// The whole field, with the entries that it lacks for every namespace to keep its hosts. Empty if it lacks none.
fn host_owners(world: &World) -> Vec<HostOwnersEntry> {
    let missing = world.compiler.missing_host_owners();
    if missing.is_empty() {
        return missing;
    }
    let spec = world
        .compiler
        .config(world.own_config())
        .and_then(|report| report.serving);
    let present = spec.and_then(|(_, mut spec)| serde_json::from_value(spec["hostOwners"].take()).ok());
    [present.unwrap_or_default(), missing].concat()
}

fn check_ingress(world: &World, ingress: &Document) -> Checked {
    let key = ingress.key();
    let refusal = |Fault { subject, cause, fix }: &Fault| Finding::new(Level::Refuses, subject, cause, fix);
    let mut findings: Vec<_> = world.faults.get(&key).into_iter().flatten().map(refusal).collect();
    if !ingress.file.is_empty() {
        findings.extend(schema::faults(ingress).iter().map(refusal));
    }
    let report = world.compiler.ingress(&key);
    let is_ignored = report.is_none() && findings.is_empty();
    if let Some(report) = report {
        findings.extend(diagnosed(world, ingress, &report.diagnostics));
        findings.extend(unknown_age(world, ingress, &report.diagnostics));
        if paths(ingress).any(|each| world.guesses_owner_of(if each.host.is_empty() { CATCH_ALL } else { each.host })) {
            findings.push(Finding::new(Level::NotChecked, "spec.rules", CLAIMS_UNKNOWN, ""));
        }
        findings.extend(differences::of_ingress(world, ingress, &report.diagnostics));
        findings.extend(untried_rules(world, ingress));
    } else if is_ignored {
        findings.push(why_ignored(world, ingress));
    }
    if !ingress.file.is_empty() {
        unfilled::name_in_ingress(ingress, &world.options.ingress.annotations_prefix, &mut findings);
    }
    let paths = paths(ingress).map(|each| each.path.to_owned()).collect::<BTreeSet<_>>();
    let hosts = items(&ingress.json["spec"]["rules"])
        .iter()
        .filter_map(|rule| Some(rule["host"].as_str()?.to_owned()));
    let checked = located(key, Some(ingress), findings);
    let verdict = if is_ignored { Outcome::Ignored } else { checked.verdict };
    Checked {
        hosts: Vec::from_iter(hosts.collect::<BTreeSet<_>>()),
        paths: Vec::from_iter(paths),
        verdict,
        ..checked
    }
}

fn check_configs(world: &World) -> Vec<Checked> {
    let check = |name: String| {
        let (key, is_own) = (Key::cluster_scoped(&name), name == world.own_config());
        let document = world.document(Kind::ProxyConfig, &key);
        let mut findings = Vec::new();
        if let Some(report) = world.compiler.config(&name) {
            let diagnostics = report.problems.iter().chain(&report.unresolved).chain(&report.warnings);
            findings.extend(diagnostics.map(|diagnostic| finding(world, diagnostic)));
        }
        if world.options.environment.waf.assumes_engine()
            && document.is_some_and(|config| config.json["spec"]["modsecuritySnippet"].is_string())
        {
            findings.push(Finding::new(
                Level::NotChecked,
                "spec.modsecuritySnippet",
                UNTRIED_RULES,
                "",
            ));
        }
        match world.compiler.readiness() {
            _ if !is_own => drop(document?),
            Ok(()) => findings.extend(differences::of_config(world, document)),
            Err(reason) => findings.push(Finding::new(
                Level::Refuses,
                "spec",
                format!("no Ingress is checked: {reason}"),
                "",
            )),
        }
        Some(located(key, document, findings))
    };
    world.compiler.configs().into_iter().filter_map(check).collect()
}

/// The compiler's diagnostics, each with its place in the document.
pub(super) fn diagnosed(world: &World, ingress: &Document, diagnostics: &[Diagnostic]) -> Vec<Finding> {
    let findings = diagnostics.iter().map(|diagnostic| finding(world, diagnostic));
    findings
        .map(|finding| Finding {
            place: Place::of(ingress, &finding.subject),
            ..finding
        })
        .collect()
}

fn finding(world: &World, diagnostic: &Diagnostic) -> Finding {
    let finding = Finding::from(diagnostic);
    // The databases are mounted into the pods, and this machine is rarely one.
    if diagnostic.cause.contains(geoip::USUAL_FOLDER) && !Path::new(geoip::USUAL_FOLDER).exists() {
        return Finding {
            level: Level::NotChecked,
            fix: "give its folder to --geoip-dir".into(),
            ..finding
        };
    }
    let Some(object) = world.unseen(diagnostic) else {
        return finding;
    };
    let why = if world.options.from_files {
        "is not in the input"
    } else {
        "may not be read with these credentials"
    };
    Finding {
        level: Level::NotChecked,
        cause: format!("{object} {why}"),
        fix: String::new(),
        ..finding
    }
}

const UNTRIED_RULES: &str = "this build has no ModSecurity to parse the rules of the snippet";

fn untried_rules(world: &World, ingress: &Document) -> Option<Finding> {
    let (subject, _) = world.annotation(ingress, "modsecurity-snippet")?;
    let is_assumed = world.options.environment.waf.assumes_engine();
    is_assumed.then(|| Finding::new(Level::NotChecked, subject, UNTRIED_RULES, ""))
}

fn unknown_age(world: &World, ingress: &Document, diagnostics: &[Diagnostic]) -> Option<Finding> {
    let has_lost = |each: &Diagnostic| matches!(each.code, Code::LostToOlder | Code::HostClaimed);
    let is_unknown = world.options.from_files && ingress.json["metadata"]["creationTimestamp"].is_null();
    let cause = "the older Ingress wins, and the files do not say which that is";
    if !is_unknown || !diagnostics.iter().any(has_lost) {
        return None;
    }
    Some(Finding::new(
        Level::NotChecked,
        "metadata.creationTimestamp",
        cause,
        "check with --cluster",
    ))
}

fn located(key: Key, document: Option<&Document>, mut findings: Vec<Finding>) -> Checked {
    let place = |subject: &str| {
        document
            .map(|document| Place::of(document, subject))
            .unwrap_or_default()
    };
    for finding in &mut findings {
        finding.place = place(&finding.subject);
    }
    if let Some(document) = document.filter(|document| !document.file.is_empty()) {
        unfilled::hint(document, &mut findings);
    }
    findings.sort_by_key(|finding| finding.level);
    let (namespace, name) = (key.namespace.clone(), key.name.clone());
    Checked {
        kind: None,
        namespace,
        name,
        verdict: Outcome::of(&findings),
        hosts: Vec::new(),
        paths: Vec::new(),
        place: place(""),
        findings,
    }
}

pub(super) fn why_ignored(world: &World, ingress: &Document) -> Finding {
    let mut finding = cause_of_ignoring(world, ingress);
    let named = ingress.json["spec"]["ingressClassName"].as_str();
    let missing = named.filter(|name| {
        world
            .document(Kind::IngressClass, &Key::cluster_scoped(*name))
            .is_none()
    });
    let typed = if named.is_some() {
        missing
    } else {
        ingress.json["metadata"]["annotations"][LEGACY_CLASS].as_str()
    };
    let is_of_class = ["spec.ingressClassName", LEGACY_CLASS].contains(&finding.subject.as_str());
    if let Some(meant) = typed
        .filter(|_| is_of_class)
        .and_then(|typed| world.similar_class(typed))
    {
        finding.fix = format!("did you mean {meant}? If not, {}", finding.fix);
    }
    finding
}

fn cause_of_ignoring(world: &World, ingress: &Document) -> Finding {
    let (options, spec) = (&world.options, &ingress.json["spec"]);
    let note = |subject: &str, cause: String, fix: &str| Finding::new(Level::Note, subject, cause, fix);
    if options.selection.disable_catch_all && !spec["defaultBackend"].is_null() {
        return note("spec.defaultBackend", "--disable-catch-all leaves it out".into(), "");
    }
    if !world.is_watched(&ingress.key().namespace) {
        return note("metadata.namespace", "its namespace is not watched".into(), "");
    }
    match (
        spec["ingressClassName"].as_str(),
        ingress.json["metadata"]["annotations"][LEGACY_CLASS].as_str(),
    ) {
        (Some(name), _) => match world.document(Kind::IngressClass, &Key::cluster_scoped(name)) {
            Some(class) => {
                let cause = format!(
                    "the class {name} is for the controller {}",
                    class.json["spec"]["controller"]
                );
                note(
                    "spec.ingressClassName",
                    cause,
                    "to serve it, give that to --controller-class",
                )
            }
            None if options.from_files => {
                let cause = format!(
                    "the class {name} is not {}, and is not in the input",
                    options.selection.ingress_class
                );
                note(
                    "spec.ingressClassName",
                    cause,
                    "to check it, add the IngressClass, or give its name to --assume-class or --ingress-class",
                )
            }
            None => note(
                "spec.ingressClassName",
                format!("the class {name} does not exist"),
                "create it",
            ),
        },
        (None, Some(name)) => {
            let cause = format!("its class is {name:?}, not {}", options.selection.ingress_class);
            note(LEGACY_CLASS, cause, "to serve it, give that to --ingress-class")
        }
        (None, None) => {
            let fix = "set spec.ingressClassName, or run with --watch-ingress-without-class";
            Finding::new(
                Level::Warning,
                "spec.ingressClassName",
                "it has no class, so it is not served",
                fix,
            )
        }
    }
}
