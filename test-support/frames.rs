//! HTTP/2 as it is on the wire, for clients that no library would be.

use std::io;

use super::{Request, TlsOptions, Wire};

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

pub const ACK: u8 = 1;
pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;

pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn new(kind: u8, flags: u8, stream: u32, payload: impl Into<Vec<u8>>) -> Self {
        Self {
            kind,
            flags,
            stream,
            payload: payload.into(),
        }
    }

    /// A whole request without a body.
    pub fn request(stream: u32, request: &Request) -> Self {
        let fields = [
            field(":method", &request.method),
            field(":scheme", "https"),
            field(":authority", &request.host),
            field(":path", &request.target),
        ];
        Self::new(HEADERS, END_STREAM | END_HEADERS, stream, fields.concat())
    }

    pub fn cancel(stream: u32) -> Self {
        Self::new(RST_STREAM, 0, stream, 8_u32.to_be_bytes())
    }

    /// Stream 0 is the connection.
    pub fn window(stream: u32, more: u32) -> Self {
        Self::new(WINDOW_UPDATE, 0, stream, more.to_be_bytes())
    }

    pub fn ends_stream(&self) -> bool {
        matches!(self.kind, DATA | HEADERS) && self.flags & END_STREAM != 0
    }

    fn bytes(&self) -> Vec<u8> {
        let length = (self.payload.len() as u32).to_be_bytes();
        [
            &length[1..],
            &[self.kind, self.flags],
            &self.stream.to_be_bytes(),
            &self.payload,
        ]
        .concat()
    }
}

/// A header in HPACK, uncompressed.
pub fn field(name: &str, value: &str) -> Vec<u8> {
    [vec![0], string(name), string(value)].concat()
}

/// A length, in as many groups of seven bits as it needs, and then the text (RFC 7541, section 5).
fn string(text: &str) -> Vec<u8> {
    let mut bytes = vec![text.len().min(127) as u8];
    if let Some(mut rest) = text.len().checked_sub(127) {
        while rest >= 128 {
            bytes.push(128 + (rest % 128) as u8);
            rest /= 128;
        }
        bytes.push(rest as u8);
    }
    [&bytes, text.as_bytes()].concat()
}

/// One TLS connection. It answers nothing by itself, not even a ping.
pub struct Frames(pub Wire);

impl Frames {
    #[track_caller]
    pub fn connect(request: &Request) -> Self {
        let mut wire = request
            .clone()
            .tls(TlsOptions {
                alpn: vec!["h2"],
                ..TlsOptions::default()
            })
            .connect()
            .unwrap();
        wire.send(
            [
                &b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..],
                &Frame::new(SETTINGS, 0, 0, []).bytes(),
            ]
            .concat(),
        )
        .unwrap();
        Self(wire)
    }

    /// A connection on which `request` has been sent, as stream 1.
    #[track_caller]
    pub fn begin(request: &Request) -> Self {
        let mut frames = Self::connect(request);
        frames.send([Frame::request(1, request)]).unwrap();
        frames
    }

    /// Sends them in one write.
    pub fn send(&mut self, frames: impl IntoIterator<Item = Frame>) -> io::Result<()> {
        self.0
            .send(frames.into_iter().flat_map(|frame| frame.bytes()).collect::<Vec<_>>())
    }

    pub fn read(&mut self) -> io::Result<Frame> {
        let head = self.0.read_bytes(9)?;
        let payload = self
            .0
            .read_bytes(u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize)?;
        Ok(Frame::new(
            head[3],
            head[4],
            u32::from_be_bytes(head[5..].try_into().unwrap()),
            payload,
        ))
    }

    /// Reads up to the next GOAWAY, and returns its error code.
    #[track_caller]
    pub fn goaway(&mut self) -> u32 {
        loop {
            let frame = self.read().expect("the connection ended without GOAWAY");
            if frame.kind == GOAWAY {
                return u32::from_be_bytes(frame.payload[4..8].try_into().unwrap());
            }
        }
    }
}
