//! Routes in the dialect of Ingresses, where they are written by hand.

use super::*;

fn as_ingress(pod: &Backend) -> SiteBuilder {
    let spec =
        json!({"gatewayDialect": "Ingress", "allowSnippetAnnotations": true, "annotationsRiskLevel": "Critical"});
    let mut edge = gateway("edge", [listener("HTTP", 80)]);
    edge["spec"]["allowedListeners"] = json!({"namespaces": {"from": "All"}});
    Site::builder().spec(spec).service("web", &[pod]).with(edge)
}

fn on_app(name: &str, path: &str, filters: Value) -> Value {
    let rule = to("web")
        .and("matches", json!([{"path": {"value": path}}]))
        .and("filters", filters);
    route("HTTPRoute", name, &["app.example.com"], json!([rule]))
}

#[test]
fn the_oldest_route_gives_a_setting_for_the_whole_host_and_a_broken_one_closes_it() {
    let pod = Backend::named("web");
    let snippet = |name: &str, text: &str| route_policy(name, &[], json!({"serverSnippet": text}));
    let mut site = as_ingress(&pod)
        .with(snippet("a", "location = /open/secret { return 410; }"))
        .with(snippet("b", "location = /open/secret { return 418; }"))
        .with(on_app("a", "/a", naming("a")))
        .with(on_app("b", "/b", naming("b")))
        .with(on_app("open", "/open", json!([])))
        .start();
    let statuses = |site: &Site| ["open", "open/secret"].map(|path| site.status(&format!("{APP}{path}")));
    assert_eq!(statuses(&site), [200, 410]);
    site.wait_for_log(&["app/b", "serverSnippet of the older HTTPRoute app/a counts"]);
    site.apply(snippet("a", "nonsense on;"));
    assert_eq!(statuses(&site), [503, 503]);
}

#[test]
fn a_setting_for_the_whole_host_closes_a_standard_route_and_one_under_a_guard() {
    let pod = Backend::named("web");
    let mut site = as_ingress(&pod)
        .with(route_policy("a", &[], json!({"appRoot": "/a"})))
        .with(on_app("a", "/", naming("a")))
        .start();
    assert_eq!(site.get(APP).header("location"), Some("http://app.example.com/a"));
    site.apply(route_policy(
        "office",
        &["Gateway/edge"],
        json!({"allowlistSourceRange": ["10.0.0.0/8"]}),
    ));
    assert_eq!(site.status(APP), 503);
    site.delete("RoutePolicy", "office");
    site.configure(json!({"gatewayAddress": "Shared"}));
    assert_eq!(site.status(APP), 503);
    site.wait_for_log(&["app/a", "gatewayDialect: Ingress"]);
}

#[test]
fn a_route_without_the_policy_passes_on_no_forged_certificate_header() {
    let pod = Backend::named("web");
    let site = as_ingress(&pod)
        .with(objects::secret("clients", &[("ca.crt", &pki::authority_pem("ca"))]))
        .with(route_policy(
            "a",
            &[],
            json!({"authTLSSecret": "clients", "authTLSVerifyClient": "optional"}),
        ))
        .with(on_app("a", "/a", naming("a")))
        .with(on_app("open", "/", json!([])))
        .start();
    assert_eq!(site.request(APP).header("ssl-client-verify", "SUCCESS").status(), 200);
    assert_eq!(pod.last().header("ssl-client-verify"), None);
}

#[test]
fn the_listener_set_of_another_namespace_takes_no_host_away() {
    let pod = Backend::named("web");
    let set = |name: &str, hostname: &str| {
        let listeners = [listener("HTTP", 80).and("hostname", hostname)];
        object(
            "ListenerSet",
            name,
            json!({"parentRef": reference("app/edge"), "listeners": listeners}),
        )
    };
    let site = as_ingress(&pod)
        .with(set("aaa/older", "app.example.com"))
        .with(set("aaa/wild", "*.example.com"))
        .with(set("own", "app.example.com"))
        .with(http_route("app", to("web")).and("spec.parentRefs", json!([{"kind": "ListenerSet", "name": "own"}])))
        .with(http_route("plain", to("web")))
        .start();
    assert_eq!(
        [APP, "http://plain.example.com/"].map(|url| site.status(url)),
        [200, 200]
    );
}

#[test]
fn an_internal_rule_is_not_served_to_clients() {
    let pod = Backend::named("web");
    let site = as_ingress(&pod)
        .with(route_policy("a", &[], json!({"configurationSnippet": "internal;"})))
        .with(on_app("a", "/", naming("a")))
        .start();
    assert_eq!((site.status(APP), pod.requests()), (404, 0));
}
