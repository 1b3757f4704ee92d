//! Bodies that pass through a filter: compression, substitution and a limit on their rate.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use tokio::time::Instant;

use super::response::Payload;
use super::{BoxError, PollFrame};

/// How much a filter takes before the worker's other connections get a turn.
const SLICE: usize = 64 << 10;
/// 512 KiB, the default of nginx's module.
const BROTLI_WINDOW_BITS: u32 = 19;

/// Bytes in, bytes out. `flush` gives up what is held back only for the sake of efficiency.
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
    Box::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level)))
}

pub fn brotli(level: u32) -> Box<dyn Filter> {
    Box::new(brotli::CompressorWriter::new(Vec::new(), 4096, level, BROTLI_WINDOW_BITS))
}

struct Filtered {
    input: Payload,
    /// `None` once the input has ended.
    filter: Option<Box<dyn Filter>>,
    untaken: Bytes,
    unflushed: bool,
    trailers: Option<Frame<Bytes>>,
}

pub fn through(input: Payload, filter: Box<dyn Filter>) -> Payload {
    Payload::boxed(Filtered { input, filter: Some(filter), untaken: Bytes::new(), unflushed: false, trailers: None })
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
            match Pin::new(&mut this.input).poll_frame(cx)?.map(|frame| frame.map(Frame::into_data)) {
                Poll::Ready(Some(Ok(bytes))) => this.untaken = bytes,
                Poll::Ready(end) => {
                    this.trailers = end.and_then(Result::err);
                    return data(this.filter.take().map(Filter::finish).transpose()?.unwrap_or_default());
                }
                // The backend has no more for now, so a streamed event goes out at once.
                Poll::Pending if std::mem::take(&mut this.unflushed) => filter.flush()?,
                Poll::Pending => return Poll::Pending,
            }
        }
        Poll::Ready(this.trailers.take().map(Ok))
    }
}

/// nginx's `limit_rate`: `free` bytes and a second's worth go at once, and then `rate` a second.
pub fn throttled(input: Payload, rate: u64, free: u64) -> Payload {
    let began = Instant::now();
    let frames =
        futures::stream::try_unfold((input, Bytes::new(), 0_u64), move |(mut input, mut rest, sent)| async move {
            if rest.is_empty() {
                match input.frame().await.transpose()?.map(Frame::into_data) {
                    Some(Ok(bytes)) => rest = bytes,
                    other => {
                        return Ok::<_, BoxError>(
                            other.and_then(Result::err).map(|trailers| (trailers, (input, rest, sent))),
                        );
                    }
                }
            }
            let at_once = free.saturating_add(rate);
            let piece = rest.split_to(rest.len().min(at_once.saturating_sub(sent).max(rate.div_ceil(10)) as usize));
            let sent = sent + piece.len() as u64;
            tokio::time::sleep_until(
                began + Duration::from_millis(sent.saturating_sub(at_once).saturating_mul(1000) / rate),
            )
            .await;
            Ok(Some((Frame::data(piece), (input, rest, sent))))
        });
    Payload::boxed(StreamBody::new(frames))
}
