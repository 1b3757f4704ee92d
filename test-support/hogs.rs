//! Clients that take all that they are given. Each keeps to its protocol, and holds on until it is dropped.
//!
//! The proxy may close such a connection at any point, so a write that fails is no failure.

use std::io::Write;
use std::net::TcpStream;

use super::Request;
use super::frames::*;

/// As many as one connection may have by default.
pub const STREAMS: u32 = 128;

fn streams() -> impl Iterator<Item = u32> {
    (0..STREAMS).map(|index| 2 * index + 1)
}

/// An HTTP/2 connection on which every stream has sent `request`. It reads no response.
pub fn requests(request: &Request) -> Frames {
    let mut client = Frames::connect(request);
    let _ = client.send(streams().map(|stream| Frame::request(stream, request)));
    client
}

/// An HTTP/2 connection on which every stream has begun an upload with `count` frames of `size` bytes.
pub fn uploads(request: &Request, count: usize, size: usize) -> Frames {
    let (mut client, request) = (Frames::connect(request), request.clone().method("POST"));
    // The proxy's larger windows hold once its settings are acknowledged.
    while client.read().is_ok_and(|frame| frame.kind != SETTINGS) {}
    let _ = client.send([Frame::new(SETTINGS, ACK, 0, [])]);
    for stream in streams() {
        let head = Frame {
            flags: END_HEADERS,
            ..Frame::request(stream, &request)
        };
        let data = (0..count).map(|_| Frame::new(DATA, 0, stream, vec![0; size]));
        if client.send([head].into_iter().chain(data)).is_err() {
            break;
        }
    }
    client
}

/// A plain HTTP/1 connection with 200 kB of a head that does not end.
pub fn unfinished_head(request: &Request) -> TcpStream {
    let mut socket = request.dial().unwrap();
    let line = format!("X-Filler: {}\r\n", "x".repeat(4000));
    let _ = socket.write_all(format!("GET / HTTP/1.1\r\n{}", line.repeat(50)).as_bytes());
    socket
}

/// The same over HTTP/2, with 60 kB that decode to more.
pub fn unfinished_header(request: &Request) -> Frames {
    let mut client = Frames::connect(request);
    let head = Frame {
        flags: END_STREAM,
        ..Frame::request(1, request)
    };
    let fields = field("x-filler", &"x".repeat(100)).repeat(140);
    let more = (0..4).map(|_| Frame::new(CONTINUATION, 0, 1, fields.clone()));
    let _ = client.send([head].into_iter().chain(more));
    client
}
