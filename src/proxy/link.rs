//! The state of one downstream connection, and the one coarse timer that watches it.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::task::coop::unconstrained;

use super::socket::Activity;
use super::state::limits::Held;
use super::tunnel::Tunnel;
use super::worker::Worker;
use crate::model::exchange::{Connection, Exchange};
use crate::model::global::Downstream;

/// How often a busy connection is looked at, and how long an idle one keeps its buffers.
const TICK: Duration = Duration::from_secs(1);
/// The same after a single request, so that a burst of new connections does not hold all their buffers at once.
const FIRST_TICK: Duration = Duration::from_millis(200);

pub struct Link {
    pub worker: Rc<Worker>,
    pub facts: Rc<Connection>,
    pub activity: Rc<Activity>,
    in_flight: Cell<u32>,
    /// When the last request ended, or the connection began.
    idle_since: Cell<Instant>,
    /// Tells an HTTP/2 connection that it has taken its last request.
    pub spent: tokio::sync::Notify,
    /// Set by a 101 response.
    pub tunnel: RefCell<Option<Box<Tunnel>>>,
}

pub enum Alarm {
    /// Nothing has happened for a tick.
    Quiet,
    /// The connection has outlived `keepAlive` or `keepAliveRequests`, or the proxy is draining.
    Retire,
    /// The client is too slow.
    Abort,
}

impl Link {
    pub fn new(worker: Rc<Worker>, facts: Connection, activity: Rc<Activity>, accepted: Instant) -> Rc<Self> {
        worker.recorder.connection_opened();
        let (in_flight, spent, tunnel) = Default::default();
        Rc::new(Self {
            worker,
            facts: Rc::new(facts),
            activity,
            in_flight,
            idle_since: Cell::new(accepted),
            spent,
            tunnel,
        })
    }

    pub fn limits(&self) -> Downstream {
        self.worker.shared.snapshot.load().global.downstream
    }

    /// Whether the connection should take no request after the current ones.
    pub fn is_spent(&self, limits: &Downstream) -> bool {
        let used = self.facts.requests.get();
        (used > 0 && (used >= limits.requests_per_connection || limits.idle_timeout.is_zero()))
            || self.worker.draining.is_cancelled()
    }

    /// When a connection that sends nothing more is closed.
    pub fn idle_deadline(&self, limits: &Downstream) -> Instant {
        self.idle_since.get() + if self.facts.requests.get() == 0 { limits.header_timeout } else { limits.idle_timeout }
    }

    fn tick(&self) -> Duration {
        if self.facts.requests.get() <= 1 { FIRST_TICK } else { TICK }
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
            let shortest = std::mem::replace(&mut tick, TICK).min(limits.header_timeout).min(limits.idle_timeout);
            let shortest = shortest.max(Duration::from_millis(50));
            sleep_in_one_task(due.min(now + shortest)).await;
            if http2 && self.is_spent(&limits) {
                return Alarm::Retire;
            }
        }
    }

    /// Whether a connection that is being retired has nothing left to wait for.
    pub fn is_abandoned(&self, patience: Duration) -> bool {
        match self.next_alarm(&self.limits(), true) {
            Some((due, Alarm::Abort)) => due <= Instant::now(),
            Some(_) => self.idle_since.get().elapsed() >= patience,
            None => false,
        }
    }

    fn next_alarm(&self, limits: &Downstream, http2: bool) -> Option<(Instant, Alarm)> {
        let Activity { first_read, blocked, .. } = &*self.activity;
        if let Some(since) = blocked.get() {
            return Some((since + limits.send_timeout, Alarm::Abort));
        }
        match first_read.get() {
            _ if self.in_flight.get() > 0 => None,
            _ if http2 => Some((self.idle_deadline(limits), Alarm::Retire)),
            Some(began) => Some((began + limits.header_timeout, Alarm::Abort)),
            None => Some(((self.idle_since.get() + self.tick()).min(self.idle_deadline(limits)), Alarm::Quiet)),
        }
    }
}

/// A connection's task is polled several times for each request, and its waker need not be handed over each time.
async fn sleep_in_one_task(due: Instant) {
    let (mut timer, mut is_set) = (pin!(tokio::time::sleep_until(due.into())), false);
    let poll = poll_fn(|cx| match std::mem::replace(&mut is_set, true) && !timer.is_elapsed() {
        true => Poll::Pending,
        false => timer.as_mut().poll(cx),
    });
    // A task that has used up its turn would not set the timer.
    unconstrained(poll).await;
}

impl Drop for Link {
    fn drop(&mut self) {
        self.worker.recorder.connection_closed();
    }
}

/// A request in flight. Dropping it is the log phase, however the request ended.
pub struct Flight {
    pub exchange: Box<Exchange>,
    pub link: Rc<Link>,
    /// Its places under `limit-connections`.
    pub places: Vec<Held>,
}

impl Flight {
    pub fn new(exchange: Exchange, link: Rc<Link>) -> Self {
        link.in_flight.update(|count| count + 1);
        link.facts.requests.update(|count| count + 1);
        link.worker.recorder.request_started();
        Self { exchange: Box::new(exchange), link, places: Vec::new() }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let (link, exchange) = (&self.link, &mut *self.exchange);
        let now = Instant::now();
        link.in_flight.update(|count| count - 1);
        link.idle_since.set(now);
        link.activity.first_read.set(None);
        if exchange.status == 0 {
            // 499 is nginx's code for a client that left before there was a response.
            exchange.status = if std::thread::panicking() { 500 } else { 499 };
        }
        if let Some(last) = exchange.tries.last_mut() {
            last.finished.get_or_insert(now - last.started);
        }
        link.worker.recorder.finished(exchange, now);
    }
}
