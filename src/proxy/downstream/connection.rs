//! The state of one downstream connection, and the one coarse timer that watches it.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt::Display;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::task::coop::unconstrained;

use super::tunnel::Tunnel;
use crate::base::spellings::Spellings;
use crate::engine::connection::Connection;
use crate::model::global::Downstream;
use crate::model::listener::ListenerId;
use crate::proxy::budgets::{Claim, Intake, Windows};
use crate::proxy::net::closing::Closing;
use crate::proxy::net::socket::Activity;
use crate::proxy::worker::Worker;
use crate::telemetry::refusals::Refusal;

/// How often a busy connection is looked at, and how long an idle one keeps its buffers.
pub const TICK: Duration = Duration::from_secs(1);
/// The tick after a single request, so that a burst of new connections does not hold all their buffers at once.
const FIRST_TICK: Duration = Duration::from_millis(200);

pub struct ClientConnection {
    pub worker: Rc<Worker>,
    pub info: Rc<Connection>,
    pub activity: Rc<Activity>,
    /// It pays for what the connection holds outside its requests.
    pub claim: Rc<Claim>,
    /// What is read is charged by the first for HTTP/1, and by the second for HTTP/2.
    pub intake: Rc<Intake>,
    pub windows: OnceCell<Rc<Windows>>,
    /// The claim of the HTTP/2 request that hyper is about to make a task for.
    pub(super) newest_stream: Cell<Option<Rc<Claim>>>,
    /// When the last request ended, or the connection began.
    pub idle_since: Cell<Instant>,
    /// Whether the next byte of an HTTP/1 connection begins a request. Only then may hyper's state be dropped.
    pub is_reusable: Cell<bool>,
    /// Whether the HTTP/1 request in flight ends when its client stops sending. As in nginx, that is so from the time that
    /// it waits for an upstream or a limit. A request that the proxy answers by itself always gets its answer.
    pub ends_with_client: Cell<bool>,
    /// How the HTTP/1 request that has just come spells its names, under `preserveHeaderCase`.
    pub spellings: Cell<Spellings>,
    /// Tells an HTTP/2 connection that it has taken its last request.
    pub exhausted: tokio::sync::Notify,
    /// Set by a 101 response.
    pub tunnel: RefCell<Option<Box<Tunnel>>>,
}

/// Why a connection needs attention.
pub enum Alarm {
    /// Nothing has happened for a tick, or an upload has left large buffers behind.
    Quiet,
    /// The connection has outlived `keepAlive` or `keepAliveRequests`, or the proxy is draining.
    Retire,
    /// The client takes nothing of a response.
    Abort,
    /// The client has taken too long over a request's head.
    SlowHead,
    /// The client has stopped sending, and its request ends with that.
    Left,
}

impl ClientConnection {
    pub fn new(worker: Rc<Worker>, info: Connection, claim: Rc<Claim>, accepted: Instant) -> Rc<Self> {
        let activity = claim.connection.activity.clone();
        worker.recorder.connection_opened();

        Rc::new(Self {
            worker,
            info: Rc::new(info),
            intake: Intake::new(activity.clone(), false),
            windows: OnceCell::new(),
            newest_stream: Cell::new(None),
            activity,
            claim,
            idle_since: Cell::new(accepted),
            is_reusable: Cell::new(true),
            ends_with_client: Cell::new(false),
            spellings: Cell::default(),
            exhausted: tokio::sync::Notify::new(),
            tunnel: RefCell::new(None),
        })
    }

    pub fn limits(&self) -> Downstream {
        self.worker.shared.snapshot.load().global.downstream
    }

    pub fn closing(&self) -> Closing<'_> {
        Closing {
            activity: &self.activity,
            send_timeout: self.limits().send_timeout,
        }
    }

    /// Whether a response has yet to be handed to hyper in full.
    pub fn is_busy(&self) -> bool {
        self.claim.connection.in_flight.get() > 0
    }

    /// Whether a request is in flight that ends when the client stops sending.
    pub fn needs_client(&self) -> bool {
        self.is_busy() && self.ends_with_client.get()
    }

    /// Counts and logs a request that is refused before it has an exchange.
    pub fn report(&self, reason: impl Into<&'static str>, cause: &dyn Display) {
        super::report_refusal(&self.worker, &self.info, reason, cause);
    }

    pub fn report_slow_head(&self) {
        self.report(Refusal::HeadTimeout, &"its head took longer than clientHeaderTimeout");
    }

    /// Whether an HTTP/1 connection is between two requests, with nothing of either on its way.
    pub fn is_between_requests(&self) -> bool {
        self.is_reusable.get()
            && !self.is_busy()
            && self.activity.blocked.get().is_none()
            && self.activity.first_read.get().is_none()
    }

    /// Whether the connection should take no request after the current ones.
    pub fn is_exhausted(&self, limits: &Downstream) -> bool {
        let used = self.info.requests.get();
        (used > 0 && (used >= limits.requests_per_connection || limits.idle_timeout.is_zero()))
            || self.worker.draining.is_cancelled()
            || self.has_lost_its_port()
    }

    /// A port that is removed may be given to another Gateway later, so its connections must not last until then.
    fn has_lost_its_port(&self) -> bool {
        let listener = self.info.listener;
        matches!(listener, ListenerId::Port(_)) && !self.worker.shared.snapshot.load().listeners.contains_key(&listener)
    }

    /// When a connection that sends nothing more is closed.
    pub fn idle_deadline(&self, limits: &Downstream) -> Instant {
        let is_new = self.info.requests.get() == 0;
        let timeout = if is_new {
            limits.header_timeout
        } else {
            limits.idle_timeout
        };
        self.idle_since.get() + timeout
    }

    fn tick(&self) -> Duration {
        if self.info.requests.get() <= 1 {
            FIRST_TICK
        } else {
            TICK
        }
    }

    /// Waits until the connection needs attention.
    pub async fn watch(&self, http2: bool) -> Alarm {
        let mut tick = self.tick();
        loop {
            let limits = self.limits();
            let now = Instant::now();
            let due = match self.next_alarm(&limits, http2) {
                Some((due, alarm)) if due <= now => return alarm,
                Some((due, _)) => due,
                None => now + TICK,
            };
            let shortest = tick.min(limits.header_timeout).min(limits.idle_timeout);
            tick = TICK;
            let shortest = shortest.max(Duration::from_millis(50));
            sleep_in_one_task(due.min(now + shortest)).await;
            if http2 && self.is_exhausted(&limits) {
                return Alarm::Retire;
            }
        }
    }

    /// The alarm that comes next if nothing moves, and when.
    fn next_alarm(&self, limits: &Downstream, http2: bool) -> Option<(Instant, Alarm)> {
        if let Some(since) = self.activity.stalled_since() {
            return Some((since + limits.send_timeout, Alarm::Abort));
        }
        // No other frame can come until an HTTP/2 header has ended.
        if let Some(head_began) = self.windows.get().and_then(|windows| windows.header_since()) {
            return Some((head_began + limits.header_timeout, Alarm::SlowHead));
        }
        if self.is_busy() {
            return None;
        }
        if http2 {
            return Some((self.idle_deadline(limits), Alarm::Retire));
        }
        if let Some(head_began) = self.activity.first_read.get() {
            return Some((head_began + limits.header_timeout, Alarm::SlowHead));
        }
        if !self.is_reusable.get() {
            return Some((self.idle_deadline(limits), Alarm::Retire));
        }
        let quiet_at = self.idle_since.get() + self.tick();
        Some((quiet_at.min(self.idle_deadline(limits)), Alarm::Quiet))
    }
}

/// Sleeps, and gives the timer its waker only once. A connection's task is polled several times for each request,
/// always with the same waker.
async fn sleep_in_one_task(due: Instant) {
    let (mut timer, mut is_set) = (pin!(tokio::time::sleep_until(due.into())), false);
    let poll = poll_fn(|cx| {
        if is_set && !timer.is_elapsed() {
            return Poll::Pending;
        }
        is_set = true;
        timer.as_mut().poll(cx)
    });
    // A task that has used up its turn would not set the timer.
    unconstrained(poll).await;
}

impl Drop for ClientConnection {
    fn drop(&mut self) {
        self.worker.recorder.connection_closed();
    }
}
