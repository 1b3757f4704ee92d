//! `tidegate migrate`, from ingress-nginx's Helm values, workload and flags.

use serde_json::{Value, json};

use super::{run, yaml};
use crate::support::*;

const VALUES: &str = "
controller:
  replicaCount: 3
  allowSnippetAnnotations: true
  config:
    proxy-body-size: 8m
    proxy-buffering: on
    keep-alive: 30
    custom-http-errors: 404,teapot
  addHeaders: {X-Edge: 1}
  ingressClassResource: {name: internal, controllerValue: example.com/internal}
  watchIngressWithoutClass: true
  scope: {namespaceSelector: 'team in (a,b)'}
  maxmindLicenseKey: hunter2
  customTemplate: {configMapName: template, configMapKey: nginx.tmpl}
  extraArgs:
    default-ssl-certificate: edge/wildcard
    disable-catch-all: ''
    sync-rate-limit: 2
";

pub fn deployment(name: &str, arguments: &[&str]) -> Value {
    let labels = json!({"app": "edge"});
    let container = json!({"name": "controller", "image": "controller", "args": arguments});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    objects::object(
        "apps/v1",
        "Deployment",
        name,
        json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}),
    )
}

#[test]
fn helm_values_become_fields_and_flags() {
    let values: Value = serde_saphyr::from_str(VALUES).unwrap();
    let release = objects::object(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "edge",
        json!({"spec": {"values": values}}),
    );
    for text in [VALUES.into(), yaml([json!({"ingress-nginx": values})]), yaml([release])] {
        let ran = run(&["migrate", "values.yaml"], &[("values.yaml", text)]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        let expected = json!({
            "allowSnippetAnnotations": true, "annotationsRiskLevel": "High", "proxyBodySize": "8m", "proxyBuffering": true,
            "keepAlive": 30, "customHTTPErrors": [404], "addHeaders": {"X-Edge": "1"}, "defaultSSLCertificate": "edge/wildcard",
            "proxyConnectTimeout": 5, "proxyRequestBuffering": true, "clientBodyBufferSize": "8k", "proxyBufferSize": "4k",
            "sslBufferSize": "4k", "preserveHeaderCase": true, "hostOwners": objects::every_host_shared(),
        });
        assert_eq!(ran.parsed()["spec"], expected);
        ran.says(&[
            "--controller-class=example.com/internal",
            "'--watch-namespace-selector=team in (a,b)'",
        ]);
        ran.says(&["--watch-ingress-without-class=true", "--disable-catch-all=true"]);
        for left in [
            "customTemplate",
            "sync-rate-limit",
            "maxmindLicenseKey",
            "teapot",
            "replicaCount",
        ] {
            ran.says(&["not carried over", left]);
        }
        assert!(!ran.stderr.contains("hunter2"));
    }
}

#[test]
fn later_values_win_as_in_helm() {
    let production =
        "controller: {config: {proxy-body-size: 1g, keep-alive: null, block-cidrs: '{{ .Values.blocked }}'}}";
    let ran = run(
        &["migrate", "a.yaml", "b.yaml"],
        &[("a.yaml", VALUES), ("b.yaml", production)],
    );
    let spec = &ran.parsed()["spec"];
    assert_eq!(
        [&spec["proxyBodySize"], &spec["keepAlive"], &spec["proxyBuffering"]],
        [&json!("1g"), &json!(null), &json!(true)]
    );
    assert_eq!(ran.code, 1);
    ran.says(&["GUARD", "block-cidrs", "helm template"]);
}

#[test]
fn a_workload_gives_flags_and_names_its_config_map() {
    let arguments = [
        "/nginx-ingress-controller",
        "--configmap=$(POD_NAMESPACE)/real",
        "--default-backend-service",
        "$(POD_NAMESPACE)/errors",
        "--election-id=leader",
        "--ingress-class-by-name",
        "-v=2",
    ];
    let mut workload = deployment("edge/controller", &arguments);
    workload["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] =
        json!([{"mountPath": "/etc/nginx/template"}]);
    let maps = [("edge/decoy", "1k"), ("edge/real", "2k")]
        .map(|(name, size)| objects::config_map(name, json!({"proxy-body-size": size})));
    let ran = run(
        &["migrate", "-"],
        &[("-", yaml([workload.clone()].into_iter().chain(maps)))],
    );
    let spec = &ran.parsed()["spec"];
    assert_eq!(
        [&spec["proxyBodySize"], &spec["defaultBackendService"]],
        ["2k", "edge/errors"]
    );
    assert!(
        ran.code == 0
            && ran
                .stderr
                .starts_with("flags to use: --ingress-class-by-name=true --v=2\n"),
        "{}",
        ran.stderr
    );
    ran.says(&["not carried over", "--election-id"]);
    ran.says(&["not carried over", "custom nginx template"]);

    let alone = run(&["migrate", "-"], &[("-", yaml([workload]))]);
    assert_eq!(alone.code, 1);
    alone.says(&["GUARD", "edge/real"]);
}

#[test]
fn several_controllers_need_a_choice() {
    let both = yaml(
        ["a", "b"].map(|name| deployment(name, &["/nginx-ingress-controller", &format!("--ingress-class={name}")])),
    );
    let ran = run(&["migrate", "-"], &[("-", &both)]);
    assert!(ran.code == 2 && ran.stdout.is_empty());
    ran.says(&["--controller", "app/a, app/b"]);
    run(&["migrate", "-", "--controller=app/b"], &[("-", &both)]).says(&["--ingress-class=b"]);
}

#[test]
fn every_key_and_flag_is_carried_over_or_named() {
    let names = |text: &'static str| text.lines().filter_map(|line| line.split_whitespace().next());
    let keys = || names(include_str!("../../src/settings/testdata/configmap.txt"));
    let flags = || names(include_str!("../../src/migrate/testdata/flags.txt")).filter(|flag| *flag != "--configmap");
    let data = keys().map(|key| (key.to_owned(), json!("7"))).collect();
    let given: String = flags().map(|flag| format!("{flag}=7\n")).collect();
    let ran = run(
        &["migrate", "a.yaml", "flags"],
        &[
            ("a.yaml", yaml([objects::config_map("c", Value::Object(data))])),
            ("flags", given),
        ],
    );

    let fields = ran.parsed()["spec"]
        .as_object()
        .unwrap()
        .keys()
        .map(|field| field.to_lowercase())
        .collect::<Vec<_>>();
    for name in keys().chain(flags()) {
        let is_named = [format!(" {name}: "), format!(" {name}=7")]
            .iter()
            .any(|words| ran.stderr.contains(words));
        assert!(
            is_named || fields.contains(&name.replace(['-', '_'], "")),
            "{name} is lost without a word"
        );
    }
    assert!(!ran.stderr.contains("no such"), "{}", ran.stderr);
}

#[test]
fn what_changes_on_the_wire_is_said() {
    let data = json!({"ssl-ciphers": "ECDHE-RSA-AES128-GCM-SHA256:AES128-SHA:!DES-CBC3-SHA", "ssl-protocols": "TLSv1 TLSv1.2", "ssl-buffer-size": "2k"});
    let input = yaml([objects::config_map("edge/ingress-nginx-controller", data)]);
    let ran = run(&["migrate", "map.yaml"], &[("map.yaml", input)]);
    assert_eq!(ran.parsed()["spec"]["sslBufferSize"], "2k");
    ran.says(&["preserveHeaderCase", "more CPU"]);
    ran.says(&["ssl-ciphers", "cannot connect: AES128-SHA"]);
    ran.says(&["ssl-protocols", "lacks TLS 1.2"]);
    assert!(!ran.stderr.contains("DES"), "{}", ran.stderr);
}
