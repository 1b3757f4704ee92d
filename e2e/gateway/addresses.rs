//! What Gateways see of each other, and the address that they can share with the Ingresses.

use super::*;

fn under(gateway: &str, route: Value) -> Value {
    route.and("spec.parentRefs", json!([reference(gateway)]))
}

#[test]
fn two_gateways_serve_one_host_apart_and_a_freed_port_takes_no_connection_along() {
    in_private_network(|| {
        let (pod, theirs) = (Backend::named("web"), Backend::named("theirs"));
        let site = edge(&pod)
            .service("other/web", &[&theirs])
            .with(gateway("other/edge", [listener("HTTP", 81)]));
        let mut site = site.with(under("edge", http_route("other/app", to("web")))).start();
        assert_eq!(
            [80, 81].map(|port| at(port, APP).send().text()),
            ["from web", "from theirs"]
        );
        assert_eq!(site.status(APP), 404);

        let mut kept = at(80, APP).connect().unwrap();
        assert_eq!(at(80, APP).send_on(&mut kept).unwrap().status(), 200);
        site.delete("Gateway", "edge");
        assert_eq!(at(80, APP).send_on(&mut kept).unwrap().status(), 404);
        assert!(kept.closes_within(PATIENCE));
        site.apply(gateway("other/edge", [listener("HTTP", 80)]));
        assert_eq!(at(80, APP).send().text(), "from theirs");
    });
}

#[test]
fn a_listener_set_adds_listeners_only_where_it_is_allowed_and_takes_none() {
    in_private_network(|| {
        let (pod, theirs) = (Backend::named("web"), Backend::named("theirs"));
        let listeners = [
            listener("HTTP", 80).and("name", "rival"),
            listener("HTTP", 80).and("hostname", "team.example.com"),
        ];
        let set = object(
            "ListenerSet",
            "other/team",
            json!({"parentRef": reference("app/edge"), "listeners": listeners}),
        );
        let of_set = route("HTTPRoute", "other/all", &[], json!([to("web")]))
            .and("spec.parentRefs", json!([{"kind": "ListenerSet", "name": "team"}]));
        let mut site = edge(&pod)
            .service("other/web", &[&theirs])
            .with(set)
            .with(of_set)
            .start();
        assert_eq!(at(80, "http://team.example.com/").status(), 404);
        site.wait_for_log(&["ListenerSet", "other/team", "allowedListeners"]);

        site.apply(gateway("edge", [listener("HTTP", 80)]).and("spec.allowedListeners.namespaces.from", "All"));
        assert_eq!(
            [APP, "http://team.example.com/"].map(|url| at(80, url).send().text()),
            ["from web", "from theirs"]
        );
        assert_eq!(at(80, "http://unknown.example.com/").status(), 404);
    });
}

#[test]
fn on_the_shared_address_a_route_takes_over_from_its_ingress_without_a_lost_request() {
    let (pod, old) = (Backend::named("web"), Backend::named("old"));
    let ingress = Ingress::new("app")
        .to("old")
        .tls("edge")
        .annotation("ssl-redirect", "false");
    let mut site = edge(&pod)
        .spec(json!({"gatewayAddress": "Shared"}))
        .service("old", &[&old])
        .with(ingress)
        .start();
    assert_eq!(site.get(APP).text(), "from old");
    site.wait_for_log(&["HTTPRoute", "app/app", "an Ingress has host"]);
    let traffic = [APP, SECURE_APP].map(|url| Traffic::with_posts(&site.request(url)));
    site.delete("Ingress", "app");
    assert_eq!(
        (site.get(APP).text(), site.get(SECURE_APP).certificate()),
        ("from web".into(), Some("edge"))
    );
    traffic.into_iter().for_each(Traffic::assert_unharmed);
    assert_eq!(site.status("http://unknown.test/healthz"), 200);
}

#[test]
fn on_the_shared_address_a_host_is_its_owners_whatever_the_routes_and_listeners_of_others_say() {
    let (pod, theirs) = (Backend::named("web"), Backend::named("theirs"));
    let spec =
        json!({"gatewayAddress": "Shared", "hostOwners": [{"hosts": ["app.example.com"], "namespaces": ["app"]}]});
    let login = to("web").and("matches", json!([{"path": {"value": "/login"}}]));
    let rival = with_certificate("HTTPS", 443, "rival").and("hostname", "app.example.com");
    let mut site = edge(&pod)
        .spec(spec)
        .service("other/web", &[&theirs])
        .with(http_route(
            "app",
            to("web").and("matches", json!([{"path": {"type": "Exact", "value": "/"}}])),
        ))
        .with(http_route("other/app", login.clone()))
        .with(route("HTTPRoute", "other/wild", &["*.example.com"], json!([login])))
        .with(certificate("other/rival", &["app.example.com"]))
        .with(gateway("other/edge", [rival]))
        .with(under("edge", route("HTTPRoute", "other/own", &[], json!([to("web")]))))
        .start();
    assert_eq!(
        [
            site.status(&format!("{APP}login")),
            site.status("http://free.example.com/login")
        ],
        [404, 200]
    );
    assert_eq!(site.get(SECURE_APP).certificate(), Some("edge"));
    site.wait_for_log(&["other/app", "hostOwners does not give"]);

    site.apply(gateway("edge", [listener("HTTP", 80), listener("TCP", 5432)]));
    site.wait_for_log(&["app/edge", "the shared address has only"]);
}

#[test]
fn on_the_shared_address_a_listener_without_a_hostname_takes_no_handshake_that_may_be_for_another() {
    let pod = Backend::named("web");
    let spec = json!({"gatewayAddress": "Shared", "hostOwners": [{"hosts": ["*.example.com"], "namespaces": ["app"]}]});
    let mut site = Site::serving(&[&pod]).spec(spec).service("other/web", &[&pod]).start();
    let nameless = site.request(SECURE_APP).tls(TlsOptions {
        sni: Some(String::new()),
        ..TlsOptions::default()
    });
    for (kind, listener) in [
        ("HTTPRoute", with_certificate("HTTPS", 443, "missing")),
        ("TLSRoute", listener("TLS", 443).and("tls.mode", "Passthrough")),
    ] {
        site.apply_all([
            gateway("other/edge", [listener]),
            under("edge", route(kind, "other/all", &[], json!([to("web")]))),
        ]);
        assert_eq!(
            (nameless.status(), nameless.send().certificate()),
            (200, Some("default")),
            "{kind}"
        );
        assert_eq!(site.get("https://unused.example.com/").certificate(), Some("default"));
    }
    assert_eq!(site.get("https://free.test/").certificate(), Some("backend"));
}

#[test]
fn a_port_of_the_flags_is_said_to_be_taken() {
    in_private_network(|| {
        let pod = Backend::named("web");
        edge(&pod)
            .flag("--http-listen=127.0.0.1:80")
            .start()
            .wait_for_log(&["app/edge", "a flag has TCP port 80"]);
    });
}
