//! A downstream connection from accept to close.

mod coalesce;
pub mod connection;
pub mod http1;
mod http2;
pub mod listener;
mod panic_guard;
pub mod request;
mod send_timeout;
pub mod tls;
pub mod tunnel;

use std::fmt::Display;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout_at};

use self::connection::ClientConnection;
use self::listener::{Accepted, new_connection};
use super::budgets::{Claim, Intake};
use super::net::proxy_protocol;
use super::net::stream::Stream;
use super::streams::passthrough;
use super::worker::Worker;
use crate::engine::connection::Connection;
use crate::model::global::Downstream;
use crate::telemetry::refusals::{self, Refusal};

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0";
/// During a drain, how long an idle client has for one more request, whose answer will tell it to leave. Closing at
/// once could cross that request on the wire.
const DRAIN_GRACE: Duration = Duration::from_secs(1);
/// The grace for a connection that has not had a request yet.
const DRAIN_GRACE_FOR_NEW: Duration = Duration::from_secs(5);
/// The memory that TLS adds to an idle connection.
pub const TLS_COST: u64 = 8 << 10;

/// A connection that is ready for its first request.
struct Opened {
    downstream: Rc<ClientConnection>,
    stream: Stream,
    is_http2: bool,
}

pub async fn serve(worker: Rc<Worker>, accepted: Accepted, is_tls: bool, claim: Rc<Claim>) {
    let peer = accepted.peer;
    // Each stage is boxed, so that an idle connection does not carry the state of the largest.
    match Box::pin(open(worker, accepted, is_tls, claim)).await {
        Ok(None) => {}
        Ok(Some(Opened {
            downstream,
            stream,
            is_http2,
        })) => {
            if is_http2 {
                Box::pin(http2::serve(downstream, stream)).await;
            } else {
                http1::serve(downstream, stream).await;
            }
        }
        Err(error) => tracing::debug!(%peer, %error, "a connection ended before its first request"),
    }
}

/// Reads what comes before HTTP: the PROXY header and the TLS handshake. `None` is a connection that was passed through.
async fn open(worker: Rc<Worker>, accepted: Accepted, is_tls: bool, claim: Rc<Claim>) -> io::Result<Option<Opened>> {
    let began = Instant::now();
    let (listener, global) = (accepted.listener, worker.shared.snapshot.load().global.clone());
    let mut info = new_connection(&worker, listener, accepted.peer, accepted.stream.local_addr()?)?;
    let activity = claim.connection.activity.clone();
    let mut stream = Stream::watched(tokio::net::TcpStream::from_std(accepted.stream)?, activity.clone());
    let opening = Intake::new(activity.clone(), false);
    opening.expect_head(&claim);
    stream.set_meter(&opening);
    if let Some(limit) = global.trust.proxy_protocol {
        let read = until(began + limit, proxy_protocol::read(&mut stream)).await;
        // A health check connects and says nothing.
        if !stream.peeked().is_empty() {
            report_failure(&worker, &info, Refusal::ProxyHeaderInvalid, &read);
        }
        info.proxied = read?;
    }
    let deadline = began + global.downstream.header_timeout;
    wait_for_bytes(&worker, &mut stream, deadline, DRAIN_GRACE_FOR_NEW).await?;
    let mut is_http2 = false;
    // Plain HTTP on the HTTPS port is read as such, so that it can be told what is wrong.
    info.lacks_tls = is_tls && stream.peeked().first().is_some_and(u8::is_ascii_uppercase);
    if is_tls && !info.lacks_tls {
        if passthrough::is_possible(&worker, listener) {
            let chosen = until(deadline, passthrough::choose(&worker, listener, &mut stream)).await;
            report_failure(&worker, &info, Refusal::HandshakeFailed, &chosen);
            if let Some(host) = chosen? {
                drop((global, opening));
                Box::pin(passthrough::serve(worker, info, stream, &claim, host, deadline)).await;
                return Ok(None);
            }
        }
        claim.add_to_base(TLS_COST);
        let secured = until(deadline, tls::accept(stream, listener, &worker.shared)).await;
        report_failure(&worker, &info, Refusal::HandshakeFailed, &secured);
        let secured = secured?;
        (stream, is_http2, info.tls) = (secured.stream, secured.http2, Some(secured.handshake));
    } else if global.downstream.http2 {
        while stream.peeked().len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(stream.peeked()) {
            let read = until(deadline, stream.peek_more()).await;
            report_failure(&worker, &info, Refusal::HeadTimeout, &read);
            read?;
        }
        is_http2 = stream.peeked().starts_with(HTTP2_PREFACE);
    }
    activity.first_read.set(Some(began));

    Ok(Some(Opened {
        downstream: ClientConnection::new(worker, info, claim, began),
        stream,
        is_http2,
    }))
}

pub async fn until<T>(deadline: Instant, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout_at(deadline.into(), work).await?
}

/// Reports a step of opening a connection that has failed, unless the client merely went away.
pub fn report_failure<T>(worker: &Worker, info: &Connection, refusal: Refusal, outcome: &io::Result<T>) {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    if let Err(error) = outcome
        && !matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
    {
        report_refusal(worker, info, refusal, error);
    }
}

fn report_refusal(worker: &Worker, info: &Connection, reason: impl Into<&'static str>, cause: &dyn Display) {
    let client = worker.shared.snapshot.load().global.trust.sender(info);
    refusals::report(reason, client.ip(), cause);
}

/// Waits until the client sends something. It fails at the deadline, and `drain_grace` after a drain begins.
async fn wait_for_bytes(
    worker: &Worker,
    stream: &mut Stream,
    deadline: Instant,
    drain_grace: Duration,
) -> io::Result<()> {
    if !stream.peeked().is_empty() {
        return Ok(());
    }
    let drained = async {
        worker.draining.cancelled().await;
        sleep(drain_grace).await;
    };
    tokio::select! {
        biased;
        read = timeout_at(deadline.into(), stream.peek_more()) => read?,
        () = drained => Err(io::ErrorKind::TimedOut.into()),
    }
}

/// The size of a request's head at which hyper answers 431. It is above the limit that answers as nginx does, with room
/// for a host's own.
pub fn hyper_head_limit(limits: &Downstream) -> usize {
    (limits.header_limits.total * 2).max(256 << 10)
}
