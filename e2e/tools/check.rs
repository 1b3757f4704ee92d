//! `tidegate check`: verdicts, findings and the forms of the report.

use serde_json::{Value, json};

use super::{Ran, entry, finding, run, yaml};
use crate::support::*;

fn check(flags: &[&str], objects: impl IntoIterator<Item = Value>) -> Ran {
    run(
        &[&["check", "all.yaml"], flags].concat(),
        &[("all.yaml", yaml(objects))],
    )
}

fn report(objects: impl IntoIterator<Item = Value>) -> Value {
    check(&["--output=json"], objects).parsed()
}

fn one_of_each() -> [Value; 5] {
    [
        Ingress::new("plain"),
        Ingress::new("sloppy").annotation("proxy-read-timeout", "60s"),
        Ingress::new("shop/locked").annotation("allowlist-source-range", "office"),
        Ingress::new("shop/odd").paths(&[("/a(b)", "Prefix", "web")]),
        Ingress::new("foreign").class("traefik"),
    ]
    .map(Value::from)
}

#[test]
fn each_ingress_gets_a_verdict_and_each_finding_its_line() {
    let (text, report) = (yaml(one_of_each()), report(one_of_each()));
    let verdicts = ["plain", "sloppy", "locked", "odd", "foreign"].map(|name| entry(&report, name)["verdict"].clone());
    assert_eq!(verdicts, ["served", "warned", "closed", "refused", "ignored"]);
    let totals =
        json!({"ingresses": 5, "served": 1, "warned": 1, "closed": 1, "refused": 1, "ignored": 1, "problems": 0});
    assert_eq!(report["totals"], totals);

    let warning = finding(entry(&report, "sloppy"), "warning", "60s");
    assert_eq!(
        [&warning["file"], &warning["subject"]],
        ["all.yaml", "nginx.ingress.kubernetes.io/proxy-read-timeout"]
    );
    assert!(warning["fix"].as_str().unwrap().contains("whole seconds"));
    assert_eq!(
        warning["line"],
        text.lines()
            .position(|line| line.contains("proxy-read-timeout"))
            .unwrap()
            + 1
    );
}

#[test]
fn the_exit_status_follows_the_worst_verdict() {
    let levels = ["warned", "closed", "refused", "never"];
    for (count, expected) in [
        (1, [0, 0, 0, 0]),
        (2, [1, 0, 0, 0]),
        (3, [1, 1, 0, 0]),
        (4, [1, 1, 1, 0]),
    ] {
        let code = |flags: &[&str]| check(flags, one_of_each().into_iter().take(count)).code;
        assert_eq!(
            levels.map(|level| code(&["--fail-on", level])),
            expected,
            "with {count} Ingresses"
        );
        assert_eq!(code(&[]), expected[1]);
    }
    for arguments in [["check", "missing.yaml"], ["check", "empty"]] {
        assert_eq!(run(&arguments, &[("empty/notes.txt", "")]).code, 2);
    }
}

#[test]
fn what_the_files_lack_is_not_checked_and_what_they_have_is() {
    let config = objects::proxy_config("default", json!({"globalAllowedResponseHeaders": ["X-A"]}));
    let ingress = Ingress::new("app")
        .tls("certificate")
        .annotation("custom-headers", "app/headers");
    let lacking = report([config.clone(), ingress.clone().into()]);
    assert_eq!(entry(&lacking, "app")["verdict"], "served");
    for object in ["Secret app/certificate", "ConfigMap app/headers", "Service app/web"] {
        finding(entry(&lacking, "app"), "not-checked", object);
    }

    let given = [
        objects::config_map("headers", json!({"X-Other": "1"})),
        objects::service("web", &[]).remove(0),
    ];
    let faulty = report([config, ingress.to("web:81").into()].into_iter().chain(given));
    finding(entry(&faulty, "app"), "closes", "X-Other");
    assert_eq!(
        finding(entry(&faulty, "app"), "warning", "port 81")["subject"],
        "spec.rules[0].http.paths[0].backend"
    );
}

#[test]
fn a_lost_path_names_its_winner() {
    let rival = |name: &str| Ingress::new(name).host("app.example.com");
    let aged = report([rival("old").created(1).into(), rival("young").created(2).into()]);
    assert_eq!(entry(&aged, "old")["verdict"], "served");
    finding(entry(&aged, "young"), "warning", "app/old");

    let ageless = report([rival("a").into(), rival("b").into()]);
    finding(entry(&ageless, "a"), "not-checked", "creationTimestamp");
}

#[test]
fn an_ingress_with_no_class_is_named_unless_something_gives_it_one() {
    let classless = Value::from(Ingress::new("app").spec("ingressClassName", Value::Null));
    let alone = report([classless.clone()]);
    assert_eq!(entry(&alone, "app")["verdict"], "ignored");
    finding(entry(&alone, "app"), "warning", "--watch-ingress-without-class");

    let mut class = objects::ingress_class("edge", "k8s.io/ingress-nginx");
    class["metadata"]["annotations"] = json!({"ingressclass.kubernetes.io/is-default-class": "true"});
    assert_eq!(report([classless.clone(), class])["totals"]["served"], 1);
    assert_eq!(
        check(&["-ojson", "--watch-ingress-without-class"], [classless]).parsed()["totals"]["served"],
        1
    );
}

#[test]
fn differences_on_purpose_are_shown_where_they_apply() {
    let spec = json!({"blockCIDRs": ["10.0.0.0/8"], "sslProtocols": "TLSv1.1 TLSv1.2"});
    let cases = [
        (
            Ingress::new("slash").paths(&[("/docs/", "Exact", "web")]),
            "final slash",
        ),
        (Ingress::new("strict").paths(&[("/a(b)", "Prefix", "web")]), "webhook"),
        (
            Ingress::new("listed").annotation("denylist-source-range", "192.0.2.1"),
            "blockCIDRs",
        ),
        (
            Ingress::new("empty").annotation("allowlist-source-range", ""),
            "unguarded",
        ),
        (
            Ingress::new("borrowing").annotation("custom-headers", "other/headers"),
            "any namespace",
        ),
        (Ingress::new("unchecked").annotation("auth-url", ""), "unguarded"),
        (Ingress::new("sticky").annotation("affinity", "cookie"), "terminating"),
        (
            Ingress::new("local").annotation("auth-url", "http://127.0.0.1:4180/"),
            "deniedUpstreamCIDRs",
        ),
        (
            Ingress::new("retrying").annotation("proxy-next-upstream-tries", "5"),
            "not tried",
        ),
    ];
    let ingresses = cases.iter().map(|(ingress, _)| ingress.clone().into());
    let report = report(ingresses.chain([Ingress::new("plain").into(), objects::proxy_config("default", spec)]));
    for (ingress, words) in cases {
        finding(
            entry(&report, Value::from(ingress)["metadata"]["name"].as_str().unwrap()),
            "differs",
            words,
        );
    }
    assert!(!entry(&report, "plain").to_string().contains("differs"));
    finding(&report["configs"][0], "differs", "TLS 1.2");
    finding(&report["configs"][0], "differs", "proxyConnectTimeout is 60, not 5");
}

#[test]
fn only_a_guard_that_ingress_nginx_dropped_is_said_to_have_been_unguarded() {
    let cases = [
        (Ingress::new("firewall").annotation("enable-modsecurity", "true"), false),
        (Ingress::new("misspelt").annotation("enable-modsecurity", "ture"), true),
        (
            Ingress::new("invalid").annotation("allowlist-source-range", "office"),
            false,
        ),
        (
            Ingress::new("broken-ca").annotation("auth-tls-secret", "app/broken"),
            false,
        ),
        (Ingress::new("no-ca").annotation("auth-tls-secret", "app/other"), true),
    ];
    let secrets = [
        objects::secret("broken", &[("ca.crt", "junk")]),
        objects::secret("other", &[("auth", "x")]),
    ];
    let report = report(cases.iter().map(|(ingress, _)| ingress.clone().into()).chain(secrets));
    for (ingress, was_unguarded) in cases {
        let entry = entry(&report, Value::from(ingress)["metadata"]["name"].as_str().unwrap());
        assert_eq!(entry.to_string().contains("unguarded"), was_unguarded, "{entry}");
    }
    let lacking = finding(entry(&report, "no-ca"), "closes", "ca.crt");
    assert_eq!(
        [&lacking["reason"], &lacking["about"]],
        ["RefLacksKey", "Secret app/other"]
    );
}

#[test]
fn a_config_that_is_not_accepted_fails_the_check() {
    let config = objects::proxy_config("default", json!({"proxyBodySise": "8m"}));
    let ran = check(&[], [config, Ingress::new("app").into()]);
    assert_eq!(ran.code, 1);
    ran.says(&["did you mean proxyBodySize"]);
    ran.says(&["no Ingress is checked"]);
}

#[test]
fn the_text_ends_with_the_worst_and_the_totals() {
    let text = check(&[], one_of_each()).stdout;
    let place = |words: &str| text.find(words).unwrap_or_else(|| panic!("{words:?} is not in {text}"));
    assert!(
        [
            "served   app/plain",
            "warned   app/sloppy",
            "closed   shop/locked",
            "refused  shop/odd"
        ]
        .map(place)
        .is_sorted()
    );
    assert!(
        text.ends_with("5 Ingresses: 1 refused, 1 closed, 1 warned, 1 served, 1 ignored\n"),
        "{text}"
    );
}

#[test]
fn users_text_stays_text() {
    let ingress = Ingress::new("<i>/<u>")
        .annotation("proxy-body-size", "<img src=x>")
        .annotation("\u{1b}[2J\n<s>", "1");
    let page = check(&["--output=html"], [ingress.clone().into()]).stdout;
    assert!(
        page.contains("&#60;img src=x&#62;") && page.contains("&#60;i&#62;/&#60;u&#62;"),
        "{page}"
    );
    for absent in ["<img", "<u>", "<s>", "<script", "<link", "url("] {
        assert!(!page.contains(absent), "{absent}");
    }
    let text = check(&[], [ingress.into()]).stdout;
    assert!(text.contains(r"\u{1b}[2J\n<s>") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn what_ingresses_do_to_each_other_on_a_host_is_found() {
    let on_host = |name, path| {
        Ingress::new(name)
            .host("app.example.com")
            .paths(&[(path, "ImplementationSpecific", name)])
    };
    let ingresses = [
        on_host("regex", "/a(.*)").annotation("use-regex", "true"),
        on_host("plain", "/docs"),
        on_host("stray", "/other")
            .annotation("canary", "true")
            .annotation("canary-weight", "5"),
    ];
    let report = report(ingresses.map(Value::from));
    assert_eq!(
        finding(entry(&report, "plain"), "warning", "app/regex")["subject"],
        "spec.rules[0].http.paths[0]"
    );
    finding(entry(&report, "stray"), "warning", "no main Ingress");
}
