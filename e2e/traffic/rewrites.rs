//! Regex paths, rewrites and aliases, and what the values of annotations may hold.

use super::{annotated, url};
use crate::support::*;

const NO_VALIDATION: &str = "--enable-annotation-validation=false";

fn at(path: &str, ingress: Ingress) -> Ingress {
    ingress
        .host("app.example.com")
        .paths(&[(path, "ImplementationSpecific", "web")])
}

#[test]
fn a_regex_changes_the_paths_of_its_neighbours_and_they_are_told() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .with(Ingress::new("app").paths(&[("/one", "Exact", "web")]))
        .start();
    assert_eq!(site.status(&url("/ONE/more")), 404);
    site.apply(at("/r/[0-9]+", annotated("cause", &[("use-regex", "true")])));
    assert_eq!(site.status(&url("/ONE/more")), 200);
    site.wait_for_log(&["WARN", r#""object":"#, "app/app", "app/cause"]);
    site.delete("Ingress", "cause");
    assert_eq!(site.status(&url("/ONE/more")), 404);
}

#[test]
fn a_match_that_is_given_up_fails_and_reaches_no_broader_route() {
    let pod = Backend::named("web");
    let costly = at(r"/((a|aa)+)+(?!x)\1b$", annotated("costly", &[("use-regex", "true")]));
    let site = Site::serving(&[&pod]).with(costly).start();
    assert_eq!(site.status(&url(&format!("/{}cb", "a".repeat(64)))), 500);
    assert_eq!(pod.requests(), 0);
    assert_eq!(site.status(&url("/other")), 200);
}

#[test]
fn an_ordinary_pattern_takes_the_longest_path() {
    let pod = Backend::named("web");
    let app = at("/(?!api)(.*)/(.*)", annotated("app", &[("rewrite-target", "/$1")]));
    let site = Site::serving(&[&pod]).with(app).start();
    let long = "a".repeat(7000);
    assert_eq!(site.status(&url(&format!("/first/{long}"))), 200);
    assert_eq!(pod.last().target(), "/first");
}

#[test]
fn a_broken_regex_harms_no_neighbour() {
    let pod = Backend::named("web");
    let app = Ingress::new("app").paths(&[("/one", "Exact", "web")]).created(1);
    let broken = at("/(unclosed", annotated("broken", &[("use-regex", "true")])).created(2);
    let mut site = Site::serving(&[&pod]).with(app).with(broken).start();
    assert_eq!([site.status(&url("/one")), site.status(&url("/one/more"))], [200, 404]);
    site.wait_for_log(&["app/broken", "unclosed"]);

    // This path is fine until a neighbour makes it a regex.
    site.apply(at("/(unclosed", Ingress::new("broken")).created(2));
    site.apply(at("/r/[0-9]+", annotated("cause", &[("use-regex", "true")])).created(3));
    assert_eq!([site.status(&url("/one")), site.status(&url("/r/1"))], [200, 200]);
}

#[test]
fn targets_and_hosts_may_have_variables() {
    let pod = Backend::named("web");
    let annotations = [
        ("rewrite-target", "/$host/$rest"),
        ("upstream-vhost", "$service_name.$namespace.svc"),
    ];
    let site = Site::serving(&[&pod])
        .with(at("/files/(?<rest>.*)", annotated("app", &annotations)))
        .start();
    assert_eq!(site.status(&url("/files/a?b")), 200);
    assert_eq!(
        (pod.last().target(), pod.last().header("host")),
        ("/app.example.com/a?b", Some("web.app.svc"))
    );
}

#[test]
fn the_label_under_a_wildcard_is_a_variable() {
    let pod = Backend::named("web");
    let app = annotated("app", &[("upstream-vhost", "$subdomain.internal")]).host("*.example.com");
    let site = Site::serving(&[&pod]).with(app).start();
    assert_eq!(site.status("http://shop.example.com/"), 200);
    assert_eq!(pod.last().header("host"), Some("shop.internal"));
}

#[test]
fn a_rewrite_to_nothing_is_an_error() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .with(at("/api(.*)", annotated("app", &[("rewrite-target", "$1")])))
        .start();
    assert_eq!([site.status(&url("/api/a")), site.status(&url("/api"))], [200, 500]);
}

#[test]
fn the_prefix_is_sent_only_with_a_rewrite() {
    let pod = Backend::named("web");
    let prefixed = at("/shop", annotated("app", &[("x-forwarded-prefix", "/shop")]));
    let mut site = Site::serving(&[&pod]).start();
    for (target, sent) in [("/", "/shop"), ("/shop", "/of-the-client")] {
        site.apply(prefixed.clone().annotation("rewrite-target", target));
        assert_eq!(
            site.request(&url("/shop"))
                .header("X-Forwarded-Prefix", "/of-the-client")
                .status(),
            200
        );
        assert_eq!(pod.last().header_values("x-forwarded-prefix"), [sent]);
    }
}

#[test]
fn aliases_may_be_wildcards_and_regexes_and_come_from_the_oldest_ingress() {
    let pod = Backend::named("web");
    let aliases = r"*.example.org, www.example.*, ~^app\d+\.example\.net$";
    let younger = at("/b", annotated("younger", &[("server-alias", "young.example.net")])).created(2);
    let site = Site::serving(&[&pod]).with(annotated("app", &[("server-alias", aliases)]).created(1));
    let mut site = site.with(younger).start();
    let serves = |site: &Site, host: &str| site.status(&format!("http://{host}/b")) == 200;
    for host in [
        "a.example.org",
        "a.b.example.org",
        "www.example.io",
        "APP12.example.net",
    ] {
        assert!(serves(&site, host), "{host}");
    }
    for host in ["example.org", "appx.example.net", "young.example.net"] {
        assert!(!serves(&site, host), "{host}");
    }
    site.wait_for_log(&["WARN", "app/younger", "server-alias"]);
    site.annotate(&[]);
    assert!(serves(&site, "young.example.net") && !serves(&site, "a.example.org"));
}

#[test]
fn the_refusal_of_an_older_spelling_names_the_flag_that_allows_it() {
    let pod = Backend::named("web");
    let app = annotated("app", &[("permanent-redirect", "https://www.example.net$request_uri")]);
    let site = Site::serving(&[&pod]).with(app).start();
    assert_eq!(site.status(APP), 404);
    site.wait_for_log(&["app/app", "permanent-redirect", NO_VALIDATION]);
}

#[test]
fn without_validation_a_value_is_still_only_a_value() {
    let pod = Backend::named("web");
    let keys = [
        "rewrite-target",
        "permanent-redirect",
        "app-root",
        "upstream-vhost",
        "x-forwarded-prefix",
        "connection-proxy-header",
        "proxy-cookie-path",
        "session-cookie-path",
        "cors-allow-headers",
    ];
    let values = [
        "/a; add_header X-Added 1",
        "/a\"; proxy_set_header X-Added \"1",
        "/a\r\nX-Added: 1",
    ];
    let base = [
        ("rewrite-target", "/b"),
        ("affinity", "cookie"),
        ("enable-cors", "true"),
    ];
    let cases = keys.iter().flat_map(|key| values.map(|value| (key, value))).enumerate();
    let ingresses = cases.map(|(index, (key, value))| annotated(&format!("n{index}"), &base).annotation(key, value));
    let site = ingresses
        .fold(Site::serving(&[&pod]).flag(NO_VALIDATION), SiteBuilder::with)
        .start();
    for index in 0..keys.len() * values.len() {
        assert_eq!(
            site.get(&format!("http://n{index}.example.com/")).header("x-added"),
            None
        );
    }
    assert_eq!(site.status(APP), 200);
    assert!(pod.received().iter().all(|request| request.header("x-added").is_none()));
}
