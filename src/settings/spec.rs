//! Reading the spec of a `ProxyConfig`. Acceptance depends on the spec alone.

use serde_json::Value as Json;

use super::declaration::{AnyValue, Entry};
use super::table;
use super::values::Values;
use crate::base::diagnostic::{Code, Diagnostic, Severity};

/// The parsed spec of a `ProxyConfig`.
#[derive(Clone, Default)]
pub struct Spec {
    pub values: Values,
    /// The part of `values` that the `ProxyConfig` of an IngressClass may set.
    pub route_values: Values,
    /// The names of the other fields that are set, which only the controller's `ProxyConfig` may have.
    pub controller_fields: Vec<&'static str>,
}

impl Spec {
    fn insert(&mut self, entry: &dyn Entry, value: AnyValue) {
        let declaration = entry.declaration();
        if declaration.per_route {
            self.route_values.insert(entry, value.clone());
        } else {
            self.controller_fields.extend(declaration.field);
        }
        self.values.insert(entry, value);
    }
}

/// Parses a spec, or reports every field of it that is unknown or invalid. A null counts as not set.
pub fn parse(spec: &Json) -> Result<Spec, Vec<Diagnostic>> {
    let fields = match spec {
        Json::Object(fields) => fields,
        Json::Null => return Ok(Spec::default()),
        _ => {
            let cause = "it is not a map of fields".into();
            return Err(vec![refusal(Code::InvalidValue, "spec".into(), cause, String::new())]);
        }
    };
    let mut parsed = Spec::default();
    let mut problems = Vec::new();
    for (name, json) in fields.iter().filter(|(_, json)| !json.is_null()) {
        let Some(entry) = table::field(name) else {
            problems.push(unknown_field(name));
            continue;
        };
        match entry.parse_field(json) {
            Ok(value) => parsed.insert(entry, value),
            Err(cause) => {
                let fix = format!("write {}", entry.field_expects());
                problems.push(refusal(Code::InvalidValue, format!("spec.{name}"), cause, fix));
            }
        }
    }
    if problems.is_empty() { Ok(parsed) } else { Err(problems) }
}

/// Takes out the fields that this version lacks, and reports each.
pub fn take_unknown_fields(spec: &mut Json) -> Vec<Diagnostic> {
    let mut unknown = Vec::new();
    if let Some(fields) = spec.as_object_mut() {
        let names = fields.keys().filter(|name| table::field(name).is_none());
        unknown.extend(names.take(MAX_UNKNOWN).map(|name| unknown_field(name)));
        fields.retain(|name, _| table::field(name).is_some());
    }
    unknown
}

/// Each report costs a search for the nearest name.
const MAX_UNKNOWN: usize = 20;

/// Reports a field that the table lacks, and suggests the nearest one that it has.
fn unknown_field(name: &str) -> Diagnostic {
    let known = table::settings().filter_map(|entry| entry.declaration().field);
    let fix = match table::nearest(name, known) {
        Some(near) => format!("did you mean {near}?"),
        None => "remove it, or upgrade tidegate".into(),
    };
    let cause = "this version of tidegate has no such field".into();
    refusal(Code::UnknownName, format!("spec.{name}"), cause, fix)
}

fn refusal(code: Code, subject: String, cause: String, fix: String) -> Diagnostic {
    Diagnostic::new(Severity::Refuses, code, subject, cause, fix)
}
