//! Panics, which a debug binary raises where `TIDEGATE_TRIPWIRES` says.

use serde_json::json;

use super::drill::Drill;
use crate::support::*;

pub const TRIPWIRES: &str = "TIDEGATE_TRIPWIRES";

/// Waits for the exit that a panic in a vital part leads to.
#[track_caller]
pub fn assert_gives_up(proxy: &mut Proxy, wire: &str) {
    assert_eq!(proxy.wait_for_exit().code(), Some(2));
    proxy.wait_for_log(&["ERROR", "a panic", wire]);
    proxy.wait_for_log(&["stopped because of a panic"]);
}

#[test]
fn a_panic_in_a_request_ends_only_that_request() {
    let gate = Gate::default();
    let pod = gate.pod();
    let wires =
        "routing=/routing,sending=/sending,responding=/responding,logging=/logging,sending=/twice,logging=/twice";
    // A place that a panic failed to give back would soon turn requests away.
    let site = Site::serving(&[&pod]).with(Ingress::new("app").annotation("limit-connections", "8"));
    let drill = Drill::start(site.env(TRIPWIRES, wires));
    let http2 = Http2::connect(&drill.request(SECURE_APP));
    let held = drill.request(&format!("{APP}held"));
    let (neighbour, mut other_connection) = (http2.begin(&held).unwrap(), held.begin());
    wait_until("the held requests reach the pod", || pod.requests() == 2);

    for (path, status) in [
        ("routing", 500),
        ("sending", 500),
        ("twice", 500),
        ("responding", 0),
        ("logging", 200),
    ] {
        let request = drill.request(&format!("{APP}{path}"));
        for _ in 0..10 {
            assert_eq!(request.status(), status, "{path}");
            assert_eq!(
                http2.try_send(&request).map_or(0, |response| response.status()),
                status,
                "{path} over HTTP/2"
            );
        }
    }
    gate.open();
    assert_eq!(http2.finish(neighbour).unwrap().text(), "from web");
    assert_eq!(other_connection.read_response("GET").unwrap().text(), "from web");

    let line = drill.wait_for_log(&["a panic", "routing=/routing"]);
    assert!(
        serde_json::from_str::<serde_json::Value>(&line).unwrap()["place"]
            .to_string()
            .contains(".rs:"),
        "{line}"
    );
    drill.wait_for_stdout(&["/sending HTTP/1.1\" 500"]);
    drill.finish_despite_panics();
}

#[test]
fn a_panic_in_reading_an_ingress_refuses_only_that_ingress() {
    let pod = Backend::named("web");
    let mut drill = Drill::start(Site::serving(&[&pod]).env(TRIPWIRES, "reading=poison"));
    drill.apply(
        Ingress::new("poison")
            .host("app.example.com")
            .paths(&[("/admin", "Prefix", "web")]),
    );
    drill.wait_for_log(&["app/poison", "refused", "a bug in tidegate"]);
    drill.apply(Ingress::new("later"));
    let urls = ["http://app.example.com/admin", APP, "http://later.example.com/"];
    assert_eq!(urls.map(|url| drill.status(url)), [503, 200, 200]);
    drill.finish_despite_panics();
}

#[test]
fn after_a_panic_in_the_control_plane_it_is_unready_and_serves_on() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .with(Ingress::new("poison"))
        .env(TRIPWIRES, "deleting=app/poison");
    let mut site = site.flag("--shutdown-grace-period=600").start();
    let traffic = Traffic::with_posts(&site.request(APP));
    site.write_only(Change::Delete(Ingress::new("poison").into()));
    wait_until("it is unready", || site.admin("/readyz").status() == 503);
    traffic.assert_unharmed();
    // SIGINT cuts the grace period short.
    site.signal(rustix::process::Signal::INT);
    assert_gives_up(&mut site, "deleting=app/poison");
}

#[test]
fn a_panic_in_a_worker_or_in_accepting_stops_the_replica() {
    let pod = Backend::named("web");
    for wire in ["working=127.0.0.9", "accepting=127.0.0.9"] {
        let site = Site::serving(&[&pod]).spec(json!({"workerShutdownTimeout": "600s"}));
        let mut site = site.env(TRIPWIRES, wire).flag("--shutdown-grace-period=0").start();
        assert_eq!(site.status(APP), 200);
        assert_eq!(site.request(APP).from("127.0.0.9").status(), 0);
        assert_gives_up(&mut site, wire);
    }
}
