//! Bodies stream with back-pressure, in constant memory.

use std::thread;

use serde_json::json;

use crate::support::bulk::{MIB, Tap, drain};
use crate::support::*;

const BODY: usize = 192 * MIB;
const MOST_GROWTH: u64 = 32 * MIB as u64;

#[test]
fn a_download_waits_for_its_client() {
    let tap = Tap::new(BODY);
    let pod = tap.pod();
    let site = Site::serving(&[&pod]).start();
    let before = site.memory();
    let mut wire = site.request(APP).begin();
    assert_eq!(wire.read_head().unwrap().status(), 200);
    assert!(tap.stalls());
    assert!(site.memory() < before + MOST_GROWTH);
    drain(&mut wire, BODY).unwrap();
    assert!(site.memory() < before + MOST_GROWTH);
}

#[test]
fn an_upload_waits_for_its_backend() {
    let (tap, gate) = (Tap::new(BODY), Gate::default());
    let held = gate.clone();
    let pod = Backend::scripted(move |wire| {
        let request = wire.read_head()?;
        held.wait();
        drain(wire, BODY)?;
        Reply::ok("whole").send(&request, wire).map(drop)
    });
    let site = Site::serving(&[&pod]).spec(json!({"proxyBodySize": 0})).start();
    let before = site.memory();
    let mut wire = site.request(APP).method("PUT").header("Content-Length", BODY).begin();
    thread::scope(|scope| {
        scope.spawn(|| tap.pour(&mut wire).unwrap());
        let (stalled, held_in_memory) = (tap.stalls(), site.memory());
        gate.open();
        assert!(stalled && held_in_memory < before + MOST_GROWTH);
    });
    assert_eq!(wire.read_response("PUT").unwrap().text(), "whole");
    assert!(site.memory() < before + MOST_GROWTH);
}

#[test]
fn each_piece_is_passed_on_at_once_in_both_directions() {
    let pod = Backend::scripted(|wire| {
        wire.read_head()?;
        wire.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        loop {
            let piece = wire.read_chunk()?;
            wire.send_chunk(piece)?;
        }
    });
    let site = Site::serving(&[&pod]).start();
    let mut wire = site.request(APP).method("POST").header("Transfer-Encoding", "chunked").begin();
    wire.send_chunk("first").unwrap();
    assert_eq!(wire.read_head().unwrap().status(), 200);
    assert_eq!(wire.read_chunk().unwrap(), b"first");
    wire.send_chunk("second").unwrap();
    assert_eq!(wire.read_chunk().unwrap(), b"second");
}

#[test]
fn a_response_that_is_cut_short_never_looks_whole() {
    let pod = Backend::scripted(|wire| match wire.read_request()?.target() {
        "/length" => wire.send("HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nhalf"),
        _ => wire.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"),
    });
    let mut site = Site::serving(&[&pod]).start();
    for buffered in [false, true] {
        site.configure(json!({"proxyBuffering": buffered}));
        for path in ["length", "chunked"] {
            assert_ne!(site.status(&format!("{APP}{path}")), 200, "{path}, buffered: {buffered}");
            let request = site.request(&format!("{SECURE_APP}{path}"));
            assert!(!Http2::connect(&request).try_send(&request).is_ok_and(|response| response.status() == 200));
        }
    }
}

#[test]
fn an_upload_that_is_cut_short_never_looks_whole() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    let mut wire = site.request(APP).method("POST").header("Transfer-Encoding", "chunked").begin();
    wire.send_chunk("half").unwrap();
    wait_until("the upload reaches the pod", || pod.open_connections() == 1);
    drop(wire);
    wait_until("the pod's connection is closed", || pod.open_connections() == 0);
    assert_eq!(pod.requests(), 0);
}

#[test]
fn a_client_that_leaves_frees_its_upstream_connection() {
    let pod = Backend::scripted(|wire| wire.read_request().and_then(|_| wire.read_head()).map(drop));
    let site = Site::serving(&[&pod]).spec(json!({"proxyReadTimeout": 600})).start();
    let wire = site.request(APP).begin();
    wait_until("the request reaches the pod", || pod.open_connections() == 1);
    drop(wire);
    wait_until("the pod's connection is closed", || pod.open_connections() == 0);
}

#[test]
fn a_response_may_end_with_its_connection() {
    let pod =
        Backend::scripted(|wire| wire.read_request().and_then(|_| wire.send("HTTP/1.0 200 OK\r\n\r\nto the end")));
    let site = Site::serving(&[&pod]).start();
    assert_eq!(site.get(APP).text(), "to the end");
}

#[test]
fn a_client_may_wait_for_100_continue() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for buffered in [false, true] {
        site.configure(json!({"proxyRequestBuffering": buffered}));
        let asking = site.request(APP).method("POST").header("Expect", "100-continue");
        let mut wire = asking.clone().header("Content-Length", 4).begin();
        assert_eq!(wire.read_head().unwrap().status(), 100);
        wire.send("body").unwrap();
        assert_eq!(wire.read_response("POST").unwrap().status(), 200);
        assert_eq!(pod.last().text(), "body");
        assert_eq!(asking.header("Content-Length", 2 * MIB).begin().read_head().unwrap().status(), 413);
    }
}
