//! Makes values for tidegate's chart from how the old controller was installed.
//!
//! Whatever the input, the install is first described in the values of ingress-nginx's chart. Each part is then taken
//! out of those, so that what remains is what was not carried over.

mod flags;
mod objects;
mod old_chart;
mod pods;
mod remains;
mod services;
mod values;

use serde_json::{Value as Json, json};

use super::input::Input;
use super::nginx::{is_empty, is_setting};
use super::{Loss, Migration, Note};
use crate::sources::manifest::{Document, entries, items, merge_values};
use values::Conversion;

/// The values that mean the same in both charts, by their paths in the old one and in tidegate's.
const RENAMED: &[(&str, &str)] = &[
    ("commonLabels", "commonLabels"),
    ("imagePullSecrets", "imagePullSecrets"),
    ("revisionHistoryLimit", "revisionHistoryLimit"),
    ("controller/revisionHistoryLimit", "revisionHistoryLimit"),
    ("serviceAccount/annotations", "serviceAccount/annotations"),
    ("controller/replicaCount", "replicas"),
    ("controller/autoscalingTemplate", "autoscaling/metrics"),
    ("controller/minAvailable", "podDisruptionBudget/minAvailable"),
    ("controller/maxUnavailable", "podDisruptionBudget/maxUnavailable"),
    (
        "controller/unhealthyPodEvictionPolicy",
        "podDisruptionBudget/unhealthyPodEvictionPolicy",
    ),
    ("controller/networkPolicy/enabled", "networkPolicy/enabled"),
    ("controller/ingressClassResource/enabled", "ingressClass/create"),
    ("controller/metrics/enabled", "metrics/enabled"),
];

/// Sections of the old values, each with its place in tidegate's and the keys that both have.
const SECTIONS: &[(&str, &str, &str)] = &[
    (
        "controller/autoscaling",
        "autoscaling",
        "enabled annotations minReplicas maxReplicas targetCPUUtilizationPercentage targetMemoryUtilizationPercentage behavior",
    ),
    (
        "controller/ingressClassResource",
        "ingressClass",
        "name default aliases annotations",
    ),
    (
        "controller/admissionWebhooks",
        "webhook",
        "enabled failurePolicy timeoutSeconds namespaceSelector objectSelector",
    ),
    ("controller/metrics/service", "metrics/service", "annotations labels"),
    (
        "controller/metrics/serviceMonitor",
        "metrics/serviceMonitor",
        "enabled additionalLabels namespace scrapeInterval scrapeTimeout relabelings metricRelabelings",
    ),
    (
        "controller/metrics/prometheusRule",
        "metrics/prometheusRule",
        "enabled additionalLabels namespace rules",
    ),
];

/// The old values that other parts of `migrate` read, besides the settings under `controller`.
const READ_ELSEWHERE: &str = "tcp udp dhParam defaultBackend namespaceOverride nameOverride fullnameOverride \
                              controller/image/tag controller/ingressClassResource/controllerValue";

const USUAL_WEBHOOK_PORT: u16 = 8443;

pub fn carry(migration: &mut Migration, input: &Input) {
    let is_nginx = migration.version.is_some();
    let mut old = objects::describe(migration, input);
    if is_nginx {
        if input.workload.is_none() && (input.values.get("controller").is_some() || input.release.is_some()) {
            let described = std::mem::replace(&mut old, old_chart::defaults(&input.values));
            merge_values(&mut old, &described);
        }
        old_chart::apply(&mut old, &input.values);
    } else {
        merge_values(
            &mut old,
            &json!({"controller": {"service": services::of_traefik(migration, &input.values)}}),
        );
    }
    remains::note(migration, input, &old);

    let lacks_service = input.workload.is_some() && input.values.is_null() && is_empty(&old["controller"]["service"]);
    let mut conversion = Conversion::new(old);
    for (from, to) in RENAMED {
        conversion.rename(from, to);
    }
    for (from, to, keys) in SECTIONS {
        conversion.section(from, to, keys);
    }
    // The chart's own target must not join those of the old autoscaler.
    const CPU_TARGET: &str = "autoscaling/targetCPUUtilizationPercentage";
    if conversion.new_value("autoscaling/enabled") == true && conversion.new_value(CPU_TARGET).is_null() {
        conversion.unset(CPU_TARGET);
    }
    flags::carry(migration, &mut conversion);
    pods::carry(migration, &mut conversion);
    services::carry(migration, &mut conversion);
    if lacks_service {
        conversion.set("service/type", "ClusterIP".into());
    }
    carry_settings(migration, &mut conversion, is_nginx);
    choose_webhook_port(&mut conversion);
    note_rest(migration, &mut conversion, input);
    migration.chart_values = conversion.finish();
    remains::note_for_pods(migration, input);
}

/// The webhook's port must differ from those of the traffic.
fn choose_webhook_port(conversion: &mut Conversion) {
    let named = entries(conversion.new_value("containerPort")).map(|(_, port)| port);
    let taken: Vec<_> = named.chain(items(conversion.new_value("tcpPorts"))).cloned().collect();
    let free = (USUAL_WEBHOOK_PORT..u16::MAX).find(|port| !taken.contains(&Json::from(*port)));
    conversion.take("controller/admissionWebhooks/port");
    conversion.set(
        "containerPort/webhook",
        free.filter(|port| *port != USUAL_WEBHOOK_PORT).into(),
    );
}

/// Sets the values that follow from the `ProxyConfig`.
fn carry_settings(migration: &mut Migration, conversion: &mut Conversion, is_nginx: bool) {
    for (field, value) in [("tcpServices", "tcpPorts"), ("udpServices", "udpPorts")] {
        let services = migration.spec.get(field).map(items).unwrap_or_default();
        conversion.set(value, services.iter().map(|service| service["port"].clone()).collect());
    }
    if migration.spec.get("enableModsecurity") == Some(&true.into()) {
        conversion.set("image/waf", true.into());
        migration.note_waf_image();
    }
    // The dashboards and alerts that exist go on working.
    if is_nginx && conversion.new_value("metrics/enabled") == true {
        conversion.set("metrics/prefix", "nginx_ingress_controller".into());
    }
}

impl Migration {
    /// Chooses the image with ModSecurity if an Ingress asks for that.
    pub fn choose_image_for(&mut self, ingresses: &[Document]) {
        let mut annotations = ingresses.iter().flat_map(|ingress| ingress.annotations());
        let is_asked = annotations.any(|(name, value)| name.ends_with("/enable-modsecurity") && value == "true");
        if is_asked && self.chart_values["image"]["waf"] != true {
            self.chart_values["image"]["waf"] = true.into();
            self.note_waf_image();
        }
    }

    fn note_waf_image(&mut self) {
        let reason = "it needs the image whose tag ends in -waf, which the chart's image.waf chooses; give --waf to `tidegate check`";
        self.note(Loss::Nuance, "ModSecurity", reason);
    }
}

/// Names the values that were given and are not in the result, and those that are only in the chart's values.
fn note_rest(migration: &mut Migration, conversion: &mut Conversion, input: &Input) {
    // The other values were worked out from the objects.
    let is_given = |path: &&String| input.values.pointer(&format!("/{path}")).is_some();
    let (given, described): (Vec<_>, Vec<_>) = conversion.taken.iter().partition(is_given);
    // Every workload says whether it publishes a Service.
    let has_more_than_flags = described
        .iter()
        .any(|path| *path != "controller/publishService/enabled");
    let mut carried: Vec<_> = given.iter().map(|path| path.replace('/', ".")).collect();
    if let Some(workload) = input.workload.as_ref().filter(|_| has_more_than_flags) {
        carried.push(format!(
            "the {} {} and what belongs to it",
            workload.document.kind(),
            workload.key
        ));
    }
    if !carried.is_empty() {
        let reason = "they describe the install; give --chart-values FILE to get them as values for tidegate's chart";
        migration
            .only_in_chart_values
            .push(Note::new(Loss::Setting, &carried.join(", "), reason));
    }

    for path in READ_ELSEWHERE.split_whitespace() {
        conversion.take(path);
    }
    let mut rest = Vec::new();
    for (key, value) in entries(conversion.rest()) {
        if key != "controller" {
            collect_paths(key.clone(), value, &mut rest);
            continue;
        }
        for (key, value) in entries(value).filter(|(key, _)| !is_setting(key)) {
            collect_paths(format!("controller.{key}"), value, &mut rest);
        }
    }
    if !rest.is_empty() {
        migration.leave(&rest.join(", "), "tidegate's chart has its own, or no such value");
    }
}

/// Collects the paths of the values that are set, three levels deep at most.
fn collect_paths(path: String, value: &Json, paths: &mut Vec<String>) {
    if value.is_object() && path.matches('.').count() < 2 {
        for (key, inner) in entries(value) {
            collect_paths(format!("{path}.{key}"), inner, paths);
        }
    } else if !is_empty(value) {
        paths.push(path);
    }
}
