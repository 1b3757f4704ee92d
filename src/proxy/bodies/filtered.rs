//! Bodies that pass through a filter: compression and substitution.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame};

use super::response::Payload;
use super::{BoxError, PollFrame};

/// How much a filter takes before the worker's other connections get a turn.
const SLICE: usize = 64 << 10;
/// 512 KiB, the default of nginx's module.
const BROTLI_WINDOW_BITS: u32 = 19;

/// A transformation of a byte stream. `flush` releases what the filter holds back only for the sake of efficiency.
pub trait Filter: Write {
    fn output(&mut self) -> &mut Vec<u8>;
    fn finish(self: Box<Self>) -> io::Result<Vec<u8>>;
}

impl Filter for flate2::write::GzEncoder<Vec<u8>> {
    fn output(&mut self) -> &mut Vec<u8> {
        self.get_mut()
    }

    fn finish(self: Box<Self>) -> io::Result<Vec<u8>> {
        (*self).finish()
    }
}

impl Filter for brotli::CompressorWriter<Vec<u8>> {
    fn output(&mut self) -> &mut Vec<u8> {
        self.get_mut()
    }

    fn finish(self: Box<Self>) -> io::Result<Vec<u8>> {
        Ok(self.into_inner())
    }
}

pub fn gzip(level: u32) -> Box<dyn Filter> {
    Box::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::new(level),
    ))
}

pub fn brotli(level: u32) -> Box<dyn Filter> {
    Box::new(brotli::CompressorWriter::new(
        Vec::new(),
        4096,
        level,
        BROTLI_WINDOW_BITS,
    ))
}

struct Filtered {
    input: Payload,
    /// `None` once the input has ended.
    filter: Option<Box<dyn Filter>>,
    /// Input that the filter has yet to be given.
    untaken: Bytes,
    unflushed: bool,
    trailers: Option<Frame<Bytes>>,
}

/// Passes a body through a filter.
pub fn through(input: Payload, filter: Box<dyn Filter>) -> Payload {
    Payload::boxed(Filtered {
        input,
        filter: Some(filter),
        untaken: Bytes::new(),
        unflushed: false,
        trailers: None,
    })
}

impl Body for Filtered {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let this = self.get_mut();
        let data = |bytes: Vec<u8>| Poll::Ready(Some(Ok(Frame::data(bytes.into()))));
        while let Some(filter) = &mut this.filter {
            if !filter.output().is_empty() {
                return data(std::mem::take(filter.output()));
            }
            if !this.untaken.is_empty() {
                std::task::ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
                filter.write_all(&this.untaken.split_to(this.untaken.len().min(SLICE)))?;
                this.unflushed = true;
                continue;
            }
            let Poll::Ready(frame) = Pin::new(&mut this.input).poll_frame(cx)? else {
                if !this.unflushed {
                    return Poll::Pending;
                }
                // The backend has no more for now, so a streamed event goes out at once.
                this.unflushed = false;
                filter.flush()?;
                continue;
            };
            match frame.map(Frame::into_data) {
                Some(Ok(bytes)) => {
                    this.untaken = bytes;
                    continue;
                }
                Some(Err(trailers)) => this.trailers = Some(trailers),
                None => {}
            }
            if let Some(filter) = this.filter.take() {
                return data(filter.finish()?);
            }
        }
        Poll::Ready(this.trailers.take().map(Ok))
    }
}
