//! A downstream connection from accept to close.

use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout, timeout_at};

use super::coalesce::Coalesced;
use super::link::{Alarm, Link};
use super::listener::{Accepted, Purpose, new_connection};
use super::socket::Activity;
use super::stalls::Stalls;
use super::stream::Stream;
use super::streams::passthrough;
use super::upstream::MOST_HEADERS;
use super::worker::Worker;
use super::{preamble, shield, tls};
use crate::model::global::Downstream;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0";
/// h2 closes a connection whose small frames pass half of this, so it must dwarf what one chatty stream can queue.
/// It also keeps one stalled upload from blocking its neighbours.
const HTTP2_CONNECTION_WINDOW: u32 = 32 << 20;
const HTTP2_STREAM_WINDOW: u32 = 128 << 10;
/// nginx's `lingering_timeout` and `lingering_time`.
const LINGER_SILENCE: Duration = Duration::from_secs(5);
const LINGER_TOTAL: Duration = Duration::from_secs(30);
/// During a drain, how long an idle client has for one more request, whose answer will tell it to leave. Closing at
/// once could cross that request on the wire.
const LAST_CALL: Duration = Duration::from_secs(1);
const LAST_CALL_FOR_NEW: Duration = Duration::from_secs(5);

pub async fn serve(worker: Rc<Worker>, accepted: Accepted) {
    let peer = accepted.peer;
    // Each stage is boxed, so that an idle connection does not carry the state of the largest.
    match Box::pin(open(worker, accepted)).await {
        Ok(None) => {}
        Ok(Some((link, stream, true))) => Box::pin(serve_http2(link, stream)).await,
        Ok(Some((link, stream, false))) => serve_http1(link, stream).await,
        Err(error) => tracing::debug!(%peer, %error, "a connection ended before its first request"),
    }
}

/// Reads what comes before HTTP, and finds whether that is HTTP/2. `None` is a connection that was passed through.
async fn open(worker: Rc<Worker>, accepted: Accepted) -> io::Result<Option<(Rc<Link>, Stream, bool)>> {
    let began = Instant::now();
    let global = worker.shared.snapshot.load().global.clone();
    let mut facts = new_connection(accepted.peer, accepted.stream.local_addr()?);
    let activity = Activity::new();
    let mut stream = Stream::watched(tokio::net::TcpStream::from_std(accepted.stream)?, activity.clone());
    if let Some(limit) = global.trust.proxy_protocol {
        facts.proxied = timeout(limit, preamble::read(&mut stream)).await??;
    }
    let deadline = began + global.downstream.header_timeout;
    wait_for_bytes(&worker, &mut stream, deadline, LAST_CALL_FOR_NEW).await?;
    let mut http2 = false;
    let secure = accepted.purpose == Purpose::Https;
    // Plain HTTP on the HTTPS port is read as such, so that it can be told what is wrong.
    facts.lacks_tls = secure && stream.peeked().first().is_some_and(u8::is_ascii_uppercase);
    if secure && !facts.lacks_tls {
        let passes_any = !worker.shared.snapshot.load().passthrough.is_empty();
        if passes_any
            && let Some(host) = timeout_at(deadline.into(), passthrough::choose(&worker, &mut stream)).await??
        {
            drop(global);
            Box::pin(passthrough::serve(worker, facts, stream, host)).await;
            return Ok(None);
        }
        let secured = timeout_at(deadline.into(), tls::accept(stream, &worker.shared)).await??;
        (stream, http2, facts.tls) = (secured.stream, secured.http2, Some(secured.handshake));
    } else if global.downstream.http2 {
        while stream.peeked().len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(stream.peeked()) {
            timeout_at(deadline.into(), stream.peek_more()).await??;
        }
        http2 = stream.peeked().starts_with(HTTP2_PREFACE);
    }
    activity.first_read.set(Some(began));
    activity.puts_off_writes.set(true);
    Ok(Some((Link::new(worker, facts, activity, began), stream, http2)))
}

async fn wait_for_bytes(
    worker: &Worker,
    stream: &mut Stream,
    deadline: Instant,
    last_call: Duration,
) -> io::Result<()> {
    if !stream.peeked().is_empty() {
        return Ok(());
    }
    let drained = async {
        worker.draining.cancelled().await;
        sleep(last_call).await;
    };
    tokio::select! {
        biased;
        read = timeout_at(deadline.into(), stream.peek_more()) => read?,
        () = drained => Err(io::ErrorKind::TimedOut.into()),
    }
}

/// A quiet connection is parked: hyper's state and buffers are dropped until it is readable again.
async fn serve_http1(link: Rc<Link>, mut stream: Stream) {
    loop {
        let last_call = if link.facts.requests.get() == 0 { LAST_CALL_FOR_NEW } else { LAST_CALL };
        if wait_for_bytes(&link.worker, &mut stream, link.idle_deadline(&link.limits()), last_call).await.is_err() {
            drop(timeout(LAST_CALL, stream.shutdown()).await);
            return;
        }
        link.activity.first_read.update(|first| first.or(Some(Instant::now())));
        match Box::pin(serve_until_quiet(&link, stream)).await {
            Some(quiet) => stream = quiet,
            None => return,
        }
    }
}

/// hyper's own limit answers 431, so it is set above the one that answers as nginx does, with room for a host's own.
fn hyper_head_limit(limits: &Downstream) -> usize {
    (limits.header_limits.total * 2).max(256 << 10)
}

async fn serve_until_quiet(link: &Rc<Link>, stream: Stream) -> Option<Stream> {
    let limits = link.limits();
    let head_limit = hyper_head_limit(&limits);
    let service = service_fn(|request| shield::handle(link.clone(), request));
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .preserve_header_case(limits.preserve_header_case)
        .title_case_headers(true)
        .max_headers(MOST_HEADERS)
        .max_header_size(head_limit)
        .max_buf_size(head_limit)
        .serve_connection(TokioIo::new(stream), service);
    let ended = tokio::select! {
        biased;
        ended = std::future::poll_fn(|cx| connection.poll_without_shutdown(cx)) => Ok(ended),
        alarm = link.watch(false) => Err(alarm),
    };
    let tunnel = link.tunnel.take();
    let http1::Parts { io, read_buf, .. } = connection.into_parts();
    let mut stream = io.into_inner();
    stream.put_back(&read_buf);
    drop(read_buf);
    match (ended, tunnel) {
        (Err(Alarm::Quiet), _) => return Some(stream),
        (Ok(Ok(())), Some(tunnel)) => tunnel.run(stream).await,
        (Ok(Ok(())), None) => linger(stream).await,
        (Ok(Err(error)), _) if error.is_parse() => linger(stream).await,
        // Without a clean close, a broken response cannot pass for a whole one.
        (Ok(Err(_)) | Err(_), _) => {}
    }
    None
}

/// Closing with unread bytes sends a reset, which can destroy a response that the client has not read yet.
async fn linger(mut stream: Stream) {
    let discard = async {
        stream.shutdown().await?;
        loop {
            stream.skip(usize::MAX);
            timeout(LINGER_SILENCE, stream.peek_more()).await??;
        }
    };
    let _: Result<io::Result<()>, _> = timeout(LINGER_TOTAL, discard).await;
}

async fn serve_http2(link: Rc<Link>, stream: Stream) {
    let stream = Coalesced::new(stream);
    stream.drive(Box::pin(speak_http2(link, stream.clone()))).await;
}

async fn speak_http2(link: Rc<Link>, stream: Coalesced) {
    let limits = link.limits();
    let stalls = Stalls::new(link.clone());
    let service = service_fn(|request| stalls.watch(shield::handle(link.clone(), request)));
    let mut connection = http2::Builder::new(stalls.clone())
        .max_concurrent_streams(limits.http2_streams)
        .max_header_list_size(hyper_head_limit(&limits) as u32)
        .initial_connection_window_size(HTTP2_CONNECTION_WINDOW)
        .initial_stream_window_size(HTTP2_STREAM_WINDOW)
        .max_send_buf_size(128 << 10)
        .serve_connection(TokioIo::new(stream), service);
    let spent = link.spent.notified();
    tokio::select! {
        biased;
        _ = &mut connection => return,
        alarm = link.watch(true) => if matches!(alarm, Alarm::Abort) { return },
        () = spent => {}
    }
    // GOAWAY. hyper then waits for the client to answer a ping, which one that is gone never does.
    Pin::new(&mut connection).graceful_shutdown();
    let abandoned = async {
        sleep(LINGER_SILENCE).await;
        while !link.is_abandoned(LINGER_SILENCE) {
            sleep(LAST_CALL).await;
        }
    };
    tokio::select! {
        biased;
        _ = connection => {}
        () = abandoned => {}
    }
}
