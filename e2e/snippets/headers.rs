//! Directives that change headers.

use super::*;
use crate::support::{Http2, Reply, SECURE_APP};

/// Answers with the status that its path names.
fn pod_with(headers: &'static [(&str, &str)]) -> Backend {
    Backend::replying(move |request| {
        let reply = Reply::status(request.target()[1..].parse().unwrap_or(200));
        headers
            .iter()
            .fold(reply, |reply, (name, value)| reply.header(name, value))
    })
}

fn values(site: &Site, target: &str, name: &str) -> String {
    site.get(&at(target)).header_values(name).join(" | ")
}

#[test]
fn add_header_is_inherited_only_by_a_block_without_one() {
    let pod = pod_with(&[("X-A", "pod")]);
    let server = (SERVER, "add_header X-A server always;");
    let mut site = site_with(&pod, &[server]);
    assert_eq!(values(&site, "/500", "x-a"), "pod | server");
    site.annotate(&[
        server,
        (
            LOCATION,
            "add_header X-A route; if ($uri = /201) { add_header X-A if; }",
        ),
    ]);
    assert_eq!(
        ["/", "/201", "/500"].map(|target| values(&site, target, "x-a")),
        ["pod | route", "pod | if", "pod"]
    );
}

#[test]
fn expires_sets_both_of_its_headers() {
    let pod = pod_with(&[
        ("Cache-Control", "private"),
        ("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT"),
    ]);
    let mut site = site_with(&pod, &[]);
    for (time, control, date) in [
        ("1h30m", "max-age=5400", " GMT"),
        ("-1", "no-cache", " GMT"),
        ("epoch", "no-cache", "Thu, 01 Jan 1970 00:00:01 GMT"),
        ("max", "max-age=315360000", "Thu, 31 Dec 2037 23:55:55 GMT"),
        ("modified +24h", "no-cache", "Thu, 02 Jan 2020 00:00:00 GMT"),
        ("$arg_for", "max-age=60", " GMT"),
        ("off", "private", ""),
    ] {
        site.annotate(&[(LOCATION, &format!("expires {time};"))]);
        assert_eq!(
            [
                values(&site, "/?for=1m", "cache-control"),
                values(&site, "/404", "cache-control")
            ],
            [control, "private"]
        );
        assert!(values(&site, "/?for=1m", "expires").ends_with(date), "{time}");
    }
}

#[test]
fn headers_more_edits_responses_and_requests() {
    let pod = pod_with(&[("X-A", "pod"), ("X-Debug-Time", "1"), ("X-B", "pod")]);
    let snippet = r#"
        more_set_headers -s "404 500" -t text/plain "X-A: failed";
        more_set_headers -a "X-B: too";
        more_clear_headers "X-Debug-*";
        more_set_input_headers "X-In: $arg_in";
        more_set_input_headers -r "X-Absent: 1";
        more_clear_input_headers "X-Secret-*";"#;
    let site = site_with(
        &pod,
        &[
            (SERVER, "more_set_headers 'X-A: server' 'Server: web';"),
            (LOCATION, snippet),
        ],
    );
    assert_eq!(
        ["/", "/404"].map(|target| values(&site, target, "x-a")),
        ["server", "failed"]
    );
    assert_eq!(
        ["server", "x-debug-time", "x-b"].map(|name| values(&site, "/", name)),
        ["web", "", "pod | too"]
    );
    site.request(&at("/?in=new"))
        .header("X-In", "old")
        .header("X-Secret-Key", 1)
        .send();
    assert_eq!(
        ["x-in", "x-absent", "x-secret-key"].map(|name| pod.last().header_values(name).join(",")),
        ["new", "", ""]
    );
}

#[test]
fn proxy_set_header_goes_beside_the_templates_own() {
    let pod = echoing();
    let snippet = "proxy_set_header X-A $arg_a; proxy_set_header Accept ''; proxy_set_header X-Scheme mine;";
    let site = site_with(&pod, &[(LOCATION, snippet), (SERVER, "proxy_set_header X-Server 1;")]);
    site.request(&at("/?a=1"))
        .header("X-A", "forged")
        .header("Accept", "*/*")
        .send();
    let sent = ["x-a", "accept", "x-scheme", "x-server"].map(|name| pod.last().header_values(name).join(","));
    assert_eq!(sent, ["1", "", "http,mine", ""]);
}

#[test]
fn headers_of_the_backend_are_hidden_or_passed() {
    let pod = pod_with(&[("X-Powered-By", "php"), ("X-Inner", "1")]);
    let hide = (SERVER, "proxy_hide_header x-powered-by; proxy_hide_header X-Inner;");
    let site = site_with(&pod, &[hide, (LOCATION, "proxy_pass_header X-Inner;")]);
    assert_eq!(
        ["x-powered-by", "x-inner"].map(|name| values(&site, "/", name)),
        ["", "1"]
    );
}

#[test]
fn cookies_and_redirects_are_rewritten() {
    let pod = pod_with(&[
        ("Set-Cookie", "id=1; Domain=inner; Path=/app/a; Secure"),
        ("Location", "http://inner/app/b"),
    ]);
    let snippet = format!(
        r"location /own/ {{
            proxy_pass http://{}/;
            proxy_cookie_domain inner $host;
            proxy_cookie_path ~^/app(/.*) $1;
            proxy_cookie_flags id nosecure httponly samesite=none;
            proxy_redirect http://other/ /never/;
            proxy_redirect http://inner/app/ /own/;
        }}",
        pod.address
    );
    let site = site_with(&pod, &[(SERVER, &snippet)]);
    assert_eq!(
        values(&site, "/own/302", "set-cookie"),
        "id=1; Domain=app.example.com; Path=/a; HttpOnly; SameSite=None"
    );
    assert_eq!(values(&site, "/own/302", "location"), "http://app.example.com/own/b");
}

#[test]
fn the_type_of_a_returned_text_follows_its_extension_or_the_default() {
    let pod = echoing();
    let mut site = site_with(&pod, &[(LOCATION, "default_type application/json; return 200 '{}';")]);
    assert_eq!(
        ["/a", "/a.txt"].map(|target| values(&site, target, "content-type")),
        ["application/json", "text/plain"]
    );
    site.annotate(&[(LOCATION, "charset utf-8;")]);
    assert_eq!(values(&site, "/", "content-type"), "text/plain; charset=utf-8");
}

#[test]
fn header_lines_are_limited_for_each_host() {
    let pod = echoing();
    let mut site = site_with(&pod, &[(SERVER, "large_client_header_buffers 4 64k;")]);
    site.apply(crate::support::Ingress::new("other"));
    let large = |url| site.request(url).header("X-Large", "a".repeat(40_000));
    assert_eq!(
        [large(APP).status(), large("http://other.example.com/").status()],
        [200, 400]
    );
    assert_eq!(
        Http2::connect(&large(SECURE_APP)).send(&large(SECURE_APP)).status(),
        200
    );
}

#[test]
fn odd_header_names_pass_on_the_one_host_that_asks() {
    let pod = echoing();
    let mut site = site_with(&pod, &[]);
    site.apply(crate::support::Ingress::new("other"));
    for (snippet, expected) in [
        ("underscores_in_headers on;", [Some("1"), None, Some("1")]),
        ("ignore_invalid_headers off;", [Some("1"), Some("2"), Some("1")]),
    ] {
        site.annotate(&[(SERVER, snippet), (LOCATION, "proxy_set_header Read $http_a_b;")]);
        for (url, expected) in [(APP, expected), ("http://other.example.com/", [None; 3])] {
            site.request(url).header("a_b", 1).header("a.b", 2).send();
            let got = pod.last();
            assert_eq!(
                ["a_b", "a.b", "read"].map(|name| got.header(name)),
                expected,
                "{snippet}"
            );
        }
    }
}
