//! A downstream HTTP/2 connection, and how it is retired.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Instant;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::time::sleep;

use super::coalesce::Coalesced;
use super::connection::{Alarm, ClientConnection, TICK};
use super::send_timeout::SendTimeouts;
use super::{hyper_head_limit, panic_guard};
use crate::model::reason::Reason;
use crate::proxy::budgets::Windows;
use crate::proxy::net::closing::Linger;
use crate::proxy::net::frames::FrameCounter;
use crate::proxy::net::stream::Stream;

/// h2 closes a connection whose small frames pass half of this, so it must dwarf what one chatty stream can queue.
/// It also keeps one stalled upload from blocking its neighbours.
const CONNECTION_WINDOW: u32 = 32 << 20;
const STREAM_WINDOW: u32 = 128 << 10;
/// The memory that HTTP/2 adds to an idle connection: its buffers and header tables.
const HTTP2_COST: u64 = 32 << 10;
/// A client that has been sent no more than this takes it in one go.
const ONE_FRAME: u64 = 16 << 10;
/// Room for the answers to a client's pings and settings. Its kernel may put off acknowledging those, though it is idle.
const CONTROL_FRAMES: usize = 256;

/// How a connection ended.
enum End {
    /// Both sides closed in good order.
    Orderly,
    /// An orderly end, at which the client answered a ping that followed its last response. So it has read everything.
    Acknowledged,
    Failed,
    /// The client has taken nothing for too long.
    Abandoned,
}

pub async fn serve(downstream: Rc<ClientConnection>, mut stream: Stream) {
    downstream.claim.add_to_base(HTTP2_COST);
    let head_limit = hyper_head_limit(&downstream.limits());
    let windows = downstream
        .windows
        .get_or_init(|| Windows::new(FrameCounter::of_client(), head_limit));
    windows.charge_headers_to(Some(&downstream.claim));
    stream.set_meter(windows);
    let stream = Coalesced::new(stream, downstream.clone());
    let linger = match stream.drive(Box::pin(serve_streams(&downstream, &stream))).await {
        Some(End::Orderly) => Some(linger(&downstream, &stream)),
        Some(End::Acknowledged) => Some(Linger::USUAL),
        Some(End::Failed) => None,
        Some(End::Abandoned) | None => return,
    };
    Box::pin(downstream.closing().finish(stream, linger)).await;
}

/// How long to wait after an orderly end. A client sends window updates as it reads, but one that was sent too little
/// for that must not hold up a drain.
fn linger(downstream: &ClientConnection, stream: &Coalesced) -> Linger {
    if stream.sent() <= ONE_FRAME {
        Linger::USUAL
    } else {
        Linger::while_reading(downstream.limits().send_timeout)
    }
}

/// Runs hyper on the connection until it ends, and retires it with a GOAWAY when its time has come.
async fn serve_streams(downstream: &Rc<ClientConnection>, stream: &Coalesced) -> End {
    let limits = downstream.limits();
    let send_timeouts = SendTimeouts::new(downstream.clone());
    let service = service_fn(|request| send_timeouts.watch(panic_guard::handle(downstream.clone(), request)));
    let mut connection = http2::Builder::new(send_timeouts.clone())
        .max_concurrent_streams(limits.http2_streams)
        .max_header_list_size(hyper_head_limit(&limits) as u32)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .initial_stream_window_size(STREAM_WINDOW)
        .max_send_buf_size(128 << 10)
        .serve_connection(TokioIo::new(stream.clone()), service);
    let end = |ended| end_of(downstream, ended);
    let exhausted = downstream.exhausted.notified();
    tokio::select! {
        biased;
        ended = &mut connection => return end(ended),
        alarm = downstream.watch(true) => match alarm {
            Alarm::Abort => return End::Abandoned,
            Alarm::SlowHead => {
                downstream.report_slow_head();
                return End::Abandoned;
            }
            _ => {}
        },
        () = exhausted => {}
    }
    let had_unsent = send_timeouts.holds_pieces() || downstream.activity.backlog() > CONTROL_FRAMES;
    let moved = if had_unsent {
        Instant::now()
    } else {
        downstream.idle_since.get()
    };
    let (was_idle, requests) = (!had_unsent && !downstream.is_busy(), downstream.info.requests.get());
    // GOAWAY. hyper then waits for the client to answer a ping, which one that is gone never does.
    Pin::new(&mut connection).graceful_shutdown();
    tokio::select! {
        biased;
        ended = connection => match end(ended) {
            End::Orderly if was_idle && downstream.info.requests.get() == requests => End::Acknowledged,
            other => other,
        },
        () = abandoned(downstream, &send_timeouts, stream, moved) => End::Abandoned,
    }
}

/// Tells how hyper has ended a connection, and reports a client that broke the protocol.
fn end_of(downstream: &ClientConnection, ended: hyper::Result<()>) -> End {
    let Err(error) = ended else { return End::Orderly };
    let of_h2 = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    if let Some(cause) = of_h2.filter(|cause| cause.is_library()) {
        downstream.report(Reason::MalformedRequest, &format_args!("HTTP/2: {cause}"));
    }
    End::Failed
}

/// Waits until a connection that is being retired has nothing left to wait for. `moved` is when a response last made
/// progress.
async fn abandoned(
    downstream: &ClientConnection,
    send_timeouts: &SendTimeouts,
    stream: &Coalesced,
    mut moved: Instant,
) {
    let (activity, mut heard, mut pieces) = (&downstream.activity, moved, send_timeouts.pieces_sent());
    sleep(Linger::USUAL.silence).await;
    loop {
        let has_unsent = activity.backlog() > 0 || send_timeouts.holds_pieces();
        if send_timeouts.pieces_sent() != pieces {
            pieces = send_timeouts.pieces_sent();
            moved = Instant::now();
        }
        moved = moved.max(activity.taken.get()).max(downstream.idle_since.get());
        heard = heard.max(activity.first_read.take().unwrap_or(moved)).max(moved);
        let (send_timeout, linger) = (downstream.limits().send_timeout, linger(downstream, stream));
        let is_over = match activity.stalled_since() {
            Some(since) => since.elapsed() >= send_timeout,
            None if downstream.is_busy() => false,
            None if has_unsent => moved.elapsed() >= send_timeout,
            None => heard.elapsed() >= linger.silence || moved.elapsed() >= linger.total,
        };
        if is_over {
            return;
        }
        sleep(TICK).await;
    }
}
