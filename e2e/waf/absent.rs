//! A build without the engine.

use super::*;

#[test]
fn a_route_that_asks_for_the_firewall_is_closed() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    site.annotate(&[ON]);
    assert_eq!([site.status(APP), site.status(OTHER)], [503, 200]);
    site.wait_for_log(&["app/app", "closed", "has no ModSecurity", "-waf"]);
}

#[test]
fn the_field_closes_every_route_that_does_not_opt_out() {
    let pod = Backend::named("web");
    let mut site = start(&pod)
        .spec(json!({"enableModsecurity": true, "defaultBackendService": "app/web"}))
        .start();
    site.annotate(&[(ON.0, "false")]);
    let urls = [APP, OTHER, "http://unknown.test/", "http://unknown.test/healthz"];
    assert_eq!(urls.map(|url| site.status(url)), [200, 503, 503, 200]);
    site.wait_for_log(&["spec.enableModsecurity", "has no ModSecurity"]);
}
