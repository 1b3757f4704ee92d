//! HTTP/2 clients that break the spirit of the protocol.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::drill::Drill;
use crate::support::bulk::{MIB, Tap};
use crate::support::frames::*;
use crate::support::*;

const SOON: Duration = Duration::from_secs(30);

fn streams(count: u32) -> impl Iterator<Item = u32> {
    (0..count).map(|index| 2 * index + 1)
}

fn never_answering() -> Backend {
    Backend::scripted(|wire| wire.read_request().and_then(|_| wire.read_head()).map(drop))
}

#[test]
fn a_flood_of_resets_ends_its_connection() {
    let pod = never_answering();
    let drill = Drill::start(Site::serving(&[&pod]));
    let request = drill.request(SECURE_APP);
    for _ in 0..5 {
        let mut client = Frames::connect(&request);
        // The proxy may close before all of it is written.
        let _ = client.send(streams(5000).flat_map(|stream| [Frame::request(stream, &request), Frame::cancel(stream)]));
        assert!(client.0.closes_within(SOON));
    }
    assert!(
        pod.connections() < 500,
        "{} of 25,000 requests reached the pod",
        pod.connections()
    );
    drill.finish();
}

#[test]
fn a_reset_frees_the_upstream_connection_of_its_stream() {
    let pod = never_answering();
    let drill = Drill::start(Site::serving(&[&pod]).spec(json!({"proxyReadTimeout": 600})));
    let request = drill.request(SECURE_APP);
    let mut client = Frames::connect(&request);
    client
        .send(streams(100).map(|stream| Frame::request(stream, &request)))
        .unwrap();
    wait_until("the requests reach the pod", || pod.open_connections() == 100);
    client.send(streams(100).map(Frame::cancel)).unwrap();
    wait_until("the pod's connections are closed", || pod.open_connections() == 0);
    drill.finish();
}

#[test]
fn a_header_that_never_ends_ends_its_connection() {
    let pod = Backend::named("web");
    let mut drill = Drill::start(Site::serving(&[&pod]));
    let request = drill.request(SECURE_APP);
    let unfinished = || {
        let mut client = Frames::connect(&request);
        client
            .send([Frame {
                flags: END_STREAM,
                ..Frame::request(1, &request)
            }])
            .unwrap();
        client
    };
    for payload in [Vec::new(), field("x-filler", &"x".repeat(100)).repeat(100)] {
        let (mut client, burst) = (unfinished(), || {
            (0..100).map(|_| Frame::new(CONTINUATION, 0, 1, payload.clone()))
        });
        assert!(
            holds_within(SOON, || client.send(burst()).is_err()),
            "frames of {} bytes",
            payload.len()
        );
        assert!(drill.memory() < drill.level.memory + 16 * MIB as u64);
    }

    // Too few frames to pass their limit.
    drill.configure(json!({"clientHeaderTimeout": 2}));
    assert!(unfinished().0.closes_within(SOON));
    assert_eq!(pod.connections(), 0);
    drill.finish();
}

#[test]
fn a_stream_whose_window_stays_shut_is_reset_however_busy_its_connection_is() {
    let pod = Tap::new(64 * MIB).pod();
    let drill = Drill::start(Site::serving(&[&pod]).spec(json!({"sendTimeout": 1})));
    let mut client = Frames::begin(&drill.request(SECURE_APP));
    client.send([Frame::window(0, 1 << 30)]).unwrap();
    let (neighbour, mut stream, mut is_reset) = (drill.request("https://bystander.example.com/"), 1, false);
    let mut keep_busy = || {
        stream += 2;
        client
            .send([Frame::new(PING, 0, 0, [0; 8]), Frame::request(stream, &neighbour)])
            .unwrap();
        loop {
            let frame = client.read().unwrap();
            is_reset |= frame.kind == RST_STREAM && frame.stream == 1;
            if frame.stream == stream && frame.ends_stream() {
                assert_eq!(frame.payload, b"from bystander");
                return is_reset;
            }
        }
    };
    assert!(holds_within(SOON, &mut keep_busy));
    wait_until("the pod's connection is closed", || pod.open_connections() == 0);
    keep_busy();
    drill.wait_for_log(&["sendTimeout", "127.0.0.1"]);
    drill.finish();
}

#[test]
fn a_stream_that_reads_slowly_or_waits_for_its_backend_is_not_reset() {
    const STEP: usize = 16 << 10;
    const STEPS: usize = 12;
    const FIRST_WINDOW: usize = 65_535;
    let gate = Gate::default();
    let held = gate.clone();
    let pod = Backend::scripted(move |wire| {
        let request = wire.read_request()?;
        if request.target() == "/" {
            return Reply::ok(vec![0; FIRST_WINDOW + STEPS * STEP])
                .send(&request, wire)
                .map(drop);
        }
        wire.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na")?;
        held.wait();
        wire.send("b")
    });
    let site = Site::serving(&[&pod]).spec(json!({"sendTimeout": 2})).start();
    let mut client = Frames::begin(&site.request(SECURE_APP));
    client
        .send([
            Frame::window(0, 1 << 30),
            Frame::request(3, &site.request(&format!("{SECURE_APP}pausing"))),
        ])
        .unwrap();
    for _ in 0..STEPS {
        sleep(Duration::from_millis(250));
        client.send([Frame::window(1, STEP as u32)]).unwrap();
    }
    gate.open();
    let (mut ended, mut bytes) = (0, 0);
    while ended < 2 {
        let frame = client.read().unwrap();
        assert_ne!(frame.kind, RST_STREAM, "stream {}", frame.stream);
        ended += usize::from(frame.ends_stream());
        bytes += if frame.kind == DATA { frame.payload.len() } else { 0 };
    }
    assert_eq!(bytes, FIRST_WINDOW + STEPS * STEP + 2);
}
