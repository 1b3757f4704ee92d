//! `location`, `internal` and `error_page`.

use super::*;
use crate::support::Reply;

#[test]
fn locations_are_chosen_in_nginxs_order() {
    let pod = echoing();
    let snippet = r"
        location = /a.png { return 200 exact; }
        location /a { return 200 prefix; }
        location /a/long { return 200 longer; }
        location ^~ /static/ { return 200 final; location ~ \.css$ { return 200 nested; } }
        location ~ ^/(\w+)/.*\.png$ { return 200 'first $1'; }
        location ~* \.(png|css)$ { return 200 second; }
        location ~^/tight { return 200 tight; }";
    let expected = [
        ("/a.png", "200 exact"),
        ("/ab", "200 prefix"),
        ("/a/longer", "200 longer"),
        ("/a/long.png", "200 first a"),
        ("/a/long.PNG", "200 second"),
        ("/static/a.png", "200 final"),
        ("/static/a.css", "200 nested"),
        ("/x/../%61", "200 prefix"),
        ("/tight", "200 tight"),
        ("/other", "200 /other"),
    ];
    assert_answers(&site_with(&pod, &[(SERVER, snippet)]), &expected);
}

#[test]
fn a_location_in_a_configuration_snippet_nests_in_its_route() {
    let pod = echoing();
    let site = site_with(
        &pod,
        &[(
            LOCATION,
            r"add_header X-Outer 1; location ~ \.map$ { return 200 nested; }",
        )],
    );
    assert_answers(&site, &[("/a.map", "200 nested"), ("/a.js", "200 /a.js")]);
    assert_eq!(site.get(&at("/a.map")).header("x-outer"), Some("1"));
}

#[test]
fn an_internal_location_is_reached_only_from_inside() {
    let pod = echoing();
    let snippet =
        "set $args a; location /inner { internal; return 200 inner; } location /door { rewrite ^ /inner last; }";
    assert_answers(
        &site_with(&pod, &[(SERVER, snippet)]),
        &[("/inner", "404"), ("/door", "200 inner")],
    );
}

#[test]
fn error_page_has_each_form() {
    let pod = echoing();
    let snippet = "
        error_page 401 /page?a;
        error_page 402 =200 /page;
        error_page 403 = /page;
        error_page 404 410 = @named;
        error_page 405 https://example.net/;
        error_page 406 =301 https://example.net/;
        location ~ ^/401 { return 401; } location ~ ^/402 { return 402; } location ~ ^/403 { return 403; }
        location ~ ^/405 { return 405; } location ~ ^/406 { return 406; } location ~ ^/410 { return 410; }
        location @named { return 202 'named $uri'; }";
    let expected = [
        ("/401", "401 /page?a"),
        ("/402", "200 /page"),
        ("/403", "200 /page"),
        ("/410", "202 named /410"),
        ("/405", "302 https://example.net/"),
        ("/406", "301 https://example.net/"),
    ];
    assert_answers(&site_with(&pod, &[(SERVER, snippet)]), &expected);
}

#[test]
fn a_backends_error_gets_a_page_only_when_intercepted() {
    let pod = Backend::always(Reply::status(404).body("from web"));
    let page = (SERVER, "location @missing { return 200 page; }");
    let mut site = site_with(&pod, &[page, (LOCATION, "error_page 404 = @missing;")]);
    assert_eq!(answer(&site, "/"), "404 from web");
    site.annotate(&[
        page,
        (LOCATION, "error_page 404 = @missing; proxy_intercept_errors on;"),
    ]);
    assert_eq!(answer(&site, "/"), "200 page");
}
