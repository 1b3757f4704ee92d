//! Objects change under traffic.

use serde_json::json;

use super::drill::{Drill, assert_no_post_came_twice};
use crate::support::*;

#[test]
fn a_rollout_drops_no_request() {
    let mut old = Backend::named("web");
    let mut drill = Drill::start(Site::serving(&[&old]));
    let traffic = Traffic::with_posts(&drill.request(APP));
    for _ in 0..3 {
        let new = Backend::named("web");
        drill.set_pods("web", &[&old, &new]);
        wait_until("the new pod takes traffic", || new.requests() > 0);
        drill.apply(objects::endpoint_slice(
            "web",
            0,
            &old,
            json!({"ready": false, "serving": true, "terminating": true}),
        ));
        traffic.wait_for_more();
        assert_no_post_came_twice([&old, &new]);
        // It exits while its endpoint is still listed.
        drop(std::mem::replace(&mut old, new));
        traffic.wait_for_more();
        drill.set_pods("web", &[&old]);
    }
    traffic.assert_unharmed();
    drill.finish();
}

#[test]
fn a_certificate_rotates_under_traffic() {
    let certificate = |name: &str| objects::tls_secret("certificate", &pki::issue(name, &["app.example.com"]));
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .with(certificate("first"))
        .with(Ingress::new("app").tls("certificate"));
    let mut drill = Drill::start(site);
    let request = drill.request(SECURE_APP);
    let (traffic, mut tunnel) = (Traffic::with_posts(&request), request.clone().upgrade());
    assert_eq!(request.send().certificate(), Some("first"));
    for name in (1..=5).map(|rotation| format!("rotation-{rotation}")) {
        drill.apply(certificate(&name));
        for _ in 0..4 {
            assert_eq!(request.send().certificate(), Some(&*name));
        }
        assert!(tunnel.echoes());
    }
    traffic.assert_unharmed();

    drill.delete("Secret", "certificate");
    assert_eq!(request.send().certificate(), Some("default"));
    drill.finish();
}

#[test]
fn a_broken_snippet_stops_neither_later_changes_nor_a_restart() {
    const GOOD: &str = "http://good.example.com/";
    let pod = Backend::named("web");
    let site = || Site::serving(&[&pod]).spec(json!({"allowSnippetAnnotations": true}));
    let bad = Ingress::new("bad").annotation("configuration-snippet", "more_set_headers \"X-Unclosed: 1;\n");
    let mut drill = Drill::start(site());
    drill.apply(bad.clone());
    drill.wait_for_log(&["app/bad", "configuration-snippet", "line 1"]);
    drill.apply(Ingress::new("good"));
    assert_eq!(drill.status(GOOD), 200);
    drill.finish();

    let restarted = site().with(bad).with(Ingress::new("good")).start();
    assert_eq!([GOOD, APP].map(|url| restarted.status(url)), [200, 200]);
    assert!(matches!(restarted.status("http://bad.example.com/"), 404 | 503));
}
