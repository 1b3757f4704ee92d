//! Bodies that pass through a filter, a slice at a time and in turn with the worker's other long work.

use std::io;
use std::rc::Rc;
use std::task::Poll;

use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;

use super::BoxError;
use super::response::Payload;
use crate::proxy::budgets::Hold;
use crate::proxy::worker::Worker;

/// How much input a filter is given at a time.
const SLICE: usize = 16 << 10;

/// What a filter is told about the input that follows a slice.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    More,
    /// The backend has no more for now, so what is held back only for the sake of efficiency must go out.
    Pause,
    End,
}

/// A transformation of a byte stream.
pub trait Filter: Send {
    /// Takes a slice of input, which may be empty, does a bounded amount of work, and returns the output.
    fn step(&mut self, input: &[u8], then: Then) -> io::Result<Vec<u8>>;

    /// Whether it must be stepped again, without input, to be done with what it has.
    fn is_behind(&self) -> bool {
        false
    }

    /// Whether a step can take too long for a worker.
    fn is_slow(&self) -> bool {
        false
    }
}

struct Filtered {
    input: Payload,
    /// `None` once it is done.
    filter: Option<Box<dyn Filter>>,
    /// Input that the filter has yet to be given.
    untaken: Bytes,
    /// What the filter was last told.
    then: Then,
    /// The steps that are left of those that need no turn.
    free_steps: u8,
    trailers: Option<Frame<Bytes>>,
    worker: Rc<Worker>,
    hold: Hold,
}

/// Passes a body through a filter, whose memory `hold` pays for.
pub fn through(input: Payload, filter: Box<dyn Filter>, worker: Rc<Worker>, hold: Hold) -> Payload {
    let mut filtered = Filtered {
        input,
        filter: Some(filter),
        untaken: Bytes::new(),
        then: Then::Pause,
        // A small response, with its end, is no long work.
        free_steps: 2,
        trailers: None,
        worker,
        hold,
    };
    Payload::from_fn(async move || filtered.next_frame().await)
}

impl Filtered {
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, BoxError> {
        while let Some(filter) = self.filter.take() {
            let slice = if filter.is_behind() {
                Bytes::new()
            } else {
                self.next_slice().await?
            };
            let (filter, output) = self.step(filter, slice).await?;
            if self.then != Then::End || filter.is_behind() {
                self.filter = Some(filter);
            } else {
                self.hold.set(output.len() as u64);
            }
            if !output.is_empty() {
                return Ok(Some(Frame::data(output.into())));
            }
        }
        Ok(self.trailers.take())
    }

    /// Waits for input. The slice is empty at a pause and at the end.
    async fn next_slice(&mut self) -> Result<Bytes, BoxError> {
        while self.untaken.is_empty() {
            let frame = match futures::poll!(self.input.frame()) {
                Poll::Ready(frame) => frame,
                Poll::Pending if self.then == Then::Pause => self.input.frame().await,
                Poll::Pending => {
                    self.then = Then::Pause;
                    return Ok(Bytes::new());
                }
            };
            match frame.transpose()?.map(Frame::into_data) {
                Some(Ok(bytes)) => self.untaken = bytes,
                last => {
                    (self.trailers, self.then) = (last.and_then(Result::err), Then::End);
                    return Ok(Bytes::new());
                }
            }
        }
        self.then = Then::More;
        Ok(self.untaken.split_to(self.untaken.len().min(SLICE)))
    }

    async fn step(&mut self, mut filter: Box<dyn Filter>, slice: Bytes) -> io::Result<(Box<dyn Filter>, Vec<u8>)> {
        let (then, is_slow) = (self.then, filter.is_slow());
        let step = move || filter.step(&slice, then).map(|output| (filter, output));
        let (turns, accounts) = (&self.worker.turns, &self.hold.claim.accounts);
        if is_slow {
            return turns.run_blocking(accounts, step).await.ok_or(io::ErrorKind::Other)?;
        }
        if self.free_steps > 0 {
            self.free_steps -= 1;
            return step();
        }
        turns.run(accounts, step).await
    }
}
