//! One upstream connection, with the timer that measures its silence.

use std::cell::Cell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures::future::Either;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::spawn_local;
use tokio::time::Sleep;
use tokio_util::task::AbortOnDropHandle;

use super::tls::Secure;
use crate::model::global::PoolLimits;
use crate::model::proxying::{Protocol, Timeouts};
use crate::proxy::bodies::request::Upload;
use crate::proxy::downstream::MOST_HEADERS;
use crate::proxy::stream::{Activity, Stream};
use crate::proxy::worker::LocalExecutor;

/// Bounds a response's header, and what is read at a time.
const LARGEST_READ: usize = 256 << 10;
const HTTP2_WINDOW: u32 = 256 << 10;
/// h2 ends a connection whose unread small frames, at 256 bytes each, fill half of this. A stream's window of the
/// smallest gRPC messages must fit.
const HTTP2_CONNECTION_WINDOW: u32 = 128 * HTTP2_WINDOW;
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

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect: {0}")]
    Connect(std::io::Error),
    #[error("timed out while connecting")]
    ConnectTimeout,
    #[error("the connection closed or refused the request before it was taken")]
    Unsent,
    #[error("{0}")]
    Broken(hyper::Error),
    #[error("invalid response: {0}")]
    Invalid(String),
    #[error("timed out")]
    Timeout,
}

/// An HTTP/2 server promises that it has not begun on a stream that it refuses, or that is past its GOAWAY.
fn was_turned_away(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.filter(|cause| cause.is_remote()).is_some_and(|cause| match cause.reason() {
        Some(h2::Reason::REFUSED_STREAM) => cause.is_reset(),
        Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
        _ => false,
    })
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
    pub fn set(&self, sending: Sending) {
        if self.sending.replace(sending) != sending {
            self.activity.touch();
        }
    }
}

/// As in nginx, an HTTP/2 connection carries one request at a time, so each has its own timers and window.
enum Sender {
    Http1(http1::SendRequest<Upload>),
    Http2(http2::SendRequest<Upload>),
}

pub struct Connection(Box<Parts>);

pub struct Parts {
    pub peer: Peer,
    pub progress: Rc<Progress>,
    sender: Sender,
    /// Gives the stream back after an HTTP/1 upgrade.
    task: AbortOnDropHandle<Option<http1::Parts<TokioIo<Stream>>>>,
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
        let (sender, task) = if peer.protocol == Protocol::Grpc {
            let mut builder = http2::Builder::new(LocalExecutor);
            builder
                .max_header_list_size(LARGEST_READ as u32)
                .initial_stream_window_size(HTTP2_WINDOW)
                .initial_connection_window_size(HTTP2_CONNECTION_WINDOW)
                .max_send_buf_size(LARGEST_READ);
            let (sender, connection) = builder.handshake(TokioIo::new(stream)).await.map_err(Failure::Broken)?;
            (Sender::Http2(sender), spawn_local(async { connection.await.ok().and(None) }))
        } else {
            let mut builder = http1::Builder::new();
            builder
                .preserve_header_case(peer.preserve_header_case)
                .title_case_headers(true)
                .max_headers(MOST_HEADERS)
                .max_buf_size(LARGEST_READ);
            let (sender, connection) = builder.handshake(TokioIo::new(stream)).await.map_err(Failure::Broken)?;
            (Sender::Http1(sender), spawn_local(async { connection.without_shutdown().await.ok() }))
        };
        Ok(Self(Box::new(Parts {
            task: AbortOnDropHandle::new(task),
            timer: Box::pin(tokio::time::sleep(Duration::from_secs(3600))),
            opened: activity.touch(),
            progress: Rc::new(Progress { sending: Cell::new(Sending::Done), activity }),
            requests: 0,
            peer,
            sender,
        })))
    }

    pub fn is_ready(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_ready(),
            Sender::Http2(sender) => sender.is_ready(),
        }
    }

    pub fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }

    pub fn has_sent_all(&self) -> bool {
        self.progress.sending.get() == Sending::Done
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

    /// Sends the request and waits for the head of its response.
    pub async fn send(&mut self, request: Request<Upload>, timeouts: &Timeouts) -> Result<Response<Incoming>, Failure> {
        self.0.requests += 1;
        let shortest = timeouts.read.min(timeouts.send);
        self.begin_wait(shortest);
        let mut response = pin!(match &mut self.0.sender {
            Sender::Http1(sender) => Either::Left(sender.try_send_request(request)),
            Sender::Http2(sender) => Either::Right(sender.try_send_request(request)),
        });
        poll_fn(|cx| {
            if let Poll::Ready(outcome) = response.as_mut().poll(cx) {
                return Poll::Ready(outcome.map_err(|mut error| match (error.take_message(), error.into_error()) {
                    (Some(_), _) => Failure::Unsent,
                    (_, error) if was_turned_away(&error) => Failure::Unsent,
                    (_, error) if error.is_parse() => Failure::Invalid(error.to_string()),
                    (_, error) => Failure::Broken(error),
                }));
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
            self.begin_wait(limit);
        }
        self.poll_silence(cx, Some(limit), limit)
    }

    /// A timer that is due early enough is left alone, so a busy connection hardly ever resets it.
    fn begin_wait(&mut self, limit: Duration) {
        let due = self.progress.activity.touch() + limit;
        if self.timer.deadline().into_std() > due {
            self.0.timer.as_mut().reset(due.into());
        }
    }

    /// `limit` may be another by the time the timer fires, so it fires at least every `recheck`.
    fn poll_silence(&mut self, cx: &mut Context<'_>, limit: Option<Duration>, recheck: Duration) -> Poll<()> {
        loop {
            ready!(self.0.timer.as_mut().poll(cx));
            let now = Instant::now();
            let next = now + recheck.max(SHORTEST_WAIT);
            let due = limit.map_or(next, |limit| self.last_active() + limit);
            if due <= now {
                return Poll::Ready(());
            }
            self.0.timer.as_mut().reset(due.min(next).into());
        }
    }

    /// The bare stream, after a 101 response.
    pub async fn into_stream(self) -> Option<Stream> {
        let parts = self.0.task.await.ok()??;
        let mut stream = parts.io.into_inner();
        stream.put_back(&parts.read_buf);
        Some(stream)
    }
}
