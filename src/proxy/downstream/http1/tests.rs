use super::oracle::{HEAD_LIMIT, check, ours};

const REQUESTS: [&[u8]; 6] = [
    b"GET /a?b=c HTTP/1.1\r\nHost: a\r\nCookie: a=b\r\n\r\n",
    b"\r\nGET http://a/b HTTP/1.1\nHost: a\n\n",
    b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 21\r\n\r\nGET /\"\x01 HTTP/1.1 \r\n\r\n",
    b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n7;a\r\n0\r\n\r\n<\x01\r\n0\r\nA: b\r\n\r\n",
    b"GET  /<\xe9> HTTP/1.1 \r\nX[0]: a\r\nB: \x01\r\nC\r\n\r\n",
    b"POST /\"a\" HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n00A\r\n0123456789\r\n00\r\n\r\n",
];
const INSERTS: [&[u8]; 16] = [
    b"",
    b"\r\n",
    b"\n",
    b"\r",
    b" ",
    b"\t",
    b"0",
    b":",
    b"\0",
    b"\x01",
    b"\xff",
    b"\"",
    b"#",
    b"[",
    b"Content-Length: 5\r\n",
    b"Transfer-Encoding: chunked\r\n",
];

#[test]
fn damaged_requests_keep_their_bounds_in_any_pieces() {
    assert_eq!(check(&REQUESTS.concat(), 1), (4, REQUESTS.len()));
    let mut random = fastrand::Rng::with_seed(1);
    let mut rescued = 0;
    for _ in 0..3000 {
        let mut wire = [(); 3].map(|()| REQUESTS[random.usize(..REQUESTS.len())]).concat();
        for _ in 0..random.usize(1..=3) {
            let start = random.usize(..=wire.len());
            let end = (start + random.usize(..2)).min(wire.len());
            wire.splice(start..end, INSERTS[random.usize(..INSERTS.len())].iter().copied());
        }
        let (unmended, mended) = check(&wire, random.usize(1..40));
        rescued += usize::from(mended > unmended);
    }
    assert!(
        (500..2500).contains(&rescued),
        "{rescued} were rescued, so one outcome is hardly tried"
    );
}

#[test]
fn a_flawed_line_that_frames_the_body_or_names_the_host_is_refused() {
    for line in [
        "Content-Length: 0\x01",
        "Content-Length: 0\r",
        "Content-Length",
        "Content-Length : 0",
        "Transfer-Encoding\u{a0}: chunked",
        "\"Transfer-Encoding\": chunked",
        "Transfer-Encoding: \x0bchunked",
        "Host: a\x01",
    ] {
        let wire = format!("POST / HTTP/1.1\r\n{line}\r\n\r\n0\r\n\r\n");
        assert!(ours(wire.as_bytes(), 5).is_empty(), "{line:?}");
    }
}

#[test]
fn lines_that_are_left_out_count_towards_the_limit() {
    for (before, within) in [("\r\n", ""), ("", "[]: a\r\n")] {
        let head = |size: usize| {
            let count = size / (before.len() + within.len());
            format!(
                "{}GET / HTTP/1.1 \r\n{}\r\n",
                before.repeat(count),
                within.repeat(count)
            )
        };
        assert_eq!(ours(head(HEAD_LIMIT / 2).as_bytes(), 1000).len(), 1);
        assert!(ours(head(HEAD_LIMIT * 3).as_bytes(), 1000).is_empty());
    }
}
