//! The fields of a `RoutePolicy`, which are the annotations under other names, and its CustomResourceDefinition.

use std::sync::LazyLock;

use serde_json::{Map, Value as Json, json};

use super::crd::definition_of;
use super::{Entry, table};

pub const KIND: &str = "RoutePolicy";
pub const MAX_TARGETS: usize = 16;
const PLURAL: &str = "routepolicies";
/// The words that Kubernetes' conventions write in capitals.
const ACRONYMS: [&str; 11] = [
    "cn", "cors", "http", "id", "owasp", "rpm", "rps", "ssl", "tls", "url", "www",
];

/// A sentence of a doc line that has one of these does not hold for routes.
const ONLY_OF_INGRESSES: [&str; 5] = [
    "oldest Ingress",
    "use-regex",
    "X-Accel-",
    "The field also",
    "takes no variables",
];

pub struct PolicyField {
    pub name: String,
    pub entry: &'static dyn Entry,
}

impl PolicyField {
    pub fn key(&self) -> &'static str {
        self.entry.declaration().key
    }

    pub fn doc(&self) -> String {
        let sentences = self.entry.declaration().doc.split_inclusive(". ");
        let holds = |sentence: &&str| ONLY_OF_INGRESSES.iter().all(|words| !sentence.contains(words));
        in_own_words(String::from_iter(sentences.filter(holds)).trim_end()).replace("The annotation", "A policy")
    }
}

pub fn fields() -> &'static [PolicyField] {
    static FIELDS: LazyLock<Vec<PolicyField>> = LazyLock::new(|| {
        let field = |entry: &'static dyn Entry| {
            let declaration = entry.declaration();
            let name = declaration
                .field
                .map_or_else(|| camel_case(declaration.key), Into::into);
            declaration.annotation?.in_policy.then_some(PolicyField { name, entry })
        };
        table::settings().filter_map(field).collect()
    });
    &FIELDS
}

/// The field that stands for an annotation.
pub fn field_of(key: &str) -> Option<&'static PolicyField> {
    fields().iter().find(|field| field.key() == key)
}

fn camel_case(key: &str) -> String {
    let mut words = key.split('-');
    let mut name = words.next().unwrap_or_default().to_owned();
    for word in words {
        let capitals = if ACRONYMS.contains(&word) { word.len() } else { 1 };
        let (start, rest) = word.split_at(capitals);
        name += &(start.to_ascii_uppercase() + rest);
    }
    name
}

/// Rewrites a text about annotations for a policy, so that each has the name of its field.
pub fn in_own_words(text: &str) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let rename = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_in_name(c));
        let name = field_of(word).map_or(word, |field| &field.name);
        format!("{name}{}", &piece[word.len()..])
    };
    let renamed: String = text.split_inclusive(|c| !is_in_name(c)).map(rename).collect();
    renamed
        .replace("Ingress path", "match's path")
        .replace("an Ingress", "a policy")
        .replace("An Ingress", "A policy")
        .replace("Ingress", "policy")
}

fn spec_schema() -> Json {
    let property = |field: &PolicyField| {
        let mut schema = field.entry.schema();
        schema.insert("description".into(), field.doc().into());
        // The API server would drop a null, and with it the guard.
        if field.entry.declaration().guard {
            schema.insert("nullable".into(), true.into());
        }
        (field.name.clone(), schema.to_value())
    };
    let mut properties: Map<_, _> = fields().iter().map(property).collect();
    let name = json!({"type": "string", "minLength": 1, "maxLength": 253});
    let targets = json!({
        "type": "array",
        "description": "What it attaches to, in its own namespace. A policy that only filters name needs none.",
        "maxItems": MAX_TARGETS,
        "x-kubernetes-list-type": "atomic",
        "items": {
            "type": "object",
            "required": ["group", "kind", "name"],
            "properties": {
                "group": {"type": "string", "enum": ["gateway.networking.k8s.io"]},
                "kind": {"type": "string", "enum": [
                    "Gateway", "ListenerSet", "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute",
                ]},
                "name": name,
                "sectionName": name,
            },
        },
    });
    properties.insert("targetRefs".into(), targets);
    json!({"type": "object", "description": "Every field is optional.", "properties": properties})
}

/// Gateway API's `PolicyStatus`.
fn status_schema() -> Json {
    let text = json!({"type": "string"});
    let reference = json!({
        "type": "object",
        "required": ["name"],
        "properties": {"group": text, "kind": text, "namespace": text, "name": text, "sectionName": text},
    });
    let condition = json!({
        "type": "object",
        "required": ["type", "status", "reason", "message", "lastTransitionTime"],
        "properties": {
            "type": text,
            "status": text,
            "reason": text,
            "message": text,
            "observedGeneration": {"type": "integer", "format": "int64"},
            "lastTransitionTime": {"type": "string", "format": "date-time"},
        },
    });
    let ancestor = json!({
        "type": "object",
        "required": ["ancestorRef", "controllerName"],
        "properties": {
            "ancestorRef": reference,
            "controllerName": text,
            "conditions": {"type": "array", "items": condition},
        },
    });
    json!({"type": "object", "properties": {"ancestors": {"type": "array", "maxItems": 16, "items": ancestor}}})
}

pub fn definition() -> Json {
    let accepted = r#".status.ancestors[0].conditions[?(@.type=="Accepted")]"#;
    let columns = json!([
        {"name": "Accepted", "type": "string", "jsonPath": format!("{accepted}.status")},
        {"name": "Reason", "type": "string", "jsonPath": format!("{accepted}.reason")},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    let schema = json!({
        "type": "object",
        "description": "What annotations do for an Ingress, for the routes of Gateway API.",
        "required": ["spec"],
        "properties": {"spec": spec_schema(), "status": status_schema()},
    });
    let mut definition = definition_of(KIND, PLURAL, "Namespaced", columns, schema);
    definition["metadata"]["labels"] = json!({"gateway.networking.k8s.io/policy": "Inherited"});
    definition
}
