//! Bodies that are larger than any socket buffer.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use super::{Backend, Wire, wait_until};

pub const MIB: usize = 1 << 20;
/// A prime, so that a block that is lost, repeated or moved shows.
const PERIOD: usize = 65_521;

pub fn pattern(size: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let block: Vec<u8> = (0..PERIOD).map(|_| random.u8(..)).collect();
    let mut bytes = block.repeat(size.div_ceil(PERIOD));
    bytes.truncate(size);
    bytes
}

/// Reads `size` bytes, which must be the [`pattern`].
pub fn drain(wire: &mut Wire, size: usize) -> io::Result<()> {
    let (block, mut buffer) = (pattern(PERIOD), vec![0; PERIOD]);
    for start in (0..size).step_by(PERIOD) {
        let count = PERIOD.min(size - start);
        wire.read_exact(&mut buffer[..count])?;
        assert!(
            buffer[..count] == block[..count],
            "the body is corrupt after byte {start}"
        );
    }
    Ok(())
}

/// Writes the [`pattern`], and tells how far it got.
#[derive(Clone)]
pub struct Tap {
    pub size: usize,
    poured: Arc<AtomicUsize>,
}

impl Tap {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            poured: Arc::default(),
        }
    }

    pub fn pour(&self, sink: &mut impl Write) -> io::Result<()> {
        let block = pattern(PERIOD);
        for start in (0..self.size).step_by(PERIOD) {
            let count = PERIOD.min(self.size - start);
            sink.write_all(&block[..count])?;
            self.poured.store(start + count, SeqCst);
        }
        Ok(())
    }

    /// A pod that answers with the whole body. `/unbuffered` and `/buffered` add `X-Accel-Buffering`.
    pub fn pod(&self) -> Backend {
        let tap = self.clone();
        Backend::scripted(move |wire| {
            let hint = match wire.read_request()?.target() {
                "/unbuffered" => "X-Accel-Buffering: no\r\n",
                "/buffered" => "X-Accel-Buffering: yes\r\n",
                _ => "",
            };
            tap.poured.store(0, SeqCst);
            wire.send(format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\n{hint}Content-Length: {}\r\n\r\n",
                tap.size
            ))?;
            tap.pour(wire)
        })
    }

    #[track_caller]
    pub fn wait_until_empty(&self) {
        wait_until("the whole body is written", || self.poured.load(SeqCst) == self.size);
    }

    /// Waits until writing stops, and returns whether that was before the end.
    pub fn stalls(&self) -> bool {
        let mut before = 0;
        wait_until("writing stops", || {
            sleep(Duration::from_millis(400));
            let now = self.poured.load(SeqCst);
            now > 0 && std::mem::replace(&mut before, now) == now
        });
        before < self.size
    }
}
