//! Findings about placeholders that `--var` has not filled in.

use serde_json::Value as Json;

use super::findings::{Finding, Level};
use crate::report::placeholders;
use crate::sources::manifest::{Document, entries, items};

/// Says which values of an Ingress are placeholders, in place of the faults that they have as they stand.
pub fn name_in_ingress(ingress: &Document, prefix: &str, findings: &mut Vec<Finding>) {
    let mut found = Vec::new();
    for field in ["name", "namespace"] {
        search(
            &ingress.json["metadata"][field],
            format!("metadata.{field}"),
            &mut found,
        );
    }
    search(&ingress.json["spec"], "spec".into(), &mut found);
    for (subject, value) in ingress
        .annotations()
        .filter(|(name, _)| name.starts_with(prefix) || name.ends_with("/ingress.class"))
    {
        // A name in lower case may as well be a variable of nginx.
        let mut names = placeholders::names(value.as_str().unwrap_or_default());
        let name = names.find(|name| !name.contains(|c: char| c.is_ascii_lowercase()));
        found.extend(name.map(|name| (subject.clone(), name)));
    }
    for (subject, name) in found {
        findings.retain(|finding| finding.subject != subject);
        let cause =
            format!("${{{name}}} is a placeholder, such as Flux and envsubst fill in, so the value is not checked");
        findings.push(Finding::new(
            Level::Warning,
            subject,
            cause,
            format!("give --var {name}=VALUE"),
        ));
    }
}

/// Adds a hint to each fault that may come of a placeholder.
pub fn hint(document: &Document, findings: &mut [Finding]) {
    let mut faults = findings
        .iter_mut()
        .filter(|each| each.reason.is_some() && each.level <= Level::Warning)
        .peekable();
    if faults.peek().is_none() {
        return;
    }
    let text = document.json.to_string();
    let names: Vec<_> = placeholders::names(&text).take(MAX_NAMES).collect();
    for fault in faults {
        let cause = fault.cause.to_lowercase();
        let is_named = |name: &&&str| {
            [format!("${name}"), format!("${{{name}}}")]
                .iter()
                .any(|it| cause.contains(&it.to_lowercase()))
        };
        if let Some(name) = names.iter().find(is_named) {
            fault.fix += &format!("; if ${{{name}}} is a placeholder, give --var {name}=VALUE");
        }
    }
}

const MAX_NAMES: usize = 100;

/// Collects the path of each text that has a placeholder, with the first one's name.
fn search<'a>(value: &'a Json, path: String, found: &mut Vec<(String, &'a str)>) {
    for (key, inner) in entries(value) {
        search(inner, format!("{path}.{key}"), found);
    }
    for (index, inner) in items(value).iter().enumerate() {
        search(inner, format!("{path}[{index}]"), found);
    }
    if let Some(name) = value.as_str().and_then(|text| placeholders::names(text).next()) {
        found.push((path, name));
    }
}
