//! The chart's values, and an install of it on the oldest Kubernetes that tidegate supports.

use std::fs;

use serde_json::{Value, json};

use crate::install::{ACCOUNT, as_replica};
use crate::manifests::chart;
use crate::support::{Backend, Cluster, Ingress, in_private_network, objects, stdout_of, tidegate, tool, wait_until};

fn pod(values: &[&str]) -> Value {
    chart("tidegate", values).remove("Deployment/tidegate").unwrap()["spec"]["template"]["spec"].take()
}

#[test]
fn the_image_is_made_of_its_parts() {
    let digest = format!("sha256:{}", "0".repeat(64));
    for (values, image) in [
        (&["image.tag=1.2"][..], "localhost/tidegate:1.2".to_owned()),
        (
            &["image.tag=20260101", "image.repository=example.com:5000/a/b"],
            "example.com:5000/a/b:20260101".into(),
        ),
        (
            &["image.tag=1", "image.waf=true", &format!("image.digest={digest}")],
            format!("localhost/tidegate:1-waf@{digest}"),
        ),
    ] {
        assert_eq!(pod(values)["containers"][0]["image"], image);
    }
}

#[test]
fn mistakes_are_refused_by_name() {
    for (values, words) in [
        ("image=example.com/tidegate:1", "image"),
        ("image.repository=example.com/tidegate:1", "repository"),
        ("controller.replicaCount=2", "controller"),
        (
            "service.loadbalancerSourceRanges={192.0.2.0/24}",
            "loadbalancerSourceRanges",
        ),
        ("service.loadBalancerSourceRanges={office}", "loadBalancerSourceRanges"),
        ("service.internal.enabled=true", "would be public"),
        ("service.targetPorts.http=redirect", "containerPort lacks"),
        ("service.enabled=false", "status.address"),
        ("containerPort.https=80", "both have TCP 80"),
        ("tcpPorts={8443}", "both have TCP 8443"),
        ("kind=StatefulSet", "kind"),
        ("kind=DaemonSet,autoscaling.enabled=true", "needs the kind Deployment"),
        ("webhook.failurePolicy=fail", "failurePolicy"),
    ] {
        let output = tool("helm")
            .args(["template", "manifests/chart", "--set", values])
            .output()
            .unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && error.contains(words), "{values}: {error}");
    }
}

#[test]
fn a_fixed_address_can_be_left_with_another_service() {
    let annotation = |name: &str| format!("service.annotations.{}=a", name.replace('.', "\\."));
    let fixed = [
        "external-dns.alpha.kubernetes.io/hostname",
        "metallb.io/loadBalancerIPs",
        "kubernetes.digitalocean.com/load-balancer-id",
        "service.beta.kubernetes.io/aws-load-balancer-eip-allocations",
        "service.beta.kubernetes.io/aws-load-balancer-name",
        "service.beta.kubernetes.io/azure-pip-name",
    ];
    let others = [
        "service.beta.kubernetes.io/aws-load-balancer-ip-address-type",
        "service.beta.kubernetes.io/azure-load-balancer-internal",
    ];
    let mut values: Vec<_> = fixed.into_iter().chain(others).map(annotation).collect();
    values.push(
        "service.loadBalancerIP=192.0.2.1,service.nodePorts.http=30080,service.loadBalancerSourceRanges={192.0.2.0/24}"
            .into(),
    );
    let published = chart("tidegate", &[&values[0], "service.fixedAddress=false"]);
    assert_eq!(published["Service/tidegate"]["metadata"]["annotations"][fixed[0]], "a");
    for (is_fixed, annotations, address, port) in [
        (true, 8, json!("192.0.2.1"), json!(30080)),
        (false, 2, Value::Null, Value::Null),
    ] {
        let switch = format!("service.fixedAddress={is_fixed},status.update=false");
        let values: Vec<_> = values.iter().chain([&switch]).map(String::as_str).collect();
        let service = &chart("tidegate", &values)["Service/tidegate"];
        assert_eq!(
            service["metadata"]["annotations"].as_object().unwrap().len(),
            annotations
        );
        assert_eq!(
            [
                &service["spec"]["loadBalancerIP"],
                &service["spec"]["ports"][0]["nodePort"]
            ],
            [&address, &port]
        );
        assert_eq!(service["spec"]["loadBalancerSourceRanges"][0], "192.0.2.0/24");
    }
}

#[test]
fn gateways_get_their_own_ports_only_where_those_can_be_reached_and_are_not_on_the_nodes() {
    let has = |values: &[&str], variable: &str| {
        let charted = chart("edge", &[values, &["gatewayAPI.enabled=true"]].concat());
        let variables = &charted["Deployment/edge-tidegate"]["spec"]["template"]["spec"]["containers"][0]["env"];
        variables
            .as_array()
            .unwrap()
            .iter()
            .find(|each| each["name"] == variable)
            .map(|each| each["value"].clone())
    };
    assert_eq!(
        has(&[], "TIDEGATE_GATEWAY_REPLICAS_SERVICE"),
        Some("edge-tidegate".into())
    );
    assert_eq!(has(&[], "TIDEGATE_GATEWAY_SHARED_ONLY"), None);
    for values in ["hostNetwork=true", "service.enabled=false,status.address=nodes"] {
        assert_eq!(has(&[values], "TIDEGATE_GATEWAY_SHARED_ONLY"), Some("true".into()));
    }
    let policy = &chart("tidegate", &["gatewayAPI.enabled=true,networkPolicy.enabled=true"])["NetworkPolicy/tidegate"];
    let last = policy["spec"]["ingress"].as_array().unwrap().last().unwrap();
    assert_eq!(
        last["ports"][1],
        json!({"port": 20000, "endPort": 29999, "protocol": "UDP"})
    );
}

#[test]
fn openshift_chooses_the_user() {
    let rendered =
        stdout_of(tool("helm").args(["template", "manifests/chart", "--api-versions=security.openshift.io/v1"]));
    assert!(rendered.contains("\"runAsNonRoot\":true") && !rendered.contains("65532"));
    let context = &pod(&["podSecurityContext.runAsUser=null", "podSecurityContext.fsGroup=7"])["securityContext"];
    assert_eq!(json!([context["runAsUser"], context["fsGroup"]]), json!([null, 7]));
}

#[test]
fn the_oldest_kubernetes_takes_a_production_install_and_serves_through_its_uninstall() {
    in_private_network(|| {
        let (cluster, web) = (Cluster::oldest(), Backend::named("web"));
        let minor = cluster.request("GET", "/version", None).1["minor"]
            .as_str()
            .unwrap()
            .to_owned();
        let about = fs::read_to_string("manifests/chart/Chart.yaml").unwrap();
        assert!(
            about.contains(&format!(">=1.{minor}.0")),
            "the chart names another version than 1.{minor}"
        );
        cluster.kubectl(&["apply", "-f", "crd"]);
        cluster.wait_for_crd();
        cluster.apply(objects::namespace("app", json!({})));
        cluster.apply_all(objects::service("web", &[&web]));
        cluster.apply(Ingress::new("app").class("nginx-legacy"));

        let folder = tempfile::tempdir().unwrap();
        let values = folder.path().join("values.yaml");
        let migrate = ["migrate", "e2e/tools/testdata/prod-values.yaml", "--chart-values"];
        let config = stdout_of(tidegate().args(migrate).arg(&values));
        assert!(cluster.try_kubectl(&["apply", "-f", "-"], &config).status.success());
        // This cluster has no Prometheus operator.
        let without_operator = "--set=metrics.serviceMonitor.enabled=false,metrics.prometheusRule.enabled=false,metrics.dashboard.enabled=true";
        let install = [
            "install",
            "tidegate",
            "manifests/chart",
            "-n=tidegate",
            "--create-namespace",
            without_operator,
            "-f",
        ];
        stdout_of(cluster.tool("helm").args(install).arg(&values));

        let replica = as_replica(cluster.launch_as(ACCOUNT), "a")
            .flag("--config=default")
            .flag("--publish-status-address=203.0.113.1")
            .start();
        cluster.kubectl(&["wait", "--for=condition=Ready", "proxyconfig/default"]);
        let address = || cluster.get(Ingress::new("app"))["status"]["loadBalancer"]["ingress"][0]["ip"].take();
        wait_until("the Ingress has an address", || address() == "203.0.113.1");

        stdout_of(cluster.tool("helm").args(["uninstall", "tidegate", "-n=tidegate"]));
        // Its watches are still open, and this change comes after the deletions.
        cluster.apply(Ingress::new("later").class("nginx-legacy"));
        replica.wait_for_status("http://later.example.com/", 200);
        assert_eq!(
            (replica.status("http://app.example.com/"), address()),
            (200, json!("203.0.113.1"))
        );
    });
}
