//! What ingress-nginx's chart makes of values that are absent, null, or written as text.

use serde_json::{Value as Json, json};

use crate::migrate::nginx::is_empty;
use crate::sources::manifest::merge_values;

/// The switches under `controller` that are on by default. Helm drops a default that is given as null.
const SWITCHES: [&str; 6] = [
    "service/enabled",
    "service/external/enabled",
    "service/enableHttp",
    "service/enableHttps",
    "publishService/enabled",
    "admissionWebhooks/enabled",
];
/// The old chart prints these without quotes, so it takes a text of digits too.
const NUMBERS: &str = "replicaCount minAvailable maxUnavailable minReadySeconds terminationGracePeriodSeconds \
    revisionHistoryLimit progressDeadlineSeconds autoscaling/minReplicas autoscaling/maxReplicas \
    autoscaling/targetCPUUtilizationPercentage autoscaling/targetMemoryUtilizationPercentage \
    admissionWebhooks/timeoutSeconds service/healthCheckNodePort";

/// The defaults that differ from tidegate's, and that clients or the autoscaler would notice.
pub fn defaults(values: &Json) -> Json {
    let mut controller = json!({"service": {"type": "LoadBalancer"}});
    if values["controller"]["autoscaling"]["enabled"] == true {
        controller["autoscaling"] = json!({
            "minReplicas": 1,
            "maxReplicas": 11,
            "targetCPUUtilizationPercentage": 50,
            "targetMemoryUtilizationPercentage": 50,
        });
    }
    json!({"controller": controller})
}

/// Merges the user's values into the description of the install, as the chart would read them.
pub fn apply(old: &mut Json, values: &Json) {
    let mut values = values.clone();
    if let Some(controller) = values.get_mut("controller") {
        for path in SWITCHES {
            if let Some(switch @ Json::Null) = controller.pointer_mut(&format!("/{path}")) {
                *switch = false.into();
            }
        }
        for path in NUMBERS.split_whitespace() {
            if let Some(value) = controller.pointer_mut(&format!("/{path}"))
                && let Some(number) = value.as_str().and_then(|text| text.parse::<u64>().ok())
            {
                *value = number.into();
            }
        }
        let has_internal = !is_empty(&controller["service"]["internal"]["annotations"]);
        let can_scale = controller["kind"] != "DaemonSet" && controller["keda"]["enabled"] != true;
        for (path, is_made) in [
            ("/service/internal/enabled", has_internal),
            ("/autoscaling/enabled", can_scale),
        ] {
            if let Some(switch) = controller.pointer_mut(path).filter(|_| !is_made) {
                *switch = false.into();
            }
        }
    }
    merge_values(old, &values);
}
