//! Reading the spec of a `ProxyConfig`. Acceptance depends on the spec alone.

use serde_json::Value as Json;

use super::declaration::Declaration;
use super::table;
use super::values::Values;
use crate::model::diagnostic::{Diagnostic, Severity};

#[derive(Clone, Default)]
pub struct Spec {
    pub values: Values,
    /// Only what the `ProxyConfig` of an IngressClass may set.
    pub route_values: Values,
    /// The fields that it may not.
    pub controller_fields: Vec<&'static str>,
}

pub fn parse(spec: &Json) -> Result<Spec, Vec<Diagnostic>> {
    let problem = |subject: String, cause: String, fix: String| Diagnostic::new(Severity::Refuses, subject, cause, fix);
    if !spec.is_object() && !spec.is_null() {
        return Err(vec![problem("spec".into(), "it is not a map of fields".into(), String::new())]);
    }
    let (mut parsed, mut problems) = (Spec::default(), Vec::new());
    for (name, json) in spec.as_object().into_iter().flatten().filter(|(_, json)| !json.is_null()) {
        let subject = format!("spec.{name}");
        let Some(entry) = table::field(name) else {
            let near = table::nearest(name, table::settings().filter_map(|entry| entry.declaration().field));
            let fix = near.map_or("remove it, or upgrade tidegate".into(), |near| format!("did you mean {near}?"));
            problems.push(problem(subject, "this version of tidegate has no such field".into(), fix));
            continue;
        };
        match (entry.parse_field(json), entry.declaration()) {
            (Err(cause), _) => problems.push(problem(subject, cause, format!("write {}", entry.field_expects()))),
            (Ok(value), Declaration { per_route, field, .. }) => {
                if *per_route {
                    parsed.route_values.insert(entry, value.clone());
                } else {
                    parsed.controller_fields.extend(field);
                }
                parsed.values.insert(entry, value);
            }
        }
    }
    if problems.is_empty() { Ok(parsed) } else { Err(problems) }
}
