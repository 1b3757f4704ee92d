//! Clients that are slow, and bodies that are larger than memory should be.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::drill::Drill;
use crate::support::bulk::{MIB, Tap, drain};
use crate::support::*;

const BIG_BODY: usize = 192 * MIB;
const MOST_GROWTH: u64 = 32 * MIB as u64;

#[test]
fn a_crowd_of_slow_clients_holds_up_nobody() {
    let pod = Tap::new(64 * MIB).pod();
    let drill = Drill::start(Site::serving(&[&pod]).spec(json!({"clientHeaderTimeout": 600, "sendTimeout": 600})));
    let request = drill.request(APP);
    let not_reading: Vec<_> = (0..20).map(|_| request.begin()).collect();
    let mut dribbling: Vec<TcpStream> = (0..1000).map(|_| request.dial().unwrap()).collect();
    for piece in ["GET / HTTP/1.1\r\n", "Host: app.example.com\r\n", "X-Slow: 1\r\n"] {
        for client in &mut dribbling {
            client.write_all(piece.as_bytes()).unwrap();
        }
        drill.bystanders.wait_for_more();
    }
    wait_until("the downloads have begun", || pod.connections() == not_reading.len());
    drill.assert_calm();
    assert!(
        drill.memory() < drill.level.memory + 2 * MOST_GROWTH,
        "{} bytes",
        drill.memory()
    );
    drop((not_reading, dribbling));
    drill.finish();
}

#[test]
fn a_client_that_takes_nothing_is_dropped() {
    let pod = Tap::new(64 * MIB).pod();
    let drill = Drill::start(Site::serving(&[&pod]).spec(json!({"sendTimeout": 1})));
    let _clients = [APP, SECURE_APP].map(|url| drill.request(url).begin());
    wait_until("the downloads have begun", || pod.connections() == 2);
    assert!(holds_within(Duration::from_secs(30), || pod.open_connections() == 0));
    drill.finish();
}

#[test]
fn uploads_that_dribble_and_then_stop_time_out() {
    let pod = Backend::named("web");
    let app = |buffering| Ingress::new(buffering).annotation("proxy-request-buffering", buffering);
    let site = Site::serving(&[&pod]).with(app("on")).with(app("off"));
    let drill = Drill::start(site.spec(json!({"clientBodyTimeout": 3})));
    let begin = |name| {
        drill
            .request(&format!("http://{name}.example.com/"))
            .method("POST")
            .header("Content-Length", 1000)
            .begin()
    };
    let mut clients: Vec<_> = ["on", "off"].repeat(50).into_iter().map(begin).collect();
    for _ in 0..3 {
        // A write fails only if this machine stalled for longer than the timeout.
        for client in &mut clients {
            let _ = client.send("x");
        }
        drill.bystanders.wait_for_more();
    }
    wait_until("the streamed uploads reach the pod", || pod.connections() >= 50);
    drill.assert_calm();
    for mut client in clients {
        assert!(client.closes_within(Duration::from_secs(30)));
    }
    assert_eq!((pod.connections(), pod.requests()), (50, 0));
    drill.finish();
}

#[test]
fn a_big_download_waits_for_its_client() {
    let tap = Tap::new(BIG_BODY);
    let pod = tap.pod();
    let drill = Drill::as_deployed(Site::serving(&[&pod]));
    let mut wire = drill.request(APP).begin();
    assert_eq!(wire.read_head().unwrap().status(), 200);
    assert!(tap.stalls());
    assert!(drill.memory() < drill.level.memory + MOST_GROWTH);
    drain(&mut wire, BIG_BODY).unwrap();
    assert!(drill.memory() < drill.level.memory + MOST_GROWTH);
    drill.finish();
}

#[test]
fn a_big_upload_waits_for_its_backend() {
    let (tap, gate) = (Tap::new(BIG_BODY), Gate::default());
    let held = gate.clone();
    let pod = Backend::scripted(move |wire| {
        let request = wire.read_head()?;
        held.wait();
        drain(wire, BIG_BODY)?;
        Reply::ok("whole").send(&request, wire).map(drop)
    });
    let drill = Drill::as_deployed(Site::serving(&[&pod]).spec(json!({"proxyBodySize": 0})));
    let mut wire = drill
        .request(APP)
        .method("PUT")
        .header("Content-Length", BIG_BODY)
        .begin();
    thread::scope(|scope| {
        scope.spawn(|| tap.pour(&mut wire).unwrap());
        let (stalled, held_in_memory) = (tap.stalls(), drill.memory());
        gate.open();
        assert!(stalled && held_in_memory < drill.level.memory + MOST_GROWTH);
    });
    assert_eq!(wire.read_response("PUT").unwrap().text(), "whole");
    assert!(drill.memory() < drill.level.memory + MOST_GROWTH);
    drill.finish();
}
