//! Ordinary traffic that the budgets must leave alone. They are small here, so that little traffic comes near them.

use std::io;

use serde_json::json;

use super::drill::OVER_SHARE;
use crate::support::bulk::{MIB, pattern};
use crate::support::frames::*;
use crate::support::*;

fn with_budget(pod: &Backend, budget: &str) -> Site {
    Site::serving(&[pod])
        .spec(json!({"memoryBudget": budget, "proxyBodySize": 0}))
        .start()
}

#[test]
fn the_buffers_of_a_connection_leave_room_for_all_its_streams() {
    let body = pattern(MIB);
    let pod = Backend::always(Reply::ok(body.clone()));
    let site = with_budget(&pod, "128Mi");
    let request = site.request(SECURE_APP);
    let mut client = Frames::connect(&request);
    client.send([Frame::window(0, 1 << 30)]).unwrap();
    // Each stream takes half of its response, which gives it wide buffers, and then keeps them.
    for stream in (1..200).step_by(2) {
        client
            .send([Frame::request(stream, &request), Frame::window(stream, MIB as u32 / 2)])
            .unwrap();
        let mut received = 0;
        while received < MIB / 2 {
            let frame = client.read().unwrap();
            assert!(
                frame.kind != RST_STREAM && !frame.ends_stream(),
                "stream {stream} has ended"
            );
            received += if frame.kind == DATA && frame.stream == stream {
                frame.payload.len()
            } else {
                0
            };
        }
    }
    assert_eq!(site.metric(OVER_SHARE, &[]), 0.0);
}

#[test]
fn uploads_in_small_frames_are_charged_for_what_waits_and_not_for_what_has_passed() {
    let stalled = Backend::unreachable();
    let pod = Backend::scripted(|wire| io::copy(wire, &mut io::sink()).map(drop));
    let mut site = with_budget(&pod, "32Mi");
    site.set_pods("stalled", &[&stalled]);
    site.apply(
        Ingress::new("stalled")
            .to("stalled")
            .annotation("proxy-connect-timeout", "600"),
    );
    let mut client = Frames::connect(&site.request(SECURE_APP));
    while client.read().unwrap().kind != WINDOW_UPDATE {}
    for (stream, url) in [(1, "https://stalled.example.com/"), (3, SECURE_APP)] {
        let head = Frame::request(stream, &site.request(url).method("POST"));
        client
            .send([Frame {
                flags: END_HEADERS,
                ..head
            }])
            .unwrap();
    }
    // With these waiting, the connection is never without frames.
    client.send((0..400).map(|_| Frame::new(DATA, 0, 1, [0; 40]))).unwrap();
    let (mut window, mut sent) = (65_535, 0);
    while sent < 16 * MIB {
        let count = window / 1024;
        client
            .send((0..count).map(|_| Frame::new(DATA, 0, 3, [0; 1024])))
            .unwrap();
        (window, sent) = (window % 1024, sent + count * 1024);
        let frame = client.read().unwrap();
        assert!(
            !matches!(frame.kind, RST_STREAM | GOAWAY),
            "{:?} after {sent} bytes",
            frame.payload.escape_ascii().to_string()
        );
        if frame.kind == WINDOW_UPDATE && frame.stream == 3 {
            window += u32::from_be_bytes(frame.payload.try_into().unwrap()) as usize;
        }
    }
    assert_eq!(site.metric(OVER_SHARE, &[]), 0.0);
}

#[test]
fn a_long_poll_does_not_pay_for_the_upload_before_it() {
    let gate = Gate::default();
    let pod = gate.pod();
    let site = with_budget(&pod, "32Mi");
    let (upload, poll) = (
        site.request(APP).post(pattern(MIB / 2)),
        site.request(&format!("{APP}held")),
    );
    let upload_and_poll = |_| {
        let mut wire = upload.begin();
        assert_eq!(wire.read_response("POST").unwrap().status(), 200);
        wire.send(poll.bytes()).unwrap();
        wire
    };
    let wires = Vec::from_iter((0..60).map(upload_and_poll));
    wait_until("all of them wait", || pod.requests() == 120);
    assert!(site.metric("tidegate_memory_budget_used_bytes", &[]) < 60.0 * 32e3);
    gate.open();
    for mut wire in wires {
        assert_eq!(wire.read_response("GET").unwrap().status(), 200);
    }
}
