//! The upgrade that `CHANGELOG.md` describes, from the CRD, the rights and a full `ProxyConfig` of the first release.
//!
//! With `TIDEGATE_RELEASED_BINARY`, a replica of that release also serves until the new one is ready.

use std::fs;

use serde_json::{Value, json};

use crate::install::{ACCOUNT, as_replica};
use crate::support::*;

const RELEASED: &str = "controller-tests/released";
const SHOP: &str = "http://shop.example.com/";
const LOGIN: &str = "http://shop.example.com/login";

fn released(file: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(format!("{RELEASED}/{file}")).unwrap()).unwrap()
}

fn fields(map: &Value) -> Vec<&String> {
    let mut names: Vec<_> = map.as_object().unwrap().keys().collect();
    names.sort();
    names
}

/// The release as it was installed, with a host that two namespaces share.
fn install_the_release(cluster: &Cluster, shop: &Backend, sso: &Backend) -> Value {
    cluster.kubectl(&["apply", "-f", &format!("{RELEASED}/crd.yaml")]);
    cluster.wait_for_crd();
    cluster.apply_all(["tidegate", "app", "sso"].map(|name| objects::namespace(name, json!({}))));
    cluster.kubectl(&["apply", "-n", "tidegate", "-f", &format!("{RELEASED}/rbac.yaml")]);
    cluster.apply(objects::ingress_class("nginx", "k8s.io/ingress-nginx"));
    cluster.apply_all([objects::service("web", &[shop]), objects::service("sso/web", &[sso])].concat());
    let login = Ingress::new("sso/login")
        .host("shop.example.com")
        .paths(&[("/login", "Prefix", "web")]);
    for ingress in [Ingress::new("shop"), login] {
        cluster.apply(ingress.annotation("enable-global-auth", "false"));
    }

    let (config, crd) = (released("proxyconfig.yaml"), released("crd.yaml"));
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    assert_eq!(fields(&config["spec"]), fields(&schema["properties"]));
    cluster.kubectl(&["apply", "-f", &format!("{RELEASED}/proxyconfig.yaml")]);
    config["spec"].clone()
}

/// Each namespace's pod answers its own path, from the moment that the replica is ready.
fn serve(launch: Launch, name: &str, address: &str) -> (Proxy, [Traffic; 2]) {
    let listeners = [
        format!("--http-listen={address}:80"),
        format!("--https-listen={address}:443"),
    ];
    let replica = listeners
        .into_iter()
        .fold(as_replica(launch, name), Launch::flag)
        .start();
    assert_eq!(
        [SHOP, LOGIN].map(|url| replica.get(url).text()),
        ["from shop", "from sso"],
        "{name}"
    );
    let traffic = [SHOP, LOGIN].map(|url| Traffic::with_posts(&replica.request(url)));
    (replica, traffic)
}

fn retire((mut replica, traffic): (Proxy, [Traffic; 2])) {
    for each in traffic {
        each.assert_unharmed();
    }
    assert!(replica.stop().success());
}

#[test]
fn the_spec_stays_whole_and_a_shared_host_stays_shared() {
    in_private_network(|| {
        let (cluster, shop, sso) = (Cluster::bare(), Backend::named("shop"), Backend::named("sso"));
        let mut spec = install_the_release(&cluster, &shop, &sso);
        let stored = || cluster.get(objects::proxy_config("default", json!({})));
        let as_account = || cluster.kubeconfig_for(Cluster::ADDRESS, &cluster.token(ACCOUNT));
        let old = Launch::released().map(|launch| {
            serve(
                launch.flag(format!("--kubeconfig={}", as_account().display())),
                "old",
                "127.0.1.1",
            )
        });

        cluster.kubectl(&["apply", "-f", "crd"]);
        assert_eq!(stored()["spec"], spec);

        let check = || {
            tidegate()
                .args(["check", "--kubeconfig"])
                .arg(cluster.kubeconfig())
                .output()
                .unwrap()
        };
        let report = String::from_utf8(check().stdout).unwrap();
        let printed = report
            .split("\n\n")
            .find(|paragraph| paragraph.starts_with("hostOwners:"))
            .expect(&report);
        let patch = json!({"spec": serde_saphyr::from_str::<Value>(printed).unwrap()});
        spec["hostOwners"] = json!([{"hosts": ["shop.example.com"], "namespaces": ["app", "sso"]}]);
        wait_until("the API server knows the field", || {
            cluster
                .request("PATCH", "/apis/tidegate.dev/v1/proxyconfigs/default", Some(&patch))
                .1["spec"]
                == spec
        });
        assert!(check().status.success());

        // A rollout may well begin before the new rights are there.
        let early = serve(cluster.launch_as(ACCOUNT), "early", "127.0.1.2");
        early.0.wait_for_log(&["WARN", "Namespaces may not be listed"]);
        if let Some(old) = old {
            retire(old);
        }
        early.0.wait_for_log(&["WARN", "cannot record claims"]);

        cluster.kubectl(&["apply", "-f", "manifests/install.yaml"]);
        wait_until("the claim is recorded", || {
            cluster
                .kubectl(&["get", "configmaps", "-n", "tidegate", "-o", "yaml"])
                .contains("shop.example.com")
        });
        let late = serve(cluster.launch_as(ACCOUNT), "late", "127.0.1.3");
        retire(early);
        wait_until("the last replica has accepted the spec", || {
            let status = stored()["status"].take();
            status["replicas"] == 1 && status["lastAccepted"]["spec"] == spec
        });
        assert_eq!(
            (&stored()["spec"], &stored()["status"]["problems"]),
            (&spec, &Value::Null)
        );
        retire(late);
        assert!(shop.received().iter().all(|request| !request.line.contains("/login")));
    });
}
