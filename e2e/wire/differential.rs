//! Damaged requests and responses fare the same in tidegate and in a real nginx, but for the differences in the docs.

use std::collections::BTreeSet;
use std::env;
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use percent_encoding::percent_decode;

use super::*;

/// With this, a client can stop sending after its last byte, so no damage leaves a proxy waiting.
const SNIPPET: &str = "proxy_ignore_client_abort on; add_header Proxied 1 always;";
const ROUNDS: usize = 600;
const DAMAGE: [&[u8]; 20] = [
    b" ",
    b"  ",
    b"\r",
    b"\n",
    b"\r\n",
    b":",
    b"\"",
    b"<",
    b">",
    b"`",
    b"#",
    b"[",
    b"_",
    b".",
    b"\0",
    b"\x01",
    b"\x7f",
    b"\xe9",
    b"\xc3\xa9",
    b"?",
];

/// `WIRE_SEEDS=200` makes a long run.
fn seeds() -> impl Iterator<Item = Rng> {
    (1..=env::var("WIRE_SEEDS").map_or(1, |count| count.parse().unwrap())).map(Rng::with_seed)
}

fn nginx_before(pod: &Backend) -> Nginx {
    Nginx::start(|address| {
        format!(
            "lingering_close always; proxy_buffering off; proxy_http_version 1.1;
            server {{ listen {address} default_server; return 404; }}
            server {{ listen {address}; server_name app.example.com; location / {{ {SNIPPET} proxy_pass http://{}; }} }}",
            pod.address
        )
    })
}

fn one_of<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// A line that may have odd bytes anywhere, and an odd ending.
fn damaged(random: &mut Rng, text: &str) -> Vec<u8> {
    let mut line = text.as_bytes().to_vec();
    for _ in 0..one_of(random, &[0, 0, 0, 1, 1, 2]) {
        let start = random.usize(..=line.len());
        line.splice(start..start, one_of(random, &DAMAGE).iter().copied());
    }
    line.extend_from_slice(one_of(random, &["\r\n", "\r\n", "\r\n", "\n"]).as_bytes());
    line
}

/// Sends bytes in up to four pieces, cut anywhere. The pause only makes it likely that they arrive apart.
fn send_in_pieces(random: &mut Rng, wire: &mut Wire, mut bytes: &[u8]) {
    for _ in 0..random.usize(..4) {
        let _ = wire.send(bytes.split_off(..random.usize(..=bytes.len())).unwrap());
        std::thread::sleep(Duration::from_micros(300));
    }
    let _ = wire.send(bytes);
}

/// Text as the test's reader has it, with what tidegate escapes unescaped.
fn unescaped(text: &str) -> String {
    let bytes: Vec<u8> = text.chars().map(|each| each as u8).collect();
    Vec::from_iter(percent_decode(&bytes)).escape_ascii().to_string()
}

/// The headers that came from the generator. No name with a separator can pass tidegate.
fn generated_headers(message: &Message) -> BTreeSet<String> {
    let is_generated = |name: &str| name.contains('q') && !name.contains("request");
    let kept = |name: &str| is_generated(name) && http::HeaderName::try_from(name).is_ok() && !name.contains('"');
    let headers = message.headers.iter().filter(|(name, _)| kept(name));
    headers
        .map(|(name, value)| format!("{name}: {}", unescaped(value)))
        .collect()
}

fn request(random: &mut Rng) -> Vec<u8> {
    let (framing, body) = one_of(
        random,
        &[
            ("", ""),
            ("", ""),
            ("", "\r\n"),
            ("Content-Length: 26\r\n", "GET /\"hidden\" HTTP/1.1\r\n\r\n"),
            ("content-length:3\n", "\x01#\n"),
            (
                "Transfer-Encoding: chunked\r\n",
                "5;a=b\r\n0\r\n\r\n\r\n02\r\n<>\r\n0\r\nA: b\r\n\r\n",
            ),
            ("Content-Length: 1\x01\r\n", "a"),
            ("Transfer-Encoding : chunked\r\n", "0\r\n\r\n"),
        ],
    );
    let line = one_of(
        random,
        &[
            "GET /a/b?c=d HTTP/1.1",
            "POST /a HTTP/1.1",
            "PUT /?a HTTP/1.1 ",
            "GET  /a  HTTP/1.2",
        ],
    );
    let parts = [
        damaged(random, line),
        format!("Host: app.example.com\r\n{framing}").into(),
        damaged(random, "Qq-Q: one two"),
        damaged(random, "Q"),
        format!("\r\n{body}").into(),
    ];
    parts.concat()
}

/// How many requests are served before the first that is not, and all that the backend gets.
fn fate_of_requests(proxy: SocketAddr, pod: &Backend, bytes: &[u8], mut random: Rng) -> (usize, Vec<String>) {
    let before = pod.requests();
    let mut wire = Request::new(proxy, APP).connect().unwrap();
    send_in_pieces(&mut random, &mut wire, bytes);
    let _ = wire.socket.shutdown(Shutdown::Write);
    let mut served = 0;
    while wire.read_response("GET").is_ok_and(|response| response.status() == 200) {
        served += 1;
    }
    rest_of(&mut wire);
    let describe = |got: &Message| {
        let (target, headers) = (unescaped(got.target()), generated_headers(got));
        format!("{} {target} {headers:?} {:?}", got.method(), got.text())
    };
    (served, pod.received()[before..].iter().map(describe).collect())
}

#[test]
fn damaged_requests_fare_as_in_nginx() {
    for mut random in seeds() {
        let pod = Backend::named("web");
        let (site, nginx) = (site_with(&pod, SNIPPET), nginx_before(&pod));
        let mut served = 0;
        for _ in 0..ROUNDS {
            let bytes = [(); 3].map(|()| request(&mut random)).concat();
            let [ours, theirs] =
                [site.http, nginx.address].map(|proxy| fate_of_requests(proxy, &pod, &bytes, random.fork()));
            assert_eq!(ours, theirs, "{}", bytes.escape_ascii());
            assert_eq!(ours.0, ours.1.len(), "the backend saw a request that was not answered");
            served += ours.0;
        }
        assert!(
            (ROUNDS / 3..2 * ROUNDS).contains(&served),
            "{served} were served, so one outcome is hardly tried"
        );
    }
}

fn response(random: &mut Rng) -> Vec<u8> {
    // No length is invalid or doubled, since nginx refuses those only from 1.23 on.
    const CHUNKED: &str = "Transfer-Encoding: chunked\r\n";
    let bodies = [
        ("", "to the end"),
        ("Content-Length: 2\r\n", "ok"),
        ("Content-Length: 2\r\r\n", "ok"),
        ("Transfer-Encoding : chunked\r\n", "2\r\nok\r\n0\r\n\r\n"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n", "ok"),
        (CHUNKED, "2;a\r\nok\r\n0\r\n\r\n"),
        (CHUNKED, "00000000000000000002 \r\nok\r\n0\r\n\r\n"),
        (CHUNKED, "1\r\nok\r\n0\r\n\r\n"),
        (CHUNKED, "2\nok\n0\n\n"),
        (CHUNKED, "2 bytes\r\nok\n0\r\nno header\n\r\n"),
    ];
    let (framing, body) = one_of(random, &bodies);
    let status_line = [
        one_of(
            random,
            &[
                "HTTP/1.1 ",
                "HTTP/1.1 ",
                "HTTP/1.0 ",
                "HTTP/1.1   ",
                "HTTP/2.0 ",
                "HTTP/1.10 ",
                "HTTP/1 ",
            ],
        ),
        one_of(random, &["200", "200", "403", "599", "2000"]),
        one_of(random, &[" OK", "", " ", ".1 No", " Gr\u{fc}n", " \x01", "\tOK"]),
        one_of(random, &["\r\n", "\r\n", "\n"]),
    ];
    let parts = [
        (status_line.concat() + framing).into(),
        damaged(random, "Qq-Q: one two"),
        damaged(random, "Q"),
        format!("\r\n{body}").into(),
    ];
    parts.concat()
}

/// What the client gets, or `None` for no whole response of the backend's.
fn fate_of_response(proxy: SocketAddr) -> Option<String> {
    let got = Request::new(proxy, APP).header("Connection", "close").try_send().ok()?;
    // Without a status line, nginx passes the bytes on as HTTP/0.9.
    let is_proxied = got.header("proxied").is_some() && got.status() != 502;
    // nginx also passes a sub-status on.
    is_proxied.then(|| format!("{:.3} {:?} {:?}", got.target(), generated_headers(&got), got.text()))
}

#[test]
fn damaged_responses_fare_as_in_nginx() {
    for mut random in seeds() {
        let next = Arc::new(Mutex::new((Vec::new(), random.fork())));
        let shared = next.clone();
        let pod = Backend::scripted(move |wire| {
            wire.read_request()?;
            let (bytes, random) = &mut *shared.lock();
            send_in_pieces(random, wire, bytes);
            Ok(())
        });
        let (mut site, nginx) = (site_with(&pod, SNIPPET), nginx_before(&pod));
        for preserves_case in [false, true] {
            site.configure(json!({"allowSnippetAnnotations": true, "preserveHeaderCase": preserves_case}));
            let mut served = 0;
            for _ in 0..ROUNDS {
                let bytes = response(&mut random);
                next.lock().0.clone_from(&bytes);
                let [ours, theirs] = [site.http, nginx.address].map(fate_of_response);
                assert_eq!(ours, theirs, "{} with {preserves_case}", bytes.escape_ascii());
                served += usize::from(ours.is_some());
            }
            assert!(
                (ROUNDS / 6..ROUNDS * 5 / 6).contains(&served),
                "{served} were served, so one outcome is hardly tried"
            );
        }
    }
}
