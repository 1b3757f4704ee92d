//! HTTP/2 downstream.

use std::time::Duration;

use serde_json::json;

use crate::support::frames::*;
use crate::support::*;

#[test]
fn an_answer_that_comes_before_the_body_resets_no_stream() {
    let site = Site::serving(&[]).start();
    let request = site.request(SECURE_APP);
    let mut client = Frames::connect(&request);
    client
        .send([Frame {
            flags: END_HEADERS,
            ..Frame::request(1, &request)
        }])
        .unwrap();
    while !client.read().unwrap().ends_stream() {}
    for ends in [0, END_STREAM] {
        client
            .send([Frame::new(DATA, ends, 1, "x"), Frame::new(PING, 0, 0, [0; 8])])
            .unwrap();
        let mut kinds = std::iter::repeat_with(|| client.read().unwrap().kind).take_while(|kind| *kind != PING);
        assert!(kinds.all(|kind| kind != RST_STREAM));
    }
}

#[test]
fn requests_become_http1_upstream() {
    let pod = Backend::replying(|request| Reply::ok(request.body.clone()).header("Keep-Alive", "timeout=5"));
    let site = Site::serving(&[&pod]).start();
    let body = bulk::pattern(300_000);
    let request = site
        .request(&format!("{SECURE_APP}a?b=c"))
        .header("cookie", "a=1")
        .header("cookie", "b=2");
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
fn a_status_without_a_body_has_none_and_a_204_has_no_length() {
    let pod = Backend::scripted(|wire| {
        let status = wire.read_request()?.target()[1..].to_owned();
        let hints = "HTTP/1.1 103 Early Hints\r\nContent-Length: 4\r\n\r\n";
        wire.send(format!(
            "{hints}HTTP/1.1 {status} Reply\r\nConnection: close\r\nContent-Length: 4\r\n\r\nbody"
        ))
    });
    let mut site = Site::serving(&[&pod])
        .spec(json!({"allowSnippetAnnotations": true}))
        .start();
    site.annotate(&[(
        "configuration-snippet",
        "if ($uri = /gone) { return 410; } error_page 410 =204 /200;",
    )]);
    let http2 = Http2::connect(&site.request(SECURE_APP));
    for (path, status, length) in [("204", 204, None), ("304", 304, Some("4")), ("gone", 204, None)] {
        let response = http2.send(&site.request(&format!("{SECURE_APP}{path}")));
        assert_eq!(
            (response.status(), response.header("content-length"), &*response.text()),
            (status, length, "")
        );
    }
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
    let request = site.request(SECURE_APP).tls(TlsOptions {
        alpn: vec!["h2", "http/1.1"],
        ..TlsOptions::default()
    });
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
        assert_eq!(
            Frames::begin(&site.request(SECURE_APP).timeout(Duration::from_secs(30))).goaway(),
            0
        );
    }
    wait_until("both requests reach the pod", || pod.requests() == 2);
}
