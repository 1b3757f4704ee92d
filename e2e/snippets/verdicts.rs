//! What happens to a snippet that may not or cannot run.

use super::*;
use crate::support::Ingress;
use crate::support::objects;

/// Gives each snippet an Ingress of its own, and returns what `/` answers there and what was logged about it.
fn outcomes(spec: Value, key: &str, snippets: &[&str]) -> Vec<(u16, String)> {
    let pod = echoing();
    let ingress = |(index, snippet): (usize, &&str)| Ingress::new(&format!("n{index}n")).annotation(key, snippet);
    let site = Site::serving(&[&pod]).spec(spec);
    let mut site = snippets
        .iter()
        .enumerate()
        .map(ingress)
        .fold(site, |site, ingress| site.with(ingress))
        .start();
    assert_eq!(site.status(APP), 200, "a neighbour is harmed");
    let status = |index| site.status(&format!("http://n{index}n.example.com/"));
    let statuses: Vec<_> = (0..snippets.len()).map(status).collect();
    let logs = site.stop().logs();
    let outcome = |(index, status)| {
        let about = logs
            .iter()
            .filter(|line| line["object"].to_string().contains(&format!("app/n{index}n")));
        (status, about.map(Value::to_string).collect())
    };
    statuses.into_iter().enumerate().map(outcome).collect()
}

#[track_caller]
fn assert_outcomes(spec: Value, key: &str, status: u16, cases: &[(&str, &[&str])]) {
    let snippets: Vec<_> = cases.iter().map(|(snippet, _)| *snippet).collect();
    for ((snippet, words), (got, log)) in cases.iter().zip(outcomes(spec, key, &snippets)) {
        assert!(
            got == status && words.iter().all(|word| log.contains(word)),
            "{snippet:.200} gave {got} and {log}"
        );
    }
}

#[test]
fn an_ingress_with_a_snippet_is_refused_until_snippets_are_allowed() {
    for key in [LOCATION, SERVER, "auth-snippet"] {
        let [(status, log)] = outcomes(json!({}), key, &["add_header A b;"]).try_into().unwrap();
        assert!(
            status == 404 && log.contains("refused") && log.contains("allowSnippetAnnotations"),
            "{status} {log}"
        );
    }
    let capped = allowing(json!({"annotationsRiskLevel": "High"}));
    assert_outcomes(
        capped,
        LOCATION,
        404,
        &[("deny all;", &["refused", "annotationsRiskLevel"])],
    );
}

#[test]
fn what_cannot_be_enforced_closes_the_route_and_names_its_line() {
    let cases: &[(&str, &[&str])] = &[
        (
            "set $a b;\naccess_by_lua_block { if x then ngx.say('}') end }",
            &["closed", "line 2", "access_by_lua_block"],
        ),
        ("content_by_lua 'ngx.say(1)';", &["closed", "content_by_lua"]),
        ("include extra.conf;", &["closed", "include"]),
        ("if (-f $uri) { return 403; }", &["closed", "files"]),
        ("root html;", &["closed", "root"]),
        ("alias html;", &["closed", "alias"]),
        ("ssi on;", &["closed", "process its includes"]),
        (
            "if ($msie) { return 403; }",
            &["closed", "line 1, column 1", "$http_user_agent"],
        ),
        (
            "add_header A $sum;\nset_md5 $sum $uri;",
            &["closed", "line 2", "auth_request_set"],
        ),
        (
            "\n\n  proxy_set_heder A b;",
            &["closed", "line 3, column 3", "proxy_set_header"],
        ),
    ];
    for key in [LOCATION, SERVER] {
        assert_outcomes(allowing(json!({})), key, 503, cases);
    }
}

#[test]
fn a_snippet_that_nginx_would_reject_is_never_served() {
    let deep = "location /a {".repeat(17) + &"}".repeat(17);
    let (long, large) = (format!("set $a {};", "a".repeat(5000)), "set $a b;".repeat(30_000));
    let cases = [
        ("deny all", "line 1, column 1"),
        ("} location /x { return 200;", "unexpected"),
        ("add_header A $reqest_uri;", "reqest_uri"),
        ("return 200 '${host';", "line 1"),
        ("add_header A;", "add_header"),
        ("return 1000;", "1000"),
        ("rewrite ( /a;", "line 1"),
        ("rewrite ^ /a sometimes;", "sometimes"),
        ("if ($uri <> a) { return 403; }", "line 1"),
        ("if ($uri) { if ($uri) { return 403; } }", "column 13"),
        ("if ($uri) { deny all; }", "deny"),
        ("allow 10.0.0.0/33;", "10.0.0.0/33"),
        ("set $uri /a;", "uri"),
        ("map $uri $a { default 1; }", "httpSnippet"),
        ("limit_req zone=absent;", "absent"),
        ("location ~ a { proxy_pass http://127.0.0.1:1/path; }", "proxy_pass"),
        ("sendfile on\ndeny all;", "sendfile"),
        ("sendfile on { deny all; }", "sendfile"),
        ("deny all { }", "deny"),
        ("if ($uri);", "if"),
        (&deep, "16"),
        (&long, "4096"),
        (&large, "line 1"),
    ];
    let outcomes = outcomes(allowing(json!({})), LOCATION, &cases.map(|(snippet, _)| snippet));
    for ((snippet, word), (status, log)) in cases.iter().zip(outcomes) {
        assert!(
            matches!(status, 404 | 503) && log.contains(word),
            "{snippet:.200} gave {status} and {log}"
        );
    }
}

#[test]
fn what_only_tunes_nginx_is_accepted_with_a_note() {
    let cases: &[(&str, &[&str])] = &[
        ("log_not_found off;", &["warned", "log_not_found"]),
        ("server_tokens off;", &["warned", "server_tokens"]),
        (
            "proxy_cache pages; proxy_cache_valid 200 1m;",
            &["warned", "proxy_cache", "defines no zone"],
        ),
        ("ssl_stapling on; ssi off; types { }", &["warned", "enableOCSP"]),
        (
            "add_header A $tcpinfo_rtt;",
            &["warned", "$tcpinfo_rtt is always empty"],
        ),
    ];
    assert_outcomes(allowing(json!({})), LOCATION, 200, cases);
}

#[test]
fn the_operator_lists_the_directives_that_tenants_may_use() {
    let spec = json!({"allowedSnippetDirectives": ["if", "add_header"], "locationSnippet": "set $operator 1;"});
    let snippets = [
        "if ($arg_a) { add_header A b; }",
        "expires 1h;",
        "if ($arg_a) { return 403; }",
    ];
    let outcomes = outcomes(allowing(spec), LOCATION, &snippets);
    assert_eq!(outcomes[0], (200, String::new()));
    for (status, log) in &outcomes[1..] {
        assert!(
            matches!(status, 404 | 503) && log.contains("allowedSnippetDirectives"),
            "{status} {log}"
        );
    }
}

#[test]
fn a_variable_in_the_host_of_proxy_pass_must_be_listed() {
    let other = Backend::named("other");
    let (ip, port) = (other.address.ip(), other.address.port());
    let snippets = [
        format!("set $to {ip}:{port}; location = / {{ proxy_pass http://$to; }}"),
        format!("set $to {port}; location = / {{ proxy_pass http://{ip}:$to/; }}"),
        format!("set $to http://{ip}:{port}; location = / {{ proxy_pass $to; }}"),
        format!("set $to ''; location = / {{ proxy_pass http://{ip}:{port}$to; }}"),
    ];
    let snippets = snippets.each_ref().map(String::as_str);
    for (status, log) in outcomes(allowing(json!({})), SERVER, &snippets) {
        assert!(
            matches!(status, 404 | 503) && log.contains("proxy_pass_variable_host"),
            "{status} {log}"
        );
    }
    assert_eq!(other.requests(), 0);
    let spec = json!({"allowedSnippetDirectives": ["set", "location", "proxy_pass", "proxy_pass_variable_host"]});
    assert!(
        outcomes(allowing(spec), SERVER, &snippets)
            .iter()
            .all(|(status, _)| *status == 200)
    );
    assert_eq!(other.requests(), snippets.len());
}

#[test]
fn a_broken_server_snippet_of_another_namespace_closes_only_its_own_paths() {
    let pod = echoing();
    let guest = Ingress::new("guest/guest")
        .host("app.example.com")
        .paths(&[("/guest", "Prefix", "web")])
        .created(2);
    let spec = allowing(json!({"hostOwners": objects::every_host_shared()}));
    let site = Site::serving(&[&pod]).service("guest/web", &[&pod]).spec(spec);
    let site = site
        .with(Ingress::new("app").created(1))
        .with(guest.annotation(SERVER, "include extra.conf;"))
        .start();
    assert_answers(&site, &[("/", "200 /"), ("/guest", "503")]);
}
