//! Keep-alive, downstream and upstream. Pools belong to workers, so each test keeps to one client connection.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

fn send_many(site: &Site, count: usize) {
    let request = site.request(APP);
    let mut wire = request.connect().unwrap();
    for _ in 0..count {
        assert_eq!(request.send_on(&mut wire).unwrap().status(), 200);
    }
}

#[test]
fn pods_take_turns_on_kept_connections() {
    let pods = [(); 3].map(|()| Backend::named("web"));
    let site = Site::serving(&pods.each_ref()).start();
    send_many(&site, 30);
    assert_eq!(pods.each_ref().map(Backend::requests), [10; 3]);
    assert_eq!(pods.each_ref().map(Backend::connections), [1; 3]);
}

#[test]
fn the_pool_outlives_a_change() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let request = site.request(APP);
    let mut wire = request.connect().unwrap();
    request.send_on(&mut wire).unwrap();
    site.annotate(&[("proxy-read-timeout", "5")]);
    assert_eq!(request.send_on(&mut wire).unwrap().status(), 200);
    assert_eq!(pod.connections(), 1);
}

#[test]
fn upstream_connections_are_retired_as_configured() {
    let mut site = Site::serving(&[]).start();
    let mut pod_under = |spec, requests| {
        let pod = Backend::always(Reply::ok("from web").after(Duration::from_millis(20)));
        site.configure(spec);
        site.set_pods("web", &[&pod]);
        send_many(&site, requests);
        pod
    };
    assert_eq!(
        pod_under(json!({"upstreamKeepaliveConnections": 0}), 4).connections(),
        4
    );
    assert_eq!(pod_under(json!({"upstreamKeepaliveRequests": 2}), 6).connections(), 3);
    assert!(pod_under(json!({"upstreamKeepaliveTime": "100ms"}), 12).connections() > 1);
    let idle = pod_under(json!({"upstreamKeepaliveTimeout": 1}), 1);
    assert!(holds_within(Duration::from_secs(30), || idle.open_connections() == 0));
}

#[test]
fn a_post_that_the_pod_read_on_a_kept_connection_is_not_replayed() {
    let pod = Backend::replying(|request| {
        if request.method() == "POST" {
            Reply::hang_up()
        } else {
            Reply::ok("")
        }
    });
    let site = Site::serving(&[&pod]).start();
    let mut wire = site.request(APP).begin();
    wire.read_response("GET").unwrap();
    assert_eq!(
        site.request(APP).post("order").send_on(&mut wire).unwrap().status(),
        502
    );
    assert_eq!(pod.requests(), 2);
}

#[test]
fn downstream_connections_are_retired_as_configured() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for (spec, allowed) in [(json!({"keepAliveRequests": 3}), 3), (json!({"keepAlive": 0}), 1)] {
        site.configure(spec);
        let request = site.request(APP);
        let mut wire = request.connect().unwrap();
        for sent in 1..=allowed {
            let response = request.send_on(&mut wire).unwrap();
            assert_eq!(
                (response.status(), response.header_has("connection", "close")),
                (200, sent == allowed)
            );
        }
        assert!(wire.closes_within(PATIENCE));
    }
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let pod = Backend::replying(|request| Reply::ok(request.target()));
    let site = Site::serving(&[&pod]).start();
    let mut wire = site.request(APP).connect().unwrap();
    wire.send(
        ["one", "two"]
            .map(|path| site.request(&format!("{APP}{path}")).bytes())
            .concat(),
    )
    .unwrap();
    assert_eq!(
        [(); 2].map(|()| wire.read_response("GET").unwrap().text()),
        ["/one", "/two"]
    );
}
