//! Starting without the API server, and losing it.

use std::time::Duration;

use serde_json::json;

use super::relay::Relay;
use crate::support::*;

const SECURE: &str = "https://secure.example.com/";

fn certificate(name: &str) -> serde_json::Value {
    objects::tls_secret("certificate", &pki::issue(name, &["secure.example.com"]))
}

pub fn it_is_ready_only_with_the_whole_first_snapshot(cluster: &Cluster) {
    cluster.apply(objects::proxy_config("default", json!({"addHeaders": {"X-Configured": "yes"}})));
    cluster.apply(certificate("first"));
    cluster.apply(Ingress::new("secure").tls("certificate"));
    let relay = Relay::new();
    let proxy = relay.launch(cluster).spawn();
    assert!(!holds_within(Duration::from_millis(500), || proxy.is_ready()));
    assert_eq!(proxy.admin("/healthz").status(), 200);

    relay.mend();
    // No pause between looks, so that a snapshot that is ready too early is caught.
    wait_until("it is ready", || (0..100).any(|_| proxy.is_ready()));
    let response = proxy.get(SECURE);
    assert_eq!((response.status(), response.certificate()), (200, Some("first")));
    assert_eq!(response.header("x-configured"), Some("yes"));
}

pub fn it_keeps_serving_and_notices_what_it_missed(cluster: &Cluster) {
    cluster.apply(Ingress::new("doomed"));
    let relay = Relay::new();
    relay.mend();
    let proxy = relay.launch(cluster).start();
    let traffic = Traffic::start(&proxy.request(SECURE));

    relay.cut();
    cluster.delete(Ingress::new("doomed"));
    cluster.apply(Ingress::new("late"));
    cluster.apply(certificate("second"));
    // A new API server has no history to replay, so the proxy has to list again and is never told of the delete.
    cluster.stop_api_server();
    cluster.start_api_server();
    assert!(proxy.is_ready());
    assert_eq!(proxy.status("http://doomed.example.com/"), 200);
    assert_eq!(proxy.get(SECURE).certificate(), Some("first"));

    relay.mend();
    let caught_up = || {
        ["doomed", "late"].map(|name| proxy.status(&format!("http://{name}.example.com/"))) == [404, 200]
            && proxy.get(SECURE).certificate() == Some("second")
    };
    assert!(holds_within(2 * PATIENCE, caught_up));
    traffic.assert_unharmed();
}
