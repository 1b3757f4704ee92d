//! gzip and Brotli, as filters.

use std::io::{self, Write};
use std::mem::take;

use brotli::CompressorWriter;
use flate2::write::GzEncoder;

use super::filtered::{Filter, Then};

/// 512 KiB, the default of nginx's module.
const BROTLI_WINDOW_BITS: u32 = 19;
/// Above this level, one block takes Brotli more than a few milliseconds.
const LAST_QUICK_BROTLI_LEVEL: u32 = 4;

/// A content coding, and its level.
#[derive(Clone, Copy)]
pub enum Coding {
    Gzip(u32),
    Brotli(u32),
}

impl Coding {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip(_) => "gzip",
            Self::Brotli(_) => "br",
        }
    }

    /// The memory of an encoder.
    pub fn cost(self) -> u64 {
        match self {
            Self::Gzip(_) => 384 << 10,
            Self::Brotli(..=LAST_QUICK_BROTLI_LEVEL) => 2 << 20,
            // The hash table doubles with each level.
            Self::Brotli(level) => (2 << 20) + (64 << 10 << level.min(9)),
        }
    }

    pub fn encoder(self) -> Box<dyn Filter> {
        match self {
            Self::Gzip(level) => Box::new(GzEncoder::new(Vec::new(), flate2::Compression::new(level))),
            Self::Brotli(level) => Box::new(Brotli {
                writer: Some(CompressorWriter::new(Vec::new(), 4096, level, BROTLI_WINDOW_BITS)),
                level,
            }),
        }
    }
}

impl Filter for GzEncoder<Vec<u8>> {
    fn step(&mut self, input: &[u8], then: Then) -> io::Result<Vec<u8>> {
        self.write_all(input)?;
        match then {
            Then::More => {}
            Then::Pause => self.flush()?,
            Then::End => self.try_finish()?,
        }
        Ok(take(self.get_mut()))
    }
}

struct Brotli {
    /// `None` after the end.
    writer: Option<CompressorWriter<Vec<u8>>>,
    level: u32,
}

impl Filter for Brotli {
    fn step(&mut self, input: &[u8], then: Then) -> io::Result<Vec<u8>> {
        let writer = self.writer.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        writer.write_all(input)?;
        match then {
            Then::More => {}
            Then::Pause => writer.flush()?,
            Then::End => return Ok(self.writer.take().map(CompressorWriter::into_inner).unwrap_or_default()),
        }
        Ok(take(writer.get_mut()))
    }

    fn is_slow(&self) -> bool {
        self.level > LAST_QUICK_BROTLI_LEVEL
    }
}

impl Drop for Brotli {
    /// The writer compresses what it holds when it is dropped, which is as slow as a step.
    fn drop(&mut self) {
        if self.is_slow()
            && let (Some(writer), Ok(runtime)) = (self.writer.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn_blocking(|| drop(writer));
        }
    }
}
