//! Several replicas: `Ready`, failover, and the API server going away.

use serde_json::{Value, json};

use crate::install::{ELECTION, Install, as_replica};
use crate::relay::Relay;
use crate::support::{Ingress, Launch, Proxy, Request, in_private_network, objects, wait_until};

const ADDRESS: &str = "--publish-status-address=203.0.113.1";

fn leads(proxy: &Proxy) -> bool {
    proxy.metric("tidegate_leader_election_status", &[]) == 1.0
}

#[track_caller]
fn a_new_ingress_gets_its_address(install: &Install, name: &str) {
    install.apply(Ingress::new(name));
    wait_until("the Ingress has an address", || address(install, name) == "203.0.113.1");
}

fn address(install: &Install, name: &str) -> Value {
    install.get(Ingress::new(name))["status"]["loadBalancer"]["ingress"][0]["ip"].clone()
}

#[test]
fn replicas_agree_and_take_over() {
    in_private_network(|| {
        let install = Install::start();
        install.configure("default", json!({}));
        let a = install.replica("a").flag(ADDRESS).start();
        install.wait_for_leader("a");
        let relay = Relay::start(&install);
        let b = Launch::new().flag(format!("--apiserver-host=http://{}", relay.address));
        let mut b = as_replica(b, "b").flag(ADDRESS).start();
        install.wait_for_field("default", "updatedReplicas", json!(2));
        a_new_ingress_gets_its_address(&install, "first");
        assert!(leads(&a) && !leads(&b));

        ready_waits_for_a_follower_whose_watch_is_stalled(&install, &relay, &b);
        assert_eq!(b.metric("tidegate_reconciles_total", &[]), 0.0, "a follower reconciled");
        a_killed_leader_is_replaced(&install, a, &b);

        b.terminate();
        b.wait_for_exit();
        let mut c = install.replica("c").flag(ADDRESS).flag("--election-ttl=1h").start();
        install.wait_for_leader("c");
        let d = install.replica("d").flag(ADDRESS).start();
        install.wait_for_field("default", "updatedReplicas", json!(2));
        // Unless it gives its Leases up, they hold for an hour.
        c.terminate();
        assert!(c.wait_for_exit().success());
        install.wait_for_leader("d");
        install.wait_for_field("default", "replicas", json!(1));

        let own_lease = install
            .leases()
            .into_iter()
            .find(|lease| lease["metadata"]["name"] != ELECTION)
            .unwrap();
        a_leader_steps_down_in_an_outage_and_resumes(&install, &d);
        the_last_replica_leaves_the_addresses_and_takes_ready_back(&install, d);
        the_clocks_of_other_replicas_do_not_matter(&install, own_lease);
    });
}

fn ready_waits_for_a_follower_whose_watch_is_stalled(install: &Install, relay: &Relay, follower: &Proxy) {
    let upload = || {
        follower
            .request("http://first.example.com/")
            .post("eleven long")
            .status()
    };
    wait_until("the follower serves the Ingress", || upload() == 200);
    let stall = relay.stall_watches();
    install.configure("default", json!({"proxyBodySize": 10}));
    install.wait_for_field("default", "updatedReplicas", json!(1));
    // Longer than a Lease lasts: the follower is behind, not dead.
    install.wait_for_renewals(4);
    assert_eq!(
        install.condition("default", "Ready", "False", "ReplicasBehind"),
        "Waiting for b."
    );
    assert_eq!(
        (install.status("default")["replicas"].as_i64(), upload()),
        (Some(2), 200)
    );

    drop(stall);
    install.condition("default", "Ready", "True", "Ready");
    assert_eq!(upload(), 413);
}

fn a_killed_leader_is_replaced(install: &Install, leader: Proxy, follower: &Proxy) {
    drop(leader);
    // It leaves while nobody leads.
    install.apply(Ingress::new("first").class("other"));
    a_new_ingress_gets_its_address(install, "second");
    assert!(leads(follower));
    wait_until("the departed Ingress has no address", || {
        address(install, "first").is_null()
    });
    install.wait_for_field("default", "replicas", json!(1));
    wait_until("the dead replica's Lease is deleted", || install.leases().len() == 2);
}

fn a_leader_steps_down_in_an_outage_and_resumes(install: &Install, leader: &Proxy) {
    install.stop_api_server();
    wait_until("the leader steps down", || !leads(leader));
    assert_eq!(leader.status("http://second.example.com/"), 200);
    install.start_api_server();
    a_new_ingress_gets_its_address(install, "third");
}

fn the_last_replica_leaves_the_addresses_and_takes_ready_back(install: &Install, mut last: Proxy) {
    last.terminate();
    // It has been through an outage, whose failed connects kube would log one by one.
    assert_eq!(last.wait_for_exit().lines_with("failed with error"), 0);
    assert_eq!(address(install, "third"), "203.0.113.1");
    let holders: Vec<_> = install
        .leases()
        .iter()
        .map(|lease| lease["spec"]["holderIdentity"].clone())
        .collect();
    assert_eq!(holders, [Value::Null], "only the released election Lease is left");
    install.condition("default", "Ready", "False", "NoReplicas");
    assert_eq!(install.status("default")["replicas"], 0);
}

/// `model` is the Lease of some replica.
fn the_clocks_of_other_replicas_do_not_matter(install: &Install, model: Value) {
    let renew = |name: &str, labels: &Value, year: u32, seconds: u32| {
        let spec = json!({
            "holderIdentity": "skewed",
            "leaseDurationSeconds": seconds,
            "renewTime": format!("{year}-01-01T00:00:00.000000Z"),
        });
        let fields = json!({"metadata": {"labels": labels}, "spec": spec});
        install.apply(objects::object(
            "coordination.k8s.io/v1",
            "Lease",
            &format!("tidegate/{name}"),
            fields,
        ));
    };
    let (as_leader, as_member) = (&json!({}), &model["metadata"]["labels"]);
    let lease_of = |name: &str| {
        install
            .leases()
            .into_iter()
            .find(|lease| lease["spec"]["holderIdentity"] == name)
    };

    // A clock that is far behind does not cost a live leader its Lease.
    renew(ELECTION, as_leader, 2001, 3600);
    renew("skewed", as_member, 2001, 3600);
    let newcomer = install.replica("e").flag(ADDRESS).start();
    for _ in 0..4 {
        let before = lease_of("e");
        wait_until("the newcomer renews its own Lease", || lease_of("e") != before);
    }
    assert_eq!(install.election()["spec"]["holderIdentity"], "skewed");
    assert!(!leads(&newcomer));

    // One that is far ahead does not keep a dead leader in office.
    renew(ELECTION, as_leader, 2999, 1);
    install.wait_for_leader("e");
    install.wait_for_field("default", "replicas", json!(2));
    install.wait_for_renewals(3);
    assert!(lease_of("skewed").is_some(), "a live replica's Lease was deleted");
    assert_eq!(install.status("default")["replicas"], 2);
    renew("skewed", as_member, 2999, 1);
    install.wait_for_field("default", "replicas", json!(1));
}

#[test]
fn health_checks_leases_and_the_webhooks_listener_do_not_wait_for_the_compiler() {
    in_private_network(|| {
        let install = Install::start();
        let replica = install
            .replica("a")
            .flag("--validating-webhook=127.0.0.1:8441")
            .flag("--election-ttl=3s");
        let replica = replica.env("TIDEGATE_TRIPWIRES", "reading=endless:hang").start();
        install.wait_for_leader("a");
        let webhook = Request::new("127.0.0.1:8441".parse().unwrap(), "https://localhost/");
        wait_until("the webhook has its certificate", || webhook.status() == 405);
        install.apply(Ingress::new("endless"));
        replica.wait_for_log(&["hanging at reading=endless"]);

        let renewals = || {
            install
                .leases()
                .iter()
                .map(|lease| lease["spec"]["renewTime"].clone())
                .collect::<Vec<_>>()
        };
        let before = renewals();
        assert_eq!(before.len(), 2);
        wait_until("both Leases are renewed", || {
            renewals().iter().zip(&before).all(|(now, before)| now != before)
        });
        assert_eq!(
            [
                replica.admin("/healthz").status(),
                replica.admin("/readyz").status(),
                webhook.status()
            ],
            [200, 200, 405]
        );
        assert!(leads(&replica));
    });
}
