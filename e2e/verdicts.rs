//! What is not honoured is said, and harms no other route.

use serde_json::json;

use crate::support::*;

#[test]
fn a_value_that_ingress_nginx_ignored_is_ignored_with_advice() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.annotate(&[
        ("proxy-body-size", "10MB"),
        ("proxy-read-timeout", "90s"),
        ("proxy-buffering", "true"),
    ]);
    assert_eq!(
        site.request(APP)
            .header("Content-Length", 2_000_000)
            .begin()
            .read_head()
            .unwrap()
            .status(),
        413
    );
    assert_eq!(site.status(APP), 200);
    for key in ["proxy-body-size", "proxy-read-timeout", "proxy-buffering"] {
        site.wait_for_log(&["WARN", "app/app", key]);
    }
}

#[test]
fn an_unknown_key_suggests_the_nearest() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.annotate(&[("proxy-raed-timeout", "5")]);
    assert_eq!(site.status(APP), 200);
    site.wait_for_log(&["app/app", "proxy-raed-timeout", "proxy-read-timeout"]);
}

#[test]
fn a_guard_that_cannot_be_enforced_closes_its_route() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).with(Ingress::new("other")).start();
    site.annotate(&[("auth-type", "basic"), ("auth-secret", "absent")]);
    assert_eq!([site.status(APP), site.status("http://other.example.com/")], [503, 200]);
    site.wait_for_log(&["app/app", "closed"]);
}

#[test]
fn a_refused_edit_leaves_the_version_before_in_place() {
    let (old, new) = (Backend::named("old"), Backend::named("new"));
    let mut site = Site::serving(&[&old]).service("new", &[&new]).start();
    site.apply(Ingress::new("app").paths(&[("/", "Prefix", "new"), ("/a(b)", "Prefix", "new")]));
    assert_eq!(site.get(APP).text(), "from old");
    site.wait_for_log(&["app/app", "refused", "/a(b)"]);
    site.configure(json!({"strictValidatePathType": false}));
    assert_eq!(site.get(APP).text(), "from new");
}

#[test]
fn a_refused_ingress_with_a_guard_does_not_fall_to_a_broader_route() {
    let pod = Backend::named("web");
    let paths = [("/admin", "Prefix", "web"), ("/a(b)", "Prefix", "web")];
    let admin = Ingress::new("admin").host("app.example.com").paths(&paths);
    let mut site = Site::serving(&[&pod]).with(admin.clone()).start();
    assert_eq!(site.status(&format!("{APP}admin")), 200);
    site.apply(admin.annotation("allowlist-source-range", "192.0.2.0/24"));
    assert_eq!([site.status(&format!("{APP}admin")), site.status(APP)], [503, 200]);
}

#[test]
fn the_younger_ingress_takes_over_when_the_older_leaves() {
    let (old, young) = (Backend::named("old"), Backend::named("young"));
    let claim = |name, second| Ingress::new(name).host("app.example.com").to(name).created(second);
    let site = Site::builder().service("z-old", &[&old]).service("a-young", &[&young]);
    let mut site = site.with(claim("a-young", 2)).with(claim("z-old", 1)).start();
    assert_eq!(site.get(APP).text(), "from old");
    site.wait_for_log(&["app/a-young", "app/z-old"]);
    site.delete("Ingress", "z-old");
    assert_eq!(site.get(APP).text(), "from young");
}

#[test]
fn a_spec_that_is_not_accepted_leaves_the_last_one_in_place() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .spec(json!({"blockCIDRs": ["127.0.0.0/8"]}))
        .start();
    for (field, value) in [("blockCIDRs", json!(["everyone"])), ("blockEveryone", json!(true))] {
        site.configure(json!({field: value}));
        site.wait_for_log(&["default", field]);
        assert_eq!((site.status(APP), site.is_ready()), (403, true));
    }
    site.delete("ProxyConfig", "default");
    assert_eq!((site.status(APP), site.is_ready()), (403, true));
}

#[test]
fn without_an_acceptable_spec_it_is_unready_and_says_why() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).spec(json!({"blockCIDRs": ["everyone"]})).spawn();
    wait_until("/readyz names the field", || {
        site.admin("/readyz").send().text().contains("blockCIDRs")
    });
    assert!(!site.is_ready() && site.status(APP) != 200);
    site.configure(json!({}));
    wait_until("it is ready", || site.is_ready());
    assert_eq!(site.status(APP), 200);
}

#[test]
fn a_class_can_have_its_own_spec() {
    let pod = Backend::named("web");
    let mut class = objects::ingress_class("uploads", "k8s.io/ingress-nginx");
    class["spec"]["parameters"] = json!({"apiGroup": "tidegate.dev", "kind": "ProxyConfig", "name": "uploads"});
    let uploads = Ingress::new("uploads").class("uploads");
    let mut site = Site::serving(&[&pod])
        .spec(json!({"proxyBodySize": 10}))
        .with(class)
        .with(uploads.clone())
        .start();
    let statuses =
        |site: &Site| [APP, "http://uploads.example.com/"].map(|url| site.request(url).post([0; 2000]).status());
    assert_eq!(
        [site.status(APP), site.status("http://uploads.example.com/")],
        [200, 503]
    );
    site.apply(objects::proxy_config("uploads", json!({"proxyBodySize": "4k"})));
    assert_eq!(statuses(&site), [413, 200]);
    site.apply(uploads.annotation("proxy-body-size", "1k"));
    assert_eq!(statuses(&site), [413, 413]);
}

#[test]
fn the_spec_limits_what_an_ingress_may_ask_for() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for (name, spec, (key, value)) in [
        (
            "risky",
            json!({"annotationsRiskLevel": "Low"}),
            ("proxy-body-size", "2m"),
        ),
        (
            "worded",
            json!({"annotationValueWordBlocklist": ["timeout"]}),
            ("proxy-next-upstream", "error timeout"),
        ),
    ] {
        let url = format!("http://{name}.example.com/");
        site.apply_all([
            objects::proxy_config("default", spec),
            Ingress::new(name).annotation(key, value).into(),
        ]);
        assert_eq!(site.status(&url), 404, "{name}");
        site.wait_for_log(&[name, key, "refused"]);
        site.configure(json!({}));
        assert_eq!(site.status(&url), 200, "{name}");
    }
}

#[test]
fn an_ingress_with_a_snippet_is_refused_until_snippets_are_allowed() {
    const URL: &str = "http://snippet.example.com/";
    let pod = Backend::named("web");
    let lua = Ingress::new("snippet").annotation("configuration-snippet", "access_by_lua_block { ngx.exit(403) }");
    let mut site = Site::serving(&[&pod]).with(lua).start();
    assert_eq!(site.status(URL), 404);
    site.configure(json!({"allowSnippetAnnotations": true}));
    assert_eq!(site.status(URL), 503);
}

#[test]
fn a_refused_exact_path_with_a_guard_does_not_fall_to_an_older_prefix() {
    let pod = Backend::named("web");
    let older = Ingress::new("app").paths(&[("/admin", "Prefix", "web")]).created(1);
    let refused = Ingress::new("admin").host("app.example.com").created(2);
    let refused = refused.paths(&[("/admin", "Exact", "web"), ("/a(b)", "Prefix", "web")]);
    let site = Site::serving(&[&pod])
        .with(older)
        .with(refused.annotation("allowlist-source-range", "192.0.2.0/24"))
        .start();
    assert_eq!(
        ["admin", "admin/docs"].map(|path| site.status(&format!("{APP}{path}"))),
        [503, 200]
    );
}
