//! Bodies stream, and either side may end them.

use serde_json::json;

use crate::support::bulk::MIB;
use crate::support::*;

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
    let mut wire = site
        .request(APP)
        .method("POST")
        .header("Transfer-Encoding", "chunked")
        .begin();
    wire.send_chunk("first").unwrap();
    assert_eq!(wire.read_head().unwrap().status(), 200);
    assert_eq!(wire.read_chunk().unwrap(), b"first");
    wire.send_chunk("second").unwrap();
    assert_eq!(wire.read_chunk().unwrap(), b"second");
}

#[test]
fn an_upload_that_is_cut_short_never_looks_whole() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    let mut wire = site
        .request(APP)
        .method("POST")
        .header("Transfer-Encoding", "chunked")
        .begin();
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
    let pod = Backend::scripted(|wire| {
        wire.read_request()
            .and_then(|_| wire.send("HTTP/1.0 200 OK\r\n\r\nto the end"))
    });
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
        assert_eq!(
            asking
                .header("Content-Length", 2 * MIB)
                .begin()
                .read_head()
                .unwrap()
                .status(),
            413
        );
    }
}
