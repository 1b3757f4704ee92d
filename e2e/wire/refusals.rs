//! What is refused before routing leaves a trace.

use super::*;
use crate::support::frames::{CONTINUATION, END_HEADERS, Frame, HEADERS};

const REFUSED: &str = "tidegate_refused_before_routing_total";

/// Provokes one refusal from a client address of its own, and finds it in the counter and the log.
#[track_caller]
fn assert_traced<T>(site: &Site, url: &str, reason: &str, cause: &str, provoke: impl FnOnce(Request) -> T) {
    let label = format!("reason=\"{reason}\"");
    let (before, client) = (
        site.metric(REFUSED, &[&label]),
        format!("127.0.1.{}", site.metric(REFUSED, &[]) as u8 + 1),
    );
    let _connection = provoke(site.request(url).from(&client));
    site.wait_for_metric(REFUSED, &[&label], before + 1.0);
    site.wait_for_log(&["refused before routing", reason, cause, &format!("\"{client}\"")]);
}

fn sending(bytes: impl AsRef<[u8]>) -> impl FnOnce(Request) -> Wire {
    |request| {
        let mut wire = Wire::plain(request.dial().unwrap()).unwrap();
        let _ = wire.send(bytes);
        wire
    }
}

#[test]
fn each_refused_request_is_counted_and_logged() {
    let gate = Gate::default();
    let pod = gate.pod();
    let site = Site::serving(&[&pod])
        .spec(json!({"clientHeaderTimeout": 2, "http2MaxConcurrentStreams": 1}))
        .start();
    assert_traced(
        &site,
        APP,
        "MalformedRequest",
        "invalid HTTP header",
        sending("GET / HTTP/1.1\r\nA : b\r\n\r\n"),
    );
    assert_traced(
        &site,
        APP,
        "MalformedRequest",
        "content-length",
        sending("PUT / HTTP/1.1\r\nContent-Length: x\r\n\r\n"),
    );
    assert_traced(
        &site,
        APP,
        "MalformedRequest",
        "malformed",
        sending("GET / HTTP/1.1\r\n\r\n"),
    );
    assert_traced(&site, APP, "HeadersTooLarge", "too large", sending("G".repeat(300_000)));
    assert_traced(&site, APP, "HeadTimeout", "clientHeaderTimeout", sending("GET / HT"));
    assert_traced(&site, APP, "MethodNotAllowed", "app.example.com", |request| {
        request.method("TRACE").send()
    });
    assert_traced(
        &site,
        SECURE_APP,
        "PlainHttpOnHttpsPort",
        "plain",
        sending("GET / HTTP/1.0\r\n\r\n"),
    );

    assert_traced(
        &site,
        &format!("{SECURE_APP}<"),
        "MalformedRequest",
        "HTTP/2",
        |request| Frames::begin(&request),
    );
    let with_frames = |frames: Vec<Frame>| {
        |request: Request| {
            let mut http2 = Frames::connect(&request);
            http2.send(frames).unwrap();
            http2
        }
    };
    let held = site.request(&format!("{SECURE_APP}held"));
    let two_streams = vec![Frame::request(1, &held), Frame::request(3, &held)];
    assert_traced(
        &site,
        SECURE_APP,
        "TooManyStreams",
        "http2Max",
        with_frames(two_streams),
    );
    let stray = vec![Frame::new(CONTINUATION, END_HEADERS, 1, [])];
    assert_traced(&site, SECURE_APP, "MalformedRequest", "HTTP/2", with_frames(stray));
    let unfinished = vec![Frame::new(HEADERS, 0, 1, [])];
    assert_traced(
        &site,
        SECURE_APP,
        "HeadTimeout",
        "clientHeaderTimeout",
        with_frames(unfinished),
    );
    gate.open();
}

#[test]
fn each_refused_handshake_is_counted_and_logged_and_a_health_check_is_not() {
    let mut site = Site::serving(&[])
        .spec(json!({"sslRejectHandshake": true, "sslCiphers": "AES256"}))
        .start();
    assert_traced(
        &site,
        "https://other.example.com/",
        "HandshakeFailed",
        "other.example.com",
        |request| request.status(),
    );
    let old = TlsOptions {
        version: Some(&rustls::version::TLS12),
        ciphers: Some("ECDHE-ECDSA-AES128-GCM-SHA256".into()),
        ..TlsOptions::default()
    };
    assert_traced(
        &site,
        SECURE_APP,
        "HandshakeFailed",
        "NoCipherSuitesInCommon",
        |request| request.tls(old).status(),
    );

    site.configure(json!({"useProxyProtocol": true}));
    assert_traced(&site, APP, "ProxyHeaderInvalid", "PROXY", |request| request.status());
    let line = "PROXY TCP4 203.0.113.5 192.0.2.2 4711 80\r\n";
    drop(site.request(APP).dial());
    drop(site.request(SECURE_APP).preamble(line).dial());
    assert_eq!(site.request(&format!("{APP}a b")).preamble(line).status(), 400);
    let exit = site.stop();
    assert_eq!(
        (
            exit.lines_with("refused before routing"),
            exit.lines_with("203.0.113.5")
        ),
        (4, 1)
    );
}
