//! One upstream connection, with the timer that measures its silence.

use std::cell::Cell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use http::{HeaderName, StatusCode, response};

use tokio::time::Sleep;

use super::client::{Client, Failure};
use super::dial::HANGS_AFTER;
use super::fastcgi::FastCgi;
use super::http1::Http1;
use super::http2::Http2;
use super::socket;
use super::tls::TlsClient;
use crate::model::global::PoolLimits;
use crate::model::route::proxying::{Protocol, Timeouts};
use crate::proxy::budgets::{Accounts, Intake};
use crate::proxy::net::socket::Activity;
use crate::proxy::net::stream::Stream;
use crate::proxy::worker::Worker;

const MIN_WAIT: Duration = Duration::from_millis(1);
/// A backend that is silent for this long after an upload was cut short is taken to be waiting for the rest.
const SILENCE_AFTER_CUT: Duration = Duration::from_secs(5);

/// Where a connection leads, and how. Only requests that agree in all of this share one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Peer {
    pub address: SocketAddr,
    pub protocol: Protocol,
    pub secure: Option<TlsClient>,
    /// In place of the global limits.
    pub limits: Option<Box<PoolLimits>>,
}

/// How far the request's body has come, which decides whose silence it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Sending {
    Writing,
    AwaitingClient,
    Done,
    Abandoned,
    /// The client's body failed after the response had begun.
    CutShort,
}

/// The state of a request's body, which the body and its connection share.
pub struct Progress {
    sending: Cell<Sending>,
    /// The response has begun, and is passed on even if the client's body fails.
    pub is_answered: Cell<bool>,
    activity: Rc<Activity>,
}

impl Progress {
    /// For a body that is read without being sent.
    pub fn unwatched() -> Rc<Self> {
        Self::new(Activity::new())
    }

    fn new(activity: Rc<Activity>) -> Rc<Self> {
        Rc::new(Self {
            sending: Cell::new(Sending::Done),
            is_answered: Cell::new(false),
            activity,
        })
    }

    pub fn is_cut_short(&self) -> bool {
        self.sending.get() == Sending::CutShort
    }

    pub fn set(&self, sending: Sending) {
        if self.sending.replace(sending) != sending {
            self.activity.touch();
        }
    }
}

pub struct Connection(Box<Parts>);

pub struct Parts {
    pub peer: Peer,
    pub progress: Rc<Progress>,
    pub client: Box<dyn Client>,
    /// It charges the request for what is read, unless the protocol is HTTP/2.
    pub intake: Rc<Intake>,
    timer: Pin<Box<Sleep>>,
    opened: Instant,
    requests: u64,
}

impl std::ops::Deref for Connection {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl std::ops::DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Parts {
        &mut self.0
    }
}

impl Connection {
    /// Connects to the peer. `accounts` are those of its backend.
    pub async fn open(
        worker: Rc<Worker>,
        accounts: Arc<Accounts>,
        peer: Peer,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let activity = Activity::new();
        let connect = async {
            let stream = socket::connect(&worker, &accounts, peer.address, activity.clone()).await?;
            match &peer.secure {
                Some(secure) => secure
                    .connect(stream, peer.protocol == Protocol::Grpc)
                    .await
                    .map_err(Failure::Connect),
                None => Ok(stream),
            }
        };
        let mut stream = tokio::time::timeout(timeout, connect)
            .await
            .map_err(|_| Failure::ConnectTimeout)??;
        let is_own_client = matches!(peer.protocol, Protocol::Http10 | Protocol::Http11);
        let intake = Intake::new(activity.clone(), is_own_client);
        stream.set_meter(&intake);
        let client: Box<dyn Client> = match peer.protocol {
            Protocol::Grpc => Box::new(Http2::open(stream).await?),
            Protocol::FastCgi => Box::new(FastCgi::new(stream)),
            Protocol::Http10 | Protocol::Http11 => Box::new(Http1::new(stream, intake.clone())),
        };
        Ok(Self(Box::new(Parts {
            timer: Box::pin(tokio::time::sleep(Duration::from_secs(3600))),
            opened: activity.touch(),
            progress: Progress::new(activity),
            requests: 0,
            peer,
            client,
            intake,
        })))
    }

    /// Whether another request may follow the response that has ended.
    pub fn is_reusable(&self) -> bool {
        self.progress.sending.get() == Sending::Done && self.client.is_reusable()
    }

    pub fn last_active(&self) -> Instant {
        self.progress.activity.last.get()
    }

    /// Whether the connection is within the pool's limits on requests, age and idle time.
    pub fn is_within(&self, limits: &PoolLimits, now: Instant) -> bool {
        let limits = self.peer.limits.as_deref().unwrap_or(limits);
        self.peer.protocol != Protocol::Http10
            && self.requests < limits.requests
            && now < self.opened + limits.lifetime
            && now < self.last_active() + limits.idle_timeout
    }

    /// Sends the request that its client has begun, and waits for the head of the response. While the backend has not
    /// acknowledged the request, `may_give_up` is asked now and then.
    pub async fn response(
        &mut self,
        timeouts: &Timeouts,
        hidden: Option<&[HeaderName]>,
        now: Instant,
        may_give_up: impl Fn() -> bool,
    ) -> Result<response::Parts, Failure> {
        self.requests += 1;
        self.progress.is_answered.set(false);
        let shortest = timeouts.read.min(timeouts.send).min(HANGS_AFTER);
        self.begin_wait(now, shortest);
        // The silence after which the kernel is next asked whether the request has arrived.
        let mut next_check = Some(HANGS_AFTER);
        poll_fn(|cx| {
            if let Poll::Ready(outcome) = self.client.poll_head(cx, hidden) {
                // A gRPC stream is a conversation, and so is what follows a 101.
                let is_answer = outcome
                    .as_ref()
                    .is_ok_and(|head| head.status != StatusCode::SWITCHING_PROTOCOLS);
                self.progress
                    .is_answered
                    .set(is_answer && self.peer.protocol != Protocol::Grpc);
                return Poll::Ready(outcome);
            }
            let progress = &self.progress;
            let limit = match progress.sending.get() {
                Sending::AwaitingClient => None,
                Sending::Writing => Some(timeouts.send),
                _ if progress.activity.blocked.get().is_some() => Some(timeouts.send),
                Sending::Done | Sending::Abandoned | Sending::CutShort => Some(timeouts.read),
            };
            while let Some(check) = next_check.filter(|check| limit.is_some_and(|limit| *check < limit)) {
                ready!(self.poll_silence(cx, Some(check), shortest));
                let is_unacknowledged = self.progress.activity.backlog() > 0;
                if is_unacknowledged && may_give_up() {
                    return Poll::Ready(Err(Failure::Left));
                }
                next_check = if is_unacknowledged {
                    Some(check + HANGS_AFTER)
                } else {
                    None
                };
            }
            let recheck = if next_check.is_some() {
                shortest
            } else {
                timeouts.read.min(timeouts.send)
            };
            self.poll_silence(cx, limit, recheck).map(|()| Err(Failure::Timeout))
        })
        .await
    }

    /// Ready once the backend has been silent for `limit` within a body. `begins` starts the count.
    pub fn poll_read_timeout(&mut self, cx: &mut Context<'_>, limit: Duration, begins: bool) -> Poll<()> {
        let limit = if self.progress.is_cut_short() {
            limit.min(SILENCE_AFTER_CUT)
        } else {
            limit
        };
        if begins || (self.progress.is_cut_short() && self.timer.deadline() > (Instant::now() + limit).into()) {
            self.begin_wait(Instant::now(), limit);
        }
        self.poll_silence(cx, Some(limit), limit)
    }

    /// Starts to count silence. A timer that is due early enough is left alone, so a busy connection hardly ever resets
    /// it.
    fn begin_wait(&mut self, now: Instant, limit: Duration) {
        self.progress.activity.last.set(now);
        let due = now + limit;
        if self.timer.deadline().into_std() > due {
            self.timer.as_mut().reset(due.into());
        }
    }

    /// Ready once nothing has moved for `limit`. The limit may change while the timer runs, so that fires at least
    /// every `recheck`.
    fn poll_silence(&mut self, cx: &mut Context<'_>, limit: Option<Duration>, recheck: Duration) -> Poll<()> {
        loop {
            ready!(self.timer.as_mut().poll(cx));
            let now = Instant::now();
            let next = now + recheck.max(MIN_WAIT);
            let due = limit.map_or(next, |limit| self.last_active() + limit);
            if due <= now {
                return Poll::Ready(());
            }
            self.timer.as_mut().reset(due.min(next).into());
        }
    }

    /// The bare stream, after a 101 response.
    pub async fn into_stream(self) -> Option<Stream> {
        let mut stream = self.0.client.into_stream().await?;
        stream.remove_meter();
        Some(stream)
    }
}
