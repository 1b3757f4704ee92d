//! A downstream HTTP/1 connection.

mod chunks;
mod mender;
#[cfg(any(test, fuzzing))]
pub mod oracle;
mod requests;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use hyper::service::service_fn;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use self::requests::Requests;
use super::connection::{Alarm, ClientConnection};
use super::{DRAIN_GRACE, DRAIN_GRACE_FOR_NEW, hyper_head_limit, panic_guard, wait_for_bytes};
use crate::model::reason::Reason;
use crate::proxy::net::closing::Linger;
use crate::proxy::net::stream::Stream;

/// Serves HTTP/1 requests. A quiet connection is parked: hyper's state and buffers are dropped until it is readable.
pub async fn serve(downstream: Rc<ClientConnection>, mut stream: Stream) {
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

/// Runs hyper on the connection. Returns the stream if it has fallen quiet, and `None` once it is closed.
async fn serve_until_quiet(downstream: &Rc<ClientConnection>, stream: Stream) -> Option<Stream> {
    let limits = downstream.limits();
    let head_limit = hyper_head_limit(&limits);
    // A tunnel refers to its connection, so one that never runs must be taken out, even if this task is ended.
    let _unused_tunnel = scopeguard::guard((), |()| drop(downstream.tunnel.take()));
    let requests = Requests::new(stream, head_limit);
    if limits.preserve_header_case {
        requests.keep_spellings();
    }
    let service = service_fn(|request| {
        downstream.info.target_growth.set(requests.note(&request));
        downstream.spellings.set(requests.take_spellings());
        panic_guard::handle(downstream.clone(), request)
    });
    let mut connection = requests::server(head_limit)
        .title_case_headers(true)
        .serve_connection(requests.for_hyper(), service);
    let serving = poll_fn(|cx| match connection.poll_without_shutdown(cx) {
        // hyper would keep the buffer of an upload through the next request, which may wait for hours.
        Poll::Pending if downstream.intake.has_grown() && downstream.is_between_requests() => {
            Poll::Ready(Err(Alarm::Quiet))
        }
        Poll::Pending if downstream.needs_client() => requests.poll_departure(cx).map(|()| Err(Alarm::Left)),
        polled => polled.map(Ok),
    });
    let ended = tokio::select! { biased;
        ended = serving => ended,
        alarm = downstream.watch(false) => Err(alarm),
    };
    report_refusal(downstream, &ended);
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
    let mut stream = requests.take_stream();
    stream.put_back(&connection.into_parts().read_buf);
    match (ended, tunnel) {
        (Err(Alarm::Quiet), _) => return Some(stream),
        (Err(Alarm::Abort | Alarm::Retire), _) if downstream.activity.blocked.get().is_some() => {
            downstream.activity.socket()?.reset_on_close()
        }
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

/// Counts and logs a request that has ended its connection before it could be routed.
fn report_refusal(downstream: &ClientConnection, ended: &Result<hyper::Result<()>, Alarm>) {
    let answered = |reason, error: &hyper::Error| {
        downstream.worker.recorder.answered_unread(reason);
        downstream.report(reason, error);
    };
    match ended {
        Ok(Err(error)) if error.is_parse_too_large() => answered(Reason::HeadersTooLarge, error),
        Ok(Err(error)) if error.is_parse() => answered(Reason::MalformedRequest, error),
        Err(Alarm::SlowHead) => downstream.report_slow_head(),
        _ => {}
    }
}
