//! What every replica must know, however late it starts: who owns a host, and the version before a refused edit.

use serde_json::{Value, json};

use crate::install::Install;
use crate::support::{Backend, Ingress, Proxy, Traffic, in_private_network, objects, tidegate, wait_for, wait_until};
use crate::verdicts::event;

const SHOP: &str = "http://shop.example.com/";
const LOGIN: &str = "http://shop.example.com/login";

fn records(install: &Install, kind: &str) -> Vec<Value> {
    install.list(&format!(
        "/api/v1/namespaces/tidegate/configmaps?labelSelector=tidegate.dev/record%3D{kind}"
    ))
}

/// Waits until a namespace's record has a line for the host that satisfies `holds`.
#[track_caller]
fn recorded(install: &Install, namespace: &str, holds: impl Fn(&str) -> bool) -> Value {
    wait_for(&format!("the record of {namespace} is as expected"), || {
        let record = records(install, "hosts")
            .into_iter()
            .find(|record| record["data"]["namespace"] == namespace)?;
        record["data"]["hosts"]
            .as_str()?
            .lines()
            .any(&holds)
            .then_some(record.clone())
    })
}

#[track_caller]
fn wait_for_text(replica: &Proxy, url: &str, text: &str) {
    wait_until(&format!("{url} answers {text:?}"), || replica.get(url).text() == text);
}

/// Its own host, and a path on the shop's.
fn intruder() -> Ingress {
    let own = Value::from(Ingress::new("rival/site"))["spec"]["rules"][0].take();
    let login = Ingress::new("login")
        .host("shop.example.com")
        .paths(&[("/login", "Prefix", "web")]);
    Ingress::new("rival/site").spec("rules", json!([own, Value::from(login)["spec"]["rules"][0]]))
}

#[test]
fn a_host_stays_with_the_namespace_that_claimed_it() {
    in_private_network(|| {
        let (install, theirs) = (Install::start(), Backend::named("rival"));
        install.configure("default", json!({}));
        install.apply(objects::namespace("rival", json!({})));
        install.apply_all(objects::service("rival/web", &[&theirs]));
        let older = install.apply(Ingress::new("rival/site"))["metadata"]["creationTimestamp"].take();
        let leader = install.replica("a").start();
        wait_until("the shop's Ingress is the younger", || {
            install.delete(Ingress::new("shop"));
            install.apply(Ingress::new("shop"))["metadata"]["creationTimestamp"] != older
        });
        wait_for_text(&leader, SHOP, "from web");
        let record = recorded(&install, "app", |line| line == "shop.example.com");

        adding_the_host_to_an_older_ingress_takes_nothing(&install, &leader, record);
        let later = install.replica("b").start();
        assert_eq!(later.get(LOGIN).text(), "from web");
        the_field_shares_the_host(&install, &later);
        a_reinstall_keeps_the_claim_and_its_end_frees_it(&install, [&leader, &later]);
        a_namespace_that_is_being_deleted_yields_at_once(&install, [&leader, &later]);
        // Replica c was killed. Its Lease runs out some seconds later, and the status must say so before all is idle.
        wait_until("the killed replica's Lease is deleted", || install.leases().len() == 3);
        install.wait_for_field("default", "replicas", json!(2));
        assert_eq!(leader.metric("tidegate_reconcile_errors_total", &[]), 0.0);
        install.assert_idle();
    });
}

fn adding_the_host_to_an_older_ingress_takes_nothing(install: &Install, replica: &Proxy, mut record: Value) {
    // A tenant can write a record of its own, but only in its own namespace.
    let (name, labels) = (record["metadata"]["name"].take(), record["metadata"]["labels"].take());
    let mut forged = objects::config_map(
        "rival/forged",
        json!({"namespace": "rival", "hosts": "shop.example.com"}),
    );
    (forged["metadata"]["name"], forged["metadata"]["labels"]) = (name, labels);
    install.apply(forged);
    install.apply(intruder());

    let rule = r#"{hosts: ["shop.example.com"], namespaces: ["app", "rival"]}"#;
    event(install, "rival/site", "Closed", &["the namespace app claimed", rule]);
    assert!(
        install
            .condition("default", "Degraded", "True", "IngressProblems")
            .contains("rival/site")
    );
    assert_eq!(
        [LOGIN, "http://site.example.com/"].map(|url| replica.get(url).text()),
        ["from web", "from rival"]
    );

    let check = tidegate()
        .args(["check", "-ojson", "--kubeconfig"])
        .arg(install.kubeconfig())
        .output();
    let report: Value = serde_json::from_slice(&check.unwrap().stdout).unwrap();
    assert_eq!(
        [&report["ingresses"][0]["name"], &report["ingresses"][0]["verdict"]],
        ["site", "closed"]
    );
}

fn the_field_shares_the_host(install: &Install, replica: &Proxy) {
    let traffic = Traffic::start(&replica.request(SHOP));
    install.configure(
        "default",
        json!({"hostOwners": [{"hosts": ["*.example.com"], "namespaces": ["app", "rival"]}]}),
    );
    wait_for_text(replica, LOGIN, "from rival");
    install.condition("default", "Degraded", "False", "AllServed");
    install.configure("default", json!({}));
    wait_for_text(replica, LOGIN, "from web");
    traffic.assert_unharmed();
}

fn a_reinstall_keeps_the_claim_and_its_end_frees_it(install: &Install, replicas: [&Proxy; 2]) {
    let has_an_end = |line: &str| line.starts_with("shop.example.com 2");
    install.delete(Ingress::new("shop"));
    let record = recorded(install, "app", has_an_end);
    let end: jiff::Timestamp = record["data"]["hosts"]
        .as_str()
        .unwrap()
        .split_whitespace()
        .last()
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        (8..=10).contains(&end.duration_since(jiff::Timestamp::now()).as_mins()),
        "{end}"
    );
    assert_eq!(install.replica("c").start().status(LOGIN), 404);
    install.apply(Ingress::new("shop"));
    for replica in replicas {
        wait_for_text(replica, LOGIN, "from web");
    }
    recorded(install, "app", |line| line == "shop.example.com");

    // The end is brought forward, in place of a wait of ten minutes.
    install.delete(Ingress::new("shop"));
    let name = recorded(install, "app", has_an_end)["metadata"]["name"].take();
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1);
    let patch = json!({"data": {"hosts": format!("shop.example.com {soon}")}});
    let path = format!("/api/v1/namespaces/tidegate/configmaps/{}", name.as_str().unwrap());
    assert_eq!(install.request("PATCH", &path, Some(&patch)).0, 200);
    for replica in replicas {
        wait_for_text(replica, LOGIN, "from rival");
    }
    recorded(install, "rival", |line| line == "shop.example.com");
    wait_until("the empty record goes", || records(install, "hosts").len() == 1);
}

/// No controller empties the namespace here, so its Ingress stays.
fn a_namespace_that_is_being_deleted_yields_at_once(install: &Install, replicas: [&Proxy; 2]) {
    install.apply(Ingress::new("shop"));
    event(install, "shop", "Refused", &["the namespace rival claimed"]);
    install.delete(objects::namespace("rival", json!({})));
    for replica in replicas {
        wait_for_text(replica, LOGIN, "from web");
        assert_eq!(replica.get("http://site.example.com/").text(), "from rival");
    }
    recorded(install, "app", |line| line == "shop.example.com");
    install.delete(intruder());
}

#[test]
fn every_replica_serves_the_same_version_before_a_refused_edit() {
    in_private_network(|| {
        let install = Install::start();
        install.configure("default", json!({}));
        let good = Ingress::new("shop")
            .annotation("denylist-source-range", "198.51.100.0/24")
            .annotation("proxy-read-timeout", "11");
        let refused = good.clone().paths(&[("/(new)", "Prefix", "web")]);
        install.apply(good.clone());
        let mut first = install.replica("a").start();
        let traffic = Traffic::start(&first.request(SHOP));
        install.apply(refused.clone());
        wait_until("the version before is kept", || records(&install, "version").len() == 1);
        traffic.assert_unharmed();
        first.stop();

        let second = install.replica("b").start();
        assert_eq!(second.get(SHOP).text(), "from web");

        install.apply(refused.clone().annotation("proxy-read-timeout", "99"));
        // The status is what leads `explain` to the install's records.
        wait_until("the status names the install", || {
            install.status("default")["controller"].is_string()
        });
        let mut explain = tidegate();
        explain
            .args(["explain", SHOP, "-ojson", "--kubeconfig"])
            .arg(install.kubeconfig());
        let explained = String::from_utf8(explain.output().unwrap().stdout).unwrap();
        assert!(explained.contains("this is the version before it"), "{explained}");
        assert!(explained.contains("Ingress app/shop, Prefix path /:"), "{explained}");
        assert!(!explained.contains("\"99\""), "{explained}");

        install.apply(refused.clone().annotation("allowlist-source-range", "10.0.0.0/8"));
        event(
            &install,
            "shop",
            "Closed",
            &["allowlist-source-range", "adds or changes this guard"],
        );
        assert_eq!(
            [second.status(SHOP), install.replica("c").start().status(SHOP)],
            [503, 503]
        );
        install.apply(refused.clone());
        second.wait_for_status(SHOP, 200);

        install.apply(good);
        wait_until("the record goes when the edit is corrected", || {
            records(&install, "version").is_empty()
        });
        install.apply(refused.clone());
        wait_until("the version before is kept again", || {
            records(&install, "version").len() == 1
        });
        // An Ingress of the same name is another object, with no version before.
        install.delete(refused.clone());
        install.apply(refused);
        second.wait_for_status(SHOP, 404);
        wait_until("the record goes with its Ingress", || {
            records(&install, "version").is_empty()
        });
    });
}
