//! `if`, `set`, `return`, `rewrite` and `break`.

use super::*;

#[test]
fn a_final_newline_does_not_get_a_path_past_a_dollar() {
    let pod = Backend::named("web");
    let site = site_with(&pod, &[(LOCATION, r#"if ($uri ~ "^/secret(/|$)") { return 403; }"#)]);
    let targets = ["/secret", "/secret%0A", "/secret/%0A", "/secrets", "/secrets%0A"];
    assert_eq!(
        targets.map(|target| site.status(&at(target))),
        [403, 403, 403, 200, 200]
    );
}

#[test]
fn if_has_each_operator() {
    let pod = echoing();
    let mut site = site_with(&pod, &[]);
    for (condition, holds, fails) in [
        ("$arg_v", "00", "0"),
        ("$arg_v", "no", ""),
        ("$arg_v = a", "a", "A"),
        ("$arg_v != \"a\"", "A", "a"),
        (" $arg_v = $request_method ", "GET", "PUT"),
        ("$arg_v ~ ^a+$", "aa", "AA"),
        ("$arg_v ~* ^a+$", "AA", "b"),
        ("$arg_v !~ \"^a{2}$\"", "AA", "aa"),
        ("$arg_v !~* ^(?!b)a", "b", "A"),
    ] {
        site.annotate(&[(LOCATION, &format!("if ({condition}) {{ return 418; }}"))]);
        assert_eq!(
            [holds, fails].map(|value| site.status(&at(&format!("/?v={value}")))),
            [418, 200],
            "{condition}"
        );
    }
}

#[test]
fn set_builds_on_variables_and_captures() {
    let pod = echoing();
    let snippet = r#"
        set $word "a";
        if ($uri ~ ^/(\w+)/(?<second>\w+)) { set $word "${word}-$1-$second"; }
        set $args "word=$WORD&$args";"#;
    assert_answers(
        &site_with(&pod, &[(LOCATION, snippet)]),
        &[("/b/c?d", "200 /b/c?word=a-b-c&d")],
    );
}

#[test]
fn return_answers_in_each_form() {
    let pod = echoing();
    let snippet = r#"
        if ($uri = /text) { return 403 "no $arg_who"; }
        if ($uri = /empty) { return 204; }
        if ($uri = /path) { return 308 /new; }
        if ($uri = /url) { return https://example.net$request_uri; }
        if ($uri = /drop) { return 444; }"#;
    let site = site_with(&pod, &[(LOCATION, snippet)]);
    let expected = [
        ("/text?who=bots", "403 no bots"),
        ("/empty", "204"),
        ("/path", "308 http://app.example.com/new"),
        ("/url?a", "302 https://example.net/url?a"),
    ];
    assert_answers(&site, &expected);
    assert_eq!((site.status(&at("/drop")), pod.requests()), (0, 0));
}

#[test]
fn rewrite_has_each_flag() {
    let pod = echoing();
    let snippet = r"
        rewrite ^/plain/(.*) /next/$1;
        rewrite ^/next/(.*) /chosen/$1;
        rewrite ^/last/(.*) /chosen/$1? last;
        rewrite ^/break/(.*) /chosen/$1?new break;
        rewrite ^/redirect/(.*) /$1 redirect;
        rewrite ^/permanent/(.*) /$1 permanent;
        rewrite ^/url/(.*) https://example.net/$1 last;
        if ($arg_stop) { break; }
        rewrite ^/stop /never;";
    let site = site_with(
        &pod,
        &[
            (LOCATION, snippet),
            (SERVER, "location /chosen/ { return 200 'chosen $uri?$args'; }"),
        ],
    );
    let expected = [
        ("/plain/a?q", "200 chosen /chosen/a?q"),
        ("/last/a?q", "200 chosen /chosen/a?"),
        ("/break/a%20b?q", "200 /chosen/a%20b?new&q"),
        ("/redirect/a?q", "302 http://app.example.com/a?q"),
        ("/permanent/a", "301 http://app.example.com/a"),
        ("/url/a", "302 https://example.net/a"),
        ("/stop?stop=1", "200 /stop?stop=1"),
        ("/stop", "200 /never"),
    ];
    assert_answers(&site, &expected);
}

#[test]
fn a_route_is_chosen_anew_ten_times_at_most() {
    let pod = echoing();
    let site = site_with(&pod, &[(LOCATION, "rewrite ^/x(x*)$ /$1 last;")]);
    assert_eq!(
        [10, 11].map(|rounds| answer(&site, &format!("/{}", "x".repeat(rounds)))),
        ["200 /", "500"]
    );
}

#[test]
fn a_decoded_line_break_never_splits_a_header() {
    let pod = echoing();
    let snippet = "proxy_set_header X-Path $uri; add_header X-Path $uri; if ($arg_go) { return 302 $uri; }";
    let site = site_with(&pod, &[(LOCATION, snippet)]);
    for (query, status) in [("", 200), ("?go=1", 302)] {
        let response = site.get(&at(&format!("/a%0d%0aX-Extra:%201{query}")));
        assert_eq!((response.status(), response.header("x-extra")), (status, None));
    }
    assert_eq!(pod.last().header("x-extra"), None);
}

#[test]
fn an_error_page_gets_a_page_of_its_own_only_where_they_are_recursive() {
    let pages = "error_page 418 = @first; error_page 401 = @second; error_page 402 500 = @round; location @first { return 401; } \
             location @second { return 200 second; } location @round { return 402; }";
    let (mut site, script) = (
        site_with(&echoing(), &[]),
        "if ($arg_round) { return 402; } return 418;",
    );
    for (switch, expected) in [
        ("off", [("/", "401"), ("/?round=1", "402")]),
        ("on", [("/", "200 second"), ("/?round=1", "500")]),
    ] {
        site.annotate(&[
            (SERVER, &format!("recursive_error_pages {switch}; {pages}")),
            (LOCATION, script),
        ]);
        assert_answers(&site, &expected);
    }
}
