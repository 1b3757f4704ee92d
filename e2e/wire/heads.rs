//! What becomes of odd heads, beside the other features.

use super::*;

fn get(target: &[u8]) -> Vec<u8> {
    [b"GET ", target, b" HTTP/1.1\r\nHost: app.example.com\r\n\r\n"].concat()
}

#[test]
fn guards_and_backend_see_the_same_escaped_target() {
    let pod = Backend::named("web");
    let site = site_with(
        &pod,
        "if ($uri = '/tag/c#/secret') { return 403; } if ($arg_n = %23b) { return 402; }",
    );
    for url in [APP, SECURE_APP] {
        let mut wire = site.request(url).connect().unwrap();
        let mut status_of = |target: &[u8]| {
            wire.send(get(target)).unwrap();
            wire.read_response("GET").unwrap().status()
        };
        assert_eq!(status_of(b"/\"<>`#\xe9\xc3\xa9?\"<>`#\xe9{}"), 200);
        assert_eq!(
            pod.last().target(),
            "/%22%3C%3E%60%23%E9\u{c3}\u{a9}?%22%3C%3E%60%23%E9{}"
        );
        assert_eq!([&b"/tag/c#/secret"[..], b"/?c=#a&n=#b"].map(status_of), [403, 402]);
    }
}

#[test]
fn a_target_is_measured_as_it_was_typed() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    let status = |quotes| site.status(&format!("{APP}?{}", "\"".repeat(quotes)));
    assert_eq!([8000, 8200].map(status), [200, 414]);
}

#[test]
fn a_head_that_pauses_while_its_connection_is_parked_is_still_mended() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).start();
    let mut wire = site.request(APP).connect().unwrap();
    wire.send(
        [
            &get(b"/")[..],
            b"GET /a#b HTTP/1.1 \r\nHost: app.example.com\r\nCookie: a=\x01",
        ]
        .concat(),
    )
    .unwrap();
    assert_eq!(wire.read_response("GET").unwrap().status(), 200);
    assert!(!wire.closes_within(std::time::Duration::from_millis(1500)));
    wire.send("b\r\n\r\n").unwrap();
    assert_eq!(wire.read_response("GET").unwrap().status(), 200);
    assert_eq!(
        (pod.last().target(), pod.last().header("cookie")),
        ("/a%23b", Some("a=%01b"))
    );
}

#[test]
fn what_is_no_request_is_refused_before_its_line_ends() {
    let site = Site::builder().start();
    let mut wire = site.request(APP).connect().unwrap();
    wire.send(b"\x16\x03\x01\x02").unwrap();
    assert_eq!(wire.read_head().unwrap().status(), 400);
}

#[test]
fn the_websocket_handshake_keeps_its_spelling_and_its_first_bytes() {
    let pod = Backend::scripted(|wire| {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(wire.read_bytes(1)?);
        }
        wire.send("HTTP/1.1  101 Go\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: b\r\nSec-WebSocket-Protocol: c\r\n\r\n<\x01")?;
        let early = wire.read_bytes(6)?;
        wire.send([head, early].concat())
    });
    let mut site = Site::serving(&[&pod]).start();
    for preserves_case in [false, true] {
        site.configure(json!({"preserveHeaderCase": preserves_case}));
        let request = site
            .request(&format!("{APP}?\""))
            .header("Upgrade", "websocket")
            .header("Connection", "Upgrade");
        let mut wire = request.connect().unwrap();
        wire.send([&request.header("Sec-WebSocket-Key", "a").bytes()[..], b"a#\x01\r\r\n"].concat())
            .unwrap();
        let seen = String::from_utf8(rest_of(&mut wire)).unwrap();
        for part in [
            "\nSec-WebSocket-Accept: b",
            "\nSec-WebSocket-Protocol: c",
            "\n<\x01GET /?%22",
            "\nSec-WebSocket-Key: a",
            "\na#\x01\r\r\n",
        ] {
            assert!(seen.contains(part), "{part:?} is not in {seen:?}");
        }
    }
}

#[test]
fn a_sloppy_response_reaches_an_http2_client_and_keeps_its_connection() {
    let pod = Backend::scripted(|wire| {
        loop {
            wire.read_request()?;
            wire.send(
                "HTTP/1.1  403.1 No\r\nX(ms): 1\r\nSet-Cookie: a=\x01\r\nnosniff\r\nContent-Length: 2\r\n\r\nno",
            )?;
        }
    });
    let mut site = Site::serving(&[&pod]).flag("--workers=1").start();
    for preserves_case in [false, true] {
        site.configure(json!({"preserveHeaderCase": preserves_case}));
        let request = site.request(SECURE_APP);
        let http2 = Http2::connect(&request);
        for response in [http2.send(&request), http2.send(&request)] {
            assert_eq!(
                (response.status(), response.header("set-cookie"), &*response.text()),
                (403, Some("a=%01"), "no")
            );
        }
    }
    assert_eq!(pod.connections(), 1);
}

#[test]
fn each_line_keeps_its_own_spelling() {
    const LINES: &str = "X-Twice: 1\r\nx-twice: 2\r\nX-TWICE: 3\r\nSec-Websocket-Protocol: go\r\n";
    let pod = Backend::scripted(|wire| {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(wire.read_bytes(1)?);
        }
        let length = head.len();
        wire.send(
            [
                format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n{LINES}\r\n").into_bytes(),
                head,
            ]
            .concat(),
        )
    });
    let site = Site::serving(&[&pod]).spec(json!({"preserveHeaderCase": true})).start();
    // A head with a line that needs mending takes another path.
    for more in ["", "Colonless\r\n"] {
        let mut wire = site.request(APP).connect().unwrap();
        wire.send(format!(
            "GET / HTTP/1.1\r\nHost: app.example.com\r\nConnection: close\r\n{LINES}{more}\r\n"
        ))
        .unwrap();
        let seen = String::from_utf8(rest_of(&mut wire)).unwrap();
        for line in LINES.lines() {
            assert_eq!(seen.matches(line).count(), 2, "{line} is not in both heads of {seen:?}");
        }
    }
}
