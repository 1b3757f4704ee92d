//! `tidegate migrate` applies the defaults of the version that ran.

use serde_json::{Value, json};

use super::migrate_nginx::deployment;
use super::{Ran, run, yaml};
use crate::support::*;

fn migrate(flags: &[&str], documents: impl IntoIterator<Item = Value>) -> Ran {
    run(&[&["migrate", "-"], flags].concat(), &[("-", yaml(documents))])
}

pub fn helm_release(name: &str, chart: &str, version: &str, values: Value) -> Value {
    let spec = json!({"chart": {"spec": {"chart": chart, "version": version}}, "values": values});
    objects::object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, json!({"spec": spec}))
}

#[test]
fn the_version_is_found_wherever_it_is_written() {
    let values = json!({"controller": {"allowSnippetAnnotations": true}});
    let map = objects::config_map("edge/controller", json!({"allow-snippet-annotations": "true"}));
    let mut labelled = map.clone();
    labelled["metadata"]["labels"] = json!({"helm.sh/chart": "ingress-nginx-4.11.3"});
    let mut workload = deployment("edge/controller", &["--configmap=edge/controller"]);
    workload["spec"]["template"]["spec"]["containers"][0]["image"] =
        "example.com/ingress-nginx/controller:v1.11.3@sha256:00".into();
    let parameter = json!({"name": "controller.allowSnippetAnnotations", "value": "true"});
    let source = json!({"chart": "ingress-nginx", "targetRevision": "4.11.*", "helm": {"parameters": [parameter]}});
    let k3s = json!({"chart": "ingress-nginx", "version": "4.11.3", "valuesContent": values.to_string()});
    let parent =
        json!({"apiVersion": "v2", "name": "edge", "dependencies": [{"name": "ingress-nginx", "version": "~4.11.0"}]});
    for (flags, documents) in [
        (&["--from-version=1.11"][..], vec![map.clone()]),
        (
            &["--from-version=4.11.3"],
            vec![helm_release("edge", "ingress-nginx", "4.13.0", values.clone())],
        ),
        (&[], vec![labelled]),
        (&[], vec![workload, map]),
        (
            &[],
            vec![
                helm_release("edge", "ingress-nginx", "4.11.3", values.clone()),
                helm_release("shop", "shop", "4.1.0", json!({"controller": {"config": {"a": 1}}})),
            ],
        ),
        (
            &[],
            vec![objects::object(
                "argoproj.io/v1alpha1",
                "Application",
                "edge",
                json!({"spec": {"source": source}}),
            )],
        ),
        (
            &[],
            vec![objects::object(
                "helm.cattle.io/v1",
                "HelmChart",
                "edge",
                json!({"spec": k3s}),
            )],
        ),
        (&[], vec![parent, json!({"ingress-nginx": values})]),
        (
            &[],
            vec![json!({"controller": {"allowSnippetAnnotations": true, "image": {"tag": "v1.11.5"}}})],
        ),
    ] {
        let ran = migrate(flags, documents.clone());
        assert_eq!(ran.code, 0, "{documents:?}: {}", ran.stderr);
        ran.says(&["version: the defaults of ingress-nginx 1.11 apply"]);
        ran.says(&["flags to use", "--enable-annotation-validation=false"]);
        let snippet = Ingress::new("app").annotation("configuration-snippet", "more_set_headers \"A: b\";");
        run(&["check", "-"], &[("-", yaml([ran.parsed(), snippet.into()]))]).says(&["1 served"]);
    }
}

#[test]
fn each_version_has_its_own_defaults() {
    let fields = [
        "allowSnippetAnnotations",
        "annotationsRiskLevel",
        "allowCrossNamespaceResources",
        "strictValidatePathType",
        "hstsMaxAge",
        "keepAliveRequests",
    ];
    for (version, expected) in [
        ("1.0.0", json!([true, "Critical", true, false, 15724800, 100])),
        ("4.7.1", json!([true, "Critical", true, false, 15724800, null])),
        ("1.9.4", json!([null, "Critical", true, false, 15724800, null])),
        ("1.9.5", json!([null, "Critical", true, false, null, null])),
        ("1.12.0", json!([null, "High", null, null, null, null])),
    ] {
        let ran = migrate(
            &["--from-version", version],
            [objects::config_map("edge/controller", json!({}))],
        );
        assert_eq!(
            json!(fields.map(|field| ran.parsed()["spec"][field].clone())),
            expected,
            "{version}"
        );
    }
    let hardened = json!({"allow-snippet-annotations": "false", "annotations-risk-level": "Low"});
    let ran = migrate(
        &["--from-version=1.8"],
        [objects::config_map("edge/controller", hardened)],
    );
    let spec = &ran.parsed()["spec"];
    assert_eq!(json!([spec[fields[0]], spec[fields[1]]]), json!([false, "Low"]));
    ran.says(&["kept open: allowCrossNamespaceResources"]);
    assert!(!ran.stderr.contains("kept open: allowSnippet"), "{}", ran.stderr);
}

#[test]
fn an_unknown_version_is_said_with_what_follows_from_it() {
    let ran = migrate(
        &[],
        [helm_release(
            "edge",
            "ingress-nginx",
            "4.x",
            json!({"controller": {"allowSnippetAnnotations": true}}),
        )],
    );
    ran.says(&["version:", "1.15 are assumed", "--from-version"]);
    ran.says(&["annotationsRiskLevel", "snippet is refused"]);
    assert_eq!(migrate(&["--from-version=2"], []).code, 2);
}
