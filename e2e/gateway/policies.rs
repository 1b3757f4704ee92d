//! RoutePolicy: where it attaches, how policies combine, and what a fault closes.

use std::collections::BTreeSet;

use super::tools::files;
use super::*;
use crate::tools::run;

const TENANT: &str = "http://shop.example.com/";
const PASSWORD: &str = "Basic dXNlcjpzZXNhbWU=";

fn users(name: &str) -> Value {
    objects::secret(name, &[("auth", "user:{PLAIN}sesame")])
}

fn with_password(secret: &str) -> Value {
    json!({"authType": "basic", "authSecret": secret})
}

fn rule(name: &str) -> Value {
    to("web")
        .and("name", name)
        .and("matches", json!([{"path": {"value": format!("/{name}")}}]))
}

fn app(rules: Value) -> Value {
    route("HTTPRoute", "app", &["app.example.com"], rules)
}

fn path(path: &str) -> Request {
    at(80, &format!("http://app.example.com{path}"))
}

/// The edge, with a route of another namespace.
fn shared_edge(pod: &Backend) -> SiteBuilder {
    edge(pod)
        .service("other/web", &[pod])
        .with(http_route("other/shop", to("web")))
        .spec(json!({"allowSnippetAnnotations": true}))
}

fn of_tenant(spec: Value) -> Value {
    route_policy("other/own", &["HTTPRoute/shop"], spec)
}

#[test]
fn the_most_specific_setting_wins() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let host = |name: &str, targets: &[&str]| route_policy(name, targets, json!({"upstreamVhost": name}));
        let rules = json!([
            rule("plain"),
            rule("named"),
            rule("filtered").and("filters", naming("filter"))
        ]);
        let mut site = edge(&pod)
            .with(app(rules))
            .with(host("gateway", &["Gateway/edge"]).and("spec.proxyBodySize", "1k"))
            .with(host("listener", &["Gateway/edge/https-443"]))
            .with(host("rule", &["HTTPRoute/app/named", "HTTPRoute/app/filtered"]))
            .with(host("filter", &[]))
            .start();
        let seen = |request: Request| {
            assert_eq!(request.status(), 200);
            pod.last().header("host").unwrap().to_owned()
        };
        let secure = || at(443, "https://app.example.com/plain");
        assert_eq!(
            [path("/plain"), secure(), path("/named"), path("/filtered")].map(seen),
            ["gateway", "listener", "rule", "filter"]
        );
        assert_eq!(path("/filtered").post(vec![b'x'; 2000]).status(), 413);

        let aged = |name, second| {
            host(name, &["HTTPRoute/app"]).and("metadata.creationTimestamp", format!("2026-01-01T00:00:0{second}Z"))
        };
        site.apply_all([aged("older", 1), aged("newer", 2).and("spec.proxyBodySize", "1m")]);
        assert_eq!(
            [path("/plain"), secure(), path("/named")].map(seen),
            ["older", "older", "rule"]
        );
        assert_eq!(path("/filtered").post(vec![b'x'; 2000]).status(), 200);
        site.delete("RoutePolicy", "older");
        assert_eq!(seen(path("/plain")), "newer");
    });
}

#[test]
fn a_route_never_lifts_a_guard_of_its_gateway() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let office = route_policy(
            "office",
            &["Gateway/edge"],
            json!({"allowlistSourceRange": ["127.0.0.2", "127.0.0.3"]}),
        );
        let mut site = shared_edge(&pod)
            .with(office.clone())
            .with(users("other/users"))
            .with(users("users"))
            .start();
        let statuses = || {
            ["127.0.0.1", "127.0.0.2", "127.0.0.3"]
                .map(|from| at(80, TENANT).from(from).header("Authorization", PASSWORD).status())
        };
        let attempts = [
            (json!({"allowlistSourceRange": ["0.0.0.0/0"]}), [403, 200, 200]),
            (
                json!({"allowlistSourceRange": ["127.0.0.1", "127.0.0.2"]}),
                [403, 200, 403],
            ),
            (json!({"allowlistSourceRange": ["10.0.0.0/8"]}), [403, 403, 403]),
            (json!({"denylistSourceRange": ["127.0.0.3"]}), [403, 200, 403]),
            (with_password("users").and("satisfy", "any"), [403, 200, 200]),
            (
                json!({"customHTTPErrors": [403], "defaultBackend": "web"}),
                [403, 200, 200],
            ),
            (
                json!({"configurationSnippet": "more_set_headers 'X-A: b';"}),
                [403, 200, 200],
            ),
            (json!({"configurationSnippet": "satisfy any; allow all;"}), [503; 3]),
            (json!({"configurationSnippet": "return 200;"}), [503; 3]),
            (json!({"permanentRedirect": "http://example.com/"}), [503; 3]),
        ];
        for (spec, expected) in attempts {
            site.apply(of_tenant(spec.clone()));
            assert_eq!(
                (statuses(), path("/").from("127.0.0.2").status()),
                (expected, 200),
                "{spec}"
            );
        }

        // The Gateway's Secret is that of its own namespace, and a second password cannot hold beside it.
        site.apply(route_policy("office", &["Gateway/edge"], with_password("users")));
        site.apply_all([
            of_tenant(json!({"authRealm": "mine"})),
            objects::secret("other/users", &[("auth", "user:{PLAIN}x")]),
        ]);
        assert_eq!((statuses(), at(80, TENANT).status()), ([200; 3], 401));
        site.apply(of_tenant(with_password("users")));
        assert_eq!(statuses(), [503; 3]);

        // A path that needs no password must not lead to the others.
        site.delete("RoutePolicy", "other/own");
        let acme = |rule: Value| {
            http_route(
                "other/shop",
                rule.and("matches", json!([{"path": {"value": "/.well-known/acme-challenge"}}])),
            )
        };
        let challenge = || at(80, &format!("{TENANT}.well-known/acme-challenge/admin")).status();
        site.apply(acme(to("web")));
        assert_eq!(challenge(), 200);
        site.apply(acme(with_filter(
            "URLRewrite",
            "urlRewrite",
            json!({"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}}),
        )));
        assert_eq!(challenge(), 401);
        site.apply(http_route("other/shop", to("web")));

        // Limits add up.
        let limit = |rate: u32| json!({"limitRPM": rate, "limitBurstMultiplier": 1});
        site.apply_all([
            route_policy("office", &["Gateway/edge"], limit(1)),
            of_tenant(limit(1000).and("limitAllowlist", json!(["0.0.0.0/0"]))),
        ]);
        assert_eq!([(); 3].map(|()| at(80, TENANT).status()), [200, 200, 503]);
    });
}

#[test]
fn a_gateway_that_insists_on_global_auth_or_https_keeps_it() {
    in_private_network(|| {
        let (pod, auth) = (Backend::named("web"), Backend::always(Reply::status(401)));
        let of_gateway = |spec| route_policy("edge", &["Gateway/edge"], spec);
        let mut site = shared_edge(&pod)
            .spec(json!({"allowSnippetAnnotations": true, "globalAuthURL": format!("http://{}/", auth.address)}))
            .start();
        let insists = json!({"enableGlobalAuth": true});
        let one_way_in = json!({"enableGlobalAuth": false, "satisfy": "any", "allowlistSourceRange": ["10.0.0.0/8"]});
        let attempts = [
            (&json!({}), json!({"enableGlobalAuth": false}), 200),
            (&insists, json!({"enableGlobalAuth": false}), 401),
            (
                &insists,
                json!({"satisfy": "any", "allowlistSourceRange": ["0.0.0.0/0"]}),
                401,
            ),
            (
                &insists,
                json!({"customHTTPErrors": [401], "defaultBackend": "web"}),
                401,
            ),
            (
                &insists,
                json!({"configurationSnippet": "satisfy any; allow all;"}),
                503,
            ),
            (&one_way_in, insists.clone(), 503),
            (
                &insists.clone().and("forceSSLRedirect", true),
                json!({"forceSSLRedirect": false}),
                308,
            ),
        ];
        for (above, own, expected) in attempts {
            site.apply_all([of_gateway(above.clone()), of_tenant(own.clone())]);
            assert_eq!(at(80, TENANT).status(), expected, "{own} under {above}");
        }
    });
}

#[test]
fn a_listener_set_stands_between_its_gateway_and_its_routes() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let allowed = json!({"namespaces": {"from": "All"}});
        let listeners = [with_certificate("HTTPS", 443, "own").and("hostname", "shop.example.com")];
        let allow = |ranges: &[&str]| json!({"allowlistSourceRange": ranges});
        let _site = shared_edge(&pod)
            .with(gateway("edge", [listener("HTTP", 80)]).and("spec.allowedListeners", allowed))
            .with(certificate("other/own", &["shop.example.com"]))
            .with(object(
                "ListenerSet",
                "other/set",
                json!({"parentRef": reference("app/edge"), "listeners": listeners}),
            ))
            .with(
                http_route("other/shop", to("web"))
                    .and("spec.parentRefs", json!([{"kind": "ListenerSet", "name": "set"}])),
            )
            .with(route_policy(
                "edge",
                &["Gateway/edge"],
                allow(&["127.0.0.2", "127.0.0.3"]),
            ))
            .with(route_policy(
                "other/set",
                &["ListenerSet/set"],
                allow(&["127.0.0.1", "127.0.0.2"]),
            ))
            .with(of_tenant(allow(&["0.0.0.0/0"])))
            .start();
        let over_http2 = |from| {
            let request = at(443, "https://shop.example.com/").from(from);
            Http2::connect(&request).send(&request).status()
        };
        assert_eq!(["127.0.0.1", "127.0.0.2", "127.0.0.3"].map(over_http2), [403, 200, 403]);
    });
}

#[test]
fn a_broken_policy_closes_what_it_targets_and_a_missing_one_its_rule() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let rules = json!([to("web"), rule("admin").and("filters", naming("guard")), rule("named")]);
        let mut site = edge(&pod).with(app(rules)).with(users("other/users")).start();
        let statuses = || ["/", "/admin", "/named"].map(|each| path(each).status());
        assert_eq!(statuses(), [200, 500, 200]);
        let guard = |spec| route_policy("guard", &["HTTPRoute/app/named"], spec);
        for spec in [
            json!({"allowlistSourceRange": ["10.0.0.0/33"]}),
            json!({"allowlistSourceRange": []}),
            json!({"allowlistSourceRange": null}),
            json!({"allowListSourceRanges": ["10.0.0.0/8"]}),
            json!({"authType": "basic"}),
            json!({"authURL": "nonsense"}),
            json!({"configurationSnippet": "return 200;"}),
            with_password("missing"),
            with_password("other/users"),
        ] {
            site.apply(guard(spec.clone()));
            assert_eq!(statuses(), [200, 503, 503], "{spec}");
        }
        let from = json!([{"group": "tidegate.dev", "kind": "RoutePolicy", "namespace": "app"}]);
        site.apply(grant("other/grant", "", "Secret").and("spec.from", from));
        assert_eq!(statuses(), [200, 401, 401]);
        assert_eq!(path("/admin").header("Authorization", PASSWORD).status(), 200);
        for spec in [
            json!({"annotationsRiskLevel": "Low"}),
            json!({"annotationValueWordBlocklist": ["users"]}),
        ] {
            site.configure(spec);
            assert_eq!(statuses(), [200, 503, 503]);
        }
        site.delete("RoutePolicy", "guard");
        assert_eq!(statuses(), [200, 500, 200]);
        site.apply_all((0..129).map(|index| route_policy(&format!("p{index}"), &["HTTPRoute/app"], json!({}))));
        assert_eq!(statuses(), [503; 3]);
    });
}

#[test]
fn a_policy_rewrites_signs_in_and_has_error_pages() {
    in_private_network(|| {
        let pod =
            Backend::replying(|request| Reply::status(if request.header("x-fail").is_some() { 404 } else { 200 }));
        let errors = Backend::always(Reply::status(404).body("sorry"));
        let auth = Backend::replying(|request| match request.header("x-original-url") {
            Some(url) if url.contains("/api/") => Reply::ok("").header("X-User", "ann"),
            _ => Reply::status(403),
        });
        let api = to("web").and(
            "matches",
            json!([{"path": {"type": "RegularExpression", "value": "/api/(.*)"}}]),
        );
        let spec = json!({
            "rewriteTarget": "/v2/$1", "customHTTPErrors": [404], "defaultBackend": "errors",
            "authURL": format!("http://{}/", auth.address), "authResponseHeaders": ["X-User", "X-Group"], "authCacheKey": "$remote_addr",
        });
        let _site = edge(&pod)
            .service("errors", &[&errors])
            .with(app(json!([api, rule("admin")])))
            .with(route_policy("api", &["HTTPRoute/app"], spec))
            .start();
        assert_eq!(path("/api/cart?id=7").header("X-User", "bob").status(), 200);
        assert_eq!(
            (pod.last().target(), pod.last().header("x-user")),
            ("/v2/cart?id=7", Some("ann"))
        );
        assert_eq!(path("/api/x").header("X-Fail", "1").send().text(), "sorry");
        assert_eq!(
            (auth.requests(), path("/admin").status()),
            (1, 403),
            "an answer is cached for its own rule"
        );
    });
}

#[test]
fn affinity_and_hashing_reach_no_other_rule_of_the_same_service() {
    in_private_network(|| {
        let pods = ["a", "b", "c"].map(Backend::named);
        let _site = edge(&pods[0])
            .service("web", &pods.each_ref())
            .with(app(json!([to("web"), rule("sticky"), rule("hashed")])))
            .with(route_policy(
                "sticky",
                &["HTTPRoute/app/sticky"],
                json!({"affinity": "cookie", "sessionCookieMaxAge": 60}),
            ))
            .with(route_policy(
                "hashed",
                &["HTTPRoute/app/hashed"],
                json!({"upstreamHashBy": "$request_uri"}),
            ))
            .start();
        let first = path("/sticky").send();
        let (cookie, attributes) = first.header("set-cookie").unwrap().split_once("; ").unwrap();
        assert_eq!(attributes, "Max-Age=60; Path=/sticky; HttpOnly");
        let takers =
            |name| BTreeSet::from_iter((0..30).map(|_| path(name).header("Cookie", cookie).send().text())).len();
        assert_eq!(["/sticky", "/hashed", "/"].map(takers), [1, 1, 3]);
    });
}

#[test]
fn a_stream_is_held_to_the_address_lists_and_closed_by_any_other_guard() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let mut site = edge(&pod)
            .with(gateway("edge", [listener("HTTP", 80), listener("TCP", 81)]))
            .with(route("TCPRoute", "raw", &[], json!([to("web")])))
            .with(users("users"))
            .with(route_policy(
                "guard",
                &["Gateway/edge"],
                json!({"allowlistSourceRange": ["127.0.0.2"]}),
            ))
            .start();
        let served = || ["127.0.0.1", "127.0.0.2"].map(|from| at(81, APP).from(from).try_send().is_ok());
        assert_eq!(served(), [false, true]);
        site.apply(route_policy("guard", &["Gateway/edge"], with_password("users")));
        assert_eq!(served(), [false, false]);
        site.apply(route_policy("guard", &["Gateway/edge/http-80"], with_password("users")));
        assert_eq!((served(), at(80, APP).status()), ([true, true], 401));
    });
}

#[test]
fn check_names_the_field_and_explain_the_policy_of_each_value() {
    let sound = vec![
        gateway("edge", [listener("HTTP", 80)]),
        http_route("app", to("web").and("filters", naming("own"))),
        route_policy(
            "office",
            &["Gateway/edge"],
            json!({"proxyReadTimeout": 5, "denylistSourceRange": ["10.0.0.0/8"]}),
        ),
        route_policy(
            "own",
            &[],
            json!({"proxyReadTimeout": 7, "denylistSourceRange": ["10.1.0.0/16"]}),
        ),
    ];
    let explained = run(&["explain", APP, "all.yaml"], &files(&sound));
    explained.says(&["proxyReadTimeout", " 7 ", "RoutePolicy app/own, all.yaml:"]);
    explained.says(&["denylistSourceRange", "10.0.0.0/8", "RoutePolicy app/office"]);
    explained.says(&["denylistSourceRange", "10.1.0.0/16", "RoutePolicy app/own"]);

    let unseen = [
        sound.clone(),
        vec![route_policy("door", &["HTTPRoute/app"], with_password("users"))],
    ]
    .concat();
    let ran = run(&["check", "all.yaml"], &files(&unseen));
    assert_eq!(ran.code, 0, "a Secret need not be in the input: {}", ran.stdout);

    let astray = vec![route_policy("door", &["HTTPRoute/ap"], json!({"limitRPS": 5}))];
    let code = |objects: &[Value]| run(&["check", "all.yaml"], &files(objects)).code;
    assert_eq!([code(&astray), code(&[sound.clone(), astray.clone()].concat())], [0, 1]);

    let faulty = [
        sound,
        vec![route_policy("typo", &["HTTPRoute/app"], json!({"limitRps": 5}))],
    ]
    .concat();
    let ran = run(&["check", "all.yaml"], &files(&faulty));
    assert_eq!(ran.code, 1);
    ran.says(&["did you mean limitRPS?"]);
    ran.says(&["RoutePolicy app/typo is not valid"]);
}
