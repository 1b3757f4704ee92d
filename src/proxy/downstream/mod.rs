//! A downstream connection from accept to close.

mod coalesce;
pub mod connection;

mod http2;
pub mod listener;
mod panic_guard;
pub mod request;
mod send_timeout;
pub mod tls;
pub mod tunnel;

use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout, timeout_at};

use self::connection::{Alarm, ClientConnection};
use self::listener::{Accepted, new_connection};
use super::budgets::{Claim, Intake};
use super::net::closing::Linger;
use super::net::proxy_protocol;

use super::net::stream::Stream;
use super::streams::passthrough;
use super::upstream::MAX_HEADERS;
use super::worker::Worker;
use crate::model::global::Downstream;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0";
/// During a drain, how long an idle client has for one more request, whose answer will tell it to leave. Closing at
/// once could cross that request on the wire.
const DRAIN_GRACE: Duration = Duration::from_secs(1);
/// The grace for a connection that has not had a request yet.
const DRAIN_GRACE_FOR_NEW: Duration = Duration::from_secs(5);
/// The memory that TLS adds to an idle connection.
const TLS_COST: u64 = 8 << 10;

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
                serve_http1(downstream, stream).await;
            }
        }
        Err(error) => tracing::debug!(%peer, %error, "a connection ended before its first request"),
    }
}

/// Reads what comes before HTTP: the PROXY header and the TLS handshake. `None` is a connection that was passed through.
async fn open(worker: Rc<Worker>, accepted: Accepted, is_tls: bool, claim: Rc<Claim>) -> io::Result<Option<Opened>> {
    let began = Instant::now();
    let (listener, global) = (accepted.listener, worker.shared.snapshot.load().global.clone());
    let mut info = new_connection(listener, accepted.peer, accepted.stream.local_addr()?);
    let activity = claim.connection.activity.clone();
    let mut stream = Stream::watched(tokio::net::TcpStream::from_std(accepted.stream)?, activity.clone());
    let opening = Intake::new(activity.clone(), false);
    opening.expect_head(&claim);
    stream.set_meter(&opening);
    if let Some(limit) = global.trust.proxy_protocol {
        info.proxied = timeout(limit, proxy_protocol::read(&mut stream)).await??;
    }
    let deadline = began + global.downstream.header_timeout;
    wait_for_bytes(&worker, &mut stream, deadline, DRAIN_GRACE_FOR_NEW).await?;
    let mut is_http2 = false;
    // Plain HTTP on the HTTPS port is read as such, so that it can be told what is wrong.
    info.lacks_tls = is_tls && stream.peeked().first().is_some_and(u8::is_ascii_uppercase);
    if is_tls && !info.lacks_tls {
        let passes_any = !worker.shared.snapshot.load().hosts(listener).passthrough.is_empty();
        if passes_any
            && let Some(host) =
                timeout_at(deadline.into(), passthrough::choose(&worker, listener, &mut stream)).await??
        {
            drop((global, opening));
            Box::pin(passthrough::serve(worker, info, stream, &claim, host)).await;
            return Ok(None);
        }
        claim.add_to_base(TLS_COST);
        let secured = timeout_at(deadline.into(), tls::accept(stream, listener, &worker.shared)).await??;
        (stream, is_http2, info.tls) = (secured.stream, secured.http2, Some(secured.handshake));
    } else if global.downstream.http2 {
        while stream.peeked().len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(stream.peeked()) {
            timeout_at(deadline.into(), stream.peek_more()).await??;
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

/// Serves HTTP/1 requests. A quiet connection is parked: hyper's state and buffers are dropped until it is readable.
async fn serve_http1(downstream: Rc<ClientConnection>, mut stream: Stream) {
    downstream.intake.expect_head(&downstream.claim);
    stream.set_meter(&downstream.intake);
    loop {
        let drain_grace = if downstream.info.requests.get() == 0 {
            DRAIN_GRACE_FOR_NEW
        } else {
            DRAIN_GRACE
        };
        let deadline = downstream.idle_deadline(&downstream.limits());
        let waited = wait_for_bytes(&downstream.worker, &mut stream, deadline, drain_grace).await;
        if waited.is_err() {
            if downstream.activity.backlog() == 0 {
                drop(timeout(DRAIN_GRACE, stream.shutdown()).await);
                return;
            }
            // The last response is still on its way, so the client has not been idle yet.
            if !Box::pin(downstream.closing().delivered()).await {
                return;
            }
            downstream.idle_since.set(Instant::now());
            continue;
        }
        downstream.activity.note_read(Instant::now());
        match Box::pin(serve_until_quiet(&downstream, stream)).await {
            Some(quiet) => stream = quiet,
            None => return,
        }
        downstream.intake.release();
    }
}

/// The size of a request's head at which hyper answers 431. It is above the limit that answers as nginx does, with room
/// for a host's own.
pub fn hyper_head_limit(limits: &Downstream) -> usize {
    (limits.header_limits.total * 2).max(256 << 10)
}

/// Runs hyper on the connection. Returns the stream if it has fallen quiet, and `None` once it is closed.
async fn serve_until_quiet(downstream: &Rc<ClientConnection>, stream: Stream) -> Option<Stream> {
    let limits = downstream.limits();
    let head_limit = hyper_head_limit(&limits);
    // A tunnel refers to its connection, so one that never runs must be taken out, even if this task is ended.
    let _unused_tunnel = scopeguard::guard((), |()| drop(downstream.tunnel.take()));
    let service = service_fn(|request| panic_guard::handle(downstream.clone(), request));
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .preserve_header_case(limits.preserve_header_case)
        .title_case_headers(true)
        .max_headers(MAX_HEADERS)
        .max_header_size(head_limit)
        .max_buf_size(head_limit)
        .serve_connection(TokioIo::new(stream), service);
    let serving = poll_fn(|cx| match connection.poll_without_shutdown(cx) {
        // hyper would keep the buffer of an upload through the next request, which may wait for hours.
        Poll::Pending if downstream.intake.has_grown() && downstream.is_between_requests() => {
            Poll::Ready(Err(Alarm::Quiet))
        }
        polled => polled.map(Ok),
    });
    let ended = tokio::select! { biased;
        ended = serving => ended,
        alarm = downstream.watch(false) => Err(alarm),
    };
    let is_whole = match &ended {
        Ok(Ok(())) => true,
        // The client's next request is malformed, or it has stopped sending.
        Ok(Err(error)) => !downstream.is_busy() && (error.is_parse() || error.is_incomplete_message()),
        Err(_) => false,
    };
    if is_whole && downstream.activity.blocked.get().is_some() {
        // hyper is done once it has buffered the end of the response. One more poll makes it hand that over.
        downstream.activity.takes_any_write.set(true);
        drop(poll_fn(|cx| Poll::Ready(connection.poll_without_shutdown(cx))).await);
        downstream.activity.takes_any_write.set(false);
    }
    let tunnel = downstream.tunnel.take();
    let http1::Parts { io, read_buf, .. } = connection.into_parts();
    let mut stream = io.into_inner();
    stream.put_back(&read_buf);
    drop(read_buf);
    match (ended, tunnel) {
        (Err(Alarm::Quiet), _) => return Some(stream),
        (Err(_), _) if downstream.activity.blocked.get().is_some() => downstream.activity.socket()?.reset_on_close(),
        (Ok(Ok(())), Some(tunnel)) => Box::pin(tunnel.run(stream)).await,
        (_, tunnel) => {
            drop(tunnel);
            if is_whole {
                Box::pin(downstream.closing().finish(&mut stream, Some(Linger::USUAL))).await
            } else {
                Box::pin(downstream.closing().break_off(&mut stream)).await
            }
        }
    }
    None
}
