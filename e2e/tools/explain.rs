//! `tidegate explain`. The replay of the recorded cases compares it with the live proxy.

use serde_json::{Value, json};

use super::{Ran, run, yaml};
use crate::support::*;

fn explain(arguments: &[&str], objects: impl IntoIterator<Item = Value>) -> Ran {
    run(
        &[&["explain"], arguments, &["all.yaml"]].concat(),
        &[("all.yaml", yaml(objects))],
    )
}

#[test]
fn it_names_the_winner_and_the_upstream_request() {
    let on_host = |name, path| {
        Ingress::new(name)
            .host("*.example.com")
            .paths(&[(path, "Prefix", name)])
    };
    let objects = [
        on_host("root", "/"),
        on_host("api", "/api").created(1),
        on_host("late", "/api").created(2),
    ];
    let ran = explain(
        &["shop.example.com/x/../api/a%20b?q=1", "-XPUT", "-H", "X-Mine: 1"],
        objects.map(Value::from),
    );
    ran.says(&["host", "*.example.com, since no Ingress serves shop.example.com"]);
    ran.says(&["routed as /api/a b"]);
    ran.says(&["Ingress app/api, Prefix path /api (all.yaml:", "longest prefix"]);
    ran.says(&["app/late", "not the older"]);
    ran.says(&["Service app/api:80", "not in the input"]);
    for line in [
        "PUT /x/../api/a%20b?q=1",
        "x-mine: 1",
        "x-forwarded-for: 203.0.113.10",
        "host: shop.example.com",
    ] {
        ran.says(&[line]);
    }
}

#[test]
fn it_tests_the_guards_and_sends_nothing() {
    let pod = Backend::named("web");
    let ingress = Ingress::new("app").annotation("allowlist-source-range", "10.0.0.0/8");
    let objects = || {
        objects::service("web", &[&pod])
            .into_iter()
            .chain([ingress.clone().into()])
    };
    let refused = explain(&[APP], objects());
    refused.says(&["guard", "allowlist-source-range is 10.0.0.0/8"]);
    refused.says(&["answer", "403"]);
    let admitted = explain(&[APP, "--from=10.1.2.3", "--output=json"], objects()).parsed();
    assert_eq!(admitted["upstream"]["endpoints"], json!([pod.address]));
    assert_eq!(pod.requests(), 0);
}

#[test]
fn plain_http_does_not_pass_a_required_client_certificate() {
    const CHALLENGE: &str = "/.well-known/acme-challenge";
    let ingress = Ingress::new("app").paths(&[("/", "Prefix", "web"), (CHALLENGE, "Prefix", "solver")]);
    let ca = objects::secret("ca", &[("ca.crt", &pki::authority_pem("ca"))]);
    let objects = [ingress.annotation("auth-tls-secret", "app/ca").into(), ca];
    let refused = explain(&[APP], objects.clone());
    refused.says(&["guard", "requires a client certificate"]);
    refused.says(&["answer", "403"]);
    explain(&[&format!("app.example.com{CHALLENGE}/token")], objects).says(&["Service app/solver:80"]);
}

#[test]
fn a_closed_route_says_why() {
    let ran = explain(
        &[APP],
        [Ingress::new("app")
            .annotation("allowlist-source-range", "office")
            .into()],
    );
    ran.says(&["answer", "503"]);
    ran.says(&["closes", "allowlist-source-range", "office"]);
}

#[test]
fn each_setting_says_where_it_comes_from() {
    let mut class = objects::ingress_class("nginx", "k8s.io/ingress-nginx");
    class["spec"]["parameters"] = json!({"apiGroup": "tidegate.dev", "kind": "ProxyConfig", "name": "team"});
    let objects = [
        class,
        objects::proxy_config(
            "default",
            json!({"proxyReadTimeout": 1, "proxySendTimeout": 1, "proxyBodySize": "1k"}),
        ),
        objects::proxy_config("team", json!({"proxyReadTimeout": 2, "proxySendTimeout": 2})),
        Ingress::new("app")
            .annotation("proxy-read-timeout", "3")
            .annotation("proxy-send-timeout", "soon")
            .into(),
    ];
    let explained = explain(&[APP, "-ojson", "--default-backend-service=app/errors"], objects).parsed();
    for (name, value, source) in [
        ("proxy-read-timeout", "3", "annotation"),
        ("proxySendTimeout", "2", "class"),
        ("proxyBodySize", "1k", "config"),
        ("defaultBackendService", "app/errors", "flag"),
        ("proxyConnectTimeout", "60", "default"),
    ] {
        let setting = explained["settings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|each| each["name"] == name)
            .unwrap();
        assert_eq!([&setting["value"], &setting["source"]], [value, source], "{name}");
    }
}

#[test]
fn a_body_size_in_bytes_is_shown_as_the_limit_that_holds() {
    let ingress = Ingress::new("app").annotation("proxy-body-size", "10b");
    let explained = explain(&[APP, "-ojson"], [ingress.into()]).parsed();
    let settings = explained["settings"].as_array().unwrap();
    let size = settings.iter().find(|each| each["name"] == "proxy-body-size").unwrap();
    assert_eq!(size["value"], "1m");
}

#[test]
fn a_snippets_location_is_named() {
    let ingress = Ingress::new("app").annotation("server-snippet", "location /own { return 204; }");
    let config = objects::proxy_config(
        "default",
        json!({"allowSnippetAnnotations": true, "annotationsRiskLevel": "Critical"}),
    );
    let ran = explain(&["http://app.example.com/own/x"], [config, ingress.into()]);
    ran.says(&["a location of a server snippet", "/own is the longest prefix"]);
}

#[test]
fn faulty_framing_gets_the_proxys_answer() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    for header in [
        "Transfer-Encoding: gzip",
        "Transfer-Encoding: gzip, chunked",
        "Content-Length: abc",
        "Content-Length: +1",
    ] {
        let mut wire = site.request(APP).connect().unwrap();
        wire.send(format!("POST / HTTP/1.1\r\nHost: app.example.com\r\n{header}\r\n\r\n"))
            .unwrap();
        let explained = explain(&[APP, "-ojson", "-XPOST", "-H", header], [Ingress::new("app").into()]).parsed();
        assert_eq!(
            explained["answer"]["status"],
            wire.read_head().unwrap().status(),
            "{header}"
        );
    }
}

#[test]
fn a_request_that_cannot_be_made_is_an_error() {
    for arguments in [
        &["ftp://example.com/"][..],
        &["http://example.com/a b"],
        &[APP, "-H", "no colon"],
        &[APP, "--from=me"],
    ] {
        assert_eq!(
            explain(arguments, [Ingress::new("app").into()]).code,
            2,
            "{arguments:?}"
        );
    }
}

#[test]
fn it_shows_the_regex_and_the_rewrite() {
    let ingress = Ingress::new("app").paths(&[("/api(/|$)(.*)", "ImplementationSpecific", "web")]);
    let ran = explain(
        &["app.example.com/API/users?page=2"],
        [ingress.annotation("rewrite-target", "/v2/$2").into()],
    );
    ran.says(&["route", "first regex"]);
    ran.says(&["rewrite", "becomes /v2/users?page=2"]);
    ran.says(&["GET /v2/users?page=2 HTTP/1.1"]);
}

#[test]
fn what_only_a_real_request_could_tell_is_a_condition() {
    let main = Ingress::new("app")
        .annotation("auth-url", "https://sso.example.com/check?host=$host")
        .annotation("limit-rps", "5");
    let canary = Ingress::new("next")
        .host("app.example.com")
        .to("next")
        .annotation("canary", "true");
    let canary = canary
        .annotation("canary-weight", "99")
        .annotation("canary-by-header", "X-Next");
    let objects = || [main.clone().into(), canary.clone().into()];
    let by_chance = explain(&[APP], objects());
    for words in [
        "99 of 100",
        "https://sso.example.com/check?host=app.example.com",
        "limits",
    ] {
        by_chance.says(&["provided", words]);
    }
    by_chance.says(&["upstream", "Service app/web:80"]);
    let by_header = explain(&[APP, "-H", "X-Next: always"], objects());
    by_header.says(&["upstream", "Service app/next:80"]);
    assert!(!by_header.stdout.contains("chance"));
}

#[test]
fn it_shows_each_rewrite_and_each_route_on_the_way() {
    let snippet = "rewrite ^/old/(.*) /new/$1; rewrite ^/new/(.*) /api/$1 last;";
    let objects = [
        objects::proxy_config("default", json!({"allowSnippetAnnotations": true})),
        Ingress::new("app").annotation("configuration-snippet", snippet).into(),
        Ingress::new("api")
            .host("app.example.com")
            .paths(&[("/api", "Prefix", "api")])
            .into(),
    ];
    let ran = explain(&["app.example.com/old/x"], objects);
    ran.says(&["rewrite", "/old/x becomes /new/x"]);
    ran.says(&["rewrite", "/new/x becomes /api/x"]);
    ran.says(&["route", "/api/ is the longest prefix"]);
}

#[test]
fn a_location_without_a_backend_refuses_a_put_as_the_proxy_does() {
    let objects = [
        objects::proxy_config("default", json!({"allowSnippetAnnotations": true})),
        Ingress::new("app")
            .annotation("server-snippet", "location /empty { }")
            .into(),
    ];
    for (method, status) in [("-XGET", 404), ("-XPUT", 405)] {
        let answer = &explain(&["app.example.com/empty", method, "-ojson"], objects.clone()).parsed()["answer"];
        assert_eq!(
            [&answer["status"], &answer["reason"]],
            [&json!(status), &json!("NoProxyPass")]
        );
    }
}

#[test]
fn a_header_that_only_the_auth_server_may_send_is_not_shown_as_the_clients() {
    let ingress = Ingress::new("app").annotation("auth-url", "https://sso.example.com/");
    let objects = [
        objects::proxy_config("default", json!({"enableUnderscoresInHeaders": true})),
        ingress.annotation("auth-response-headers", "X-User").into(),
    ];
    let ran = explain(&[APP, "-H", "X_User: root", "-H", "X-User: root"], objects);
    ran.says(&["x-user: <from the auth server>"]);
    assert!(!ran.stdout.contains("root\n"), "{}", ran.stdout);
}

#[test]
fn a_basic_password_is_checked() {
    let ingress = Ingress::new("app")
        .annotation("auth-type", "basic")
        .annotation("auth-secret", "users");
    let objects = [
        ingress.into(),
        objects::secret("users", &[("auth", "ann:{PLAIN}secret")]),
    ];
    let with = |credentials: &str| {
        explain(
            &[APP, "-ojson", "-H", &format!("Authorization: Basic {credentials}")],
            objects.clone(),
        )
        .parsed()
    };
    // ann:secret, and ann:guess
    assert_eq!(with("YW5uOnNlY3JldA==")["upstream"]["backend"], "app/web:80");
    assert_eq!(with("YW5uOmd1ZXNz")["answer"]["reason"], "PasswordWrong");
}

#[test]
fn the_outcome_comes_first_and_defaults_only_on_request() {
    let app = || [Ingress::new("app").annotation("force-ssl-redirect", "true").into()];
    let (short, long) = (
        explain(&[APP], app()).stdout,
        explain(&[APP, "--defaults"], app()).stdout,
    );
    assert!(
        short.starts_with("answer      308") && short.lines().count() < 20,
        "{short}"
    );
    assert!(
        short.contains("force-ssl-redirect")
            && !short.contains("proxyConnectTimeout")
            && long.contains("proxyConnectTimeout")
    );
    assert!(
        explain(&[SECURE_APP], app())
            .stdout
            .starts_with("upstream    Service app/web:80")
    );
}

#[test]
fn a_missing_service_and_a_mistyped_class_are_named() {
    let with_service = |ingress: Ingress| objects::service("web", &[]).into_iter().chain([ingress.into()]);
    explain(&[APP], with_service(Ingress::new("app").to("wbe")))
        .says(&["Service app/wbe is not in the input", "did you mean web?"]);
    explain(&[APP], with_service(Ingress::new("app").class("ngnix"))).says(&[
        "Ingress app/app has this host",
        "ngnix",
        "did you mean nginx?",
    ]);
}
