//! What Events and `Degraded` say about Ingresses that are not served as written.

use serde_json::{Value, json};

use crate::install::Install;
use crate::support::{Backend, Ingress, Proxy, in_private_network, objects, wait_for, wait_until};

fn events(install: &Install, ingress: &str) -> Vec<Value> {
    let (namespace, name) = objects::located(ingress);
    install.list(&format!(
        "/apis/events.k8s.io/v1/namespaces/{namespace}/events?fieldSelector=regarding.name%3D{name}"
    ))
}

#[track_caller]
pub fn event(install: &Install, ingress: &str, reason: &str, words: &[&str]) -> Value {
    wait_for(&format!("a {reason} Event on {ingress} with {words:?}"), || {
        let says = |event: &Value| words.iter().all(|word| event["note"].as_str().unwrap().contains(word));
        events(install, ingress)
            .into_iter()
            .find(|event| event["reason"] == reason && says(event))
    })
}

fn guarded(name: &str) -> Ingress {
    Ingress::new(name)
        .annotation("auth-type", "basic")
        .annotation("auth-secret", "users")
}

#[test]
fn every_verdict_is_said_once() {
    in_private_network(|| {
        let install = Install::start();
        install.configure("default", json!({}));
        let mut replica = install
            .replica("a")
            .flag("--publish-status-address=203.0.113.1")
            .start();
        install.apply(Ingress::new("shop"));
        assert_eq!(event(&install, "shop", "Sync", &["Served."])["type"], "Normal");
        install.condition("default", "Degraded", "False", "AllServed");

        an_ignored_value_is_named_and_a_recurrence_counted(&install);
        a_flood_of_faults_is_cut_short(&install);
        a_refused_edit_keeps_the_version_before(&install, &replica);
        a_missing_guard_closes_until_it_appears(&install, &replica);
        no_event_or_status_holds_a_secret_value(&install);
        a_neighbour_cannot_close_a_route(&install, &replica);
        assert_eq!(replica.metric("tidegate_reconcile_errors_total", &[]), 0.0);

        install.assert_idle();
        let writes = install.writes();
        replica.terminate();
        let log = replica.wait_for_exit().stderr;
        assert!(!log.contains("forbidden"), "{log}");
        let successor = install.replica("b").flag("--publish-status-address=203.0.113.1");
        let successor = successor.flag("--disable-sync-events").start();
        install.wait_for_leader("b");
        install.condition("default", "Ready", "True", "Ready");
        install.assert_idle();
        assert!(successor.metric("tidegate_reconciles_total", &[r#"reconciler="ingress_events""#]) > 0.0);
        // The last replica has turned Ready off, and its successor has turned it on.
        assert_eq!(
            install.writes(),
            writes + 2,
            "a new leader repeated what was already said"
        );

        install.apply(Ingress::new("quiet").annotation("proxy-read-timeout", "60s"));
        event(&install, "quiet", "NotApplied", &[]);
        assert_eq!(events(&install, "quiet").len(), 1);
    });
}

fn an_ignored_value_is_named_and_a_recurrence_counted(install: &Install) {
    let slow = |value| install.apply(Ingress::new("slow").annotation("proxy-read-timeout", value));
    slow("60s");
    assert_eq!(
        event(install, "slow", "NotApplied", &["proxy-read-timeout", "60s"])["type"],
        "Warning"
    );
    assert!(
        install
            .kubectl(&["describe", "ingress", "slow", "-n", "app"])
            .contains("NotApplied")
    );
    slow("90s");
    event(install, "slow", "NotApplied", &["90s"]);
    slow("60s");
    wait_until("the first Event is counted twice", || {
        event(install, "slow", "NotApplied", &["60s"])["series"]["count"] == 2
    });
    install.wait_for_field(
        "default",
        "ingresses",
        json!({"served": 1, "warned": 1, "closed": 0, "refused": 0}),
    );
    install.condition("default", "Degraded", "False", "AllServed");
}

fn a_flood_of_faults_is_cut_short(install: &Install) {
    let noisy = (0..40).fold(Ingress::new("noisy"), |ingress, index| {
        ingress.annotation(&format!("typo-{index}"), "x")
    });
    install.apply(noisy.annotation("proxy-read-timeout", &"9s".repeat(2000)));
    event(install, "noisy", "MoreProblems", &["31 more"]);
    assert_eq!(
        events(install, "noisy")
            .iter()
            .filter(|event| event["type"] == "Warning")
            .count(),
        11
    );
}

fn a_refused_edit_keeps_the_version_before(install: &Install, replica: &Proxy) {
    let refused = |name| Ingress::new(name).paths(&[("/(new)", "Prefix", "web")]);
    install.apply(refused("shop"));
    event(
        install,
        "shop",
        "Refused",
        &["/(new)", "the version before this edit is still served"],
    );
    let message = install.condition("default", "Degraded", "True", "IngressProblems");
    assert!(
        message.contains("app/shop") && message.contains("version before"),
        "{message}"
    );
    assert_eq!(replica.get("http://shop.example.com/").text(), "from web");
    install.condition("default", "Ready", "True", "Ready");
    assert!(replica.is_ready());

    install.apply(refused("never"));
    assert!(
        !event(install, "never", "Refused", &[])["note"]
            .as_str()
            .unwrap()
            .contains("version before")
    );
    assert_eq!(replica.status("http://never.example.com/"), 404);
    install.apply(Ingress::new("shop"));
    wait_until("only the new Ingress is a problem", || {
        matches!(install.status("default")["problems"].as_array().map(Vec::as_slice),
            Some([only]) if only["ingress"] == "app/never" && only["verdict"] == "Refused")
    });
    assert_eq!(install.get(refused("never"))["status"]["loadBalancer"], json!({}));
    install.delete(refused("never"));
    install.condition("default", "Degraded", "False", "AllServed");
}

fn a_missing_guard_closes_until_it_appears(install: &Install, replica: &Proxy) {
    install.apply(guarded("admin"));
    event(install, "admin", "Closed", &["auth-secret", "app/users"]);
    assert_eq!(replica.status("http://admin.example.com/"), 503);
    assert!(
        install
            .condition("default", "Degraded", "True", "IngressProblems")
            .contains("1 closed")
    );
    install.apply(objects::secret("users", &[("auth", "ada:{PLAIN}secret\n")]));
    event(install, "admin", "Sync", &["Served."]);
    assert_eq!(replica.status("http://admin.example.com/"), 401);
    install.condition("default", "Degraded", "False", "AllServed");
}

fn no_event_or_status_holds_a_secret_value(install: &Install) {
    let values = ["auth", "tls.crt", "tls.key", "ca.crt"].map(|key| (key, "-----BEGIN hush-----\nhush"));
    install.apply(objects::secret("broken", &values));
    let uses = ["auth-secret", "auth-tls-secret", "proxy-ssl-secret"];
    let leaky = uses.iter().fold(guarded("leaky").tls("broken"), |ingress, key| {
        ingress.annotation(key, "app/broken")
    });
    install.apply(leaky.clone());
    install.configure("default", json!({"defaultSSLCertificate": "app/broken"}));
    install.condition("default", "ResolvedRefs", "False", "UnresolvedRefs");
    install.condition("default", "Degraded", "True", "IngressProblems");
    // A password file without users lets nobody in, so it need not close the route.
    for (key, reason) in uses.into_iter().zip(["MissingReference", "Closed", "Closed"]) {
        event(install, "leaky", reason, &[key, "app/broken"]);
    }
    let said = json!([install.list("/apis/events.k8s.io/v1/events"), install.status("default")]).to_string();
    assert!(!said.contains("hush"), "{said}");
    install.delete(leaky);
    install.configure("default", json!({}));
    install.condition("default", "Degraded", "False", "AllServed");
}

fn a_neighbour_cannot_close_a_route(install: &Install, replica: &Proxy) {
    let theirs = Backend::named("theirs");
    install.configure(
        "default",
        json!({"hostOwners": [{"hosts": ["shop.example.com"], "namespaces": ["app", "tenant"]}]}),
    );
    install.condition("default", "Ready", "True", "Ready");
    install.apply(objects::namespace("tenant", json!({})));
    install.apply_all(objects::service("tenant/web", &[&theirs]));
    let on_our_host = |ingress: Ingress, path| ingress.host("shop.example.com").paths(&[(path, "Prefix", "web")]);
    install.apply(on_our_host(guarded("tenant/same-path"), "/"));
    install.apply(on_our_host(
        Ingress::new("tenant/host-wide").annotation("auth-tls-secret", "tenant/gone"),
        "/own",
    ));
    install.apply(on_our_host(
        guarded("tenant/refused").annotation("server-snippet", "return 503;"),
        "/",
    ));
    event(install, "tenant/same-path", "Closed", &["auth-secret"]);
    event(install, "tenant/host-wide", "Closed", &["auth-tls-secret"]);
    event(install, "tenant/refused", "Refused", &["server-snippet"]);

    assert_eq!(replica.get("http://shop.example.com/").text(), "from web");
    assert_eq!(replica.get("https://shop.example.com/").text(), "from web");
    // 403 is ingress-nginx's answer when the client authority is missing.
    assert_eq!(
        (replica.status("http://shop.example.com/own"), theirs.requests()),
        (403, 0)
    );
}
