//! Pods that lie about where a response ends, or answer out of turn.

use serde_json::json;

use super::drill::Drill;
use crate::support::bulk::{MIB, pattern};
use crate::support::*;

/// Sends the response with the index that the path names, and keeps the connection open.
fn answering_with(responses: Vec<String>) -> Backend {
    Backend::scripted(move |wire| {
        let index: usize = wire.read_request()?.target()[1..].parse().unwrap();
        wire.send(&responses[index])?;
        wire.read_head().map(drop)
    })
}

#[test]
fn a_response_that_is_shorter_than_it_said_never_looks_whole() {
    let pod = Backend::scripted(|wire| {
        let request = wire.read_request()?;
        let (framing, half) = request.target()[1..].split_once('/').unwrap();
        let half = pattern(half.parse().unwrap());
        let head = |framing: String| format!("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n{framing}\r\n\r\n");
        let chunked = head("Transfer-Encoding: chunked".into());
        match framing {
            "length" => wire
                .send(head(format!("Content-Length: {}", 2 * half.len())))
                .and_then(|()| wire.send(half)),
            "chunks" => wire.send(chunked).and_then(|()| wire.send_chunk(half)),
            _ => wire
                .send(format!("{chunked}{:x}\r\n", 2 * half.len()))
                .and_then(|()| wire.send(half)),
        }
    });
    let mut drill = Drill::start(Site::serving(&[&pod]));
    let http2 = Http2::connect(&drill.request(SECURE_APP));
    for spec in [json!({}), json!({"proxyBuffering": true}), json!({"useGzip": true})] {
        drill.configure(spec.clone());
        for framing in ["length", "chunks", "within-a-chunk"] {
            for half in [100, 20_000, MIB / 4] {
                let request = drill
                    .request(&format!("{APP}{framing}/{half}"))
                    .header("Accept-Encoding", "gzip");
                assert_ne!(request.status(), 200, "{} with {spec}", request.target);
                assert!(
                    !http2.try_send(&request).is_ok_and(|response| response.status() == 200),
                    "{}",
                    request.target
                );
            }
        }
    }
    assert_eq!(pod.connections(), 3 * 3 * 3 * 2);
    drill.wait_for_log(&["broke off a response body", &pod.address.to_string()]);
    drill.finish();
}

#[test]
fn bytes_past_the_end_of_a_response_never_reach_the_next_client() {
    const SMUGGLED: &str = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\njunk";
    let pod = Backend::scripted(|wire| {
        loop {
            let request = wire.read_request()?;
            let response = match (request.method(), request.target()) {
                (_, "/honest") => {
                    Reply::ok("honest").send(&request, wire)?;
                    continue;
                }
                ("HEAD", _) => format!("200 OK\r\nContent-Length: {}\r\n\r\n", SMUGGLED.len()),
                (_, "/length") => "200 OK\r\nContent-Length: 4\r\n\r\nreal".into(),
                (_, "/empty") => "200 OK\r\nContent-Length: 0\r\n\r\n".into(),
                (_, "/chunks") => "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nreal\r\n0\r\n\r\n".into(),
                (_, status) => format!(
                    "{} Bodiless\r\nContent-Length: {}\r\n\r\n",
                    &status[1..],
                    SMUGGLED.len()
                ),
            };
            wire.send(format!("HTTP/1.1 {response}{SMUGGLED}"))?;
        }
    });
    let drill = Drill::start(Site::serving(&[&pod]));
    let honest = drill.request(&format!("{APP}honest"));
    let mut wire = honest.connect().unwrap();
    for (method, path, status, body) in [
        ("GET", "length", 200, "real"),
        ("GET", "empty", 200, ""),
        ("GET", "chunks", 200, "real"),
        ("HEAD", "length", 200, ""),
        ("GET", "204", 204, ""),
        ("GET", "304", 304, ""),
    ] {
        let response = drill
            .request(&format!("{APP}{path}"))
            .method(method)
            .send_on(&mut wire)
            .unwrap();
        assert_eq!(
            (response.status(), &*response.text()),
            (status, body),
            "{method} {path}"
        );
        assert_eq!(
            honest.send_on(&mut wire).unwrap().text(),
            "honest",
            "after {method} {path}"
        );
    }
    drill.finish();
}

#[test]
fn a_doubtful_head_is_a_502() {
    let lengths = [
        "4\r\nContent-Length: 5",
        "4, 5",
        "-4",
        "+4",
        "four",
        "",
        "99999999999999999999",
    ];
    let mut lines = lengths.map(|length| format!("Content-Length: {length}\r\n")).to_vec();
    lines.extend([
        "Content-Length: 4\r\nTransfer-Encoding: chunked\r\n".into(),
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n".into(),
        "Transfer-Encoding: gzip, chunked\r\n".into(),
        "Transfer-Encoding : chunked\r\n".into(),
        "X-Folded: a\r\n Content-Length: 4\r\n".into(),
        "X-Many: 1\r\n".repeat(257),
        format!("X-Long: {}\r\n", "x".repeat(256 << 10)),
    ]);
    let mut responses: Vec<_> = lines
        .iter()
        .map(|lines| format!("HTTP/1.1 200 OK\r\n{lines}\r\n4\r\nbody"))
        .collect();
    responses.extend([
        "HTTP/1.1 102 Processing\r\n\r\n".repeat(20_000),
        "\r\n".repeat(200_000),
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: unasked\r\n\r\n".into(),
        "SSH-2.0-OpenSSH\r\n".into(),
    ]);
    let pod = answering_with(responses.clone());
    let drill = Drill::start(Site::serving(&[&pod]));
    for (index, response) in responses.iter().enumerate() {
        assert_eq!(drill.status(&format!("{APP}{index}")), 502, "{response:.100}");
    }
    drill.wait_for_log(&["invalid response", &pod.address.to_string()]);
    wait_until("the pod's connections are closed", || pod.open_connections() == 0);
    drill.finish();
}

#[test]
fn a_chunk_that_lies_breaks_the_response_off() {
    let bodies = [
        "2\r\nlonger\r\n0\r\n\r\n".into(),
        "4\rbody\r0\r\r\n".into(),
        "\r\n\r\n".into(),
        "-4\r\nbody\r\n0\r\n\r\n".into(),
        "10000000000000004\r\nbody\r\n0\r\n\r\n".into(),
        format!("4;{}", "x".repeat(5000)),
        format!("0\r\nX-Endless: {}", "x".repeat(20_000)),
    ];
    let head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\ngood\r\n";
    let pod = answering_with(bodies.iter().map(|body: &String| format!("{head}{body}")).collect());
    let drill = Drill::start(Site::serving(&[&pod]).spec(json!({"proxyReadTimeout": 600})));
    for (index, body) in bodies.iter().enumerate() {
        let mut wire = drill.request(&format!("{APP}{index}")).begin();
        let mut response = wire.read_head().unwrap();
        let error = wire.read_body(&mut response).expect_err(body);
        assert!(
            error.kind() != std::io::ErrorKind::WouldBlock && response.body.starts_with(b"good"),
            "{body:.100}"
        );
    }
    wait_until("the pod's connections are closed", || pod.open_connections() == 0);
    drill.finish();
}

#[test]
fn a_response_may_come_one_byte_at_a_time() {
    const RESPONSE: &str = "\r\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n\
        HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nwh\r\n3\r\nole\r\n0\r\nX-Sum: 1\r\n\r\n";
    let pod = Backend::scripted(|wire| {
        loop {
            wire.read_request()?;
            for byte in RESPONSE.bytes() {
                wire.send([byte])?;
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
    });
    let site = Site::serving(&[&pod]).start();
    let mut wire = site.request(APP).connect().unwrap();
    assert_eq!(
        [(); 2].map(|()| site.request(APP).send_on(&mut wire).unwrap().text()),
        ["whole"; 2]
    );
    assert_eq!(pod.connections(), 1);
}

/// Over TLS and not, and both from the client and from the spill file.
fn each_way_to_upload(site: &mut Site, test: impl Fn(&Site)) {
    for (protocol, buffering) in [("HTTP", "off"), ("HTTP", "on"), ("HTTPS", "off")] {
        site.annotate(&[
            ("backend-protocol", protocol),
            ("proxy-request-buffering", buffering),
            ("proxy-body-size", "0"),
        ]);
        test(site);
    }
}

#[test]
fn an_answer_during_an_upload_is_passed_on_and_its_connection_not_kept() {
    let gate = Gate::default();
    let held = gate.clone();
    let pod = Backend::scripted(move |wire| {
        let request = wire.read_head()?;
        if request.method() == "GET" {
            return Reply::ok("fresh")
                .header("Connection", "close")
                .send(&request, wire)
                .map(drop);
        }
        Reply::status(413).body("too much").send(&request, wire)?;
        if request.target() == "/stays" {
            held.wait();
        }
        Ok(())
    });
    let mut drill = Drill::start(Site::serving(&[&pod]).flag("--workers=1"));
    let body = pattern(12 * MIB);
    each_way_to_upload(&mut drill, |site| {
        for path in ["resets", "stays"] {
            let request = site.request(&format!("{APP}{path}")).post(body.clone());
            assert_eq!(request.send().text(), "too much", "{path}");
            assert_eq!(site.get(APP).text(), "fresh", "after {path}");
        }
    });
    gate.open();
    drill.finish();
}

#[test]
fn chunks_of_every_size_reach_a_pod_that_reads_in_small_pieces() {
    let mut random = fastrand::Rng::with_seed(1);
    let sizes: Vec<usize> = (0..300).map(|index| random.usize(1..=2 << (index % 18))).collect();
    let body = pattern(sizes.iter().sum());
    let expected = body.clone();
    let pod = Backend::scripted(move |wire| {
        socket2::SockRef::from(&wire.socket).set_recv_buffer_size(64 << 10)?;
        loop {
            let request = wire.read_request()?;
            Reply::ok(if request.body == expected { "same" } else { "corrupt" }).send(&request, wire)?;
        }
    });
    let mut site = Site::serving(&[&pod]).flag("--workers=1").start();
    each_way_to_upload(&mut site, |site| {
        for _ in 0..2 {
            let mut wire = site
                .request(APP)
                .method("POST")
                .header("Transfer-Encoding", "chunked")
                .begin();
            let mut rest = &body[..];
            for size in sizes.iter().chain([&0]) {
                wire.send_chunk(rest.split_off(..*size).unwrap()).unwrap();
            }
            assert_eq!(wire.read_response("POST").unwrap().text(), "same");
        }
    });
    assert_eq!(pod.connections(), 2, "one plain and one with TLS");
}

#[test]
fn the_rest_of_an_answered_upload_is_never_taken_for_a_request() {
    const SMUGGLED: &str = "GET /smuggled HTTP/1.1\r\nHost: app.example.com\r\n\r\n";
    const SIZE: usize = 400_000;
    // It answers once it has taken enough to have made the proxy's buffers grow.
    let pod = Backend::scripted(|wire| {
        let target = wire.read_head()?.target().to_owned();
        wire.read_bytes(if target == "/smuggled" { 0 } else { SIZE })?;
        wire.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
    });
    let site = Site::serving(&[&pod]).start();
    let head_of = |url: &str, length: usize| {
        site.request(url)
            .method("POST")
            .header("Content-Length", length)
            .bytes()
    };
    let answered_by_pod = [head_of(APP, SIZE + SMUGGLED.len()), vec![b'x'; SIZE]];
    let answered_by_proxy = [
        head_of(APP, SIZE),
        vec![b'x'; SIZE],
        head_of("http://unknown.example.com/", SMUGGLED.len()),
    ];
    for (sent, statuses) in [
        (answered_by_pod.concat(), &[200][..]),
        (answered_by_proxy.concat(), &[200, 404]),
    ] {
        let mut wire = site.request(APP).connect().unwrap();
        wire.send(sent).unwrap();
        for status in statuses {
            assert_eq!(wire.read_response("POST").unwrap().status(), *status);
        }
        wire.send(SMUGGLED).unwrap();
        assert!(wire.read_head().is_err());
    }
    assert_eq!(pod.connections(), 2);
}
