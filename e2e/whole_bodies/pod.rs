//! A pod that sends bodies which a client can check.

use std::io::{self, Write};
use std::net::Shutdown;
use std::sync::LazyLock;

use crate::support::bulk::{self, MIB};
use crate::support::*;

/// More than the kernel holds for a client that does not read.
pub const LARGEST: usize = 5 * MIB;

pub fn body(size: usize) -> &'static [u8] {
    static BODY: LazyLock<Vec<u8>> = LazyLock::new(|| bulk::pattern(LARGEST));
    &BODY[..size]
}

pub fn check(received: &[u8], size: usize) -> io::Result<()> {
    if received == body(size) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "{} bytes are not the {size} that were sent",
        received.len()
    )))
}

/// Answers `/FRAMING/SIZE` as soon as it has the head. The framing is `length`, `chunks`, `close` or `tunnel`.
pub fn pod() -> Backend {
    Backend::scripted(|wire| {
        let request = wire.read_head()?;
        let (framing, size) = request.target()[1..].split_once('/').unwrap();
        let body = body(size.parse().unwrap());
        let ok = "HTTP/1.1 200 OK\r\nConnection: close\r\n";
        match framing {
            "length" => wire.send(format!("{ok}Content-Length: {size}\r\n\r\n"))?,
            "chunks" => wire.send(format!("{ok}Transfer-Encoding: chunked\r\n\r\n"))?,
            "close" => wire.send(format!("{ok}\r\n"))?,
            _ => wire.send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n")?,
        }
        match framing {
            "chunks" => body
                .chunks(50_000)
                .chain([&[][..]])
                .try_for_each(|chunk| wire.send_chunk(chunk))?,
            _ => wire.write_all(body)?,
        }
        // Closing with the upload unread would lose bytes on this side of the proxy.
        wire.socket.shutdown(Shutdown::Write)?;
        io::copy(wire, &mut io::sink()).map(drop)
    })
}
