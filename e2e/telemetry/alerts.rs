//! Each alert, by `promtool test rules`: it fires for an install that has the fault, and not for one beside it.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// A series for each of two installs: its name and labels, and its values with and without the fault. `@` stands for
/// the labels of the install.
type Input = (&'static str, &'static str, &'static str);

const RISING: &str = "0+60x90";
const FLAT: &str = "5x90";
const ONE: &str = "1x90";
const ZERO: &str = "0x90";
const CASES: &[(&str, &[Input])] = &[
    ("TidegateDown", &[(r#"up{job="tidegate",@}"#, ZERO, ONE)]),
    ("TidegateDown", &[(r#"up{job="tidegate",@}"#, "1x60 stale", ONE)]),
    (
        "TidegateServerErrors",
        &[
            (r#"tidegate_requests{status="502",@}"#, RISING, "0+1x90"),
            (r#"tidegate_requests{status="200",@}"#, RISING, RISING),
        ],
    ),
    (
        "TidegateSlowBackend",
        &[
            (r#"tidegate_header_duration_seconds_bucket{le="5",@}"#, ZERO, RISING),
            (r#"tidegate_header_duration_seconds_bucket{le="10",@}"#, RISING, RISING),
            (
                r#"tidegate_header_duration_seconds_bucket{le="+Inf",@}"#,
                RISING,
                RISING,
            ),
        ],
    ),
    (
        "TidegateNoReadyPods",
        &[(r#"tidegate_orphan_ingress{type="no-endpoint",@}"#, ONE, "_x77 1x13")],
    ),
    (
        "TidegateSheddingLoad",
        &[
            (r#"tidegate_over_share_total{action="refused",@}"#, RISING, "0x76 9x14"),
            (r#"tidegate_over_share_total{action="streamed",@}"#, FLAT, RISING),
        ],
    ),
    (
        "TidegateCertificateExpiring",
        &[("tidegate_ssl_expire_time_seconds{@}", "900000x90", "9000000x90")],
    ),
    (
        "TidegateConfigNotAccepted",
        &[("tidegate_config_accepted{@}", ZERO, ONE)],
    ),
    (
        "TidegateIngressNotServed",
        &[
            (r#"tidegate_ingresses{verdict="closed",@}"#, ONE, ZERO),
            (r#"tidegate_ingresses{verdict="warned",@}"#, ZERO, ONE),
        ],
    ),
    (
        "TidegateUnresolvedReferences",
        &[("tidegate_unresolved_references{@}", ONE, ZERO)],
    ),
    (
        "TidegateReplicasDisagree",
        &[
            (r#"tidegate_config_generation{pod="a",@}"#, ONE, FLAT),
            (r#"tidegate_config_generation{pod="b",@}"#, "2x90", FLAT),
        ],
    ),
    (
        "TidegateReplicasDisagree",
        &[
            (r#"tidegate_config_hash{pod="a",@}"#, ONE, FLAT),
            (r#"tidegate_config_hash{pod="b",@}"#, "2x90", FLAT),
        ],
    ),
    (
        "TidegateWatchFailing",
        &[("tidegate_watch_failures_total{@}", RISING, "0x77 9x13")],
    ),
    (
        "TidegateApiServerUnreachable",
        &[("tidegate_lease_renewed{@}", ZERO, ONE)],
    ),
    (
        "TidegateReconcilesFailing",
        &[("tidegate_reconcile_errors_total{@}", RISING, FLAT)],
    ),
    (
        "TidegateDroppingLogLines",
        &[(r#"tidegate_log_lines_dropped_total{log="access",@}"#, RISING, FLAT)],
    ),
    (
        "TidegateRunningOutOfFiles",
        &[
            (r#"process_open_fds{job="tidegate",@}"#, "9x90", ONE),
            (r#"process_max_fds{job="tidegate",@}"#, "10x90", "10x90"),
        ],
    ),
];

/// The labels that a scrape gives a series of this metric, as far as they tell installs apart.
fn identity(series: &str, install: &str) -> String {
    if series.starts_with("tidegate_ssl") {
        format!(r#"class="{install}""#)
    } else if series.starts_with("tidegate_") {
        format!(r#"controller_class="{install}",controller_namespace="{install}""#)
    } else {
        format!(r#"namespace="{install}",service="metrics""#)
    }
}

fn test_of((alert, inputs): &(&str, &[Input])) -> Value {
    let series = |&(series, faulty, sound): &Input| {
        [("faulty", faulty), ("sound", sound)].map(
            |(install, values)| json!({"series": series.replace('@', &identity(series, install)), "values": values}),
        )
    };
    let count = |labels: String, expected: u8| {
        let expression = format!(r#"count(ALERTS{{alertname="{alert}",alertstate="firing",{labels}}}) or vector(0)"#);
        json!({"expr": expression, "eval_time": "80m", "exp_samples": [{"labels": "{}", "value": expected}]})
    };
    json!({
        "interval": "1m",
        "input_series": Vec::from_iter(inputs.iter().flat_map(series)),
        "promql_expr_test": [count(identity(inputs[0].0, "faulty"), 1), count(String::new(), 1)],
    })
}

#[test]
fn each_alert_fires_for_the_install_with_the_fault_alone() {
    let rules =
        &serde_saphyr::from_str::<Value>(include_str!("../../manifests/monitoring/alerts.yaml")).unwrap()["spec"];
    let groups = rules["groups"].as_array().unwrap().iter();
    let names = groups
        .flat_map(|group| group["rules"].as_array().unwrap())
        .map(|rule| rule["alert"].as_str().unwrap());
    assert_eq!(BTreeSet::from_iter(names), CASES.iter().map(|case| case.0).collect());

    let folder = TempDir::new().unwrap();
    let tests = json!({"rule_files": ["rules.yaml"], "evaluation_interval": "1m", "tests": Vec::from_iter(CASES.iter().map(test_of))});
    fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
    fs::write(folder.path().join("tests.yaml"), tests.to_string()).unwrap();
    let output = tool("promtool")
        .current_dir(&folder)
        .args(["test", "rules", "tests.yaml"])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}
