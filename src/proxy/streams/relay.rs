//! Moving a stream's bytes both ways.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Instant;

use futures::future::{Either, select};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use tokio::sync::Notify;
use tokio::time::sleep_until;
use tokio_util::io::InspectWriter;

use super::OpenSession;
use crate::engine::session::Status;
use crate::proxy::budgets::Claim;
use crate::proxy::net::closing::{Closing, discarding};
use crate::proxy::net::pump::{Broken, pump};
use crate::proxy::net::stream::Stream;

/// When silence ends a connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Idle {
    Always,
    /// TCP's keepalive finds a peer that has gone, but only while its side is being read.
    OnceHalfClosed,
}

/// Runs until both sides have closed, either fails, or both are silent for too long.
pub async fn run(open: &mut OpenSession, mut downstream: Stream, claim: &Rc<Claim>, upstream: Stream, idle: Idle) {
    let activity = &*claim.connection.activity;
    let timed_out = !relay(open, &mut downstream, claim, upstream, idle).await;
    let is_stalled = timed_out && activity.blocked.get().is_some();
    if !is_stalled {
        let send_timeout = open.worker.shared.snapshot.load().global.streams.idle_timeout;
        Box::pin(Closing { activity, send_timeout }.break_off(downstream)).await;
    }
}

/// Moves bytes both ways until the stream ends. `false` if it ended by silence.
async fn relay(
    open: &mut OpenSession,
    downstream: &mut Stream,
    claim: &Rc<Claim>,
    upstream: Stream,
    idle: Idle,
) -> bool {
    let OpenSession { session, worker, .. } = open;
    session.status = Status::Finished;
    let (last_moved, half_closed) = (Cell::new(Instant::now()), Notify::new());
    let (from_client, to_client) = tokio::io::split(downstream);
    let (from_backend, to_backend) = tokio::io::split(upstream);
    let to_backend = InspectWriter::new(to_backend, |bytes| {
        last_moved.set(Instant::now());
        session.bytes_received += bytes.len() as u64;
    });
    let to_client = InspectWriter::new(to_client, |bytes| {
        last_moved.set(Instant::now());
        session.first_byte.get_or_insert_with(|| session.dialled.elapsed());
        session.bytes_sent += bytes.len() as u64;
    });
    let silence = async {
        if idle == Idle::OnceHalfClosed {
            half_closed.notified().await;
            last_moved.set(Instant::now());
        }
        let deadline = || last_moved.get() + worker.shared.snapshot.load().global.streams.idle_timeout;
        while Instant::now() < deadline() {
            sleep_until(deadline().into()).await;
        }
    };
    let both = async {
        let upward = pin!(pass_on(from_client, to_backend, claim, &half_closed));
        let downward = pin!(pass_on(from_backend, to_client, claim, &half_closed));
        match select(upward, downward).await {
            Either::Left((Ok(()), downward)) => downward.await,
            // A backend that answers and leaves makes a write fail, and its answer must still arrive.
            Either::Left((Err(Broken::Sink(_)), downward)) if let Some(client) = claim.connection.activity.socket() => {
                discarding(&client, downward).await
            }
            Either::Right((Ok(()), upward)) => upward.await,
            Either::Left((broken, _)) | Either::Right((broken, _)) => broken,
        }
    };
    tokio::select! {
        biased;
        ended = both => {
            if let Err(error) = ended {
                tracing::debug!(%error, "a stream broke");
            }
            true
        }
        () = silence => false,
    }
}

/// Passes on the bytes of one direction, and then their end.
async fn pass_on(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    claim: &Rc<Claim>,
    ended: &Notify,
) -> Result<(), Broken> {
    let copied = pump(from, &mut to, claim).await;
    ended.notify_one();
    copied?;
    to.shutdown().await.map_err(Broken::Sink)
}
