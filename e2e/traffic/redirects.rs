//! The proxy's own redirects, and its changes to those of a backend and to its cookies.

use serde_json::json;

use super::{annotated, url};
use crate::support::*;

#[track_caller]
fn redirect(request: &Request) -> String {
    let response = request.send();
    format!("{} {}", response.status(), response.header("location").unwrap_or("-"))
}

/// Answers with the header that the request's `X-Name` and `X-Value` spell.
fn parrot() -> Backend {
    Backend::replying(|request| {
        Reply::status(302).header(request.header("x-name").unwrap(), request.header("x-value").unwrap())
    })
}

fn passed_on(site: &Site, name: &str, value: &str) -> String {
    site.request(APP)
        .header("X-Name", name)
        .header("X-Value", value)
        .send()
        .header(name)
        .unwrap()
        .to_owned()
}

#[test]
fn the_app_root_holds_for_the_whole_host() {
    let pod = Backend::named("web");
    let shop = annotated("shop", &[("app-root", "/shop")])
        .host("app.example.com")
        .paths(&[("/shop", "Prefix", "web")]);
    let mut site = Site::serving(&[&pod]).with(shop.clone()).start();
    assert_eq!(redirect(&site.request(SECURE_APP)), "302 https://app.example.com/shop");
    assert_eq!(
        redirect(&site.request(&url("/a/.."))),
        "302 http://app.example.com/shop"
    );
    assert_eq!(site.status(&url("/index.html")), 200);
    site.apply(shop.annotation("app-root", "shop"));
    assert_eq!(site.status(APP), 200);
    site.wait_for_log(&["WARN", "app/shop", "app-root"]);
}

#[test]
fn codes_out_of_range_and_other_schemes_fall_back() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let there = "https://www.example.net/";
    site.annotate(&[("temporal-redirect", there), ("temporal-redirect-code", "308")]);
    assert_eq!(redirect(&site.request(APP)), format!("302 {there}"));
    site.annotate(&[("permanent-redirect", there), ("permanent-redirect-code", "303")]);
    assert_eq!(redirect(&site.request(&url("/a?b"))), format!("303 {there}"));
    site.annotate(&[
        ("permanent-redirect", there),
        ("temporal-redirect", "ftp://www.example.net/"),
    ]);
    assert_eq!(site.status(APP), 200);
    site.wait_for_log(&["WARN", "app/app", "temporal-redirect"]);
}

#[test]
fn a_redirect_to_a_path_is_absolute_unless_told_otherwise() {
    let mut site = Site::serving(&[]).start();
    site.annotate(&[("permanent-redirect", "/new")]);
    assert_eq!(redirect(&site.request(APP)), "301 http://app.example.com/new");
    site.annotate(&[("permanent-redirect", "/new"), ("relative-redirects", "true")]);
    assert_eq!(redirect(&site.request(APP)), "301 /new");
    site.configure(json!({"relativeRedirects": true}));
    site.annotate(&[("permanent-redirect", "/new"), ("relative-redirects", "false")]);
    assert_eq!(redirect(&site.request(APP)), "301 /new");
}

#[test]
fn the_www_redirect_follows_the_spec_and_yields_to_a_real_host() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .with(annotated("app", &[("from-to-www-redirect", "true")]))
        .start();
    let www = site.request("http://www.app.example.com/a/");
    let forwarded = www
        .clone()
        .header("X-Forwarded-Proto", "https")
        .header("X-Forwarded-Port", 443);
    let direct = format!("308 http://app.example.com:{}/a", site.http.port());
    assert_eq!([redirect(&www), redirect(&forwarded)], [&*direct; 2]);
    site.configure(json!({"httpRedirectCode": 301, "useForwardedHeaders": true, "proxyRealIPCIDR": ["127.0.0.0/8"]}));
    assert_eq!(redirect(&forwarded), "301 https://app.example.com:443/a");

    site.apply(Ingress::new("www").host("www.app.example.com"));
    assert_eq!(www.status(), 200);
    site.delete("Ingress", "www");
    assert_eq!(www.status(), 301);
    site.annotate(&[]);
    assert_eq!(www.status(), 404);
}

#[test]
fn the_redirects_of_a_backend_are_rewritten_by_prefix() {
    let pod = parrot();
    let spec = json!({"proxyRedirectFrom": "http://inner:8080/", "proxyRedirectTo": "https://www.example.net/base/"});
    let mut site = Site::serving(&[&pod]).spec(spec).start();
    let login = "http://inner:8080/login?a=b";
    assert_eq!(
        passed_on(&site, "Location", login),
        "https://www.example.net/base/login?a=b"
    );
    assert_eq!(
        passed_on(&site, "Refresh", "5; url=http://inner:8080/x"),
        "5; url=https://www.example.net/base/x"
    );
    for untouched in ["http://inner:9090/login", "/login"] {
        assert_eq!(passed_on(&site, "Location", untouched), untouched);
    }
    site.annotate(&[("proxy-redirect-to", "/base/")]);
    assert_eq!(passed_on(&site, "Location", login), url("/base/login?a=b"));
    site.annotate(&[("proxy-redirect-to", "/base/"), ("relative-redirects", "true")]);
    assert_eq!(passed_on(&site, "Location", login), "/base/login?a=b");
    site.annotate(&[("proxy-redirect-from", "off")]);
    assert_eq!(passed_on(&site, "Location", login), login);
    site.annotate(&[("proxy-redirect-from", "default")]);
    assert_eq!(
        passed_on(&site, "Location", "http://upstream_balancer/login"),
        url("/login")
    );
}

#[test]
fn the_cookies_of_a_backend_get_another_domain_and_path() {
    let pod = parrot();
    let spec = json!({"proxyCookieDomain": "inner.local example.com", "proxyCookiePath": "/inner/ /"});
    let mut site = Site::serving(&[&pod]).spec(spec).start();
    for (sent, received) in [
        (
            "a=1; Domain=INNER.local; Path=/inner/x; Secure",
            "a=1; Domain=example.com; Path=/x; Secure",
        ),
        (
            "a=1; path=/inner/; domain=.inner.local",
            "a=1; path=/; domain=.example.com",
        ),
        (
            "a=1; Domain=sub.inner.local; Path=/x/inner/",
            "a=1; Domain=sub.inner.local; Path=/x/inner/",
        ),
        ("path=/inner/x; HttpOnly", "path=/inner/x; HttpOnly"),
    ] {
        assert_eq!(passed_on(&site, "Set-Cookie", sent), received);
    }
    site.annotate(&[("proxy-cookie-domain", "off"), ("proxy-cookie-path", "/ /shop/")]);
    assert_eq!(
        passed_on(&site, "Set-Cookie", "a=1; Domain=inner.local; Path=/"),
        "a=1; Domain=inner.local; Path=/shop/"
    );
}
