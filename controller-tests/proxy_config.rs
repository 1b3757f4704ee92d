//! The conditions of a ProxyConfig, and what is served while its spec is bad.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::install::{ELECTION, Install};
use crate::support::{Ingress, Proxy, Request, in_private_network, objects, pki, wait_until};

/// The schema cannot tell that this is no address range, so only the controller can refuse it.
fn bad_spec() -> Value {
    json!({"proxyBodySize": "1m", "proxyRealIPCIDR": ["10.0.0.0/99"]})
}

fn upload(proxy: &Proxy, host: &str, bytes: usize) -> u16 {
    proxy
        .request(&format!("http://{host}.example.com/"))
        .post(vec![b'x'; bytes])
        .status()
}

#[test]
fn conditions_follow_the_spec() {
    in_private_network(|| {
        let install = Install::start();
        install.apply(Ingress::new("shop"));
        let proxy = nothing_is_ready_before_an_accepted_spec(&install);
        let proxy = a_bad_spec_changes_no_traffic_even_after_a_restart(&install, proxy);
        references_are_resolved_when_they_appear(&install);
        a_port_that_a_follower_cannot_bind_shows_until_it_can(&install);
        a_class_has_its_own_parameters(&install, &proxy);
        a_second_install_waits_for_the_first_to_end(&install, proxy);
    });
}

fn nothing_is_ready_before_an_accepted_spec(install: &Install) -> Proxy {
    let proxy = install.replica("a").flag("--config=default").spawn();
    install.configure("default", bad_spec());
    assert!(
        install
            .condition("default", "Accepted", "False", "InvalidSpec")
            .contains("proxyRealIPCIDR")
    );
    assert_eq!(install.status("default")["lastAccepted"], Value::Null);
    assert!(!proxy.is_ready());

    install.configure("default", json!({"proxyBodySize": 100}));
    install.kubectl(&["wait", "--for=condition=Ready", "proxyconfig/default", "--timeout=60s"]);
    assert!(proxy.is_ready());
    assert_eq!((upload(&proxy, "shop", 100), upload(&proxy, "shop", 101)), (200, 413));
    let table = install.kubectl(&["get", "proxyconfig"]);
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|row| row.split_whitespace().take(11).collect())
        .collect();
    assert_eq!(
        rows[0].join(" "),
        "NAME ACCEPTED RESOLVEDREFS READY DEGRADED REPLICAS UPDATED SERVED WARNED CLOSED REFUSED"
    );
    assert_eq!(rows[1].join(" "), "default True True True False 1 1 1 0 0 0");
    proxy
}

fn a_bad_spec_changes_no_traffic_even_after_a_restart(install: &Install, proxy: Proxy) -> Proxy {
    let accepted = json!({"generation": 2, "spec": {"proxyBodySize": 100}});
    install.configure("default", bad_spec());
    assert_eq!(
        install.condition("default", "Ready", "False", "NotAccepted"),
        "Generation 2 is still served."
    );
    assert_eq!(install.status("default")["lastAccepted"], accepted);
    assert_eq!((upload(&proxy, "shop", 100), upload(&proxy, "shop", 101)), (200, 413));

    drop(proxy);
    let proxy = install.replica("a").flag("--config=default").start();
    assert_eq!((upload(&proxy, "shop", 100), upload(&proxy, "shop", 101)), (200, 413));
    wait_until("the new process has reconciled", || {
        proxy.metric("tidegate_reconciles_total", &[]) > 0.0
    });
    assert_eq!(install.status("default")["lastAccepted"], accepted);
    proxy
}

fn references_are_resolved_when_they_appear(install: &Install) {
    let spec = json!({"defaultBackendService": "app/fallback", "defaultSSLCertificate": "app/wildcard"});
    let generation = install.configure("default", spec.clone());
    let message = install.condition("default", "ResolvedRefs", "False", "UnresolvedRefs");
    assert!(
        message.contains("app/fallback") && message.contains("app/wildcard"),
        "{message}"
    );
    install.condition("default", "Ready", "True", "Ready");
    assert_eq!(
        install.status("default")["lastAccepted"],
        json!({"generation": generation, "spec": spec})
    );

    install.apply_all(objects::service("fallback", &[&install.web]));
    install.apply(objects::tls_secret(
        "wildcard",
        &pki::issue("wildcard", &["*.example.com"]),
    ));
    install.condition("default", "ResolvedRefs", "True", "ResolvedRefs");
}

fn a_port_that_a_follower_cannot_bind_shows_until_it_can(install: &Install) {
    let before = install.status("default")["lastAccepted"]["spec"].take();
    let entry = |service: &str| json!({"port": 5432, "service": service, "servicePort": 80});
    for bad in [
        json!({"port": 0, "service": "app/web", "servicePort": 80}),
        json!({"port": 1}),
        entry("web"),
    ] {
        assert!(
            install
                .try_apply(objects::proxy_config("default", json!({"tcpServices": [bad]})))
                .is_err()
        );
    }
    install.configure(
        "default",
        json!({"tcpServices": [entry("app/web"), entry("app/other")]}),
    );
    assert!(
        install
            .condition("default", "Accepted", "False", "InvalidSpec")
            .contains("TCP port 5432 is listed twice")
    );

    let squatter = TcpListener::bind("127.0.0.2:5432").unwrap();
    let mut follower = install
        .replica("b")
        .flag("--http-listen=127.0.0.2:0")
        .flag("--shutdown-grace-period=0")
        .start();
    install.configure(
        "default",
        json!({"tcpServices": [entry("app/web")], "udpServices": [entry("app/web")]}),
    );
    let message = install.condition("default", "Ready", "False", "PortsUnavailable");
    assert!(
        message.starts_with("b cannot listen on TCP port 5432: ") && follower.is_ready(),
        "{message}"
    );
    let message = install.condition("default", "ResolvedRefs", "False", "UnresolvedRefs");
    assert!(
        message.starts_with("spec.udpServices[0]: Service app/web has no UDP port 80"),
        "{message}"
    );
    drop(squatter);
    install.condition("default", "Ready", "True", "Ready");
    assert_eq!(
        Request::new("127.0.0.2:5432".parse().unwrap(), "http://any/")
            .send()
            .text(),
        "from web"
    );
    follower.terminate();
    follower.wait_for_exit();
    install.configure("default", before);
}

fn a_class_has_its_own_parameters(install: &Install, proxy: &Proxy) {
    let mut class = objects::ingress_class("small", "k8s.io/ingress-nginx");
    class["spec"]["parameters"] = json!({"apiGroup": "tidegate.dev", "kind": "ProxyConfig", "name": "small"});
    install.apply(class.clone());
    install.apply(Ingress::new("tiny").class("small"));
    proxy.wait_for_status("http://tiny.example.com/", 503);
    assert!(
        install
            .condition("default", "Degraded", "True", "IngressProblems")
            .contains("app/tiny")
    );

    install.configure("unrelated", json!({}));
    install.configure("small", json!({"proxyBodySize": 10, "allowSnippetAnnotations": true}));
    install.condition("small", "Ready", "True", "Ready");
    assert!(
        install
            .condition("small", "Accepted", "True", "AcceptedWithWarnings")
            .contains("allowSnippetAnnotations")
    );
    assert_eq!(
        [
            upload(proxy, "tiny", 10),
            upload(proxy, "tiny", 11),
            upload(proxy, "shop", 11)
        ],
        [200, 413, 200]
    );
    assert_eq!(install.status("unrelated"), Value::Null);

    install.delete(class);
    install.condition("small", "Ready", "False", "Unused");
    assert_eq!(install.status("small")["controller"], Value::Null);
}

fn a_second_install_waits_for_the_first_to_end(install: &Install, first: Proxy) {
    let second = install
        .replica("other")
        .flag("--election-id=second")
        .flag("--controller-class=example.com/second");
    let second = second.flag("--v=5").start();
    second.wait_for_log(&["another install writes this status"]);
    assert_eq!(install.status("default")["controller"], format!("tidegate/{ELECTION}"));
    drop(first);
    install.wait_for_field("default", "controller", json!("tidegate/second"));
}
