//! The address in the status of Ingresses, from each of its sources.

use serde_json::{Value, json};

use crate::install::Install;
use crate::support::{Ingress, Proxy, in_private_network, objects, wait_until};

const SERVICE: &str = "/api/v1/namespaces/tidegate/services/tidegate";
const SHOP: &str = "/apis/networking.k8s.io/v1/namespaces/app/ingresses/shop";

fn shown(install: &Install, name: &str) -> Value {
    install.get(Ingress::new(name))["status"]["loadBalancer"]["ingress"].take()
}

#[track_caller]
fn expect(install: &Install, name: &str, addresses: Value) {
    wait_until(&format!("{name} shows {addresses}"), || {
        shown(install, name) == addresses
    });
}

fn stop(mut replica: Proxy) {
    replica.terminate();
    replica.wait_for_exit();
}

#[test]
fn from_a_service_or_a_list() {
    in_private_network(|| {
        let install = Install::start();
        install.apply(Ingress::new("shop"));
        install.apply(Ingress::new("foreign").class("other"));
        let replica = install.replica("a").flag("--publish-service=tidegate/tidegate").start();
        every_type_of_service_is_followed(&install, &replica);
        stop(replica);

        let replica = install
            .replica("a")
            .flag("--publish-status-address=Edge.example.net., 2001:DB8::1")
            .start();
        let fixed = json!([{"ip": "2001:db8::1"}, {"hostname": "edge.example.net"}]);
        expect(&install, "shop", fixed.clone());
        many_ingresses_cost_one_write_each(&install, &fixed);
        a_rival_is_corrected_but_not_raced(&install, &replica, &fixed);
        only_our_address_goes_when_an_ingress_leaves(&install);
        assert_eq!(shown(&install, "foreign"), Value::Null);
        stop(replica);

        let generation = install.configure("default", json!({}));
        let replica = install.replica("a").flag("--publish-status-address=203.0.113.9");
        let _replica = replica.flag("--update-status=false").start();
        install.wait_for_field("default", "observedGeneration", json!(generation));
        install.assert_idle();
        assert_eq!(shown(&install, "many-0"), fixed);
    });
}

fn every_type_of_service_is_followed(install: &Install, replica: &Proxy) {
    replica.wait_for_log(&["tidegate/tidegate has no address yet"]);
    let assigned = json!([{"ip": "203.0.113.1"}, {"hostname": "lb.example.net"}]);
    install.patch_status(SERVICE, json!({"loadBalancer": {"ingress": assigned}}));
    expect(install, "shop", assigned);
    let table = install.kubectl(&["get", "ingress", "shop", "-n", "app"]);
    assert!(
        table.contains("ADDRESS") && table.contains("203.0.113.1,lb.example.net"),
        "{table}"
    );

    let change = |spec: Value| {
        let (code, mut service) = install.request("PATCH", SERVICE, Some(&json!({"spec": spec})));
        assert_eq!(code, 200, "{service}");
        json!([{"ip": service["spec"]["clusterIP"].take()}])
    };
    change(json!({"externalIPs": ["203.0.113.1", "203.0.113.2"]}));
    expect(
        install,
        "shop",
        json!([{"ip": "203.0.113.1"}, {"ip": "203.0.113.2"}, {"hostname": "lb.example.net"}]),
    );
    change(json!({"type": "NodePort"}));
    expect(install, "shop", json!([{"ip": "203.0.113.1"}, {"ip": "203.0.113.2"}]));
    expect(install, "shop", change(json!({"type": "ClusterIP"})));
    let name = json!({"type": "ExternalName", "externalName": "cdn.example.net.", "externalIPs": null});
    let cleared = [
        "externalTrafficPolicy",
        "clusterIP",
        "clusterIPs",
        "ipFamilies",
        "ipFamilyPolicy",
    ];
    change(cleared.into_iter().fold(name, |mut spec, field| {
        spec[field] = Value::Null;
        spec
    }));
    expect(install, "shop", json!([{"hostname": "cdn.example.net"}]));
    let last = change(json!({"type": "NodePort", "externalName": null}));
    expect(install, "shop", last.clone());

    install.request("DELETE", SERVICE, None);
    replica.wait_for_log(&["tidegate/tidegate does not exist"]);
    install.apply(Ingress::new("later"));
    expect(install, "later", last.clone());
    assert_eq!(shown(install, "shop"), last);
}

fn many_ingresses_cost_one_write_each(install: &Install, fixed: &Value) {
    const COUNT: usize = 150;
    let names = || (0..COUNT).map(|index| format!("many-{index}"));
    let events = || install.list("/apis/events.k8s.io/v1/namespaces/app/events").len();
    install.assert_idle();
    let (writes_before, events_before) = (install.writes(), events());
    let records_before = install.writes_to(&["configmaps"]);
    install.apply_all(names().map(|name| Ingress::new(&name).into()));
    for name in names() {
        expect(install, &name, fixed.clone());
    }
    install.assert_idle();
    let (writes, events) = ((install.writes() - writes_before) as usize, events() - events_before);
    let records = (install.writes_to(&["configmaps"]) - records_before) as usize;
    assert!(
        (1..=COUNT).contains(&records),
        "the record of the new hosts was written {records} times"
    );
    assert_eq!(
        writes,
        COUNT + COUNT + events + records,
        "one apply and one status for each, the Events and the record"
    );
    assert_eq!(install.election()["spec"]["holderIdentity"], "a");
}

fn a_rival_is_corrected_but_not_raced(install: &Install, replica: &Proxy, fixed: &Value) {
    let overwrite = |addresses: &Value| install.patch_status(SHOP, json!({"loadBalancer": {"ingress": addresses}}));
    overwrite(&json!([{"ip": "198.51.100.1"}]));
    expect(install, "shop", fixed.clone());
    let shared = json!([{"ip": "198.51.100.1"}, fixed[0]]);
    overwrite(&shared);
    replica.wait_for_log(&["another controller keeps changing", "app/shop"]);
    assert_eq!(shown(install, "shop"), shared);
}

fn only_our_address_goes_when_an_ingress_leaves(install: &Install) {
    install.apply(Ingress::new("shop").class("other"));
    expect(install, "shop", json!([{"ip": "198.51.100.1"}]));
    install.apply(Ingress::new("later").class("other"));
    expect(install, "later", Value::Null);
}

#[test]
fn from_the_nodes_of_ready_replicas() {
    in_private_network(|| {
        let install = Install::of(&["-k", "manifests/overlays/host-network"]);
        let node = |name: &str, addresses: Value| {
            let node = json!({"metadata": {"name": name}, "status": {"addresses": addresses}});
            assert_eq!(install.request("POST", "/api/v1/nodes", Some(&node)).0, 201);
        };
        let internal = |address| json!({"type": "InternalIP", "address": address});
        node(
            "one",
            json!([internal("10.0.0.1"), {"type": "ExternalIP", "address": "203.0.113.1"}]),
        );
        node("two", json!([internal("10.0.0.2")]));
        node("three", json!([internal("10.0.0.3")]));
        let pod = |name: &str, app: &str, node: &str, ready: &str| {
            let fields = json!({
                "metadata": {"labels": {"app": app, "pod-template-hash": name}},
                "spec": {"nodeName": node, "containers": [{"name": "main", "image": "any"}]},
            });
            install.apply(objects::object("v1", "Pod", &format!("tidegate/{name}"), fields));
            let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
            install.patch_status(&format!("/api/v1/namespaces/tidegate/pods/{name}"), status);
        };
        pod("a", "tidegate", "one", "True");
        pod("b", "tidegate", "two", "False");
        pod("stranger", "other", "three", "True");
        install.apply(Ingress::new("shop"));

        let replica = install.replica("a").flag("--status-update-interval=5").start();
        expect(&install, "shop", json!([{"ip": "203.0.113.1"}]));
        pod("b", "tidegate", "two", "True");
        expect(&install, "shop", json!([{"ip": "10.0.0.2"}, {"ip": "203.0.113.1"}]));
        install.patch_status("/api/v1/nodes/two", json!({"addresses": [internal("10.0.0.22")]}));
        expect(&install, "shop", json!([{"ip": "10.0.0.22"}, {"ip": "203.0.113.1"}]));
        // With no kubelet to end it, the pod stays terminating.
        install.request("DELETE", "/api/v1/namespaces/tidegate/pods/b", None);
        expect(&install, "shop", json!([{"ip": "203.0.113.1"}]));
        stop(replica);

        let _replica = install.replica("a").flag("--report-node-internal-ip-address").start();
        expect(&install, "shop", json!([{"ip": "10.0.0.1"}]));
    });
}

#[test]
fn with_rights_in_one_namespace() {
    in_private_network(|| {
        let install = Install::of(&["-k", "manifests/overlays/one-namespace"]);
        install.configure("default", json!({}));
        install.patch_status(SERVICE, json!({"loadBalancer": {"ingress": [{"ip": "203.0.113.1"}]}}));
        install.apply_all(objects::service("default/web", &[&install.web]));
        install.apply(Ingress::new("default/inside"));
        install.apply(Ingress::new("outside"));
        let mut replica = install
            .replica("a")
            .flag("--watch-namespace=default")
            .flag("--publish-service=tidegate")
            .start();
        expect(&install, "default/inside", json!([{"ip": "203.0.113.1"}]));
        install.condition("default", "Ready", "True", "Ready");
        assert_eq!(
            ["inside", "outside"].map(|host| replica.status(&format!("http://{host}.example.com/"))),
            [200, 404]
        );
        let log = replica.stop().stderr;
        assert!(!log.contains("forbidden"), "{log}");

        let question = [
            "auth",
            "can-i",
            "get",
            "secrets",
            "-n",
            "app",
            "--as=system:serviceaccount:tidegate:tidegate",
        ];
        assert_eq!(install.try_kubectl(&question, "").stdout, b"no\n");
    });
}
