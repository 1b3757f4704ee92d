//! The tools, and the watches' corner cases, against a cluster where tidegate is not installed yet.

use std::path::Path;

use serde_json::{Value, json};

use super::migrate_nginx::deployment;
use super::{Ran, entry, finding, run, yaml};
use crate::support::*;

#[test]
fn a_cluster_before_the_install() {
    in_private_network(|| {
        let (cluster, pod) = (Cluster::bare(), Backend::named("web"));
        cluster.apply(objects::namespace("app", json!({})));
        cluster.apply(objects::ingress_class("nginx", "k8s.io/ingress-nginx"));
        cluster.apply_all(objects::service("web", &[&pod]));
        cluster.apply(
            Ingress::new("app")
                .tls("absent")
                .annotation("custom-headers", "app/headers"),
        );
        cluster.apply(objects::config_map("headers", json!({"X-A": "1"})));
        let config = migrate_finds_the_controller(&cluster);
        migrate_and_check_list_the_hosts_that_are_shared(&cluster);
        check_lays_files_over_the_cluster(&cluster, &config);
        explain_names_a_missing_service_and_the_page_its_cluster(&cluster);
        what_may_not_be_read_is_not_checked(&cluster);
        explain_in_a_pod_has_the_flags_of_its_replica(&cluster);
        hidden_classes_leave_the_annotation(&cluster);
        the_crd_is_noticed_and_many_secrets_are_read_at_start(&cluster, &config);
    });
}

fn against(kubeconfig: &Path, arguments: &[&str], stdin: &str) -> Ran {
    run(
        &[arguments, &["--kubeconfig", kubeconfig.to_str().unwrap()]].concat(),
        &[("-", stdin)],
    )
}

/// Lets the service account `app/NAME` get, list and watch these resources.
fn grant(cluster: &Cluster, name: &str, resources: &[&str]) {
    let object = |kind: &str, mut fields: Value| {
        fields["metadata"] = json!({"name": name});
        (fields["apiVersion"], fields["kind"]) = (json!("rbac.authorization.k8s.io/v1"), json!(kind));
        fields
    };
    let rules = json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]}]);
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "app", "name": name}]);
    cluster.apply(objects::object("v1", "ServiceAccount", name, json!({})));
    cluster.apply(object("ClusterRole", json!({"rules": rules})));
    cluster.apply(object(
        "ClusterRoleBinding",
        json!({"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects}),
    ));
}

fn migrate_finds_the_controller(cluster: &Cluster) -> Value {
    against(&cluster.kubeconfig(), &["migrate"], "").says(&["error", "no Deployment"]);
    cluster.apply(deployment("unrelated", &["--configmap=app/headers"]));
    cluster.apply(deployment(
        "edge",
        &[
            "/nginx-ingress-controller",
            "--configmap=app/settings",
            "--ingress-class=nginx",
            "--udp-services-configmap=app/ports",
        ],
    ));
    cluster.apply(objects::config_map("ports", json!({"53": "app/dns:53"})));
    let data = json!({"global-allowed-response-headers": "X-A", "proxy-set-headers": "app/headers"});
    cluster.apply(objects::config_map("settings", data));
    let ran = against(&cluster.kubeconfig(), &["migrate"], "");
    ran.says(&["flags to use: --ingress-class=nginx"]);
    assert_eq!(
        ran.parsed()["spec"]["udpServices"],
        json!([{"port": 53, "service": "app/dns", "servicePort": 53}])
    );
    assert_eq!(
        (ran.code, &ran.parsed()["spec"]["proxySetHeaders"]),
        (0, &json!({"X-A": "1"}))
    );
    ran.parsed()
}

fn migrate_and_check_list_the_hosts_that_are_shared(cluster: &Cluster) {
    let listed = |arguments: &[&str]| against(&cluster.kubeconfig(), arguments, "").parsed();
    assert_eq!(listed(&["migrate"])["spec"]["hostOwners"], Value::Null);
    let on_our_host = |name| {
        Ingress::new(name)
            .host("app.example.com")
            .paths(&[("/login", "Prefix", "web")])
    };
    let (shared, foreign) = (on_our_host("sso/login"), on_our_host("elsewhere/login").class("other"));
    cluster.apply_all(["sso", "elsewhere"].map(|name| objects::namespace(name, json!({}))));
    cluster.apply_all([shared.clone().into(), foreign.clone().into()]);
    let expected = json!([{"hosts": ["app.example.com"], "namespaces": ["app", "sso"]}]);
    assert_eq!(listed(&["migrate"])["spec"]["hostOwners"], expected);
    assert_eq!(listed(&["check", "-ojson"])["hostOwners"], expected);
    against(&cluster.kubeconfig(), &["check", "-ohtml"], "").says(&["hosts: [&#34;app.example.com&#34;]"]);
    finding(
        entry(&listed(&["check", "-ojson"]), "login"),
        "not-checked",
        "age decided who owns the host",
    );
    against(&cluster.kubeconfig(), &["explain", "http://app.example.com/"], "").says(&["age decided who owns"]);
    cluster.delete(shared);
    cluster.delete(foreign);
}

fn check_lays_files_over_the_cluster(cluster: &Cluster, config: &Value) {
    let as_it_is = against(&cluster.kubeconfig(), &["check", "-ojson"], "").parsed();
    finding(entry(&as_it_is, "app"), "closes", "X-A");
    finding(entry(&as_it_is, "app"), "warning", "Secret app/absent does not exist");

    let files = yaml([config.clone(), Ingress::new("rival").host("app.example.com").into()]);
    let ran = against(&cluster.kubeconfig(), &["check", "-ojson", "--cluster", "-"], &files);
    assert_eq!(
        (ran.code, &entry(&ran.parsed(), "app")["verdict"]),
        (0, &json!("warned"))
    );
    finding(entry(&ran.parsed(), "rival"), "warning", "app/app");
}

fn what_may_not_be_read_is_not_checked(cluster: &Cluster) {
    grant(cluster, "viewer", &["ingresses", "ingressclasses", "services"]);
    let kubeconfig = cluster.kubeconfig_for(Cluster::ADDRESS, &cluster.token("app/viewer"));
    wait_until("the rights are in force", || {
        against(&kubeconfig, &["check"], "").code != 2
    });
    let report = against(&kubeconfig, &["check", "-ojson"], "").parsed();
    assert_eq!(entry(&report, "app")["verdict"], "served");
    finding(
        entry(&report, "app"),
        "not-checked",
        "Secret app/absent may not be read",
    );
}

fn explain_in_a_pod_has_the_flags_of_its_replica(cluster: &Cluster) {
    let name = format!("pod-{}", std::process::id());
    let launch = cluster
        .launch()
        .flag("--default-backend-service=app/web")
        .flag("--disable-leader-election");
    let _replica = launch.env("POD_NAMESPACE", "app").env("POD_NAME", &name).start();
    let explain = |pod: &str| {
        let mut command = tidegate();
        command
            .envs([("POD_NAMESPACE", "app"), ("POD_NAME", pod)])
            .env("KUBECONFIG", cluster.kubeconfig());
        stdout_of(command.args(["explain", "http://unknown.test/"]))
    };
    assert!(explain(&name).contains("app/web") && !explain("another").contains("app/web"));
}

fn hidden_classes_leave_the_annotation(cluster: &Cluster) {
    let most = [
        "ingresses",
        "services",
        "endpointslices",
        "secrets",
        "configmaps",
        "proxyconfigs",
    ];
    grant(cluster, "limited", &most);
    cluster.apply(Ingress::new("named"));
    cluster.apply(
        Ingress::new("legacy")
            .spec("ingressClassName", Value::Null)
            .annotation("kubernetes.io/ingress.class", "nginx"),
    );
    let proxy = cluster
        .launch_as("app/limited")
        .flag("--disable-leader-election")
        .start();
    assert_eq!(
        ["legacy", "named"].map(|name| proxy.status(&format!("http://{name}.example.com/"))),
        [200, 404]
    );
    grant(cluster, "limited", &[&most[..], &["ingressclasses"]].concat());
    proxy.wait_for_status("http://named.example.com/", 200);
}

fn the_crd_is_noticed_and_many_secrets_are_read_at_start(cluster: &Cluster, config: &Value) {
    let names: Vec<_> = (0..12).map(|number| format!("site-{number}")).collect();
    for name in &names {
        cluster.apply(objects::tls_secret(
            name,
            &pki::issue(name, &[&format!("{name}.example.com")]),
        ));
        cluster.apply(Ingress::new(name).tls(name));
    }
    let proxy = cluster.launch().flag("--disable-leader-election").start();
    for name in &names {
        assert_eq!(
            proxy.get(&format!("https://{name}.example.com/")).certificate(),
            Some(name.as_str())
        );
    }
    assert_eq!(proxy.status(SECURE_APP), 503);
    cluster.install_crd();
    cluster.apply(config.clone());
    proxy.wait_for_status(SECURE_APP, 200);

    let refused = cluster
        .launch()
        .flag("--watch-namespace-selector=in in in")
        .process()
        .wait_for_exit();
    assert!(!refused.success() && refused.stderr.contains("--watch-namespace-selector"));
}

fn explain_names_a_missing_service_and_the_page_its_cluster(cluster: &Cluster) {
    let mistyped = Ingress::new("mistyped").paths(&[("/cart", "Prefix", "wbe")]);
    cluster.apply(mistyped.clone());
    let explained = against(&cluster.kubeconfig(), &["explain", "mistyped.example.com/cart"], "");
    explained.says(&["Service app/wbe does not exist; did you mean web?"]);
    let page = against(&cluster.kubeconfig(), &["check", "-ohtml"], "");
    page.says(&["Cluster test, at 2", "UTC"]);
    page.says(&["app/mistyped", "/cart"]);
    cluster.delete(mistyped);
}
