//! `tidegate compare`, between a real nginx and tidegate, and between two of tidegate.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{Ran, run, yaml};
use crate::support::*;

fn address(site: &Site) -> String {
    format!("http://{},https://{}", site.http, site.https)
}

fn compare(old: &str, new: &str, ingresses: &[Ingress], more: &[&str], log: &str) -> Ran {
    let files = [
        ("all.yaml", yaml(ingresses.iter().cloned().map(Value::from))),
        ("-", log.into()),
    ];
    run(
        &[&["compare", old, new, "all.yaml", "--rate=1000"], more].concat(),
        &files,
    )
}

/// The aspects in which the requests of an Ingress differ.
fn aspects(report: &Value, ingress: &str) -> Vec<String> {
    let requests = report["ingresses"][ingress].as_array().into_iter().flatten();
    let differences = requests.flat_map(|request| request["differences"].as_array().unwrap());
    let names = differences.map(|each| each["aspect"].as_str().unwrap().to_owned());
    std::collections::BTreeSet::from_iter(names).into_iter().collect()
}

/// Each answer has another number in its body, a header and a cookie.
fn restless_pod() -> Backend {
    let count = AtomicU32::new(0);
    Backend::replying(move |_| {
        let number = count.fetch_add(1, Relaxed);
        Reply::ok(format!("visit {number}"))
            .header("X-Visit", number)
            .header("Set-Cookie", format!("id={number}"))
    })
}

#[test]
fn it_finds_each_planted_difference_from_nginx() {
    let (pod, other, restless) = (Backend::named("web"), Backend::named("bew"), restless_pod());
    let (folder, certificate) = (tempfile::TempDir::new().unwrap(), pki::issue("old", &["*.example.com"]));
    let pem = folder.path().join("tls.pem");
    std::fs::write(&pem, format!("{}{}", certificate.certificate, certificate.key)).unwrap();
    let ingresses = [
        Ingress::new("same"),
        Ingress::new("denied").annotation("allowlist-source-range", "192.0.2.0/24"),
        Ingress::new("restless").to("restless"),
        Ingress::new("status"),
        Ingress::new("redirect").annotation("permanent-redirect", "https://new.test/"),
        Ingress::new("header"),
        Ingress::new("cookie"),
        Ingress::new("body"),
        Ingress::new("certificate").tls("other"),
    ];
    let nginx = |options: &str| {
        Nginx::start(|listen| {
            let proxy = |pod: &Backend| format!("proxy_pass http://{};", pod.address);
            let servers = [
                ("same", proxy(&pod)),
                ("denied", "deny all;".into()),
                ("restless", proxy(&restless)),
                ("status", "return 418;".into()),
                ("redirect", "return 301 https://old.test/;".into()),
                ("header", proxy(&pod) + "add_header X-Frame-Options DENY;"),
                ("cookie", proxy(&pod) + "add_header Set-Cookie id=$request_id;"),
                ("body", proxy(&other)),
                ("certificate", proxy(&pod)),
            ];
            let server = |(name, rest)| {
                format!(
                    "server {{ listen {listen} {options}; server_name {name}.example.com; location / {{ {rest} }} }}"
                )
            };
            format!(
                "ssl_certificate {pem:?}; ssl_certificate_key {pem:?}; {}",
                servers.map(server).concat()
            )
        })
    };
    let (plain, secure) = (nginx(""), nginx("ssl"));
    let site = ingresses
        .iter()
        .fold(Site::builder(), |site, ingress| site.with(ingress.clone()));
    let site = site
        .service("web", &[&pod])
        .service("restless", &[&restless])
        .with(objects::tls_secret("default", &certificate))
        .with(objects::tls_secret(
            "other",
            &pki::issue("new", &["certificate.example.com"]),
        ))
        .spec(json!({"defaultSSLCertificate": "app/default", "hsts": false, "sslRedirect": false}))
        .start();

    let old = format!("http://{},https://{}", plain.address, secure.address);
    let ran = compare(&old, &address(&site), &ingresses, &["-ojson"], "");
    let report = ran.parsed();
    assert_eq!((ran.code, &report["totals"]["requests"]), (1, &json!(36)));
    for (name, expected) in [
        ("same", &[][..]),
        ("denied", &[]),
        ("restless", &[]),
        ("status", &["status"]),
        ("redirect", &["redirect"]),
        ("header", &["header x-frame-options"]),
        ("cookie", &["header set-cookie"]),
        ("body", &["body"]),
        ("certificate", &["certificate"]),
    ] {
        assert_eq!(aspects(&report, &format!("app/{name}")), expected, "{report:#}");
    }
    let ran = compare(
        &old,
        &address(&site),
        &ingresses[..6],
        &["--ignore-header=X-Frame-Options"],
        "",
    );
    ran.says(&["old: https://old.test/"]);
    ran.says(&["24 requests: 16 same, 8 different"]);
}

#[test]
fn two_equal_proxies_do_not_differ() {
    let (pods, restless) = ([Backend::named("a"), Backend::named("b")], restless_pod());
    let ingresses = [
        Ingress::new("balanced").annotation("affinity", "cookie"),
        Ingress::new("restless").to("restless").host("*.example.org"),
        Ingress::new("regex")
            .paths(&[(r"/api/v[1-9]+/(users|groups)/\d{2}$", "ImplementationSpecific", "regex")])
            .annotation("use-regex", "true"),
        Ingress::new("empty").to("none").tls("absent"),
    ];
    let behind_regex = Backend::named("regex");
    let start = || {
        let site = ingresses
            .iter()
            .fold(Site::builder(), |site, ingress| site.with(ingress.clone()));
        site.service("web", &[&pods[0], &pods[1]])
            .service("restless", &[&restless])
            .service("regex", &[&behind_regex])
            .start()
    };
    let (old, new) = (start(), start());
    let ran = compare(&address(&old), &address(&new), &ingresses, &[], "");
    assert_eq!(
        (ran.code, &*ran.stdout),
        (0, "16 requests: 16 same, 0 different, 0 not compared\n")
    );
    assert_eq!(behind_regex.last().target(), "/api/v1/users/00");
    assert_eq!(restless.last().header("host"), Some("tidegate-compare.example.org"));

    let dead = Backend::dead();
    let ran = compare(&address(&old), &dead.address.to_string(), &ingresses, &[], "");
    assert_eq!(ran.code, 2);
    ran.says(&[&dead.address.to_string(), "answers nothing", "refused"]);
}

#[test]
fn what_varies_hides_no_difference_in_what_stays() {
    let pod = |is_new: bool| {
        let count = AtomicU32::new(0);
        Backend::replying(move |request| {
            let number = 1000 + count.fetch_add(1, Relaxed) + 5000 * u32::from(is_new);
            let pick = |old, new| if is_new { new } else { old };
            match request.header("host").unwrap().split('.').next().unwrap() {
                "signin" => {
                    Reply::ok("").header("Location", format!("https://{}/?state={number}", pick("sso", "wrong")))
                }
                "cookie" => Reply::ok("").header("Set-Cookie", format!("id={number}{}", pick("; Secure", ""))),
                "time" => Reply::ok(format!("{number}{}", pick(" is the time now", ""))),
                _ => Reply::ok(format!("{}{}", "x".repeat(500), pick("OLD", "NEW"))),
            }
        })
    };
    let ingresses = ["signin", "cookie", "time", "deep"].map(Ingress::new);
    let pods = [pod(false), pod(true)];
    let [old, new] = pods.each_ref().map(|pod| {
        let site = Site::builder().service("web", &[pod]);
        ingresses
            .iter()
            .fold(site, |site, each| site.with(each.clone()))
            .start()
    });
    let report = compare(&address(&old), &address(&new), &ingresses, &["-ojson"], "").parsed();
    for (name, expected) in [
        ("signin", "redirect"),
        ("cookie", "header set-cookie"),
        ("time", "body"),
        ("deep", "body"),
    ] {
        assert_eq!(aspects(&report, &format!("app/{name}")), [expected], "{report:#}");
    }
    compare(&address(&old), &address(&new), &ingresses, &[], "").says(&["new: 503 bytes", "xNEW"]);
}

#[test]
fn a_line_without_a_host_goes_to_each_host_of_its_upstream() {
    let pod = Backend::named("web");
    let ingresses = [Ingress::new("app"), Ingress::new("twin")];
    let mut site = Site::serving(&[&pod]).start();
    site.get("http://app.example.com/a");
    let log = site.stop().stdout;
    let site = Site::serving(&[&pod]).with(ingresses[1].clone()).start();
    compare(&address(&site), &address(&site), &ingresses, &["--log=-"], &log).says(&["2 requests: 2 same"]);
}

#[test]
fn an_access_log_gives_its_reads_and_nothing_else() {
    let pod = Backend::named("web");
    let ingresses = [
        Ingress::new("app"),
        Ingress::new("api").paths(&[("/v1", "Prefix", "web")]),
    ];
    let mut site = Site::serving(&[&pod]).with(ingresses[1].clone()).start();
    site.get("http://app.example.com/a?b=1");
    site.request(APP).post("order").send();
    let log = site.stop().stdout.repeat(2)
        + r#"{"vhost": "api.example.com", "method": "HEAD", "path": "/v1/c", "request_query": "d=2"}"#
        + "\r\nhttp://app.example.com/e\nDELETE http://app.example.com/f\nI0101 starting\n";

    let site = Site::serving(&[&pod]).with(ingresses[1].clone()).start();
    let before = pod.requests();
    let ran = compare(
        &address(&site),
        &address(&site),
        &ingresses,
        &["--log=-", "-H", "Cookie: a=1"],
        &log,
    );
    ran.says(&["3 requests: 3 same"]);
    ran.says(&["left out: 3", "neither GET nor HEAD"]);
    ran.says(&["left out: 1", "no format"]);
    let sent = pod.received().split_off(before);
    let lines = sent
        .iter()
        .map(|each| format!("{} {}{}", each.method(), each.header("host").unwrap(), each.target()));
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(lines)),
        [
            "GET app.example.com/a?b=1",
            "GET app.example.com/e",
            "HEAD api.example.com/v1/c?d=2"
        ]
    );
    assert!(sent.len() == 9 && sent.iter().all(|each| each.header("cookie") == Some("a=1")));
    compare(
        &address(&site),
        &address(&site),
        &ingresses,
        &["--log=-", "--max-requests=1"],
        &log,
    )
    .says(&["left out: 2", "--max-requests"]);
}
