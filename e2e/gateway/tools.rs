//! What `check`, `explain`, the tables and the dump say of Gateways.

use super::*;
use crate::tools::run;

pub fn files(objects: &[Value]) -> [(&'static str, String); 1] {
    [(
        "all.yaml",
        objects.iter().map(|each| format!("---\n{each}\n")).collect(),
    )]
}

fn shop() -> Vec<Value> {
    let split = json!({"backendRefs": [{"name": "web", "port": 80, "weight": 9}, {"name": "beta", "port": 80}]});
    vec![
        gateway(
            "edge",
            [
                listener("HTTP", 80),
                with_certificate("HTTPS", 443, "edge"),
                listener("TCP", 5432),
            ],
        ),
        http_route("app", split),
        route("TCPRoute", "db", &[], json!([to("db")])),
        http_route("stray", to("web")).and("spec.parentRefs", json!([reference("egde")])),
    ]
}

#[test]
fn check_gives_each_object_a_verdict_and_fails_only_for_a_fault() {
    let sound = run(&["check", "all.yaml"], &files(&shop()));
    assert_eq!(sound.code, 0, "{}{}", sound.stdout, sound.stderr);
    sound.says(&["Gateway API: 0 refused, 0 closed, 0 warned, 3 served, 1 ignored"]);
    sound.says(&["Gateway app/egde is not in the input"]);

    let faulty = [
        shop(),
        vec![
            http_route("far", to("other/web")),
            http_route("typo", to("web").and("timeout", "1s")),
        ],
    ]
    .concat();
    let ran = run(&["check", "-ojson", "all.yaml"], &files(&faulty));
    let summary = |each: &Value| {
        json!([
            each["kind"],
            each["name"],
            each["verdict"],
            each["findings"][0]["subject"]
        ])
    };
    let all = Vec::from_iter(ran.parsed()["gatewayAPI"].as_array().unwrap().iter().map(summary));
    assert_eq!(ran.code, 1);
    assert_eq!(
        all[..2],
        [
            json!(["HTTPRoute", "far", "closed", "spec.rules[0].backendRefs[0]"]),
            json!(["HTTPRoute", "typo", "warned", "spec.rules[0].timeout"])
        ]
    );

    let malformed = run(
        &["check", "all.yaml"],
        &files(&[gateway("edge", [listener("HTTP", 80).and("port", "http")])]),
    );
    assert_eq!(malformed.code, 1);
    malformed.says(&["Gateway edge", "spec.listeners[0].port"]);
}

#[test]
fn check_says_how_namespaces_can_share_a_host_on_the_shared_address() {
    let shared = objects::proxy_config("default", json!({"gatewayAddress": "Shared"}));
    let objects = [
        shared,
        gateway("edge", [listener("HTTP", 80)]),
        http_route("app", to("web")),
        http_route("other/app", to("web")),
    ];
    let report = run(&["check", "-ojson", "all.yaml"], &files(&objects)).parsed();
    assert_eq!(
        report["hostOwners"],
        json!([{"hosts": ["app.example.com"], "namespaces": ["app", "other"]}])
    );
}

#[test]
fn explain_finds_the_gateway_or_takes_the_one_that_is_named() {
    let second = [
        gateway("inner", [listener("HTTP", 80)]),
        route("HTTPRoute", "all", &[], json!([to("admin")])).and("spec.parentRefs", json!([reference("inner")])),
    ];
    let files = files(&[shop(), second.into()].concat());
    let explain = |arguments: &[&str]| run(&[&["explain"], arguments, &["all.yaml"]].concat(), &files);
    let ran = explain(&[APP, "--defaults"]);
    ran.says(&["upstream", "Service app/web:80"]);
    ran.says(&["9 to Service app/web:80, 1 to Service app/beta:80"]);
    ran.says(&["listener http-80 of Gateway app/edge"]);
    ran.says(&["--gateway app/inner"]);
    ran.says(&["proxyBodySize", " 0 ", "default"]);
    let named = explain(&[APP, "--gateway=inner", "-ojson"]).parsed();
    assert_eq!(
        [&named["gateway"], &named["ingress"]],
        ["app/inner", "app/httproute/all"]
    );
    explain(&["tcp://example.com:5432"]).says(&["upstream", "Service app/db:80"]);
    explain(&["http://stray.example.com/"]).says(&["HTTPRoute app/stray has this host, but Gateway app/egde"]);
    explain(&["https://app.example.com/"]).says(&["Gateway app/edge has a listener", "Secret is not in the input"]);
    explain(&[APP, "--gateway=missing"]).says(&["no Gateway missing"]);
}

#[test]
fn the_tables_and_the_dump_have_the_routes_and_no_value_of_a_header() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let secretive = with_filter(
            "RequestHeaderModifier",
            "requestHeaderModifier",
            json!({"set": [{"name": "X-Token", "value": "sesame"}]}),
        );
        let secretive = secretive.and(
            "matches",
            json!([{"path": {"value": "/cart"}, "headers": [{"name": "X-Key", "value": "sesame"}]}]),
        );
        let site = edge(&pod)
            .with(http_route("app", secretive))
            .with(http_route("far", to("other/web")))
            .start();
        let table = |name| {
            let text = stdout_of(tidegate().args([name, "-n=app", &format!("--admin={}", site.admin)]));
            Vec::from_iter(
                text.lines()
                    .map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
            )
        };
        assert_eq!(
            table("routes"),
            [
                "NAMESPACE OBJECT GATEWAY HOST PATH VERDICT BACKEND PODS REPLICAS",
                "app httproute/app app/edge app.example.com /cart served app/web:80/Gateway 1 1/1",
                "app httproute/far app/edge far.example.com / closed - - 1/1",
            ]
        );
        assert!(table("certificates")[1].starts_with("app edge _ "));
        let [dump, state] = ["/dump?host=app.example.com", "/live/state"].map(|path| site.admin(path).send().text());
        assert!(
            dump.contains("prefix /cart, header x-key") && !dump.contains("far"),
            "{dump}"
        );
        assert!(!dump.contains("sesame") && !state.contains("sesame"));
    });
}
