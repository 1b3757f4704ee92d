//! HTTP/2 downstream.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

/// A connection on which a GET of `target` has been sent, for tests that look at frames.
pub fn raw_request(site: &Site, target: &str) -> Wire {
    raw_head(site, target, END_HEADERS | END_STREAM)
}

fn raw_head(site: &Site, target: &str, flags: u8) -> Wire {
    let options = TlsOptions { alpn: vec!["h2"], ..TlsOptions::default() };
    let mut wire = site.request(SECURE_APP).tls(options).connect().unwrap();
    let mut block = Vec::new();
    for (name, value) in
        [(":method", "GET"), (":scheme", "https"), (":authority", "app.example.com"), (":path", target)]
    {
        block.extend([&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat());
    }
    let settings = [0, 0, 0, SETTINGS, 0, 0, 0, 0, 0];
    let headers = [0, 0, block.len() as u8, HEADERS, flags, 0, 0, 0, 1];
    wire.send([&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &settings, &headers, &block].concat()).unwrap();
    wire
}

/// The type, flags and payload of the next frame.
fn read_frame(wire: &mut Wire) -> (u8, u8, Vec<u8>) {
    let head = wire.read_bytes(9).expect("the connection ended before the frame that was waited for");
    (head[3], head[4], wire.read_bytes(u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize).unwrap())
}

/// Reads up to the next GOAWAY, and returns its error code.
pub fn goaway(wire: &mut Wire) -> u32 {
    loop {
        if let (GOAWAY, _, payload) = read_frame(wire) {
            return u32::from_be_bytes(payload[4..8].try_into().unwrap());
        }
    }
}

#[test]
fn an_answer_that_comes_before_the_body_resets_no_stream() {
    let site = Site::serving(&[]).start();
    let mut wire = raw_head(&site, "/", END_HEADERS);
    while !matches!(read_frame(&mut wire), (DATA, END_STREAM, _)) {}
    for ends in [0, END_STREAM] {
        wire.send([0, 0, 1, DATA, ends, 0, 0, 0, 1, b'x']).unwrap();
        wire.send([&[0, 0, 8, PING, 0, 0, 0, 0, 0][..], &[0; 8]].concat()).unwrap();
        let mut kinds = std::iter::repeat_with(|| read_frame(&mut wire).0).take_while(|kind| *kind != PING);
        assert!(kinds.all(|kind| kind != RST_STREAM));
    }
}

#[test]
fn requests_become_http1_upstream() {
    let pod = Backend::replying(|request| Reply::ok(request.body.clone()).header("Keep-Alive", "timeout=5"));
    let site = Site::serving(&[&pod]).start();
    let body = bulk::pattern(300_000);
    let request = site.request(&format!("{SECURE_APP}a?b=c")).header("cookie", "a=1").header("cookie", "b=2");
    let http2 = Http2::connect(&request);
    for method in ["POST", "GET"] {
        let response = http2.send(&request.clone().method(method).body(body.clone()));
        assert!(response.status() == 200 && response.body == body, "{method}");
        let received = pod.last();
        assert_eq!(received.line, format!("{method} /a?b=c HTTP/1.1"));
        assert_eq!(received.header_values("host"), ["app.example.com"]);
        assert_eq!(received.header_values("cookie"), ["a=1; b=2"]);
        assert_eq!(received.header("x-forwarded-proto"), Some("https"));
    }
    http2.send(&request);
    assert_eq!(pod.last().header("transfer-encoding"), None);
}

#[test]
fn one_slow_stream_holds_up_no_other() {
    let gate = Gate::default();
    let pod = gate.pod();
    let site = Site::serving(&[&pod]).start();
    let http2 = Http2::connect(&site.request(SECURE_APP));
    let held = http2.begin(&site.request(&format!("{SECURE_APP}held"))).unwrap();
    assert_eq!(http2.send(&site.request(SECURE_APP)).status(), 200);
    assert_eq!(http2.send(&site.request("https://other.example.com/")).status(), 404);
    gate.open();
    assert_eq!(http2.finish(held).unwrap().status(), 200);
}

#[test]
fn the_stream_limit_is_announced() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let announced = |request: Request| {
        let http2 = Http2::connect(&request);
        http2.send(&request);
        http2.max_streams()
    };
    assert_eq!(announced(site.request(SECURE_APP)), 128);
    site.configure(json!({"http2MaxConcurrentStreams": 7}));
    assert_eq!(announced(site.request(SECURE_APP)), 7);
}

#[test]
fn it_can_be_turned_off() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let request = site.request(SECURE_APP).tls(TlsOptions { alpn: vec!["h2", "http/1.1"], ..TlsOptions::default() });
    let agreed = || request.connect().unwrap().tls.unwrap().alpn.unwrap();
    assert_eq!(agreed(), "h2");
    site.configure(json!({"useHTTP2": false}));
    assert_eq!(agreed(), "http/1.1");
    assert_eq!(request.status(), 200);
}

#[test]
fn an_idle_or_used_up_connection_is_sent_away() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for spec in [json!({"keepAlive": 1}), json!({"keepAliveRequests": 1})] {
        site.configure(spec);
        let mut wire = raw_request(&site, "/");
        wire.socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        assert_eq!(goaway(&mut wire), 0);
    }
    wait_until("both requests reach the pod", || pod.requests() == 2);
}
