//! Following objects as they change.

use std::time::Instant;

use serde_json::{Value, json};

use crate::support::*;

fn tagged(tag: usize) -> Value {
    objects::proxy_config("default", json!({"addHeaders": {"X-Tag": tag.to_string()}}))
}

fn wait_for_tag(proxy: &Proxy, tag: usize) {
    wait_until("the last spec is served", || {
        proxy.get(APP).header("x-tag") == Some(&tag.to_string())
    });
}

pub fn a_config_applies_live_and_becomes_ready(cluster: &Cluster) {
    let proxy = cluster.launch().start();
    assert_eq!(proxy.get(APP).text(), "from web");
    for tag in [1, 2] {
        cluster.apply(tagged(tag));
        cluster.kubectl(&["wait", "--for=condition=Ready", "--timeout=60s", "proxyconfig/default"]);
        assert_eq!(proxy.get(APP).header("x-tag"), Some(&*tag.to_string()));
    }
    wait_until("both reconciles are counted", || {
        proxy.metric("tidegate_reconciles_total", &[]) >= 2.0
    });

    let status_says = |text: &str| cluster.get(tagged(0))["status"].to_string().contains(text);
    cluster.apply(objects::proxy_config(
        "default",
        json!({"blockUserAgents": ["~(unclosed"]}),
    ));
    cluster.kubectl(&[
        "wait",
        "--for=condition=Accepted=false",
        "--timeout=60s",
        "proxyconfig/default",
    ]);
    assert!(status_says("blockUserAgents"));
    assert_eq!(proxy.get(APP).header("x-tag"), Some("2"));

    cluster.apply(objects::proxy_config(
        "default",
        json!({"ipAllowListStrategy": {"depth": 1}}),
    ));
    wait_until("the status says that the strategy trusts nobody", || {
        status_says("proxyRealIPCIDR")
    });
}

pub fn the_schema_refuses_bad_values(cluster: &Cluster) {
    let accepts = |spec: &Value| cluster.try_apply(objects::proxy_config("trial", spec.clone())).is_ok();
    for size in [json!("8m"), json!(8_388_608), json!("8388608"), json!("8Mi")] {
        assert!(
            accepts(&json!({"proxyBodySize": size, "proxyBuffering": "on", "proxyRequestBuffering": false})),
            "{size}"
        );
    }
    for spec in [
        json!({"proxyBodySize": "8 megs"}),
        json!({"proxyBodySize": -1}),
        json!({"proxyReadTimeout": "soon"}),
        json!({"proxyBuffering": "maybe"}),
        json!({"customHTTPErrors": [200]}),
        json!({"ipAllowListStrategy": {"ipv6Subnet": 129}}),
    ] {
        assert!(!accepts(&spec), "{spec}");
    }
    let emptied = cluster.apply(objects::proxy_config("trial", json!({})));
    assert!(
        emptied["spec"].as_object().is_none_or(|spec| spec.is_empty()),
        "the schema has defaults: {emptied}"
    );
    cluster.delete(objects::proxy_config("trial", json!({})));
}

pub fn referenced_objects_are_followed(cluster: &Cluster) {
    const URL: &str = "https://follower.example.com/";
    cluster.apply(objects::proxy_config(
        "default",
        json!({"globalAllowedResponseHeaders": ["X-Version"]}),
    ));
    let proxy = cluster.launch().start();
    cluster.apply(
        Ingress::new("follower")
            .class("late")
            .tls("follower")
            .annotation("custom-headers", "app/follower"),
    );
    cluster.apply(objects::ingress_class("late", "k8s.io/ingress-nginx"));
    proxy.wait_for_status(URL, 503);

    let referenced = |version| {
        let certificate = objects::tls_secret("follower", &pki::issue(version, &["follower.example.com"]));
        [
            certificate,
            objects::config_map("follower", json!({"X-Version": version})),
        ]
    };
    for version in ["first", "second"] {
        cluster.apply_all(referenced(version));
        wait_until("the new version is served", || {
            let response = proxy.get(URL);
            [response.certificate(), response.header("x-version")] == [Some(version); 2]
        });
    }
    for object in referenced("second") {
        cluster.delete(object);
    }
    proxy.wait_for_status(URL, 503);
    wait_until("the certificate is gone", || {
        proxy.get(URL).certificate() == Some("default")
    });
    cluster.delete(objects::ingress_class("late", ""));
    proxy.wait_for_status(URL, 404);
}

pub fn the_selector_follows_labels(cluster: &Cluster, pod: &Backend) {
    const URL: &str = "https://tenant.example.com/";
    super::serve(cluster, "tenant", pod);
    cluster.apply(objects::tls_secret(
        "tenant/certificate",
        &pki::issue("tenant", &["tenant.example.com"]),
    ));
    cluster.apply(Ingress::new("tenant/tenant").tls("certificate"));
    let proxy = cluster
        .launch()
        .flag("--watch-namespace-selector=edge in (public),!closed")
        .start();
    assert_eq!([proxy.status(URL), proxy.status(APP)], [404, 404]);
    for (labels, status, certificate) in [
        (json!({"edge": "public"}), 200, "tenant"),
        (json!({"edge": "private"}), 404, "default"),
        (json!({"edge": "public"}), 200, "tenant"),
        (json!({"edge": "public", "closed": ""}), 404, "default"),
    ] {
        cluster.apply(objects::namespace("tenant", labels));
        proxy.wait_for_status(URL, status);
        assert_eq!(proxy.get(URL).certificate(), Some(certificate));
    }
    assert_eq!(proxy.status(APP), 404);
}

pub fn the_throttle_merges_a_burst_and_keeps_its_end(cluster: &Cluster) {
    let proxy = cluster.launch().flag("--throttle-duration=1s").start();
    let (began, before) = (Instant::now(), proxy.publications());
    cluster.apply_all((1..=40).map(tagged));
    wait_for_tag(&proxy, 40);
    let published = proxy.publications() - before;
    assert!(
        published <= began.elapsed().as_secs() + 2,
        "{published} publications in {:?}",
        began.elapsed()
    );
}

pub fn an_external_name_cannot_lead_to_loopback(cluster: &Cluster) {
    const URL: &str = "http://local.example.com/";
    let local = Backend::replying_at("127.0.0.1:0".parse().unwrap(), |_| Reply::ok("from loopback"));
    let mut service = crate::endpoints::external("127.0.0.1", local.address.port());
    service["metadata"]["name"] = json!("local");
    cluster.apply_all([service, Ingress::new("local").to("local").into()]);
    let proxy = cluster.launch().start();
    assert_eq!((proxy.status(URL), local.connections()), (503, 0));
    cluster.apply(objects::proxy_config("default", json!({"deniedUpstreamCIDRs": []})));
    proxy.wait_for_status(URL, 200);
}
