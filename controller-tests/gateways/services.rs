//! The Service, the slices and the ports of each Gateway.

use rustix::process::Signal;

use super::*;

fn ledger(install: &Install) -> Option<Value> {
    install
        .list("/api/v1/namespaces/tidegate/configmaps?labelSelector=tidegate.dev/record%3Dports")
        .pop()
}

fn pods_of(install: &Install, gateway: &str) -> Value {
    let endpoints = install.get(slice_of(gateway))["endpoints"].take();
    endpoints
        .as_array()
        .into_iter()
        .flatten()
        .map(|each| each["targetRef"]["name"].clone())
        .collect()
}

#[test]
fn a_gateway_has_a_service_and_a_port_that_nobody_else_gets() {
    in_private_network(|| {
        let install = start();
        let mut leader = replica(&install, "a").start();
        let edge = gateway("edge", [listener("HTTP", 80)]).and(
            "spec.infrastructure",
            json!({"labels": {"team": "shop"}, "annotations": {"note": "a"}}),
        );
        install.apply_all([edge.clone(), http_route("app", to("web"))]);
        condition(&install, &edge, "", "Programmed=False AddressNotAssigned");
        install.patch_status(
            "/api/v1/namespaces/app/services/edge-tidegate",
            json!({"loadBalancer": {"ingress": [{"ip": "203.0.113.7"}]}}),
        );
        condition(&install, &edge, "", "Programmed=True Programmed");
        assert_eq!(
            install.get(edge.clone())["status"]["addresses"],
            json!([{"type": "IPAddress", "value": "203.0.113.7"}])
        );
        let port = port_of(&install, "edge");
        assert_eq!(
            (
                at(port, APP).send().text(),
                install.web.last().header("x-forwarded-port")
            ),
            ("from web".into(), Some("80"))
        );
        assert_eq!(pods_of(&install, "edge"), json!(["a", "b"]));

        the_service_is_kept_as_it_is_asked_for(&install, &edge);
        a_service_of_someone_else_is_not_adopted(&install);
        the_policy_confines_the_rights(&install);
        a_port_outlasts_a_missing_class_and_rests_after_its_gateway(&install, port);

        a_new_range_moves_the_port_without_a_lost_request(&install);

        // The ledger is lost while no replica runs, and comes back from the slices.
        let port = port_of(&install, "edge");
        leader.stop();
        install.delete(
            ledger(&install)
                .unwrap()
                .and("apiVersion", "v1")
                .and("kind", "ConfigMap"),
        );
        let next = replica(&install, "b").start();
        wait_until("the route is served at its port", || at(port, APP).status() == 200);
        install.assert_idle();

        // Another election does not begin another ledger.
        drop(next);
        let _renamed = replica(&install, "c").flag("--election-id=renamed").start();
        assert_eq!(at(port, APP).status(), 200);
    });
}

fn the_service_is_kept_as_it_is_asked_for(install: &Install, edge: &Value) {
    let service = || install.get(service_of("edge"));
    let (metadata, spec) = (service()["metadata"].take(), service()["spec"].take());
    assert_eq!(
        [
            &metadata["labels"]["team"],
            &metadata["ownerReferences"][0]["kind"],
            &spec["externalTrafficPolicy"]
        ],
        ["shop", "Gateway", "Local"]
    );
    install.request(
        "PATCH",
        "/api/v1/namespaces/app/services/edge-tidegate",
        Some(&json!({"metadata": {"labels": null}})),
    );
    wait_until("the labels are back", || {
        service()["metadata"]["labels"] == metadata["labels"]
    });
    install.apply(
        edge.clone()
            .and("spec.infrastructure", json!({"labels": {"team": "shop"}})),
    );
    wait_until("the annotation is gone", || {
        service()["metadata"]["annotations"]["note"].is_null()
    });
    let edit = json!({"spec": {"ports": [{"name": "tcp-80", "port": 8080}], "selector": {"app": "web"}, "externalIPs": ["192.0.2.9"]}});
    assert_eq!(
        install
            .request("PATCH", "/api/v1/namespaces/app/services/edge-tidegate", Some(&edit))
            .0,
        200
    );
    wait_until("the port is back, and the selector is gone", || {
        service()["spec"]["ports"][0]["port"] == 80 && service()["spec"]["selector"].is_null()
    });
}

fn a_service_of_someone_else_is_not_adopted(install: &Install) {
    let (theirs, taken) = (
        service_of("taken").and("spec.ports", json!([{"port": 1}])),
        gateway("taken", [listener("HTTP", 80)]),
    );
    install.apply_all([theirs.clone(), taken.clone()]);
    condition(install, &taken, "", "Programmed=False ServiceNameTaken");
    assert_eq!(install.get(slice_of("taken")), Value::Null);
    install.delete(theirs);
    condition(install, &taken, "", "Programmed=False AddressNotAssigned");

    // Another controller's class takes the Gateway, and with it the name.
    install.apply(class("theirs", None).and("spec.controllerName", "example.com/other"));
    install.apply(taken.and("spec.gatewayClassName", "theirs"));
    wait_until("its objects are gone", || {
        install.get(service_of("taken")).is_null() && install.get(slice_of("taken")).is_null()
    });
}

fn the_policy_confines_the_rights(install: &Install) {
    let refusal = |arguments: &[&str]| {
        let output = install.try_kubectl(
            &[
                arguments,
                &[
                    "-n=app",
                    "--dry-run=server",
                    "--as=system:serviceaccount:tidegate:tidegate",
                ],
            ]
            .concat(),
            "",
        );
        String::from_utf8(output.stderr).unwrap()
    };
    wait_until("the policy holds", || {
        refusal(&["label", "service/web", "a=b"]).contains("only the Services that Gateways own")
    });
    assert!(refusal(&["delete", "service/web"]).contains("only the Services that Gateways own"));
    assert!(
        refusal(&[
            "patch",
            "service/edge-tidegate",
            "-p",
            r#"{"spec": {"externalIPs": ["192.0.2.1"]}}"#
        ])
        .contains("externalIPs")
    );
    assert!(
        refusal(&["delete", "endpointslices", "-l=kubernetes.io/service-name=web"])
            .contains("only the EndpointSlices of Gateways")
    );
}

fn a_port_outlasts_a_missing_class_and_rests_after_its_gateway(install: &Install, port: u16) {
    install.delete(class("tidegate", None));
    wait_until("the port is closed", || at(port, APP).status() == 0);
    let edge = gateway("edge", [listener("HTTP", 80)]);
    assert!(condition(install, &edge, "", "Programmed=False Pending").contains("GatewayClass tidegate does not exist"));
    install.apply(class("tidegate", None));
    wait_until("the port is open again", || at(port, APP).status() == 200);

    // This cluster collects no garbage, so the Service is left as an orphan would be.
    install.delete(edge.clone());
    wait_until("the slice is gone", || install.get(slice_of("edge")).is_null());
    install.delete(service_of("edge"));
    install.apply(edge);
    assert_ne!(port_of(install, "edge"), port);
}

fn a_new_range_moves_the_port_without_a_lost_request(install: &Install) {
    let traffic = Traffic::start(&at(port_of(install, "edge"), APP));
    install.configure("default", json!({"gatewayPortRange": "19000-19999"}));
    wait_until("the slice has the new port", || port_of(install, "edge") == 19000);
    assert_eq!(at(19000, APP).status(), 200);
    traffic.assert_unharmed();
}

#[test]
fn a_follower_keeps_the_endpoints_current_and_the_last_replica_empties_them() {
    in_private_network(|| {
        let install = start();
        // The leader's Lease outlasts the test.
        let listening = |name, address| {
            let launch = replica(&install, name).flag("--election-ttl=1h");
            launch
                .flag(format!("--http-listen={address}:0"))
                .flag(format!("--https-listen={address}:0"))
        };
        let mut leader = listening("a", "127.0.0.2").start();
        install.wait_for_leader("a");
        let mut follower = listening("b", "127.0.0.1").start();
        install.apply_all([gateway("edge", [listener("HTTP", 80)]), http_route("app", to("web"))]);
        let request = at(port_of(&install, "edge"), APP);
        wait_until("the follower serves the route", || request.status() == 200);
        let traffic = Traffic::start(&request);

        leader.signal(Signal::KILL);
        leader.wait_for_exit();
        set_replicas(&install, &[("b", true)]);
        wait_until("the killed leader is out", || pods_of(&install, "edge") == json!(["b"]));
        install.stop_api_server();
        traffic.wait_for_more();
        install.start_api_server();
        set_replicas(&install, &[("b", true), ("c", false)]);
        wait_until("the follower has caught up", || {
            pods_of(&install, "edge") == json!(["b", "c"])
        });
        traffic.assert_unharmed();

        follower.stop();
        assert_eq!(pods_of(&install, "edge"), json!([]));
    });
}

#[test]
fn a_gateway_beside_the_replicas_selects_them_and_keeps_its_port_without_the_ledger() {
    in_private_network(|| {
        let install = start();
        let mut leader = replica(&install, "a").start();
        let [older, own] = ["older", "tidegate/own"].map(|name| gateway(name, [listener("HTTP", 80)]));
        install.apply(older.clone());
        port_of(&install, "older");
        install.apply(own.clone());
        condition(&install, &own, "", "Programmed=False AddressNotAssigned");
        let spec = || install.get(service_of("tidegate/own"))["spec"].take();
        assert_eq!(
            (
                &spec()["selector"]["app.kubernetes.io/name"],
                install.get(slice_of("tidegate/own"))
            ),
            (&json!("tidegate"), Value::Null)
        );
        assert_eq!(
            (&spec()["ports"][0]["targetPort"], &spec()["ipFamilies"]),
            (&json!(20001), &json!(["IPv4"]))
        );

        leader.stop();
        install.delete(older);
        install.delete(slice_of("older"));
        install.delete(
            ledger(&install)
                .unwrap()
                .and("apiVersion", "v1")
                .and("kind", "ConfigMap"),
        );
        let _next = replica(&install, "b").start();
        let lines = wait_for("the ledger is back", || ledger(&install))["data"]["ports"].take();
        assert!(lines.as_str().unwrap().starts_with("20001 tcp-80 tidegate "), "{lines}");
    });
}

#[test]
fn a_class_on_the_shared_address_has_that_of_the_ingresses_and_no_service() {
    in_private_network(|| {
        let install = start();
        let leader = replica(&install, "a")
            .flag("--publish-status-address=edge.example.com")
            .start();
        let (edge, route) = (gateway("edge", [listener("HTTP", 80)]), http_route("app", to("web")));
        install.apply_all([edge.clone(), route.clone(), Ingress::new("app").into()]);
        condition(&install, &edge, "", "Programmed=False AddressNotAssigned");

        install.apply(class("tidegate", Some("shared")));
        condition(&install, &edge, "", "Accepted=False InvalidParameters");
        assert!(
            install.get(service_of("edge")).is_object(),
            "a mistake in the class must not give the address up"
        );
        install.configure("shared", json!({"gatewayAddress": "Shared"}));
        condition(&install, &edge, "", "Programmed=True Programmed");
        assert_eq!(
            install.get(edge)["status"]["addresses"],
            json!([{"type": "Hostname", "value": "edge.example.com"}])
        );
        assert_eq!(install.get(service_of("edge")), Value::Null);

        condition(&install, &route, "/parents/0", "Accepted=True Accepted");
        let is_beside_ingress = || {
            install.get(route.clone())["status"]
                .to_string()
                .contains("an Ingress has host")
        };
        wait_until("the route is told of the Ingress", is_beside_ingress);
        install.delete(Ingress::new("app"));
        wait_until("the route has the host to itself", || !is_beside_ingress());
        assert_eq!(leader.status(APP), 200);
    });
}
