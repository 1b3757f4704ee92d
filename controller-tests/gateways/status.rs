//! The status of each kind.

use super::*;

const ACCEPTED: &str = "Accepted=True Accepted";

#[test]
fn every_kind_gets_its_status_once_and_what_others_wrote_stays() {
    in_private_network(|| {
        let install = start();
        let _leader = replica(&install, "a").start();
        let class = class("tidegate", None);
        condition(&install, &class, "", ACCEPTED);
        assert!(
            install.get(class)["status"]["supportedFeatures"]
                .as_array()
                .unwrap()
                .contains(&json!({"name": "ListenerSet"}))
        );

        let passthrough = listener("TLS", 8443).and("tls.mode", "Passthrough");
        let listeners = [
            listener("HTTP", 80),
            with_certificate("HTTPS", 443, "edge"),
            passthrough,
            listener("TCP", 5432),
            listener("UDP", 53),
        ];
        let edge = gateway("edge", listeners).and("spec.allowedListeners.namespaces.from", "Same");
        install.apply(edge.clone());
        condition(
            &install,
            &edge,
            "/listeners/1",
            "ResolvedRefs=False InvalidCertificateRef",
        );
        condition(&install, &edge, "", "Accepted=True ListenersNotValid");
        install.apply(objects::tls_secret("edge", &pki::issue("edge", &[])));
        condition(&install, &edge, "/listeners/1", "Programmed=True Programmed");

        routes_of_every_kind(&install, &edge);
        a_listener_set_and_a_policy(&install, &edge);
        entries_of_another_controller_stay(&install);
        install.assert_idle();
    });
}

fn routes_of_every_kind(install: &Install, edge: &Value) {
    for kind in ["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"] {
        let hostnames: &[&str] = if matches!(kind, "TCPRoute" | "UDPRoute") {
            &[]
        } else {
            &["app.example.com"]
        };
        let route = route(kind, "app", hostnames, json!([to("web")]));
        install.apply(route.clone());
        condition(install, &route, "/parents/0", ACCEPTED);
        // The Service has no port for UDP.
        let resolved = if kind == "UDPRoute" {
            "ResolvedRefs=False BackendNotFound"
        } else {
            "ResolvedRefs=True ResolvedRefs"
        };
        condition(install, &route, "/parents/0", resolved);
    }
    wait_until("the listeners count their routes", || {
        let listeners = install.get(edge.clone())["status"]["listeners"].take();
        listeners
            .as_array()
            .unwrap()
            .iter()
            .map(|each| &each["attachedRoutes"])
            .eq(&[2, 2, 1, 1, 1].map(Value::from))
    });

    install.apply(objects::namespace("other", json!({})));
    let far = http_route("far", to("other/web"));
    install.apply(far.clone());
    let message = condition(install, &far, "/parents/0", "ResolvedRefs=False RefNotPermitted");
    assert!(
        message.starts_with("spec.rules[0].backendRefs[0]: Service other/web"),
        "{message}"
    );
    install.apply(grant("other/routes", "HTTPRoute", "Service"));
    condition(install, &far, "/parents/0", "ResolvedRefs=False BackendNotFound");
}

fn a_listener_set_and_a_policy(install: &Install, edge: &Value) {
    let listeners = [listener("HTTP", 80), listener("HTTP", 81)];
    let set = object(
        "ListenerSet",
        "more",
        json!({"parentRef": reference("edge"), "listeners": listeners}),
    );
    install.apply(set.clone());
    condition(install, &set, "/listeners/0", "Conflicted=True HostnameConflict");
    condition(install, &set, "/listeners/1", "Programmed=True Programmed");
    condition(install, &set, "", "Programmed=False ParentNotProgrammed");
    install.patch_status(
        "/api/v1/namespaces/app/services/edge-tidegate",
        json!({"loadBalancer": {"ingress": [{"ip": "203.0.113.7"}]}}),
    );
    condition(install, &set, "", "Programmed=True Programmed");
    wait_until("the Gateway counts the set", || {
        install.get(edge.clone())["status"]["attachedListenerSets"] == 1
    });

    let policy = backend_tls_policy("web", "web", "backend.example.com");
    install.apply(policy.clone());
    condition(install, &policy, "/ancestors/0", "Accepted=False NoValidCACertificate");
    install.apply(objects::config_map("ca", json!({"ca.crt": pki::authority_pem("ca")})));
    condition(install, &policy, "/ancestors/0", ACCEPTED);
}

fn entries_of_another_controller_stay(install: &Install) {
    let route = http_route("app", to("web"));
    let theirs = json!({
        "controllerName": "example.com/other", "parentRef": {"group": GROUP, "kind": "Gateway", "name": "theirs"},
        "conditions": [{"type": "Accepted", "status": "True", "reason": "Accepted", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}],
    });
    install.patch_status(
        &format!("/apis/{GROUP}/v1/namespaces/app/httproutes/app"),
        json!({"parents": [theirs]}),
    );
    condition(install, &route, "/parents/1", ACCEPTED);
    install.apply(route.clone().and("spec.parentRefs", json!([reference("theirs")])));
    wait_until("only their entry is left", || {
        install.get(route.clone())["status"]["parents"] == json!([theirs])
    });
}
