//! Default backends and custom error pages.

use serde_json::json;

use crate::support::*;

const UNKNOWN: &str = "http://unknown.example.com/";

fn failing_with_its_path() -> Backend {
    Backend::replying(|request| Reply::status(request.target()[1..].parse().unwrap()).body("from web"))
}

#[test]
fn the_default_backend_field_beats_the_flag() {
    let (flag, field, replaced) = (
        Backend::named("flag"),
        Backend::named("field"),
        Backend::named("replaced"),
    );
    let site = Site::builder().service("flag", &[&flag]).service("field", &[&field]);
    let mut site = site.flag("--default-backend-service=app/flag").start();
    assert_eq!(site.get(UNKNOWN).text(), "from flag");
    site.configure(json!({"defaultBackendService": "app/field"}));
    assert_eq!(site.get(UNKNOWN).text(), "from field");
    site.set_pods("field", &[&replaced]);
    assert_eq!(site.get(UNKNOWN).text(), "from replaced");
}

#[test]
fn listed_statuses_get_their_page_from_the_default_backend() {
    let (pod, global, own) = (failing_with_its_path(), Backend::named("global"), Backend::named("own"));
    let mut site = Site::serving(&[&pod])
        .service("global", &[&global])
        .service("own", &[&own])
        .start();
    let pages = |site: &Site| [404, 500, 503].map(|status| site.get(&format!("{APP}{status}")).text());
    site.configure(json!({"defaultBackendService": "app/global", "customHTTPErrors": [404, "503"]}));
    assert_eq!(pages(&site), ["from global", "from web", "from global"]);
    let asked = global.last();
    let told = [
        "x-code",
        "x-original-uri",
        "x-namespace",
        "x-ingress-name",
        "x-service-name",
        "x-service-port",
    ];
    assert_eq!(
        told.map(|name| asked.header(name).unwrap_or_default()),
        ["503", "/503", "app", "app", "web", "80"]
    );

    site.configure(json!({
        "defaultBackendService": "app/global", "customHTTPErrors": [404], "disableProxyInterceptErrors": true,
    }));
    assert_eq!(pages(&site), ["from web"; 3]);

    site.configure(json!({}));
    let own_pages = [("custom-http-errors", "500"), ("default-backend", "own")];
    site.annotate(&own_pages);
    assert_eq!(pages(&site), ["from web", "from own", "from web"]);
    site.annotate(&[own_pages[0], own_pages[1], ("disable-proxy-intercept-errors", "true")]);
    assert_eq!(pages(&site), ["from web"; 3]);
}

#[test]
fn a_client_cannot_forge_what_the_error_backend_is_told() {
    let (pod, errors) = (failing_with_its_path(), Backend::named("errors"));
    let spec = json!({"defaultBackendService": "app/errors", "customHTTPErrors": [503]});
    let site = Site::serving(&[&pod]).service("errors", &[&errors]).spec(spec).start();
    site.request(&format!("{APP}503"))
        .header("X-Code", 200)
        .header("X-Namespace", "kube-system")
        .send();
    assert_eq!(
        ["x-code", "x-namespace"].map(|name| errors.last().header_values(name).join(",")),
        ["503", "app"]
    );
}

#[test]
fn a_failing_error_backend_is_asked_once() {
    let (pod, errors, dead) = (
        failing_with_its_path(),
        Backend::always(Reply::status(502)),
        Backend::dead(),
    );
    let spec = json!({"defaultBackendService": "app/errors", "customHTTPErrors": [502]});
    let mut site = Site::serving(&[&pod]).service("errors", &[&errors]).spec(spec).start();
    assert_eq!((site.status(&format!("{APP}502")), errors.requests()), (502, 1));
    site.set_pods("errors", &[&dead]);
    assert_eq!(site.status(&format!("{APP}502")), 502);
}

#[test]
fn the_health_path_answers_for_unknown_hosts() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    assert_eq!(
        [site.status(&format!("{UNKNOWN}healthz")), site.status(UNKNOWN)],
        [200, 404]
    );
    assert_eq!(site.get(&format!("{APP}healthz")).text(), "from web");
}

#[test]
fn the_proxys_own_text_has_the_default_type() {
    let mut site = Site::builder().flag("--health-check-path=/alive").start();
    assert_eq!(
        site.get(&format!("{UNKNOWN}alive")).header("content-type"),
        Some("text/html")
    );
    site.configure(json!({"defaultType": "text/plain"}));
    assert_eq!(
        site.get(&format!("{UNKNOWN}alive")).header("content-type"),
        Some("text/plain")
    );
}
