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

pub const GROUP: &str = "tidegate.dev";
pub const VERSION: &str = "v1";
pub const KIND: &str = "ProxyConfig";
pub const PLURAL: &str = "proxyconfigs";

/// Its schema comes from the settings table. It has no `default:`, or the API server would fill that in, and a
/// class's `ProxyConfig` could no longer leave a field to the controller's.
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

fn description(declaration: &Declaration) -> String {
    let default = declaration.default.map(|text| format!(" Default: {text}.")).unwrap_or_default();
    let annotation = declaration.annotation.map(|_| format!(" The annotation {} beats it.", declaration.key));
    format!("{}{default}{}", declaration.doc, annotation.unwrap_or_default())
}

pub fn definition() -> Json {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let spec = ProxyConfigSpec::json_schema(&mut settings.clone().into_generator());
    let status =
        settings.with_transform(StructuralSchemaRewriter).into_generator().into_root_schema_for::<ProxyConfigStatus>();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{PLURAL}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": KIND, "listKind": format!("{KIND}List"), "plural": PLURAL, "singular": KIND.to_lowercase()},
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": printer_columns(),
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": "The global settings of tidegate's proxy.",
                    "properties": {"spec": spec, "status": status},
                }},
            }],
        },
    })
}

pub fn yaml() -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(&definition())?)
}
