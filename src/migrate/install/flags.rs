//! The flags for `tidegate run`, as values of the chart.

use serde_json::Value as Json;

use super::values::Conversion;
use crate::migrate::Migration;
use crate::sources::manifest::items;

const USUAL_CLASS: &str = "nginx";

/// The flags that have a value of their own, since the chart's RBAC, ports or webhook depend on them.
const OWN_VALUES: [(&str, &str); 10] = [
    ("config", "config"),
    ("controller-class", "ingressClass/controller"),
    ("watch-namespace", "watchNamespace"),
    ("watch-namespace-selector", "watchNamespaceSelector"),
    ("enable-topology-aware-routing", "topologyAwareRouting"),
    ("update-status", "status/update"),
    ("shutdown-grace-period", "shutdownGracePeriod"),
    ("http-port", "containerPort/http"),
    ("https-port", "containerPort/https"),
    ("healthz-port", "containerPort/admin"),
];

pub fn carry(migration: &mut Migration, conversion: &mut Conversion) {
    let legacy_class = migration.flag_value("ingress-class").unwrap_or(USUAL_CLASS).to_owned();
    let mut extra = Vec::new();
    for flag in &migration.flags {
        let (name, value) = flag.trim_start_matches('-').split_once('=').unwrap_or_default();
        let own_value = OWN_VALUES.iter().find(|(each, _)| *each == name);
        match (name, own_value) {
            ("config" | "watch-namespace" | "watch-namespace-selector", Some((_, path))) => {
                conversion.set(path, value.into())
            }
            (_, Some((_, path))) => conversion.set(path, serde_json::from_str(value).unwrap_or_else(|_| value.into())),
            ("publish-status-address", _) => {
                conversion.set("status/address", value.split(',').map(str::trim).collect())
            }
            ("http-listen" | "https-listen", _) if let Some(port) = port_of(value) => {
                conversion.set(
                    &format!("containerPort/{}", name.trim_end_matches("-listen")),
                    port.into(),
                );
                extra.push(flag.clone());
            }
            ("ingress-class" | "publish-service", _) => {}
            _ => extra.push(flag.clone()),
        }
    }
    for probe in ["startupProbe", "livenessProbe"] {
        conversion.set(
            &format!("{probe}/httpGet/path"),
            migration.flag_value("health-check-path").into(),
        );
    }
    if conversion.old_value("controller/hostNetwork") == true {
        let host = migration
            .flag_value("healthz-host")
            .filter(|host| !host.starts_with('$'));
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            conversion.set(&format!("{probe}/httpGet/host"), host.into());
        }
    }

    // The old chart names its class and the value of the class annotation apart, and tidegate's uses one name.
    let is_named = conversion.new_value("ingressClass/name").is_string();
    let has_usual_name = conversion.old_value("controller/ingressClass").is_string();
    if !is_named && !has_usual_name && legacy_class != USUAL_CLASS {
        conversion.set("ingressClass/name", legacy_class.as_str().into());
    }
    let name = conversion
        .new_value("ingressClass/name")
        .as_str()
        .unwrap_or(USUAL_CLASS);
    if name != legacy_class {
        extra.push(format!("--ingress-class={legacy_class}"));
    }
    let aliases = items(conversion.new_value("ingressClass/aliases"))
        .iter()
        .filter_map(Json::as_str);
    let others: Vec<_> = aliases.chain([name]).filter(|each| *each != legacy_class).collect();
    if !others.is_empty() {
        migration.flag("assume-class", &others.join(","));
    }
    conversion.set("extraArgs", extra.into());
}

fn port_of(address: &str) -> Option<u16> {
    address.rsplit(':').next()?.parse().ok()
}
