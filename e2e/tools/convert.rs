//! What `convert` prints, and what it leaves on its Ingresses.

use serde_json::json;

use super::*;
use crate::support::gateways::{And, http_route, to};

pub fn convert(flags: &[&str], objects: impl IntoIterator<Item = Value>) -> (Ran, Vec<Value>) {
    let ran = run(
        &[&["convert", "in.yaml"], flags].concat(),
        &[("in.yaml", yaml(objects))],
    );
    let printed = serde_saphyr::from_multiple(&ran.stdout).unwrap();
    (ran, printed)
}

fn names(printed: &[Value]) -> Vec<String> {
    let name = |each: &Value| {
        format!(
            "{} {}",
            each["kind"].as_str().unwrap(),
            each["metadata"]["name"].as_str().unwrap()
        )
    };
    printed.iter().map(name).collect()
}

#[track_caller]
fn spec<'a>(printed: &'a [Value], name: &str) -> &'a Value {
    &printed[names(printed).iter().position(|each| each == name).expect(name)]["spec"]
}

fn with_snippets() -> Value {
    objects::proxy_config(
        "default",
        json!({"allowSnippetAnnotations": true, "annotationsRiskLevel": "Critical"}),
    )
}

#[test]
fn it_uses_standard_fields_where_it_can_and_names_each_guard_in_a_filter() {
    let plain = Ingress::new("app")
        .annotation("upstream-vhost", "inner.test")
        .annotation("rewrite-target", "/home");
    let guarded = Ingress::new("other/admin")
        .tls("admin-tls")
        .annotation("whitelist-source-range", "10.0.0.0/8");
    let guarded = guarded
        .annotation("auth-type", "basic")
        .annotation("auth-secret", "users");
    let input = [
        plain.into(),
        guarded.annotation("cert-manager.io/issuer", "acme").into(),
    ];
    let (ran, printed) = convert(&[], input.clone());
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(
        names(&printed),
        [
            "ProxyConfig tidegate-nginx",
            "GatewayClass tidegate-nginx",
            "Gateway nginx",
            "ListenerSet admin.example.com",
            "RoutePolicy admin",
            "HTTPRoute admin",
            "HTTPRoute app"
        ]
    );
    let rewrite = json!({"hostname": "inner.test", "path": {"type": "ReplaceFullPath", "replaceFullPath": "/home"}});
    assert_eq!(
        spec(&printed, "HTTPRoute app")["rules"][0]["filters"],
        json!([{"type": "URLRewrite", "urlRewrite": rewrite}])
    );
    assert_eq!(
        spec(&printed, "HTTPRoute admin")["rules"][0]["filters"],
        gateways::naming("admin")
    );
    assert_eq!(
        *spec(&printed, "RoutePolicy admin"),
        json!({"allowlistSourceRange": ["10.0.0.0/8"], "authSecret": "users", "authType": "basic"})
    );
    ran.says(&["kubectl -n other delete ingress admin"]);
    ran.says(&["other/admin", "not carried over", "cert-manager.io/issuer"]);

    assert_eq!(convert(&[], input.iter().rev().cloned()).0.stdout, ran.stdout);
    let (_, of_one_host) = convert(&["--host", "App.example.com"], input.clone());
    assert_eq!(of_one_host, [&printed[..3], &printed[6..]].concat());
    assert_eq!(
        convert(&[], input.into_iter().chain(printed)).0.stdout,
        ran.stdout,
        "a second run must change nothing"
    );
}

#[test]
fn objects_that_the_input_lacks_do_not_keep_a_host_back() {
    let annotated = |name: &str, annotations: &[(&str, &str)]| {
        Value::from(annotations.iter().fold(Ingress::new(name), |ingress, (key, value)| {
            ingress.annotation(key, value)
        }))
    };
    let input = [
        annotated(
            "digest",
            &[
                ("auth-type", "digest"),
                ("auth-secret", "digests"),
                ("auth-realm", "staff"),
            ],
        ),
        annotated(
            "map",
            &[
                ("auth-type", "basic"),
                ("auth-secret", "map"),
                ("auth-secret-type", "auth-map"),
            ],
        ),
        annotated("clients", &[("auth-tls-secret", "app/clients")]),
        annotated(
            "secure",
            &[
                ("backend-protocol", "GRPCS"),
                ("proxy-ssl-secret", "app/trust"),
                ("proxy-ssl-verify", "on"),
            ],
        ),
        annotated(
            "php",
            &[
                ("backend-protocol", "FCGI"),
                ("fastcgi-params-configmap", "php"),
                ("fastcgi-index", "index.php"),
            ],
        ),
        annotated(
            "headers",
            &[
                ("custom-headers", "app/headers"),
                ("default-backend", "errors"),
                ("custom-http-errors", "503"),
            ],
        ),
        annotated(
            "firewall",
            &[
                ("enable-modsecurity", "true"),
                ("modsecurity-snippet", "SecRuleEngine On"),
            ],
        ),
        with_snippets(),
    ];
    let (ran, printed) = convert(&["--waf"], input);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(
        spec(&printed, "RoutePolicy firewall")["modsecuritySnippet"],
        "SecRuleEngine On"
    );
}

#[test]
fn a_host_that_would_answer_otherwise_stays_whole_with_the_reason() {
    let on_app = |name: &str| {
        Ingress::new(name)
            .host("app.example.com")
            .paths(&[(&format!("/{name}"), "Prefix", "web")])
    };
    let with_port = objects::object(
        "v1",
        "Service",
        "named",
        json!({"spec": {"ports": [{"name": "http", "port": 80}]}}),
    );
    let cases: [(Vec<Value>, &[&str]); 9] = [
        (
            vec![on_app("a").into(), on_app("b").annotation("auth-url", "").into()],
            &["Ingress app/b is closed", "auth-url"],
        ),
        (
            vec![
                on_app("a").annotation("app-root", "/a").into(),
                on_app("b").annotation("app-root", "/b").into(),
            ],
            &["disagree on app-root"],
        ),
        (
            vec![
                on_app("a").annotation("upstream-hash-by", "$uri").created(1).into(),
                on_app("b").created(2).into(),
            ],
            &["GET http://app.example.com/", "the balancing of Service app/web"],
        ),
        (
            vec![
                Ingress::new("app")
                    .to("named:http")
                    .annotation("configuration-snippet", "proxy_set_header X-Port $service_port;")
                    .into(),
                with_port,
            ],
            &["the header x-port for the backend would be 80 and not http"],
        ),
        (
            vec![Ingress::new("app").to("web:http").into()],
            &["number of port \"http\"", "Service app/web was not seen"],
        ),
        (
            vec![
                Ingress::new("app")
                    .tls("tls")
                    .annotation("server-alias", "b.test")
                    .into(),
            ],
            &["Secret app/tls was not seen", "b.test"],
        ),
        (
            vec![Ingress::new("app").annotation("server-alias", "*.b.test").into()],
            &["server-alias", "wildcard"],
        ),
        (
            vec![
                Ingress::new("app").into(),
                http_route("app", to("web")).and("spec.hostnames", json!(["x.test"])),
            ],
            &["HTTPRoute app/app exists"],
        ),
        (
            vec![
                Ingress::new("app").annotation("affinity", "cookie").into(),
                Ingress::new("second")
                    .paths(&[("/", "Prefix", "web"), ("/a//b", "Prefix", "web")])
                    .into(),
            ],
            &["host second.example.com stays", "Service app/web"],
        ),
    ];
    for (input, words) in cases {
        let neighbour = Ingress::new("fine").to("fine").into();
        let (ran, printed) = convert(&[], input.into_iter().chain([neighbour, with_snippets()]));
        assert_eq!(ran.code, 1, "{words:?}: {}", ran.stderr);
        ran.says(&["Not converted: host app.example.com"]);
        ran.says(words);
        assert_eq!(names(&printed)[3..], ["HTTPRoute fine"]);
    }
}

#[test]
fn a_wildcard_stays_while_a_host_that_stays_has_its_certificate() {
    let input = [
        Ingress::new("wild").host("*.example.com").tls("wild").into(),
        Ingress::new("app").into(),
    ];
    let (ran, printed) = convert(&["--host", "*.example.com"], input.clone());
    ran.says(&["host app.example.com stays", "its certificate"]);
    assert_eq!((ran.code, printed.len()), (1, 0));
    let (ran, printed) = convert(&[], input);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(
        spec(&printed, "ListenerSet app.example.com")["listeners"][1]["tls"]["certificateRefs"],
        json!([{"name": "wild"}])
    );
}

#[test]
fn an_ingress_with_a_host_that_stays_is_not_to_be_deleted() {
    let mut both = Value::from(Ingress::new("app"));
    let second = both["spec"]["rules"][0].clone().and("host", "b.example.com");
    both["spec"]["rules"].as_array_mut().unwrap().push(second);
    let (ran, printed) = convert(&["--host", "b.example.com"], [both.clone()]);
    ran.says(&["keep Ingress app/app", "remove its rules for b.example.com"]);
    assert!(!ran.stderr.contains("delete"), "{}", ran.stderr);
    assert_eq!(names(&printed)[3..], ["HTTPRoute app.b.example.com"]);

    let (ran, _) = convert(&["--host", "c.example.com"], [both]);
    ran.says(&["error", "c.example.com"]);
    assert_eq!(ran.code, 2);
}

#[test]
fn the_crds_accept_many_paths_odd_paths_and_grants() {
    let many = Vec::from_iter((0..40).map(|index| format!("/p{index}")));
    let mut paths = Vec::from_iter(many.iter().map(|path| (&**path, "Prefix", "web")));
    paths.extend(["/a b", "/é", "/100%", "/x[1]", "/*"].map(|path| (path, "ImplementationSpecific", "web")));
    let canary = Ingress::new("other/canary")
        .host("app.example.com")
        .paths(&paths[..1])
        .annotation("canary", "true");
    let guarded = Ingress::new("app")
        .paths(&paths)
        .annotation("proxy-buffering", "on")
        .annotation("auth-type", "basic");
    let input = [
        guarded.annotation("auth-secret", "other/users").into(),
        canary
            .annotation("canary-by-cookie", "beta")
            .annotation("canary-weight", "5")
            .into(),
        objects::proxy_config(
            "default",
            json!({"allowCrossNamespaceResources": true, "hostOwners": objects::every_host_shared()}),
        ),
    ];
    let (ran, printed) = convert(&["--gateway-namespace", "app"], input);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(
        printed.iter().filter(|each| each["kind"] == "ReferenceGrant").count(),
        2
    );
    in_private_network(|| {
        let cluster = Cluster::start();
        cluster.install_gateway_crds("gateway-api");
        cluster.apply(objects::namespace("other", json!({})));
        let applied = cluster.try_kubectl(&["apply", "--validate=strict", "-f", "-"], &ran.stdout);
        assert!(applied.status.success(), "{}", String::from_utf8_lossy(&applied.stderr));
    });
}

#[test]
fn a_later_run_takes_nothing_from_a_host_and_leaves_no_route_to_win_over_its_own() {
    let guarded = Ingress::new("app").annotation("whitelist-source-range", "10.0.0.0/8");
    let (_, earlier) = convert(&[], [guarded.clone().into()]);
    let beside_earlier = |ingress: Value| convert(&[], earlier.iter().cloned().chain([ingress]));

    let (ran, printed) = beside_earlier(
        Ingress::new("app")
            .host("b.test")
            .annotation("proxy-buffering", "on")
            .into(),
    );
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(names(&printed)[3..], ["RoutePolicy app.b.test", "HTTPRoute app.b.test"]);

    let mut wider = Value::from(guarded);
    let second = wider["spec"]["rules"][0].clone().and("host", "b.test");
    wider["spec"]["rules"].as_array_mut().unwrap().push(second);
    let (ran, _) = beside_earlier(wider);
    ran.says(&["earlier conversion", "kubectl -n app delete httproute app"]);
    assert_eq!(ran.code, 1);
}

#[test]
fn a_default_backend_converts_and_a_stranger_keeps_no_host_back() {
    let backend = json!({"service": {"name": "rest", "port": {"number": 80}}});
    let input = [
        Value::from(Ingress::new("rest")).and("spec", json!({"ingressClassName": "nginx", "defaultBackend": backend})),
        Ingress::new("app").created(1).into(),
        Ingress::new("younger").host("app.example.com").created(2).into(),
        Ingress::new("other/stranger").host("app.example.com").created(3).into(),
    ];
    let (ran, _) = convert(&[], input.clone());
    ran.says(&["Ingress other/stranger names it too", "hostOwners"]);
    let granted = json!({"hostOwners": [{"hosts": ["app.example.com"], "namespaces": ["app"]}]});
    let (ran, printed) = convert(
        &[],
        input.into_iter().chain([objects::proxy_config("default", granted)]),
    );
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(
        names(&printed)[3..],
        ["RoutePolicy rest", "HTTPRoute rest", "HTTPRoute app"]
    );
    ran.says(&["kubectl -n app wait httproute rest app"]);
    ran.says(&["Ingress app/younger belongs to the older app/app"]);
}

#[test]
fn it_names_the_place_of_a_fault_that_leaves_it_no_ingress() {
    let files = [
        ("config.yaml", yaml([with_snippets()])),
        (
            "in.yaml",
            "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata:\n\tname: app\n".into(),
        ),
    ];
    let ran = run(&["convert", "config.yaml", "in.yaml"], &files);
    assert_eq!(ran.code, 2);
    assert!(ran.stderr.contains("in.yaml:4"), "{}", ran.stderr);
}
