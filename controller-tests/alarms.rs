//! Each fault that belongs to no one annotation has an Event and a metric.

use serde_json::{Value, json};

use crate::install::Install;
use crate::support::{Backend, Ingress, Proxy, hogs, in_private_network, objects, wait_until};
use crate::verdicts::event;

const CONFIG: &str = "default/default";

#[test]
fn every_fault_can_page() {
    in_private_network(|| {
        let install = Install::start();
        install.configure("default", json!({}));
        install.apply(Ingress::new("shop"));
        let replica = install.replica("a").flag("--update-status=false").start();
        install.condition("default", "Ready", "True", "Ready");

        a_spec_that_is_not_accepted(&install, &replica);
        unresolved_references(&install, &replica);
        an_ingress_without_ready_pods(&install, &replica);
        load_shedding(&install, &replica);
        replicas_that_disagree(&install);
        a_forbidden_and_a_stale_watch(&install, &replica);
        install.kubectl(&["delete", "proxyconfig", "default"]);
        wait_until("the deletion can page", || {
            replica
                .admin("/metrics")
                .send()
                .text()
                .lines()
                .any(|line| line.starts_with("tidegate_config_accepted") && line.ends_with(" 0"))
        });
    });
}

fn a_spec_that_is_not_accepted(install: &Install, replica: &Proxy) {
    replica.wait_for_metric("tidegate_config_accepted", &[r#"name="default""#], 1);
    install.configure("default", json!({"logFormatUpstream": "$nonsense"}));
    event(install, CONFIG, "NotAccepted", &["spec.logFormatUpstream", "nonsense"]);
    assert_eq!(replica.metric("tidegate_config_accepted", &[]), 0.0);
    assert!(
        install
            .kubectl(&["describe", "proxyconfig", "default"])
            .contains("Warning  NotAccepted")
    );
}

fn unresolved_references(install: &Install, replica: &Proxy) {
    install.configure("default", json!({"defaultSSLCertificate": "app/absent"}));
    install.apply(Ingress::new("shop").tls("absent"));
    event(install, CONFIG, "UnresolvedRefs", &["app/absent"]);
    for kind in ["ProxyConfig", "Ingress"] {
        replica.wait_for_metric("tidegate_unresolved_references", &[&format!("kind=\"{kind}\"")], 1);
    }
    install.condition("default", "ResolvedRefs", "False", "UnresolvedRefs");
    assert!(install.kubectl(&["get", "proxyconfig"]).contains("RESOLVEDREFS"));
    install.configure("default", json!({"memoryBudget": "16Mi"}));
    install.apply(Ingress::new("shop"));
    replica.wait_for_metric("tidegate_unresolved_references", &[], 0);
}

fn an_ingress_without_ready_pods(install: &Install, replica: &Proxy) {
    let set_ready = |ready| {
        install.apply(objects::endpoint_slice(
            "web",
            0,
            &install.web,
            json!({"ready": ready, "serving": ready}),
        ))
    };
    let counted = |expected: Value| {
        wait_until("the status counts it", || {
            install.status("default")["ingresses"]["withoutPods"] == expected
        })
    };
    set_ready(false);
    event(install, "shop", "NoReadyPods", &["Service app/web"]);
    replica.wait_for_metric("tidegate_orphan_ingress", &[r#"type="no-endpoint""#], 1);
    counted(json!(1));
    set_ready(true);
    counted(Value::Null);
}

fn load_shedding(install: &Install, replica: &Proxy) {
    let hung = Backend::unreachable();
    install.apply_all(objects::service("hung", &[&hung]));
    install.apply(Ingress::new("hung").to("hung"));
    wait_until("the route is served", || {
        replica
            .admin("/dump?host=hung.example.com")
            .send()
            .text()
            .contains(&hung.address.to_string())
    });
    let _flood = [(); 4].map(|()| hogs::requests(&replica.request("https://hung.example.com/")));
    event(install, CONFIG, "LoadShedding", &["a: ", "lack of room"]);
}

/// The Lease is that of a replica which is alive, and serves nothing yet.
fn replicas_that_disagree(install: &Install) {
    let own = install
        .leases()
        .into_iter()
        .find(|lease| lease["metadata"]["labels"].is_object())
        .unwrap();
    let fields = json!({"metadata": {"labels": own["metadata"]["labels"]}, "spec": {"holderIdentity": "stuck", "leaseDurationSeconds": 600}});
    install.apply(objects::object(
        "coordination.k8s.io/v1",
        "Lease",
        "tidegate/stuck",
        fields,
    ));
    event(install, CONFIG, "ReplicasDisagree", &["not served by stuck"]);
}

fn a_forbidden_and_a_stale_watch(install: &Install, replica: &Proxy) {
    let failures = |cause| replica.metric("tidegate_watch_failures_total", &[&format!("cause=\"{cause}\"")]);
    assert_eq!([failures("forbidden"), failures("stale")], [0.0; 2]);
    install.kubectl(&["delete", "clusterrolebinding", "tidegate-routes"]);
    // A watch that is open goes on, whatever RBAC says since.
    install.stop_api_server();
    wait_until("the watches are stale", || failures("stale") > 0.0);
    replica.wait_for_metric("tidegate_lease_renewed", &[], 0);
    install.start_api_server();
    event(install, CONFIG, "WatchForbidden", &["a: ", "Ingresses"]);
    assert!(failures("forbidden") > 0.0);
    replica.wait_for_metric("tidegate_lease_renewed", &[], 1);
}
