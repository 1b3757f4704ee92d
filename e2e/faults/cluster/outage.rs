//! Starting without the API server, and losing it, etcd, the leader or a watch.

use std::time::Duration;

use serde_json::json;

use super::relay::Relay;
use crate::faults::drill::{Level, assert_no_spin};
use crate::support::*;

const SECURE: &str = "https://secure.example.com/";

fn certificate(name: &str) -> serde_json::Value {
    objects::tls_secret("certificate", &pki::issue(name, &["secure.example.com"]))
}

pub fn it_is_ready_only_with_the_whole_first_snapshot(cluster: &Cluster) {
    cluster.apply(objects::proxy_config(
        "default",
        json!({"addHeaders": {"X-Configured": "yes"}}),
    ));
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
    let traffic = Traffic::with_posts(&proxy.request(SECURE));

    relay.cut();
    cluster.delete(Ingress::new("doomed"));
    cluster.apply(Ingress::new("late"));
    cluster.apply(certificate("second"));
    // A new API server has no history to replay, so the proxy has to list again and is never told of the delete.
    cluster.stop_api_server();
    cluster.start_api_server();
    assert!(proxy.is_ready());
    traffic.paused(|| assert_no_spin(&proxy));
    proxy.wait_for_log(&["cannot watch Ingresses"]);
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

pub fn etcd_restarts_and_the_leader_is_killed(cluster: &Cluster) {
    const ADDRESS: &str = "203.0.113.1";
    let start = |name| {
        let launch = super::replica(cluster)
            .env("POD_NAME", name)
            .env("POD_NAMESPACE", "default");
        let launch = launch.flag("--election-id=faults").flag("--election-ttl=6s");
        launch.flag(format!("--publish-status-address={ADDRESS}")).start()
    };
    let leads = |proxy: &Proxy| proxy.metric("tidegate_leader_election_status", &[]) == 1.0;
    let leader = start("leader");
    wait_until("the first replica leads", || leads(&leader));
    let mut follower = start("follower");
    let [to_leader, to_follower] = [&leader, &follower].map(|proxy| Traffic::with_posts(&proxy.request(APP)));
    let level = Level::of(&follower);

    cluster.stop_etcd();
    wait_until("the leader steps down", || !leads(&leader));
    leader.wait_for_log(&["cannot keep a Lease"]);
    assert!(leader.is_ready() && follower.is_ready());
    to_follower.paused(|| assert_no_spin(&follower));
    to_leader.assert_unharmed();
    // The Lease still names it.
    drop(leader);

    cluster.start_etcd();
    wait_until("the API server writes again", || {
        cluster.try_apply(Ingress::new("after-etcd")).is_ok()
    });
    follower.wait_for_status("http://after-etcd.example.com/", 200);
    wait_until("the follower has taken over", || {
        cluster.get(Ingress::new("after-etcd"))["status"]["loadBalancer"]["ingress"][0]["ip"] == ADDRESS
    });
    to_follower.assert_unharmed();
    level.assert_regained(&follower);
    let exit = follower.stop();
    assert!(exit.logs().len() < 100, "{}", exit.stderr);
}

#[cfg(debug_assertions)]
pub fn a_watch_that_panics_stops_the_replica(cluster: &Cluster) {
    use crate::faults::panics::{TRIPWIRES, assert_gives_up};

    let mut proxy = cluster
        .launch()
        .env(TRIPWIRES, "watch=app/poison")
        .flag("--shutdown-grace-period=0")
        .start();
    cluster.apply(Ingress::new("poison"));
    assert_gives_up(&mut proxy, "watch=app/poison");
}
