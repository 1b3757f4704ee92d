//! The workload and its pods: placement, resources, environment and volumes.

use serde_json::{Value as Json, json};

use super::values::Conversion;
use crate::migrate::nginx::{LUA_PLUGINS, TEMPLATE};
use crate::migrate::{Loss, Migration};
use crate::sources::manifest::{entries, items};

/// What has the same name under `controller` there, and at the top here.
const SAME: &str = "kind annotations labels podAnnotations podLabels updateStrategy progressDeadlineSeconds \
    terminationGracePeriodSeconds priorityClassName runtimeClassName nodeSelector tolerations hostNetwork dnsConfig \
    hostAliases sysctls envFrom extraContainers extraInitContainers";
/// The variables that tidegate's chart sets itself, or that only nginx's image understands.
const OWN_VARIABLES: [&str; 4] = ["POD_NAME", "POD_NAMESPACE", "NODE_NAME", "LD_PRELOAD"];
/// tidegate's chart has these mounts, or no use for them.
const OWN_MOUNTS: [&str; 4] = [
    "/modules_mount",
    "/tmp",
    "/usr/local/certificates",
    "/var/run/secrets/kubernetes.io/serviceaccount",
];
const FOLDERS_OF_MODSECURITY: [&str; 2] = ["/etc/nginx/modsecurity", "/etc/nginx/owasp-modsecurity-crs"];
/// The memory limit in tidegate's chart.
const USUAL_MEMORY_LIMIT: f64 = (1 << 30) as f64;

pub fn carry(migration: &mut Migration, conversion: &mut Conversion) {
    conversion.section("controller", "", SAME);
    conversion.section("controller/hostPort", "hostPort", "enabled ports");
    // The old defaults are none of the user's choice, and tidegate's are safer.
    for (key, old_default) in [("minReadySeconds", json!(0)), ("dnsPolicy", json!("ClusterFirst"))] {
        let value = conversion.take(&format!("controller/{key}"));
        if value != old_default {
            conversion.set(key, value);
        }
    }
    let variables = conversion.take("controller/extraEnvs");
    let is_users = |variable: &&Json| {
        variable["name"]
            .as_str()
            .is_some_and(|name| !OWN_VARIABLES.contains(&name) && !name.starts_with("TRAEFIK_"))
    };
    conversion.set(
        "extraEnvs",
        items(&variables).iter().filter(is_users).cloned().collect(),
    );
    for key in ["affinity", "topologySpreadConstraints"] {
        let mut placement = conversion.take(&format!("controller/{key}"));
        select_own_pods(&mut placement);
        conversion.set(key, placement);
    }
    carry_resources(conversion);
    carry_volumes(migration, conversion);
}

/// Makes each selector of the old controller's pods select tidegate's.
fn select_own_pods(value: &mut Json) {
    match value {
        Json::Array(list) => list.iter_mut().for_each(select_own_pods),
        Json::Object(map) => {
            for (key, inner) in map {
                let is_of_controller = || {
                    ["nginx", "traefik", "\"controller\"", "{{"]
                        .iter()
                        .any(|word| inner.to_string().contains(word))
                };
                if key == "labelSelector" && is_of_controller() {
                    *inner = json!({"matchLabels": {"app.kubernetes.io/name": "tidegate"}});
                } else {
                    select_own_pods(inner);
                }
            }
        }
        _ => {}
    }
}

fn carry_resources(conversion: &mut Conversion) {
    conversion.rename("controller/resources", "resources");
    // Helm would keep the chart's limit, and Kubernetes refuses a request above it.
    let requested = bytes(conversion.new_value("resources/requests/memory"));
    if conversion.new_value("resources/limits/memory").is_null()
        && requested.is_some_and(|bytes| bytes > USUAL_MEMORY_LIMIT)
    {
        conversion.unset("resources/limits/memory");
    }
}

/// The bytes in a quantity of Kubernetes.
fn bytes(quantity: &Json) -> Option<f64> {
    let Some(text) = quantity.as_str() else {
        return quantity.as_f64();
    };
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let base: f64 = if unit.ends_with('i') { 1024.0 } else { 1000.0 };
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|each| unit.trim_end_matches('i').eq_ignore_ascii_case(each))?;
    Some(number.parse::<f64>().ok()? * base.powi(power as i32))
}

fn carry_volumes(migration: &mut Migration, conversion: &mut Conversion) {
    let (mounts, volumes) = (
        conversion.take("controller/extraVolumeMounts"),
        conversion.take("controller/extraVolumes"),
    );
    let mut kept = Vec::new();
    for mount in items(&mounts) {
        let path = mount["mountPath"].as_str().unwrap_or_default().trim_end_matches('/');
        let setting = format!("the mount {path}");
        match path {
            _ if OWN_MOUNTS.contains(&path) => {}
            _ if FOLDERS_OF_MODSECURITY.iter().any(|folder| path.starts_with(folder)) => kept.push(mount.clone()),
            _ if path.starts_with("/etc/nginx/lua") => migration.note(Loss::Guard, &setting, LUA_PLUGINS),
            _ if path.starts_with("/etc/nginx/template") => migration.leave(&setting, TEMPLATE),
            _ if path.starts_with("/etc/nginx/") => migration.leave(&setting, "no file of nginx is read"),
            _ => kept.push(mount.clone()),
        }
    }
    // A volume that nothing mounts would still keep the pod waiting for its Secret or ConfigMap.
    let containers = ["extraContainers", "extraInitContainers"]
        .into_iter()
        .flat_map(|key| items(conversion.new_value(key)));
    let all_mounts: Vec<_> = containers
        .flat_map(|container| items(&container["volumeMounts"]))
        .chain(&kept)
        .collect();
    let is_mounted = |volume: &&Json| all_mounts.iter().any(|mount| mount["name"] == volume["name"]);
    let volumes: Json = items(&volumes).iter().filter(is_mounted).cloned().collect();
    conversion.set("extraVolumes", volumes);
    conversion.set("extraVolumeMounts", kept.into());
}

/// The Secrets and ConfigMaps that these parts of a pod name, each as its kind in lower case and its name.
pub fn named_objects<'a>(value: &'a Json, found: &mut Vec<(&'static str, &'a str)>) {
    for (key, inner) in entries(value) {
        let kind = match key.as_str() {
            "secret" | "secretRef" | "secretKeyRef" => "secret",
            "configMap" | "configMapRef" | "configMapKeyRef" => "configmap",
            "imagePullSecrets" => {
                found.extend(
                    items(inner)
                        .iter()
                        .filter_map(|each| Some(("secret", each["name"].as_str()?))),
                );
                continue;
            }
            _ => {
                named_objects(inner, found);
                continue;
            }
        };
        found.extend(
            inner
                .get("secretName")
                .unwrap_or(&inner["name"])
                .as_str()
                .map(|name| (kind, name)),
        );
    }
    for item in items(value) {
        named_objects(item, found);
    }
}
