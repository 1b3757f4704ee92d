//! `manifests/monitoring/` against a real Prometheus that scrapes a replica in a real cluster.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::collector::Collector;
use crate::support::*;

/// In the test's own network.
const PROMETHEUS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 9090);
const DASHBOARD: &str = include_str!("../../manifests/monitoring/dashboard.json");
const ALERTS: &str = include_str!("../../manifests/monitoring/alerts.yaml");
/// Dashboards know these counters without `_total`, which is all that promtool may find fault with.
const WITHOUT_TOTAL: [&str; 3] = ["errors", "requests", "success"];

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The values that a query gives, or `None` while Prometheus is starting.
fn query(expression: &str) -> Option<Vec<f64>> {
    let url = format!(
        "http://localhost/api/v1/query?query={}",
        utf8_percent_encode(expression, NON_ALPHANUMERIC)
    );
    let response = Request::new(PROMETHEUS, &url)
        .try_send()
        .ok()
        .filter(|response| response.status() != 503)?;
    assert_eq!(response.status(), 200, "{expression}: {}", response.text());
    let answer: Value = serde_json::from_slice(&response.body).unwrap();
    Some(
        items(&answer["data"]["result"])
            .map(|each| each["value"][1].as_str().unwrap().parse().unwrap())
            .collect(),
    )
}

#[track_caller]
fn wait_for_data(expression: &str) {
    let has_data = || query(expression).is_some_and(|values| values.iter().any(|value| value.is_finite()));
    wait_until(&format!("there is data for {expression}"), has_data);
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let label_values = Regex::new(r"^label_values\((.*), (\w+)\)$").unwrap();
    let variables = items(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query");
    let as_query = |variable: &Value| {
        let parts = label_values.captures(variable["query"].as_str().unwrap()).unwrap();
        format!(r#"{} unless on ({}) vector(1)"#, &parts[1], &parts[2])
    };
    let variable = Regex::new(r"\$(class|namespace|ingress)\b").unwrap();
    (targets
        .map(|target| target["expr"].as_str().unwrap().to_owned())
        .chain(variables.map(as_query)))
    .map(|text| {
        variable
            .replace_all(&text.replace("$__rate_interval", "5m"), ".*")
            .into_owned()
    })
    .collect()
}

fn start_prometheus(folder: &Path, rules: &Value, target: SocketAddr) -> Process {
    let config = json!({
        "global": {"scrape_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "tidegate", "honor_labels": true, "static_configs": [{"targets": [target]}]}],
    });
    fs::write(folder.join("rules.yaml"), rules.to_string()).unwrap();
    fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
    stdout_of(
        tool("promtool")
            .current_dir(folder)
            .args(["check", "config", "prometheus.yml"]),
    );
    Process::spawn(
        tool("prometheus")
            .current_dir(folder)
            .arg(format!("--web.listen-address={PROMETHEUS}")),
    )
}

fn assert_promtool_accepts(folder: &Path, page: &[u8]) {
    fs::write(folder.join("page"), page).unwrap();
    let output = tool("promtool")
        .args(["check", "metrics"])
        .stdin(File::open(folder.join("page")).unwrap())
        .output();
    let remarks = String::from_utf8(output.unwrap().stderr).unwrap();
    let expected = WITHOUT_TOTAL.map(|name| format!("tidegate_{name} counter metrics should have \"_total\" suffix"));
    assert_eq!(remarks.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn prometheus_has_data_for_every_panel_and_alert() {
    has_data_for_every_panel_and_alert("full");
}

#[test]
fn lean_metrics_have_data_for_every_panel_and_alert() {
    has_data_for_every_panel_and_alert("lean");
}

fn has_data_for_every_panel_and_alert(detail: &str) {
    in_private_network(|| {
        let (cluster, collector, folder) = (Cluster::start(), Collector::start(), TempDir::new().unwrap());
        let (pod, dead) = (Backend::named("web"), [Backend::dead(), Backend::dead()]);
        let expired = pki::Order {
            name: "app",
            hosts: &["app.example.com"],
            expired: true,
            ..Default::default()
        };
        cluster.apply_all(objects::service("web", &[&pod]));
        cluster.apply_all(objects::service("empty", &[]));
        cluster.apply_all(objects::service("down", &[&dead[0], &dead[1]]));
        cluster.apply_all([
            objects::proxy_config(
                "default",
                collector.spec(json!({"enableOpentelemetry": true, "sslRedirect": false})),
            ),
            objects::tls_secret("certificate", &expired.issue()),
            Ingress::new("app").tls("certificate").into(),
            Ingress::new("empty").to("empty").tls("absent").into(),
            Ingress::new("broken").to("down").into(),
            Ingress::new("closed")
                .annotation("allowlist-source-range", "nonsense")
                .into(),
        ]);
        let proxy = cluster
            .launch()
            .flag(format!("--metrics-detail={detail}"))
            .env("POD_NAME", "one")
            .env("POD_NAMESPACE", objects::NAMESPACE)
            .start();
        let rules = serde_saphyr::from_str::<Value>(ALERTS).unwrap()["spec"].take();
        let _prometheus = start_prometheus(folder.path(), &rules, proxy.admin);

        wait_until("Prometheus has seen the counts grow", || {
            assert_eq!(
                [APP, "http://broken.example.com/"].map(|url| proxy.status(url)),
                [200, 502]
            );
            query("rate(tidegate_requests[5m]) > 0").is_some_and(|rates| rates.len() == 2)
        });
        assert_promtool_accepts(folder.path(), &proxy.admin("/metrics").send().body);
        let queries = dashboard_queries();
        assert!(queries.len() > 30);
        for expression in &queries {
            wait_for_data(expression);
        }

        let threshold = Regex::new(r" (>|<|==) [\d.]+\s*$").unwrap();
        let mut raised = Vec::new();
        for rule in items(&rules["groups"]).flat_map(|group| items(&group["rules"])) {
            let expression = rule["expr"].as_str().unwrap();
            // That one has no threshold, and gives nothing while all is well.
            let measured = if rule["alert"] == "TidegateDown" {
                r#"up{job="tidegate"}"#
            } else {
                expression
            };
            wait_for_data(&threshold.replace(measured, ""));
            raised.extend(
                rule["alert"]
                    .as_str()
                    .filter(|_| !query(expression).unwrap().is_empty()),
            );
        }
        assert_eq!(
            raised,
            [
                "TidegateServerErrors",
                "TidegateNoReadyPods",
                "TidegateCertificateExpiring",
                "TidegateIngressNotServed",
                "TidegateUnresolvedReferences"
            ]
        );

        let reconcile = collector.wait_for("a reconcile's span", |each| each.span.name == "reconcile");
        assert!(reconcile.attribute("reconciler").is_some() && reconcile.attribute("object").is_some());
    });
}

#[test]
fn the_service_monitor_finds_the_admin_port_of_the_deployment() {
    let built = |folder| -> Vec<Value> {
        serde_saphyr::from_multiple(&stdout_of(tool("kubectl").args(["kustomize", folder]))).unwrap()
    };
    let objects = [built("manifests/monitoring"), built("manifests/base")].concat();
    let [monitor, service, deployment, dashboard] = ["ServiceMonitor", "Service", "Deployment", "ConfigMap"]
        .map(|kind| objects.iter().find(|each| each["kind"] == kind).unwrap());
    let selects = |selector: &Value, object: &Value| {
        selector
            .as_object()
            .unwrap()
            .iter()
            .all(|(label, value)| object["metadata"]["labels"][label] == *value)
    };
    let (pod, port) = (&deployment["spec"]["template"], &service["spec"]["ports"][0]);
    assert!(
        selects(&monitor["spec"]["selector"]["matchLabels"], service) && selects(&service["spec"]["selector"], pod)
    );
    assert_eq!(service["metadata"]["namespace"], deployment["metadata"]["namespace"]);
    assert_eq!(
        service["metadata"]["labels"][monitor["spec"]["jobLabel"].as_str().unwrap()],
        "tidegate"
    );
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], port["name"]);
    let target = items(&pod["spec"]["containers"][0]["ports"]).find(|each| each["name"] == port["targetPort"]);
    assert_eq!(target.unwrap()["containerPort"], 10254);
    assert_eq!(dashboard["data"]["tidegate.json"], DASHBOARD);
}
