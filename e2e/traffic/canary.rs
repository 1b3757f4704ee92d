//! Canary Ingresses.

use serde_json::json;

use super::{annotated, answers, cookie, numbered};
use crate::support::*;

const MAIN: [&str; 1] = ["from web"];
const CANARY: [&str; 1] = ["from next"];
const BOTH: [&str; 2] = ["from next", "from web"];

fn canary(annotations: &[(&str, &str)]) -> Ingress {
    annotated("canary", annotations)
        .annotation("canary", "true")
        .host("app.example.com")
        .to("next")
        .created(30)
}

fn weighted(weight: &str) -> Ingress {
    canary(&[("canary-weight", weight)])
}

fn start() -> (Site, [Backend; 2]) {
    let pods = ["web", "next"].map(Backend::named);
    let site = Site::serving(&[&pods[0]])
        .service("next", &[&pods[1]])
        .with(Ingress::new("app").created(20))
        .start();
    (site, pods)
}

#[test]
fn a_release_in_steps_drops_no_request() {
    let (mut site, _pods) = start();
    let traffic = Traffic::start(&site.request(APP));
    for (weight, expected) in [
        ("0", &MAIN[..]),
        ("50", &BOTH),
        ("100", &CANARY),
        ("250", &CANARY),
        ("0", &MAIN),
    ] {
        site.apply(weighted(weight));
        assert_eq!(answers(&site.request(APP)), expected, "{weight}");
    }
    site.apply(weighted("100").annotation("canary-weight-total", "10"));
    assert_eq!(answers(&site.request(APP)), CANARY);
    site.apply(weighted("50").annotation("canary-weight-total", "50"));
    assert_eq!(answers(&site.request(APP)), BOTH, "a total below 100 counts as 100");
    site.apply(weighted("100").annotation("canary", "false"));
    assert_eq!(answers(&site.request(APP)), MAIN);
    site.delete("Ingress", "canary");
    traffic.assert_unharmed();
}

#[test]
fn a_header_that_does_not_decide_leaves_it_to_the_cookie() {
    let (mut site, _pods) = start();
    let by_header = canary(&[("canary-by-header", "X-Group"), ("canary-by-cookie", "beta")]);
    let chosen = |site: &Site, header: &str, cookie: &str| {
        site.request(APP)
            .header("x-group", header)
            .header("Cookie", cookie)
            .send()
            .text()
            == CANARY[0]
    };
    site.apply(by_header.clone());
    assert!(!chosen(&site, "never", "beta=always") && chosen(&site, "Never", "a=b; beta=always"));
    assert!(!chosen(&site, "Always", "notbeta=always"));

    let by_pattern = by_header.annotation("canary-by-header-pattern", "st[a-e]");
    site.apply(by_pattern.clone());
    assert!(chosen(&site, "testers", "beta=never") && chosen(&site, "never", "beta=always"));
    assert!(!chosen(&site, "TESTERS", "") && !chosen(&site, "stx", "") && !chosen(&site, "always", ""));

    site.apply(by_pattern.annotation("canary-by-header-value", "staff"));
    assert!(chosen(&site, "staff", "") && !chosen(&site, "testers", ""));

    site.apply(canary(&[("canary-by-header", "x_group")]));
    assert!(chosen(&site, "always", ""));
}

#[test]
fn a_canary_answers_when_the_main_service_has_no_pods() {
    let (mut site, _pods) = start();
    site.set_pods("web", &[]);
    site.apply(weighted("100"));
    assert_eq!(answers(&site.request(APP)), CANARY);
    site.apply(canary(&[("canary-by-header", "X-Canary")]));
    assert_eq!(site.request(APP).header("X-Canary", "always").send().text(), CANARY[0]);
    assert_eq!(site.request(APP).header("X-Canary", "never").status(), 503);
}

#[test]
fn the_service_of_a_canary_can_serve_other_ingresses() {
    let (mut site, _pods) = start();
    for age in [10, 40] {
        site.apply_all([
            weighted("50").into(),
            Ingress::new("preview").to("next").created(age).into(),
        ]);
        assert_eq!(answers(&site.request("http://preview.example.com/")), CANARY);
        assert_eq!(answers(&site.request(APP)), BOTH);
    }
}

#[test]
fn a_canary_takes_its_share_of_every_route_to_the_main_service() {
    let (mut site, _pods) = start();
    site.apply_all([weighted("100").into(), Ingress::new("other").into()]);
    assert_eq!(answers(&site.request("http://other.example.com/")), CANARY);
    site.delete("Ingress", "app");
    assert_eq!(answers(&site.request("http://other.example.com/")), MAIN);
}

#[test]
fn a_terminating_canary_serves_until_it_stops() {
    let (mut site, pods) = start();
    site.apply(weighted("100"));
    for (serving, expected) in [(true, CANARY), (false, MAIN)] {
        let conditions = json!({"ready": false, "serving": serving, "terminating": true});
        site.apply(objects::endpoint_slice("next", 0, &pods[1], conditions));
        assert_eq!(answers(&site.request(APP)), expected);
    }
}

#[test]
fn the_oldest_canary_counts_even_when_it_is_older_than_its_main_ingress() {
    let ((mut site, _pods), third) = (start(), Backend::named("third"));
    site.set_pods("third", &[&third]);
    let younger = annotated("younger", &[("canary", "true"), ("canary-weight", "100")]);
    site.apply_all([
        weighted("100").created(10).into(),
        younger.host("app.example.com").to("third").created(40).into(),
    ]);
    assert_eq!(answers(&site.request(APP)), CANARY);
    site.wait_for_log(&["WARN", "app/younger"]);
    site.delete("Ingress", "canary");
    assert_eq!(site.get(APP).text(), "from third");
}

#[test]
fn a_canary_that_matches_no_path_is_reported() {
    let (mut site, _pods) = start();
    site.apply(weighted("100").paths(&[("/", "Exact", "next"), ("/new", "Prefix", "next")]));
    assert_eq!(
        [site.get(APP).text(), site.get(&format!("{APP}new")).text()],
        [MAIN[0]; 2]
    );
    site.wait_for_log(&["WARN", "app/canary", "/new"]);
}

#[test]
fn a_default_backend_can_have_a_canary() {
    let (mut site, _pods) = start();
    let catch_all = |ingress: Ingress, service| {
        ingress
            .spec("rules", json!(null))
            .spec("defaultBackend", objects::ingress_backend(service))
            .into()
    };
    site.apply_all([catch_all(Ingress::new("app"), "web"), catch_all(weighted("50"), "next")]);
    assert_eq!(answers(&site.request("http://any.example.net/")), BOTH);
}

#[test]
fn a_canary_balances_its_own_pods() {
    let ((mut site, _pods), next) = (start(), numbered::<2>());
    site.set_pods("next", &next.each_ref());
    site.apply(weighted("100"));
    assert_eq!(answers(&site.request(APP)).len(), 2);
    site.apply(weighted("100").annotation("upstream-hash-by", "$request_uri"));
    assert_eq!(answers(&site.request(APP)).len(), 1);
}

#[test]
fn a_sticky_client_keeps_its_side_unless_the_canary_is_legacy() {
    let (mut site, _pods) = start();
    site.annotate(&[("affinity", "cookie")]);
    let new_client = |site: &Site| site.request(APP).header("Cookie", cookie(&site.get(APP)));
    let of_main = new_client(&site);
    site.apply(weighted("100"));
    let of_canary = new_client(&site);
    assert_eq!(answers(&of_main), MAIN);
    site.apply(weighted("0"));
    assert_eq!(answers(&of_canary), CANARY);

    site.apply(weighted("50").annotation("affinity-canary-behavior", "legacy"));
    assert_eq!(answers(&of_main), MAIN);
    site.apply(weighted("0").annotation("affinity-canary-behavior", "legacy"));
    assert_eq!(answers(&of_canary), MAIN);
}
