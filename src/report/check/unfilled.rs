//! Findings about placeholders that `--var` has not filled in.

use serde_json::Value as Json;

use super::findings::{Finding, Level};
use crate::base::diagnostic::Code;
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
        // Whether an annotation is allowed does not depend on its value, nor does the rest of a snippet.
        let comes_of_it = |finding: &Finding| match finding.reason {
            Some(Code::NotAllowed) => false,
            _ if subject.ends_with("-snippet") => is_named(name, &finding.cause),
            _ => true,
        };
        findings.retain(|finding| finding.subject != subject || !comes_of_it(finding));
        if name == TEMPLATE {
            let cause = "this is a template, so the value is not checked";
            findings.push(Finding::new(Level::Warning, subject, cause, "render it first"));
            continue;
        }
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
        if let Some(name) = names.iter().find(|name| is_named(name, &fault.cause)) {
            fault.fix += &format!("; if ${{{name}}} is a placeholder, give --var {name}=VALUE");
        }
    }
}

const MAX_NAMES: usize = 100;
/// It stands in for a name where a value is Helm's or Ansible's to fill in.
const TEMPLATE: &str = "{{";

fn is_named(name: &str, cause: &str) -> bool {
    let (name, cause) = (name.to_lowercase(), cause.to_lowercase());
    cause.contains(&format!("${name}")) || cause.contains(&format!("${{{name}"))
}

/// Collects the path of each text that has a placeholder, with the first one's name.
fn search<'a>(value: &'a Json, path: String, found: &mut Vec<(String, &'a str)>) {
    for (key, inner) in entries(value) {
        search(inner, format!("{path}.{key}"), found);
    }
    for (index, inner) in items(value).iter().enumerate() {
        search(inner, format!("{path}[{index}]"), found);
    }
    let text = value.as_str().unwrap_or_default();
    let name = placeholders::names(text).chain(placeholders::bare_names(text)).next();
    if let Some(name) = name.or(text.contains(TEMPLATE).then_some(TEMPLATE)) {
        found.push((path, name));
    }
}
