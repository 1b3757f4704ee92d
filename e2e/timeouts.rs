//! Timeouts measure silence, not total time.

use std::io;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::support::bulk::{MIB, Tap};
use crate::support::*;

/// Far below the default of 60 s, and far above the 1 or 2 s that these tests set.
const SOON: Duration = Duration::from_secs(30);
/// Twelve of these outlast a timeout of 2 s.
const PAUSE: Duration = Duration::from_millis(250);
const DRIPS: usize = 12;

fn drip(wire: &mut Wire) -> io::Result<()> {
    (0..DRIPS).try_for_each(|_| {
        sleep(PAUSE);
        wire.send("x")
    })
}

fn upload(site: &Site, size: usize) -> Wire {
    site.request(APP)
        .method("POST")
        .header("Content-Length", size)
        .timeout(SOON)
        .begin()
}

#[test]
fn connecting_times_out() {
    let pod = Backend::unreachable();
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"proxyConnectTimeout": "300ms"}));
    assert_eq!(site.request(APP).timeout(SOON).status(), 504);

    site.configure(json!({"proxyConnectTimeout": 600}));
    site.annotate(&[("proxy-connect-timeout", "1")]);
    assert_eq!(site.request(APP).timeout(SOON).status(), 504);
}

#[test]
fn a_silent_backend_times_out_and_the_annotation_beats_the_field() {
    let pod = Backend::always(Reply::ok("late").after(Duration::from_secs(1)));
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"proxyReadTimeout": "100ms"}));
    assert_eq!(site.status(APP), 504);

    site.annotate(&[("proxy-read-timeout", "60")]);
    assert_eq!(site.get(APP).text(), "late");
}

#[test]
fn a_slow_response_lives_until_it_falls_silent() {
    let pod = Backend::scripted(|wire| {
        wire.read_request()?;
        wire.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", DRIPS + 1))?;
        drip(wire)?;
        wire.read_head().map(drop)
    });
    let site = Site::serving(&[&pod]).spec(json!({"proxyReadTimeout": 2})).start();
    let mut wire = site.request(APP).begin();
    assert_eq!(wire.read_head().unwrap().status(), 200);
    assert_eq!(wire.read_bytes(DRIPS).unwrap(), [b'x'; DRIPS]);
    assert!(wire.closes_within(SOON));
}

#[test]
fn a_slow_upload_lives_until_it_falls_silent() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"clientBodyTimeout": 2, "proxyReadTimeout": 2, "proxySendTimeout": 2}));
    let mut wire = upload(&site, DRIPS);
    drip(&mut wire).unwrap();
    assert_eq!(wire.read_response("POST").unwrap().status(), 200);
    assert_eq!(pod.last().body.len(), DRIPS);

    for buffered in [false, true] {
        site.configure(json!({"clientBodyTimeout": "300ms", "proxyRequestBuffering": buffered}));
        let mut wire = upload(&site, 2);
        wire.send("x").unwrap();
        assert!(wire.closes_within(SOON), "buffered: {buffered}");
    }
    assert_eq!(pod.requests(), 1);
}

#[test]
fn a_backend_that_stops_reading_times_out() {
    let gate = Gate::default();
    let held = gate.clone();
    let pod = Backend::scripted(move |wire| wire.read_head().map(|_| held.wait()));
    let mut site = Site::serving(&[&pod]).start();
    let status = |site: &Site| {
        let mut wire = upload(site, 64 * MIB);
        let mut socket = wire.socket.try_clone().unwrap();
        std::thread::spawn(move || Tap::new(64 * MIB).pour(&mut socket));
        wire.read_head().unwrap().status()
    };
    site.configure(json!({"proxySendTimeout": "500ms", "proxyBodySize": 0}));
    assert_eq!(status(&site), 504);

    site.configure(json!({"proxySendTimeout": 600, "proxyBodySize": 0}));
    site.annotate(&[("proxy-send-timeout", "1")]);
    assert_eq!(status(&site), 504);
    gate.open();
}

#[test]
fn a_backend_that_reads_slowly_does_not_time_out() {
    let pod = Backend::scripted(|wire| {
        let request = wire.read_head()?;
        for _ in 0..DRIPS {
            sleep(PAUSE);
            wire.read_bytes(4 * MIB)?;
        }
        Reply::ok("done").send(&request, wire).map(drop)
    });
    let site = Site::serving(&[&pod])
        .spec(json!({"proxySendTimeout": 2, "proxyBodySize": 0}))
        .start();
    assert_eq!(site.request(APP).post(vec![0; DRIPS * 4 * MIB]).send().text(), "done");
}

#[test]
fn a_client_that_reads_late_is_not_a_silent_backend() {
    let tap = Tap::new(32 * MIB);
    let pod = tap.pod();
    let site = Site::serving(&[&pod]).spec(json!({"proxyReadTimeout": 2})).start();
    let mut wire = site.request(APP).begin();
    assert_eq!(wire.read_head().unwrap().status(), 200);
    sleep(PAUSE * DRIPS as u32);
    bulk::drain(&mut wire, tap.size).unwrap();
}

#[test]
fn a_websocket_lives_until_it_falls_silent() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .spec(json!({"proxyReadTimeout": 2, "keepAlive": 1}))
        .start();
    let mut tunnel = site.request(APP).upgrade();
    for _ in 0..DRIPS {
        sleep(PAUSE);
        assert!(tunnel.echoes());
    }
    assert!(tunnel.closes_within(SOON));
}

#[test]
fn the_whole_header_has_one_deadline() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"clientHeaderTimeout": 1}));
    let mut silent = site.request(APP).connect().unwrap();
    let mut no_handshake = Wire::plain(site.request(SECURE_APP).dial().unwrap()).unwrap();
    let mut dripping = site.request(APP).connect().unwrap();
    dripping
        .send("GET / HTTP/1.1\r\nHost: app.example.com\r\nX-Slow: ")
        .unwrap();
    assert!(holds_within(SOON, || dripping.send("x").is_err()));
    assert!(silent.closes_within(SOON));
    assert!(no_handshake.closes_within(SOON));
    assert_eq!(pod.requests(), 0);
}

#[test]
fn an_idle_connection_has_its_own_timeout() {
    let pod = Backend::always(Reply::ok("late").after(Duration::from_millis(1500)));
    let mut site = Site::serving(&[&pod]).spec(json!({"clientHeaderTimeout": 2})).start();
    let request = site.request(APP);
    let mut wire = request.begin();
    wire.read_response("GET").unwrap();
    assert!(
        !wire.closes_within(Duration::from_secs(3)),
        "the header timeout closed an idle connection"
    );

    site.configure(json!({"keepAlive": 1}));
    let mut wire = request.begin();
    assert_eq!(
        wire.read_response("GET").unwrap().text(),
        "late",
        "waiting for a response is not idling"
    );
    assert!(wire.closes_within(SOON));
}
