//! Charges for what an HTTP/2 connection has received and its bodies have yet to take.
//!
//! h2 reads whatever its windows allow, and does not tell how much it holds. So the frames are counted on their way in,
//! and again as bodies take them. The difference is charged to the bodies whose readers are busy elsewhere.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::{Claim, Hold};
use crate::proxy::net::frames::FrameCounter;
use crate::proxy::net::stream::Meter;

/// What h2 keeps for a frame besides its bytes.
const FRAME_OVERHEAD: u64 = 256;
/// However small a frame is, it keeps alive the whole buffer that it was read into.
const READ_BUFFER: u64 = 32 << 10;
/// Smaller amounts, and smaller changes, are not worth charging.
const STEP: u64 = 16 << 10;
/// How much is taken in before the worker's other tasks have a turn, and how much while the budget is exhausted.
const BURST: u64 = 256 << 10;
const SHORT_BURST: u64 = 16 << 10;

pub struct Windows {
    counter: RefCell<FrameCounter>,
    /// What pays for an unfinished header, and how much. It may decode to as much as a header is allowed to be.
    header: RefCell<Option<Hold>>,
    header_limit: u64,
    header_since: Cell<Option<Instant>>,
    /// The DATA frames that no body has taken, and their part of all the bytes that have come.
    frames: Cell<u64>,
    bytes: Cell<u64>,
    /// The cost that the bodies were last charged, or `None` once that must be done again.
    charged: Cell<Option<u64>>,
    bodies: RefCell<Vec<Weak<Gauge>>>,
    /// What has come since the connection last waited or gave way.
    burst: Cell<u64>,
}

/// One body's part.
struct Gauge {
    windows: Rc<Windows>,
    hold: RefCell<Hold>,
    /// Its reader found nothing, and will come back as soon as there is more.
    is_awaited: Cell<bool>,
}

impl Windows {
    pub fn new(counter: FrameCounter, header_limit: usize) -> Rc<Self> {
        Rc::new(Self {
            counter: RefCell::new(counter),
            header: RefCell::new(None),
            header_limit: header_limit as u64,
            header_since: Cell::new(None),
            frames: Cell::new(0),
            bytes: Cell::new(0),
            charged: Cell::new(Some(0)),
            bodies: RefCell::default(),
            burst: Cell::new(0),
        })
    }

    /// Names the claim that pays for unfinished headers.
    pub fn charge_headers_to(&self, claim: Option<&Rc<Claim>>) {
        self.header.replace(claim.map(Hold::new));
    }

    /// When the header that is still arriving began.
    pub fn header_since(&self) -> Option<Instant> {
        self.header_since.get()
    }

    fn cost(&self) -> u64 {
        let frames = self.frames.get();
        self.bytes.get().min(frames * READ_BUFFER) + frames * FRAME_OVERHEAD
    }

    fn take_frame(&self) {
        let frames = self.frames.get().max(1);
        self.bytes.update(|bytes| bytes - bytes / frames);
        self.frames.set(frames - 1);
    }

    /// Shares the cost out among the bodies that may have frames waiting.
    fn settle(&self) {
        if self.frames.get() == 0 {
            self.bytes.set(0);
        }
        let cost = self.cost() / STEP * STEP;
        if self.charged.replace(Some(cost)) == Some(cost) {
            return;
        }
        let bodies: Vec<_> = self.bodies.borrow().iter().filter_map(Weak::upgrade).collect();
        let busy = bodies.iter().filter(|body| !body.is_awaited.get()).count() as u64;
        for body in bodies {
            let part = if body.is_awaited.get() { 0 } else { cost / busy };
            body.hold.borrow_mut().set(part);
        }
    }

    /// The bodies that pay have changed.
    fn unsettle(&self) {
        if self.charged.get() != Some(0) {
            self.charged.set(None);
        }
    }

    /// Corrects the count, which includes the frames of streams that were reset.
    fn forget_if_all_awaited(&self) {
        let is_busy = |body: &Weak<Gauge>| body.upgrade().is_some_and(|body| !body.is_awaited.get());
        if self.frames.get() > 0 && !self.bodies.borrow().iter().any(is_busy) {
            self.frames.set(0);
            self.settle();
        }
    }

    fn note_header(&self, counter: &FrameCounter, has_finished_one: bool) {
        let since = match self.header_since.get() {
            _ if !counter.is_within_header() => None,
            Some(since) if !has_finished_one => Some(since),
            _ => Some(Instant::now()),
        };
        if self.header_since.replace(since).is_some() != since.is_some()
            && let Some(hold) = &mut *self.header.borrow_mut()
        {
            hold.set(if since.is_some() { self.header_limit } else { 0 });
        }
    }

    fn is_exhausted(&self) -> bool {
        let header = self.header.borrow();
        header
            .as_ref()
            .is_some_and(|hold| hold.claim.accounts.memory.budget().shortfall() > 0)
    }
}

impl Meter for Windows {
    fn poll_read_size(&self, cx: &mut Context<'_>) -> Poll<usize> {
        let burst = self.burst.get();
        if burst == 0 {
            // The bodies that the last burst woke have had their turn by now.
            self.forget_if_all_awaited();
        } else if burst >= BURST || (burst >= SHORT_BURST && self.is_exhausted()) {
            self.burst.set(0);
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(usize::MAX)
    }

    fn note_read(&self, bytes: &[u8]) {
        let mut counter = self.counter.borrow_mut();
        let counted = counter.count(bytes);
        self.note_header(&counter, counted.headers > 0);
        self.frames.update(|frames| frames + counted.data);
        self.bytes.update(|count| count + bytes.len() as u64);
        self.burst
            .update(|burst| burst + bytes.len() as u64 + counted.data * FRAME_OVERHEAD);
        self.settle();
    }

    fn note_empty(&self) {
        self.burst.set(0);
    }
}

/// A body from hyper. If it comes over HTTP/2, its claim pays for what has arrived of it and is not yet taken.
pub struct CountedBody {
    body: Incoming,
    gauge: Option<Rc<Gauge>>,
}

impl CountedBody {
    pub fn new(body: Incoming, windows: Option<&Rc<Windows>>, claim: &Rc<Claim>) -> Self {
        let gauge = windows.map(|windows| {
            let gauge = Rc::new(Gauge {
                windows: windows.clone(),
                hold: RefCell::new(Hold::new(claim)),
                is_awaited: Cell::new(false),
            });
            let mut bodies = windows.bodies.borrow_mut();
            bodies.retain(|body| body.strong_count() > 0);
            bodies.push(Rc::downgrade(&gauge));
            drop(bodies);
            windows.unsettle();
            windows.settle();
            gauge
        });
        Self { body, gauge }
    }

    pub fn charge_to(&self, claim: &Rc<Claim>) {
        if let Some(gauge) = &self.gauge {
            gauge.hold.replace(Hold::new(claim));
            gauge.windows.unsettle();
            gauge.windows.settle();
        }
    }

    /// Its reader has gone, perhaps while it was waiting.
    pub fn note_unread(&self) {
        if let Some(gauge) = &self.gauge {
            gauge.set_awaited(false);
        }
    }
}

impl Gauge {
    fn set_awaited(&self, is_awaited: bool) {
        if self.is_awaited.replace(is_awaited) != is_awaited {
            self.windows.unsettle();
        }
        self.windows.settle();
    }
}

impl Body for CountedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        if let Some(gauge) = &self.gauge {
            if matches!(&polled, Poll::Ready(Some(Ok(frame))) if frame.data_ref().is_some_and(|data| !data.is_empty()))
            {
                gauge.windows.take_frame();
                gauge.hold.borrow().claim.note_progress();
            }
            gauge.set_awaited(polled.is_pending());
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for CountedBody {
    /// h2 drops the frames that wait. If the others went on being charged for them, they would be shed in turn.
    fn drop(&mut self) {
        let Some(gauge) = &self.gauge else { return };
        let windows = &gauge.windows;
        let bodies = windows.bodies.borrow();
        let busy = bodies
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|body| !body.is_awaited.get())
            .count() as u64;
        if !gauge.is_awaited.get() && !self.body.is_end_stream() {
            windows.frames.update(|frames| frames - frames / busy.max(1));
            windows.bytes.update(|bytes| bytes - bytes / busy.max(1));
        }
        windows.unsettle();
    }
}
