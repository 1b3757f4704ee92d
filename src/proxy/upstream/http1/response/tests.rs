use bytes::BytesMut;

use super::oracle::{compare, ours};
use super::{HeadReader, MAX_HEAD_SIZE, Malformed};

const RESPONSES: [&str; 9] = [
    "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nSet-Cookie: a\r\nX-Empty:\r\nSet-Cookie: b\r\n\r\nhello",
    "HTTP/1.1 200 Fine\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\nA;x=1\r\n0123456789\r\n0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n1 \r\na\r\n0\r\nSum: 1\r\nSum: 2\r\n\r\n",
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 201\r\nContent-Length: 0\r\n\r\n",
    "HTTP/1.0 200 OK\nConnection: keep-alive\n\nuntil the end",
    "\r\nHTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
    "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n",
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\nframes",
];
const INSERTS: [&str; 14] = [
    "\r\n",
    "\n",
    "\r",
    " ",
    "\t",
    "0",
    "f",
    ";",
    ":",
    "+",
    "\0",
    "é",
    "Content-Length: 5\r\n",
    "Transfer-Encoding: chunked\r\n",
];

#[test]
fn a_damaged_response_reads_as_it_does_with_hyper() {
    assert!(RESPONSES.iter().all(|response| compare(response.as_bytes(), false, 1)));
    let mut random = fastrand::Rng::with_seed(1);
    let mut damaged = || {
        let mut wire = RESPONSES[random.usize(..RESPONSES.len())].as_bytes().to_vec();
        for _ in 0..random.usize(1..=3) {
            let start = random.usize(..=wire.len());
            let end = (start + random.usize(..3)).min(wire.len());
            let insert = if random.bool() {
                INSERTS[random.usize(..INSERTS.len())]
            } else {
                ""
            };
            wire.splice(start..end, insert.bytes());
        }
        compare(&wire, random.u8(..8) == 0, random.usize(1..20))
    };
    let taken = (0..10_000).filter(|_| damaged()).count();
    assert!(
        (2_000..8_000).contains(&taken),
        "{taken} were taken, so one outcome is hardly tried"
    );
}

#[test]
fn doubtful_framing_is_refused_as_by_nginx() {
    for lines in [
        "1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 1",
        "1.1 200 OK\r\nContent-Length: 1, 1",
        "1.1 200 OK\r\nContent-Length: +1",
        "1.1 200 OK\r\nContent-Length: 9223372036854775808",
        "1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
        "1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        "1.1 200 OK\r\nTransfer-Encoding: gzip, chunked",
    ] {
        assert_eq!(
            ours(format!("HTTP/{lines}\r\n\r\n0\r\n\r\n").as_bytes(), false, 7),
            Err(Malformed::Framing),
            "{lines}"
        );
    }
}

#[test]
fn a_head_without_end_is_refused_at_the_limit() {
    let in_one_line = format!("HTTP/1.1 200 OK\r\nX: {}", "a".repeat(MAX_HEAD_SIZE));
    for wire in [
        in_one_line,
        "\r\n".repeat(MAX_HEAD_SIZE),
        "HTTP/1.1 100 Continue\r\n\r\n".repeat(MAX_HEAD_SIZE / 16),
    ] {
        assert_eq!(ours(wire.as_bytes(), false, 100), Err(Malformed::TooLarge));
    }
}

#[test]
fn only_a_framed_http11_response_keeps_its_connection() {
    for (lines, keeps_alive) in [
        ("1.1 200 OK\r\nContent-Length: 0", true),
        ("1.1 204 No Content", true),
        ("1.1 200 OK", false),
        (
            "1.1 200 OK\r\nContent-Length: 0\r\nConnection: x, Close\r\nConnection: keep-alive",
            false,
        ),
        ("1.0 200 OK\r\nContent-Length: 0\r\nConnection: keep-alive", false),
        ("1.0 200 OK\r\nTransfer-Encoding: chunked", false),
        ("1.1 101 Switching Protocols", false),
    ] {
        let mut buffer = BytesMut::from(format!("HTTP/{lines}\r\n\r\n").as_str());
        let head = HeadReader::new(false).read(&mut buffer, Some(&[])).unwrap().unwrap();
        assert_eq!(head.keeps_alive, keeps_alive, "{lines}");
    }
}
