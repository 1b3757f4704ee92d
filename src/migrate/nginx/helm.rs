//! The values of ingress-nginx's chart, read as its `_params.tpl` and `controller-configmap.yaml` read them.

use serde_json::Value as Json;

use super::arguments::carry_flag;
use super::config_map;
use crate::migrate::input::Input;
use crate::migrate::{Loss, Migration};
use crate::settings::declaration::scalar_text;
use crate::settings::table::{self, Row, controller, responses, upstream};
use crate::sources::manifest::{Document, entries};

/// Values under `controller` that become the flag beside them.
const FLAGS: [(&str, &str); 12] = [
    ("enableAnnotationValidations", "enable-annotation-validation"),
    ("ingressClass", "ingress-class"),
    ("ingressClassByName", "ingress-class-by-name"),
    ("watchIngressWithoutClass", "watch-ingress-without-class"),
    ("reportNodeInternalIp", "report-node-internal-ip-address"),
    ("maxmindLicenseKey", "maxmind-license-key"),
    ("healthCheckHost", "healthz-host"),
    ("healthCheckPath", "health-check-path"),
    ("enableTopologyAwareRouting", "enable-topology-aware-routing"),
    ("disableLeaderElection", "disable-leader-election"),
    ("electionID", "election-id"),
    ("electionTTL", "election-ttl"),
];
/// The other values under `controller` that are read here.
const SETTINGS: [&str; 8] = [
    "addHeaders",
    "allowSnippetAnnotations",
    "config",
    "customTemplate",
    "extraArgs",
    "extraModules",
    "proxySetHeaders",
    "scope",
];

/// Whether a value under `controller` is about traffic, and not about the install.
pub fn is_setting(key: &str) -> bool {
    SETTINGS.contains(&key) || FLAGS.iter().any(|(each, _)| *each == key)
}

pub fn is_recognised(values: &Json) -> bool {
    ["controller", "tcp", "udp", "defaultBackend"]
        .iter()
        .any(|key| values.get(key).is_some())
}

pub fn carry(migration: &mut Migration, input: &Input) {
    let (values, maps) = (&input.values, &input.config_maps);
    let namespace = values["namespaceOverride"]
        .as_str()
        .filter(|name| !name.is_empty())
        .or(input.namespace.as_deref());
    // Sorted by key, `config` follows and overrides the values that stand for its keys.
    for (key, value) in entries(&values["controller"]).filter(|(_, value)| !is_empty(value)) {
        let name = format!("controller.{key}");
        match (key.as_str(), FLAGS.iter().find(|(each, _)| each == key)) {
            (_, Some((_, flag))) => carry_flag(migration, &name, flag, &scalar_text(value).unwrap_or_default()),
            ("allowSnippetAnnotations", _) => {
                migration.carry(&name, Row::Honoured(&controller::ALLOW_SNIPPET_ANNOTATIONS), value);
            }
            ("addHeaders", _) => config_map::carry_headers(migration, &name, &responses::ADD_HEADERS, value),
            ("proxySetHeaders", _) => config_map::carry_headers(migration, &name, &upstream::PROXY_SET_HEADERS, value),
            ("config", _) => carry_config(migration, value, maps),
            ("scope", _) => carry_scope(migration, value, namespace),
            ("ingressClassResource", _) => {
                carry_flag(
                    migration,
                    &name,
                    "controller-class",
                    value["controllerValue"].as_str().unwrap_or_default(),
                );
            }
            ("customTemplate", _) if !is_empty(&value["configMapName"]) => migration.leave(&name, super::TEMPLATE),
            ("extraModules", _) => migration.leave(&name, "no module of nginx is loaded"),
            _ => {}
        }
    }
    for (flag, value) in entries(&values["controller"]["extraArgs"]) {
        let mut value = scalar_text(value).ok().filter(|value| !value.is_empty());
        if let (Some(value), Some(namespace)) = (&mut value, namespace) {
            *value = value.replacen("$(POD_NAMESPACE)", namespace, 1);
        }
        carry_flag(
            migration,
            &format!("controller.extraArgs.{flag}"),
            flag,
            value.as_deref().unwrap_or("true"),
        );
    }
    if !is_empty(&values["dhParam"]) {
        migration.leave("dhParam", "TLS here has no DHE suites");
    }
    if values["defaultBackend"]["enabled"] == true && !migration.spec.contains_key("defaultBackendService") {
        match namespace.zip(input.release.as_deref()) {
            Some((namespace, release)) => {
                let name = values["defaultBackend"]["name"].as_str().unwrap_or("defaultbackend");
                let service = format!("{namespace}/{}-{name}", full_name(values, release));
                migration.carry(
                    "defaultBackend",
                    Row::Honoured(&responses::DEFAULT_BACKEND_SERVICE),
                    &service.into(),
                );
            }
            None => migration.leave(
                "defaultBackend",
                "the values do not give its Service's name; write that in defaultBackendService",
            ),
        }
    }
}

/// What the names of a release's objects start with.
fn full_name(values: &Json, release: &str) -> String {
    let text = |key| values[key].as_str().filter(|text| !text.is_empty());
    let chart = text("nameOverride").unwrap_or("ingress-nginx");
    match text("fullnameOverride") {
        Some(name) => name.into(),
        None if release.contains(chart) => release.into(),
        None => format!("{release}-{chart}"),
    }
}

/// Carries `controller.config` over, but for the values that are templates, since rendering those needs a release.
fn carry_config(migration: &mut Migration, config: &Json, maps: &[&Document]) {
    let (templates, plain) = entries(config)
        .map(|(key, value)| (key.clone(), value.clone()))
        .partition::<serde_json::Map<_, _>, _>(|(_, value)| value.as_str().is_some_and(|text| text.contains("{{")));
    for key in templates.keys() {
        let is_guard = table::config_map_key(key).is_some_and(|row| row.declaration().guard);
        let reason = "it is a Helm template; give the output of `helm template` instead";
        migration.note(Loss::of(is_guard), &format!("controller.config.{key}"), reason);
    }
    config_map::carry(migration, &plain.into(), "controller.config.", maps);
}

fn carry_scope(migration: &mut Migration, scope: &Json, own_namespace: Option<&str>) {
    let text = |key| scope[key].as_str().filter(|text| !text.is_empty());
    if scope["enabled"] != true {
        if let Some(selector) = text("namespaceSelector") {
            migration.flag("watch-namespace-selector", selector);
        }
    } else if let Some(namespace) = text("namespace")
        .filter(|name| *name != "$(POD_NAMESPACE)")
        .or(own_namespace)
    {
        migration.flag("watch-namespace", namespace);
    } else {
        let reason = "the values do not say which namespace the release is in; give it to --namespace";
        migration.note(Loss::Guard, "controller.scope", reason);
    }
}

pub fn is_empty(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(entries) => entries.is_empty(),
        Json::Bool(_) | Json::Number(_) => false,
    }
}
