//! SIGTERM: unready at once, accepting through the grace period, then draining.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

const HELD: &str = "http://app.example.com/held";

fn stopping_at_once(pod: &Backend) -> Site {
    Site::serving(&[pod]).flag("--shutdown-grace-period=0").start()
}

fn wait_until_refusing(site: &Site) {
    wait_until("connections are refused", || site.request(APP).dial().is_err());
}

#[test]
fn it_turns_unready_but_keeps_accepting_by_default() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    let traffic = Traffic::with_posts(&site.request(APP));
    site.terminate();
    wait_until("it is unready", || site.admin("/readyz").status() == 503);
    assert_eq!(site.admin("/healthz").status(), 200);
    traffic.assert_unharmed();
}

#[test]
fn it_follows_changes_through_the_grace_period() {
    let (old, new) = (Backend::named("old"), Backend::named("new"));
    let mut site = Site::serving(&[&old]).flag("--shutdown-grace-period=600").start();
    site.terminate();
    wait_until("it is unready", || !site.is_ready());
    site.set_pods("web", &[&new]);
    assert_eq!(site.get(APP).text(), "from new");
}

#[test]
fn requests_in_flight_finish_with_connection_close() {
    let gate = Gate::default();
    let pod = gate.pod();
    let mut site = Site::serving(&[&pod]).flag("--shutdown-grace-period=1").start();
    let (mut idle, mut busy) = (site.request(APP).begin(), site.request(HELD).begin());
    idle.read_response("GET").unwrap();
    wait_until("both requests reach the pod", || pod.requests() == 2);
    site.terminate();
    wait_until_refusing(&site);
    assert!(idle.closes_within(PATIENCE));
    assert_eq!(site.exit_status(), None);

    gate.open();
    let response = busy.read_response("GET").unwrap();
    assert_eq!(
        (&*response.text(), response.header("connection")),
        ("from web", Some("close"))
    );
    drop(busy);
    assert!(site.wait_for_exit().success());
}

#[test]
fn a_request_that_arrives_in_the_grace_period_outlasts_it() {
    let gate = Gate::default();
    let pod = gate.pod();
    let mut site = Site::serving(&[&pod]).flag("--shutdown-grace-period=600").start();
    site.terminate();
    wait_until("it is unready", || !site.is_ready());
    let mut late = site.request(HELD).begin();
    wait_until("the request reaches the pod", || pod.requests() == 1);
    // SIGINT cuts the grace period short.
    site.signal(rustix::process::Signal::INT);
    wait_until_refusing(&site);
    gate.open();
    assert_eq!(late.read_response("GET").unwrap().text(), "from web");
    drop(late);
    assert!(site.wait_for_exit().success());
}

#[test]
fn a_connection_that_was_accepted_still_gets_its_first_request() {
    let pod = Backend::named("web");
    let mut site = stopping_at_once(&pod);
    let request = site.request(APP);
    let mut early = request.connect().unwrap();
    site.terminate();
    wait_until_refusing(&site);
    assert_eq!(request.send_on(&mut early).unwrap().status(), 200);
    drop(early);
    assert!(site.wait_for_exit().success());
}

#[test]
fn http2_gets_goaway_and_its_streams_finish() {
    let gate = Gate::default();
    let pod = gate.pod();
    let mut site = stopping_at_once(&pod);
    let mut frames = Frames::begin(&site.request(&format!("{SECURE_APP}held")));
    let client = Http2::connect(&site.request(SECURE_APP));
    let held = client.begin(&site.request(HELD)).unwrap();
    wait_until("both requests reach the pod", || pod.requests() == 2);
    site.terminate();
    assert_eq!(frames.goaway(), 0);
    drop(frames);

    gate.open();
    assert_eq!(client.finish(held).unwrap().text(), "from web");
    assert!(site.wait_for_exit().success());
}

#[test]
fn a_websocket_is_served_while_draining() {
    let pod = Backend::named("web");
    let mut site = stopping_at_once(&pod);
    let mut tunnel = site.request(APP).upgrade();
    site.terminate();
    wait_until_refusing(&site);
    assert!(!tunnel.closes_within(Duration::from_millis(500)));
    assert!(tunnel.echoes());
    drop(tunnel);
    assert!(site.wait_for_exit().success());
}

#[test]
fn draining_has_a_deadline() {
    let pod = Backend::named("web");
    let mut site = stopping_at_once(&pod);
    site.configure(json!({"workerShutdownTimeout": "1s", "proxyReadTimeout": 600, "proxySendTimeout": 600}));
    let mut tunnel = site.request(APP).upgrade();
    site.terminate();
    assert!(site.wait_for_exit().success());
    assert!(!tunnel.echoes());
}
