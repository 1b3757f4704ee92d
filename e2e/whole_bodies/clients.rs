//! Clients that read at their own pace.

use std::io::{self, Read};
use std::thread::sleep;
use std::time::Duration;

use crate::support::frames::*;
use crate::support::*;

const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
const ACK: u8 = 1;
/// How much is read before the window is opened. Clients wait for as much or more.
const WINDOW_STEP: usize = 16 << 10;

/// Reads to the end, and sends a byte after each piece.
pub fn read_while_chatting(wire: &mut Wire) -> io::Result<Vec<u8>> {
    let (mut received, mut piece) = (Vec::new(), vec![0; 64 << 10]);
    loop {
        wire.send("x")?;
        match wire.read(&mut piece)? {
            0 => return Ok(received),
            count => received.extend_from_slice(&piece[..count]),
        }
    }
}

/// One HTTP/2 stream, read as a browser does: it answers pings and opens its window, and fails if it cannot.
pub struct Download {
    frames: Frames,
    pub received: Vec<u8>,
    granted: usize,
    has_ended: bool,
}

impl Download {
    /// With `uploads`, the request's body is begun and never ended. Returns once the response has begun.
    pub fn begin(request: &Request, window: u32, uploads: bool) -> io::Result<Self> {
        let mut frames = Frames::connect(request);
        let settings = Frame::new(
            SETTINGS,
            0,
            0,
            [&INITIAL_WINDOW_SIZE[..], &window.to_be_bytes()].concat(),
        );
        frames.send([settings, Frame::window(0, 1 << 30)])?;
        let head = Frame::request(1, request);
        if uploads {
            frames.send([
                Frame {
                    flags: END_HEADERS,
                    ..head
                },
                Frame::new(DATA, 0, 1, "the start"),
            ])?
        } else {
            frames.send([head])?
        }
        let mut download = Self {
            frames,
            received: Vec::new(),
            granted: 0,
            has_ended: false,
        };
        while download.take_frame()? != HEADERS {}
        Ok(download)
    }

    /// Reads until it has `size` bytes or the end, with a pause after each frame.
    pub fn read_up_to(&mut self, size: usize, pause: Duration) -> io::Result<()> {
        while !self.has_ended && self.received.len() < size {
            self.take_frame()?;
            sleep(pause);
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        self.read_up_to(usize::MAX, Duration::ZERO).map(|()| self.received)
    }

    /// Sends a ping, and waits for its answer.
    pub fn ping(&mut self) -> io::Result<()> {
        self.frames.send([Frame::new(PING, 0, 0, [0; 8])])?;
        while self.take_frame()? != PING {}
        Ok(())
    }

    /// Answers pings until the proxy has said all, and keeps the socket.
    pub fn stay(&mut self) {
        while self.take_frame().is_ok() {}
    }

    fn take_frame(&mut self) -> io::Result<u8> {
        let frame = self.frames.read()?;
        self.has_ended |= frame.ends_stream();
        match frame.kind {
            DATA => {
                self.received.extend_from_slice(&frame.payload);
                let more = self.received.len() - self.granted;
                if more >= WINDOW_STEP {
                    self.granted += more;
                    self.frames.send([Frame::window(1, more as u32)])?;
                }
            }
            PING if frame.flags != ACK => self.frames.send([Frame::new(PING, ACK, 0, frame.payload)])?,
            SETTINGS if frame.flags != ACK => self.frames.send([Frame::new(SETTINGS, ACK, 0, [])])?,
            RST_STREAM => return Err(io::Error::other("the stream was reset")),
            _ => {}
        }
        Ok(frame.kind)
    }
}
