//! One upstream connection, with the timer that measures its silence.

use std::cell::Cell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use http::{HeaderName, response};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use super::client::{Client, Failure};
use super::fastcgi::FastCgi;
use super::http1::Http1;
use super::through_hyper::ThroughHyper;
use super::tls::Secure;
use crate::model::global::PoolLimits;
use crate::model::proxying::{Protocol, Timeouts};
use crate::proxy::socket::Activity;
use crate::proxy::stream::Stream;

const SHORTEST_WAIT: Duration = Duration::from_millis(1);

/// Connections are shared only by requests that agree in all of this.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Peer {
    pub address: SocketAddr,
    pub protocol: Protocol,
    pub preserve_header_case: bool,
    pub secure: Option<Secure>,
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
}

pub struct Progress {
    sending: Cell<Sending>,
    activity: Rc<Activity>,
}

impl Progress {
    /// For a body that is read without being sent.
    pub fn unwatched() -> Rc<Self> {
        Rc::new(Self { sending: Cell::new(Sending::Done), activity: Activity::new() })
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
    pub async fn open(peer: Peer, timeout: Duration) -> Result<Self, Failure> {
        let activity = Activity::new();
        let connect = async {
            let socket = TcpStream::connect(peer.address).await?;
            socket.set_nodelay(true)?;
            let stream = Stream::watched(socket, activity.clone());
            match &peer.secure {
                Some(secure) => secure.connect(stream, peer.protocol == Protocol::Grpc).await,
                None => Ok(stream),
            }
        };
        let stream = tokio::time::timeout(timeout, connect)
            .await
            .map_err(|_| Failure::ConnectTimeout)?
            .map_err(Failure::Connect)?;
        let client: Box<dyn Client> = match peer.protocol {
            Protocol::Grpc => Box::new(ThroughHyper::http2(stream).await?),
            Protocol::FastCgi => Box::new(FastCgi::new(stream)),
            _ if peer.preserve_header_case => Box::new(ThroughHyper::http1(stream).await?),
            Protocol::Http10 | Protocol::Http11 => Box::new(Http1::new(stream)),
        };
        Ok(Self(Box::new(Parts {
            timer: Box::pin(tokio::time::sleep(Duration::from_secs(3600))),
            opened: activity.touch(),
            progress: Rc::new(Progress { sending: Cell::new(Sending::Done), activity }),
            requests: 0,
            peer,
            client,
        })))
    }

    /// Asked once a response has ended.
    pub fn is_reusable(&self) -> bool {
        self.progress.sending.get() == Sending::Done && self.client.is_reusable()
    }

    /// A write that is put off cannot tell that it was never sent, so this is for requests that can be sent twice.
    pub fn put_off_writes(&self, puts_off: bool) {
        self.progress.activity.puts_off_writes.set(puts_off);
    }

    pub fn last_active(&self) -> Instant {
        self.progress.activity.last.get()
    }

    pub fn is_within(&self, limits: &PoolLimits, now: Instant) -> bool {
        let limits = self.peer.limits.as_deref().unwrap_or(limits);
        self.peer.protocol != Protocol::Http10
            && self.requests < limits.requests
            && now < self.opened + limits.lifetime
            && now < self.last_active() + limits.idle_timeout
    }

    /// Sends the request that its client has begun, and waits for the head of the response.
    pub async fn response(
        &mut self,
        timeouts: &Timeouts,
        hidden: Option<&[HeaderName]>,
        now: Instant,
    ) -> Result<response::Parts, Failure> {
        self.requests += 1;
        let shortest = timeouts.read.min(timeouts.send);
        self.begin_wait(now, shortest);
        poll_fn(|cx| {
            if let Poll::Ready(outcome) = self.client.poll_head(cx, hidden) {
                return Poll::Ready(outcome);
            }
            let progress = &self.progress;
            let limit = match progress.sending.get() {
                Sending::AwaitingClient => None,
                Sending::Writing => Some(timeouts.send),
                _ if progress.activity.blocked.get().is_some() => Some(timeouts.send),
                Sending::Done | Sending::Abandoned => Some(timeouts.read),
            };
            self.poll_silence(cx, limit, shortest).map(|()| Err(Failure::Timeout))
        })
        .await
    }

    pub fn poll_read_timeout(&mut self, cx: &mut Context<'_>, limit: Duration, begins: bool) -> Poll<()> {
        if begins {
            self.begin_wait(Instant::now(), limit);
        }
        self.poll_silence(cx, Some(limit), limit)
    }

    /// A timer that is due early enough is left alone, so a busy connection hardly ever resets it.
    fn begin_wait(&mut self, now: Instant, limit: Duration) {
        self.progress.activity.last.set(now);
        let due = now + limit;
        if self.timer.deadline().into_std() > due {
            self.timer.as_mut().reset(due.into());
        }
    }

    /// `limit` may be another by the time the timer fires, so it fires at least every `recheck`.
    fn poll_silence(&mut self, cx: &mut Context<'_>, limit: Option<Duration>, recheck: Duration) -> Poll<()> {
        loop {
            ready!(self.timer.as_mut().poll(cx));
            let now = Instant::now();
            let next = now + recheck.max(SHORTEST_WAIT);
            let due = limit.map_or(next, |limit| self.last_active() + limit);
            if due <= now {
                return Poll::Ready(());
            }
            self.timer.as_mut().reset(due.min(next).into());
        }
    }

    /// The bare stream, after a 101 response.
    pub async fn into_stream(self) -> Option<Stream> {
        self.put_off_writes(false);
        self.0.client.into_stream().await
    }
}
