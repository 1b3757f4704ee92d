//! The `ProxyConfig` CustomResourceDefinition.

use std::borrow::Cow;

use kube::core::schema::StructuralSchemaRewriter;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value as Json, json};

use super::Entry;
use super::declaration::Declaration;
use super::status::{ProxyConfigStatus, printer_columns};
use super::table;
use kube::api::ObjectMeta;

pub const GROUP: &str = "tidegate.dev";
pub const VERSION: &str = "v1";
pub const KIND: &str = "ProxyConfig";
pub const PLURAL: &str = "proxyconfigs";

/// Gives the spec its schema, which comes from the settings table. The schema has no `default:`, or the API server
/// would fill that in, and a class's `ProxyConfig` could no longer leave a field to the controller's.
struct ProxyConfigSpec;

impl JsonSchema for ProxyConfigSpec {
    fn schema_name() -> Cow<'static, str> {
        "ProxyConfigSpec".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let property = |entry: &dyn Entry| {
            let mut schema = entry.schema();
            schema.insert("description".into(), description(entry.declaration()).into());
            Some((entry.declaration().field?.to_owned(), schema.to_value()))
        };
        let properties: Map<_, _> = table::settings().filter_map(property).collect();
        // Server-side apply turns a map whose last entry it removed into null.
        json_schema!({"type": "object", "nullable": true, "description": "Every field is optional.", "properties": properties})
    }
}

/// Returns a field's description in the schema: its doc line, its default, and the annotation that overrides it.
fn description(declaration: &Declaration) -> String {
    let default = declaration
        .default
        .map(|text| format!(" Default: {text}."))
        .unwrap_or_default();
    let mut text = format!("{}{default}", declaration.doc);
    if declaration.annotation.is_some() {
        text += &format!(" The annotation {} beats it.", declaration.key);
    }
    text
}

/// Builds the CustomResourceDefinition.
pub fn definition() -> Json {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let spec = ProxyConfigSpec::json_schema(&mut settings.clone().into_generator());
    let status = settings
        .with_transform(StructuralSchemaRewriter)
        .into_generator()
        .into_root_schema_for::<ProxyConfigStatus>();
    let schema = json!({
        "type": "object",
        "description": "The global settings of tidegate's proxy.",
        "properties": {"spec": spec, "status": status},
    });
    definition_of(KIND, PLURAL, "Cluster", json!(printer_columns()), schema)
}

/// The CustomResourceDefinition of one of our kinds.
pub(super) fn definition_of(kind: &str, plural: &str, scope: &str, columns: Json, schema: Json) -> Json {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {"kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase()},
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// A `ProxyConfig` as it is read. Its spec is untyped, so that a field of a later release is noticed and not lost.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct ProxyConfig {
    pub metadata: ObjectMeta,
    pub spec: serde_json::Value,
    pub status: serde_json::Value,
}

impl k8s_openapi::Resource for ProxyConfig {
    const API_VERSION: &str = "tidegate.dev/v1";
    const GROUP: &str = GROUP;
    const KIND: &str = KIND;
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "proxyconfigs";
    type Scope = k8s_openapi::ClusterResourceScope;
}

impl k8s_openapi::Metadata for ProxyConfig {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
