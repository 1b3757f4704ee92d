//! What must hold for any bytes that a client sends, for the property test and the fuzz target.

use std::cell::RefCell;
use std::io;
use std::pin::pin;
use std::task::{Context, Waker};

use bytes::{Bytes, BytesMut};
use http::request::Parts;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::rt::{Read, Write};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio_util::io::StreamReader;

use super::requests::{self, Requests};
use crate::base::header_lines::{self, is_blank, without_ending};
use crate::base::headers::number;
use crate::base::path::escape_strays;
use crate::proxy::net::stream::Stream;
use crate::proxy::upstream::http1::response::{Framing, Piece};

pub const HEAD_LIMIT: usize = 64 << 10;

/// A request that hyper has read to its end.
#[derive(Debug)]
pub struct Served {
    pub head: Parts,
    pub body: Bytes,
}

impl Served {
    /// All of it, with the stray characters of its request line escaped.
    fn text(&self) -> String {
        let Parts {
            method,
            uri,
            version,
            headers,
            ..
        } = &self.head;
        let mut line = Vec::new();
        escape_strays(format!("{method} {uri} {version:?}").as_bytes(), &mut line);
        format!("{} {headers:?} {:?}", line.escape_ascii(), self.body)
    }
}

fn client(wire: &[u8], step: usize) -> Stream {
    let pieces: Vec<io::Result<Bytes>> = wire
        .chunks(step)
        .map(|piece| Ok(Bytes::copy_from_slice(piece)))
        .collect();
    Stream::new(tokio::io::join(
        StreamReader::new(futures::stream::iter(pieces)),
        Vec::new(),
    ))
}

fn serve(io: impl Read + Write + Unpin, note: impl Fn(&Request<Incoming>)) -> Vec<Served> {
    let all = RefCell::new(Vec::new());
    let service = service_fn(|request| {
        note(&request);
        async {
            let (head, body) = request.into_parts();
            let body = body.collect().await?.to_bytes();
            all.borrow_mut().push(Served { head, body });
            Ok::<_, hyper::Error>(Response::new(String::new()))
        }
    });
    let mut connection = pin!(requests::server(HEAD_LIMIT).serve_connection(io, service));
    while connection
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()))
        .is_pending()
    {}
    all.take()
}

/// The requests that are served when `wire` comes in pieces of `step` bytes.
pub fn ours(wire: &[u8], step: usize) -> Vec<Served> {
    let requests = Requests::new(client(wire, step), HEAD_LIMIT);
    serve(requests.for_hyper(), |request| {
        requests.note(request);
    })
}

/// Panics unless the requests are the same however the bytes arrive, each is framed as it was sent, and none that hyper
/// takes by itself is changed. Returns how many hyper takes by itself, and how many with mending.
pub fn check(wire: &[u8], step: usize) -> (usize, usize) {
    let shown = wire.escape_ascii();
    let texts = |served: &[Served]| Vec::from_iter(served.iter().map(Served::text));
    let served = ours(wire, wire.len().max(1));
    assert_eq!(texts(&served), texts(&ours(wire, step)), "in pieces of {step}: {shown}");

    let mut rest = BytesMut::from(wire);
    for request in &served {
        assert_eq!(
            take_request(&mut rest, request).as_deref(),
            Some(&request.body[..]),
            "{shown}"
        );
    }

    let unmended = texts(&serve(TokioIo::new(client(wire, wire.len().max(1))), |_| {}));
    // By itself, hyper cuts a target off there.
    if !wire.contains(&b'#') {
        assert!(texts(&served).starts_with(&unmended), "{shown}");
    }
    (unmended.len(), served.len())
}

/// Takes a request off the wire by the plainest reading of it, and returns its body. `None` if any line that looks as if
/// it framed the body has not reached hyper.
fn take_request(wire: &mut BytesMut, served: &Served) -> Option<Vec<u8>> {
    let mut next_line = || Some(wire.split_to(memchr::memchr(b'\n', wire)? + 1));
    while without_ending(&next_line()?).is_empty() {}
    let headers = &served.head.headers;
    let is_chunked = headers.contains_key(header::TRANSFER_ENCODING);
    while let Some(line) = next_line().filter(|line| !is_blank(line)) {
        let name = String::from_utf8_lossy(header_lines::split(&line).0).to_ascii_lowercase();
        // Chunks take the place of a length.
        let frames = name.contains("transfer-encoding") || (name.contains("content-length") && !is_chunked);
        if frames && !headers.contains_key(&name) {
            return None;
        }
    }
    let mut framing = if is_chunked {
        Framing::ChunkSize
    } else {
        Framing::of_length(number(headers, &header::CONTENT_LENGTH).unwrap_or(0))
    };
    let mut body = Vec::new();
    loop {
        match framing.read(wire).ok()? {
            Piece::Data(data) => body.extend_from_slice(&data),
            Piece::Trailers(_) | Piece::End => return Some(body),
            Piece::NeedsMore => return None,
        }
    }
}
