//! The status of a ProxyConfig, and its columns in `kubectl get`.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What the controller has made of the spec, and of the Ingresses that it serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyConfigStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Accepted, ResolvedRefs, Ready, Degraded and LimitsShared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The install that writes this status: the namespace and name of its election Lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<String>,
    /// What every replica serves while the spec is not accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_accepted: Option<LastAccepted>,
    /// The number of live replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// The number of live replicas that serve this generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_replicas: Option<i64>,
    /// The install's Ingresses, by verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingresses: Option<IngressCounts>,
    /// The first closed or refused Ingresses, by namespace and name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// The first fields of the spec that have no effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastAccepted {
    /// The generation that had this spec.
    pub generation: i64,
    /// Stored without a schema, so that no change of the CRD prunes it.
    #[schemars(schema_with = "any_object")]
    pub spec: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IngressCounts {
    /// Everything is honoured.
    pub served: i64,
    /// Served, but something in it has no effect.
    pub warned: i64,
    /// A guard cannot be enforced, so its paths answer 503.
    pub closed: i64,
    /// It has a fault of its own.
    pub refused: i64,
    /// A Service of it has no ready pod. It also counts under its verdict.
    #[serde(default, rename = "withoutPods", skip_serializing_if = "is_zero")]
    pub without_pods: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// Its namespace and name.
    pub ingress: String,
    /// Closed or Refused.
    pub verdict: String,
    /// The annotation or field, the cause and the fix.
    pub message: String,
}

fn is_zero(count: &i64) -> bool {
    *count == 0
}

fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn printer_columns() -> Vec<CustomResourceColumnDefinition> {
    let column = |name: &str, type_: &str, path: &str| CustomResourceColumnDefinition {
        name: name.into(),
        type_: type_.into(),
        json_path: path.into(),
        ..Default::default()
    };
    let condition = |name| {
        column(
            name,
            "string",
            &format!(".status.conditions[?(@.type==\"{name}\")].status"),
        )
    };
    let wide = |column| CustomResourceColumnDefinition {
        priority: Some(1),
        ..column
    };
    vec![
        condition("Accepted"),
        condition("ResolvedRefs"),
        condition("Ready"),
        condition("Degraded"),
        column("Replicas", "integer", ".status.replicas"),
        column("Updated", "integer", ".status.updatedReplicas"),
        column("Served", "integer", ".status.ingresses.served"),
        column("Warned", "integer", ".status.ingresses.warned"),
        column("Closed", "integer", ".status.ingresses.closed"),
        column("Refused", "integer", ".status.ingresses.refused"),
        wide(column("WithoutPods", "integer", ".status.ingresses.withoutPods")),
        wide(column("Controller", "string", ".status.controller")),
        column("Age", "date", ".metadata.creationTimestamp"),
    ]
}
