//! Regexes that cost too much to compile or to match.

use serde_json::json;

use super::drill::Drill;
use crate::support::*;

/// It looks ahead to the end of the path from each of its bytes.
const SLOW: &str = "/(?:(?=.*b$).)*x";
/// It takes exponential time, even on a short text.
const EXPLOSIVE: &str = r"(.*)*(.*)*\1\2!";
const GUARD: (&str, &str) = ("allowlist-source-range", "10.0.0.0/8");

fn long_path() -> String {
    "ab".repeat(3500)
}

/// An Ingress with these paths on `app.example.com`.
fn with_paths(name: &str, paths: impl IntoIterator<Item = String>) -> Ingress {
    let paths = Vec::from_iter(paths);
    let rules = paths
        .iter()
        .map(|path| (path.as_str(), "ImplementationSpecific", "web"));
    Ingress::new(name).host("app.example.com").paths(&Vec::from_iter(rules))
}

fn with_regexes(name: &str, paths: impl IntoIterator<Item = String>) -> Ingress {
    with_paths(name, paths).annotation("use-regex", "true")
}

#[test]
fn an_ingress_that_costs_too_much_to_compile_is_refused_and_stays_fenced() {
    let pod = Backend::named("web");
    let mut drill = Drill::start(Site::serving(&[&pod]));
    let paths = (0..300).map(|n| format!("/private/{n}/(ab){{1,2000}}"));
    drill.apply(with_regexes("bad", paths).annotation(GUARD.0, GUARD.1));
    drill.wait_for_log(&["app/bad", "spec.rules[0].http.paths[", "units in all"]);
    let status = |path| drill.status(&format!("{APP}{path}"));
    assert_eq!(
        ["private/0/ab", "PRIVATE/299/ab", "public"].map(status),
        [503, 503, 200]
    );
    drill.finish();
}

#[test]
fn a_thousand_ordinary_regex_paths_are_served() {
    let pod = Backend::named("web");
    let paths = (0..1000).map(|n| format!("/(?!internal)[a-z]+/v[0-9]+/service-number-{n}(/|$)(.*)"));
    let ingress = with_regexes("app", paths).annotation("rewrite-target", "/$2");
    let site = Site::serving(&[&pod]).with(ingress).start();
    let rest = "x".repeat(7000);
    for n in [0, 500, 999] {
        assert_eq!(site.status(&format!("{APP}api/v1/service-number-{n}/{rest}")), 200);
        assert_eq!(pod.last().target(), format!("/{rest}"));
    }
}

#[test]
fn lookaheads_without_an_anchor_take_a_cookie_of_the_largest_usual_size() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod])
        .spec(json!({"allowSnippetAnnotations": true}))
        .start();
    site.annotate(&[(
        "configuration-snippet",
        r#"if ($http_cookie ~* "(?=.*foo)(?=.*bar)") { return 403; }"#,
    )]);
    let status = |end: &str| site.request(APP).header("Cookie", "x".repeat(4096) + end).status();
    assert_eq!([status(""), status("foobar")], [200, 403]);
}

#[test]
fn a_request_has_one_budget_for_all_its_matching() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).spec(json!({"allowSnippetAnnotations": true}));
    let mut drill = Drill::start(site);
    let url = format!("{APP}{}", long_path());
    drill.apply(with_regexes("app", [SLOW.into(), "/".into()]));
    assert_eq!([drill.status(&url), drill.status(APP)], [500, 200]);
    drill.wait_for_log(&["budget for matching", "app.example.com"]);

    // None of these is costly alone.
    let tests = |count| "if ($uri ~ \"(a|b)+c\") { return 403; }\n".repeat(count);
    drill.apply(Ingress::new("app").annotation("configuration-snippet", &tests(2)));
    assert_eq!(drill.status(&url), 200);
    drill.annotate(&[("configuration-snippet", &tests(100))]);
    assert_eq!([drill.status(&url), drill.status(APP)], [500, 200]);
    drill.finish();
}

#[test]
fn costly_paths_fail_no_request_of_a_neighbour_unless_they_are_guarded() {
    let (pod, own) = (Backend::named("web"), Backend::named("own"));
    let good = Ingress::new("app").paths(&[("/", "Prefix", "web"), ("/shop", "Prefix", "own")]);
    let mut drill = Drill::start(Site::serving(&[&pod]).service("own", &[&own]).with(good));
    let bad = with_regexes("bad", (0..20).map(|n| format!("/{EXPLOSIVE}{n}")));
    let url = format!("{APP}shop/cart/with/a/path/of/the/usual/length");
    drill.apply(bad.clone());
    assert_eq!(drill.get(&url).text(), "from own");
    drill.wait_for_log(&["app/bad", "too costly"]);
    assert_eq!(
        drill.status(&url.replace("shop", "other")),
        500,
        "a broader route took it"
    );

    drill.apply(bad.annotation(GUARD.0, GUARD.1));
    assert_eq!(drill.status(&url), 500);
    drill.finish();
}

#[test]
fn costly_aliases_fail_no_request_of_another_host() {
    let (pod, hostless) = (Backend::named("web"), Backend::named("hostless"));
    let site = Site::serving(&[&pod])
        .service("hostless", &[&hostless])
        .flag("--enable-annotation-validation=false")
        .with(Ingress::new("hostless").host("").to("hostless"))
        .with(Ingress::new("bad").annotation("server-alias", &format!("~{EXPLOSIVE}")))
        .with(Ingress::new("good").annotation("server-alias", r"~^shop-.*\.example\.org$"));
    let drill = Drill::start(site);
    for scheme in ["http", "https"] {
        let answer = |name| {
            drill
                .get(&format!("{scheme}://{name}-with-a-long-name.example.org/"))
                .text()
        };
        assert_eq!(["shop", "other"].map(answer), ["from web", "from hostless"]);
    }
    drill.wait_for_log(&["app/bad", "too costly"]);
    drill.finish();
}

#[test]
fn a_map_that_is_given_up_lifts_no_limit_and_empties_no_header() {
    let pod = Backend::named("web");
    let http =
        format!("map $uri $key {{ \"~{SLOW}\" a; default b; }} limit_req_zone $key zone=by_key:1m rate=1000r/s;");
    let spec = json!({"allowSnippetAnnotations": true, "httpSnippet": http});
    let mut site = Site::serving(&[&pod]).spec(spec).start();
    for snippet in ["limit_req zone=by_key burst=100;", "proxy_set_header X-Key $key;"] {
        site.annotate(&[("configuration-snippet", snippet)]);
        let statuses = [site.status(APP), site.status(&format!("{APP}{}", long_path()))];
        assert_eq!(statuses, [200, 500], "{snippet}");
    }
    assert_eq!(pod.requests(), 2);
}
