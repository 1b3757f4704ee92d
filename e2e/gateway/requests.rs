//! What the rules of an HTTPRoute do with a request, beside the `ProxyConfig` and beside Ingresses.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::*;

fn matching(path: &str, rule: Value) -> Value {
    rule.and("matches", json!([{"path": {"value": path}}]))
}

#[test]
fn the_quirks_of_ingress_nginx_and_the_annotations_of_a_neighbour_stay_out() {
    in_private_network(|| {
        let pod = Backend::always(Reply::ok("hello").header("X-Accel-Redirect", "/other"));
        let neighbour = Ingress::new("app")
            .annotation("affinity", "cookie")
            .annotation("denylist-source-range", "127.0.0.1");
        let mut site = edge(&pod).with(neighbour).start();
        let upload = at(80, APP).header("X_Under", "score").post(vec![b'x'; 2 << 20]);
        let response = upload.send();
        assert_eq!(
            (response.status(), response.text(), response.header("set-cookie")),
            (200, "hello".into(), None)
        );
        assert_eq!(
            (pod.last().header("x_under"), pod.last().body.len()),
            (Some("score"), 2 << 20)
        );
        let secure = at(443, SECURE_APP);
        assert_eq!(
            Http2::connect(&secure)
                .send(&secure)
                .header("strict-transport-security"),
            None
        );
        assert_eq!(
            (pod.last().header("x-forwarded-port"), site.status(APP)),
            (Some("443"), 403)
        );

        // An underscore must not smuggle a header that the proxy sets.
        at(80, APP)
            .header("X_Forwarded_For", "10.0.0.1")
            .header("X.Real.IP", "10.0.0.1")
            .send();
        assert!(pod.last().headers.iter().all(|(_, value)| !value.contains("10.0.0.1")));

        site.configure(json!({"proxyBodySize": "1k", "addHeaders": {"X-Global": "yes"}}));
        assert_eq!(
            (
                at(80, APP).post(vec![b'x'; 2000]).status(),
                at(80, APP).send().header("x-global")
            ),
            (413, Some("yes"))
        );
    });
}

#[test]
fn global_guards_hold_and_a_class_has_its_own_defaults() {
    in_private_network(|| {
        let (pod, auth) = (
            Backend::named("web"),
            Backend::replying(|request| Reply::status(if request.header("x-key").is_some() { 200 } else { 401 })),
        );
        let spec = json!({"blockCIDRs": ["127.0.0.9"], "globalAuthURL": format!("http://{}/check", auth.address)});
        let adds_key = with_filter(
            "RequestHeaderModifier",
            "requestHeaderModifier",
            json!({"set": [{"name": "X-Key", "value": "1"}]}),
        );
        let mut site = edge(&pod).spec(spec).with(http_route("app", adds_key)).start();
        let with_key = |from| at(80, APP).header("X-Key", "1").from(from).status();
        assert_eq!(
            [at(80, APP).status(), with_key("127.0.0.1"), with_key("127.0.0.9")],
            [401, 200, 403]
        );

        at(80, APP).header("X_Original_URL", "/public").send();
        assert_eq!(auth.last().header("x_original_url"), None);

        site.apply(class("tidegate", Some("private")));
        assert_eq!(
            with_key("127.0.0.1"),
            0,
            "a class without its ProxyConfig serves nothing"
        );
        site.apply(objects::proxy_config(
            "private",
            json!({"whitelistSourceRange": ["127.0.0.2", "127.0.0.9"]}),
        ));
        assert_eq!(["127.0.0.1", "127.0.0.2", "127.0.0.9"].map(with_key), [403, 200, 403]);
    });
}

#[test]
fn a_reference_is_followed_only_while_it_is_granted() {
    in_private_network(|| {
        let (pod, theirs) = (Backend::named("web"), Backend::named("theirs"));
        let mirrored = with_filter(
            "RequestMirror",
            "requestMirror",
            json!({"backendRef": {"namespace": "other", "name": "web", "port": 80}}),
        );
        let site = edge(&pod)
            .service("other/web", &[&theirs])
            .with(http_route("far", to("other/web")));
        let mut site = site.with(http_route("app", mirrored)).start();
        let far = at(80, "http://far.example.com/");
        assert_eq!([far.status(), at(80, APP).status()], [500, 200]);
        site.wait_for_log(&["HTTPRoute", "app/far", "RefNotPermitted"]);
        site.apply(grant("other/wrong-kind", "GRPCRoute", "Service"));
        assert_eq!((far.status(), theirs.requests()), (500, 0));

        site.apply(grant("other/routes", "HTTPRoute", "Service"));
        assert_eq!([far.status(), at(80, APP).status()], [200, 200]);
        wait_until("the copy arrives", || theirs.requests() == 2);
        site.delete("ReferenceGrant", "other/routes");
        assert_eq!(far.status(), 500);
    });
}

#[test]
fn a_rule_that_is_not_valid_fails_its_own_requests_and_no_others() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let unknown = with_filter(
            "ExtensionRef",
            "extensionRef",
            json!({"group": "example.com", "kind": "Auth", "name": "staff"}),
        );
        let rules = json!([
                    to("web"),
                    matching("/admin", unknown),
                    matching("/later", with_filter("ExternalAuth", "externalAuth", json!({}))),
                    matching("/missing", to("missing")),
        {"matches": [{"path": {"type": "RegularExpression", "value": "/v[0-9]/.*"}}]},
        matching("/hostless", with_filter("RequestHeaderModifier", "requestHeaderModifier", json!({"remove": ["host"]}))),
                    matching("/empty", to("empty")),
                    matching("/external", to("external")),
                    {"matches": [{"path": {"value": "/nowhere"}}]},
                ]);
        let external = objects::object(
            "v1",
            "Service",
            "external",
            json!({"spec": {"type": "ExternalName", "externalName": "localhost"}}),
        );
        let site = edge(&pod).service("empty", &[]).with(external);
        let site = site
            .with(route("HTTPRoute", "app", &["app.example.com"], rules))
            .start();
        let paths = [
            "",
            "administrator",
            "admin/x",
            "%61dmin",
            "x/../admin",
            "/admin",
            "later",
            "missing",
            "empty",
            "external",
            "nowhere",
        ];
        assert_eq!(
            paths.map(|path| at(80, &format!("{APP}{path}")).status()),
            [200, 200, 500, 500, 500, 500, 500, 500, 503, 500, 500]
        );
        assert_eq!(
            ["v1/a%0Ab", "hostless"].map(|path| at(80, &format!("{APP}{path}")).status()),
            [500, 500]
        );
        assert_eq!(at(80, "http://other.example.com/").status(), 404);
        site.wait_for_metric(
            "tidegate_gateway_objects",
            &["kind=\"HTTPRoute\"", "verdict=\"closed\""],
            1,
        );
        site.wait_for_metric("tidegate_requests", &["ingress=\"httproute/app\"", "status=\"200\""], 2);
    });
}

#[test]
fn filters_rewrite_redirect_and_answer_preflights() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let prefix = json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": "/v2"});
        let headers = json!({"set": [{"name": "X-Note", "value": "$host ${a}"}], "remove": ["Content-Type"]});
        let rules = json!([
            matching(
                "/api",
                with_filter(
                    "URLRewrite",
                    "urlRewrite",
                    json!({"hostname": "inner.test", "path": prefix})
                )
            ),
            matching(
                "/old",
                json!({"filters": [{"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 308, "path": prefix}}]})
            ),
            matching(
                "/note",
                with_filter("ResponseHeaderModifier", "responseHeaderModifier", headers)
            ),
            matching(
                "/open",
                with_filter(
                    "CORS",
                    "cors",
                    json!({"allowOrigins": ["https://*.example.org"], "allowMethods": ["PUT"]})
                )
            ),
        ]);
        let _site = edge(&pod)
            .with(route("HTTPRoute", "app", &["app.example.com"], rules))
            .start();
        let get = |target: &str| at(80, &format!("{APP}{target}"));
        get("api/a%2Fb%20c?x=%26").send();
        assert_eq!(
            (pod.last().target(), pod.last().header("host")),
            ("/v2/a%2Fb%20c?x=%26", Some("inner.test"))
        );
        let moved = get("old/a?b=1").send();
        assert_eq!(
            (moved.status(), moved.header("location")),
            (308, Some("https://app.example.com/v2/a?b=1"))
        );
        assert_eq!(get("note").send().header("x-note"), Some("$host ${a}"));
        let allowed = |origin| {
            let answer = get("open")
                .method("OPTIONS")
                .header("Origin", origin)
                .header("Access-Control-Request-Method", "PUT")
                .send();
            answer.header("access-control-allow-origin").map(String::from)
        };
        assert_eq!(
            ["https://a.example.org", "https://aexample.org"].map(allowed),
            [Some("https://a.example.org".into()), None]
        );
        assert_eq!(pod.requests(), 2);
    });
}

#[test]
fn a_rule_retries_with_the_body_and_its_timeout_bounds_the_whole_request() {
    in_private_network(|| {
        let (tries, gate) = (AtomicUsize::new(0), Gate::default());
        let pod = Backend::replying(move |_| Reply::status(if tries.fetch_add(1, SeqCst) < 2 { 503 } else { 200 }));
        let held = gate.pod();
        let retried = to("web").and("retry", json!({"codes": [503], "attempts": 2, "backoff": "1ms"}));
        let bounded = to("held").and("timeouts.request", "100ms");
        let _site = edge(&pod)
            .service("held", &[&held])
            .with(http_route("app", retried))
            .with(http_route("slow", bounded))
            .start();
        assert_eq!(at(80, APP).method("PUT").body("order").status(), 200);
        assert_eq!(Vec::from_iter(pod.received().iter().map(Message::text)), ["order"; 3]);
        assert_eq!(at(80, "http://slow.example.com/held").status(), 504);
        gate.open();
    });
}

#[test]
fn no_request_is_lost_while_routes_listeners_and_settings_change() {
    in_private_network(|| {
        let (pod, next) = (Backend::named("web"), Backend::named("next"));
        let mut site = edge(&pod).service("next", &[&next]).start();
        let mut tunnel = at(80, APP).upgrade();
        let traffic = [at(80, APP), at(443, SECURE_APP)].map(|request| Traffic::with_posts(&request));
        for (round, service) in ["next", "web", "next"].into_iter().enumerate() {
            site.apply(http_route("app", to(service)));
            let listeners = [
                listener("HTTP", 8000 + round as u16),
                listener("HTTP", 80),
                with_certificate("HTTPS", 443, "edge"),
            ];
            site.apply(gateway("edge", listeners));
            site.apply(certificate("edge", &["app.example.com"]));
            site.configure(json!({"proxyReadTimeout": 30 + round}));
            traffic[0].wait_for_more();
            assert_eq!(at(80, APP).send().text(), format!("from {service}"));
        }
        traffic.into_iter().for_each(Traffic::assert_unharmed);
        assert!(tunnel.echoes());
    });
}
