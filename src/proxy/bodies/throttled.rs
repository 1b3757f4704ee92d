//! nginx's `limit_rate`.

use std::time::Duration;

use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep_until};

use super::BoxError;
use super::response::Payload;

struct Throttle {
    input: Payload,
    /// What is left of the input's last frame.
    rest: Bytes,
    /// Bytes a second.
    rate: u64,
    /// The bytes that go without delay.
    burst: u64,
    sent: u64,
    began: Instant,
}

/// Slows a body down: `free` bytes and a second's worth go at once, and then `rate` bytes a second.
pub fn throttled(input: Payload, rate: u64, free: u64) -> Payload {
    let mut throttle = Throttle {
        input,
        rest: Bytes::new(),
        rate,
        burst: free.saturating_add(rate),
        sent: 0,
        began: Instant::now(),
    };
    Payload::from_fn(async move || throttle.next_frame().await)
}

impl Throttle {
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, BoxError> {
        if self.rest.is_empty() {
            let Some(frame) = self.input.frame().await else {
                return Ok(None);
            };
            match frame?.into_data() {
                Ok(bytes) => self.rest = bytes,
                Err(trailers) => return Ok(Some(trailers)),
            }
        }
        // Past the burst, a piece is a tenth of a second's worth.
        let size = self.burst.saturating_sub(self.sent).max(self.rate.div_ceil(10));
        let piece = self.rest.split_to(self.rest.len().min(size as usize));
        self.sent += piece.len() as u64;
        let milliseconds = self.sent.saturating_sub(self.burst).saturating_mul(1000) / self.rate;
        sleep_until(self.began + Duration::from_millis(milliseconds)).await;
        Ok(Some(Frame::data(piece)))
    }
}
