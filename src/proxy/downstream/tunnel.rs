//! An upgraded connection: bytes both ways until either side ends or both fall silent.

use std::future::pending;
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio_util::io::InspectWriter;

use super::connection::ClientConnection;
use super::request::{ActiveRequest, head_cost};
use crate::proxy::net::closing::Linger;
use crate::proxy::net::pump::{Broken, pump};
use crate::proxy::net::stream::Stream;
use crate::proxy::upstream::connection::Connection;

/// The memory of an idle tunnel, besides its request's head.
const TUNNEL_COST: u64 = 4 << 10;

pub struct Tunnel {
    pub upstream: Connection,
    pub timeout: Duration,
    pub active: ActiveRequest,
}

impl Tunnel {
    pub async fn run(self: Box<Self>, mut stream: Stream) {
        let Self {
            upstream,
            timeout,
            mut active,
        } = *self;
        let Some(upstream) = upstream.into_stream().await else {
            return;
        };
        let downstream = active.downstream.clone();
        let claim = active.claim.clone();
        claim.set_base(TUNNEL_COST + head_cost(&active.exchange));
        stream.remove_meter();
        downstream.intake.release();

        let (mut from_client, mut to_client) = tokio::io::split(stream);
        let (from_backend, mut to_backend) = tokio::io::split(upstream);
        let mut sent = 0;
        let downward = async {
            // The socket may still hold the end of the 101 response.
            if to_client.flush().await.is_ok() {
                let counted = InspectWriter::new(&mut to_client, |bytes| sent += bytes.len() as u64);
                let _ = pump(from_backend, counted, &claim).await;
            }
        };
        let claim = &claim;
        let upward = async move {
            match pump(&mut from_client, &mut to_backend, claim).await {
                // The backend may still answer a client that has only stopped sending.
                Ok(()) => drop(to_backend.shutdown().await),
                // A backend that answers and leaves makes a write fail, and its answer must still arrive.
                Err(Broken::Sink(_)) => drop(tokio::io::copy(&mut from_client, &mut tokio::io::sink()).await),
                Err(Broken::Source(_)) => return,
            }
            pending().await
        };
        // A client that has been silent for the whole timeout is not waited for again.
        let has_spoken = tokio::select! {
            () = upward => true,
            () = downward => true,
            () = silence(&downstream, timeout) => false,
        };
        active.exchange.body_bytes_sent = sent;
        active.exchange.completed = true;
        drop(active);
        let closing = downstream.closing();
        let linger = if has_spoken {
            Some(Linger::while_reading(closing.send_timeout))
        } else {
            None
        };
        closing.finish(to_client, linger).await;
    }
}

/// Waits until nothing has moved for `timeout`. A client that has yet to take what the backend sent also has
/// `sendTimeout`.
async fn silence(downstream: &ClientConnection, timeout: Duration) {
    loop {
        let send_timeout = downstream.limits().send_timeout;
        let mut due = downstream.activity.last.get() + timeout;
        if let Some(since) = downstream.activity.stalled_since() {
            due = due.max(since + send_timeout);
        }
        let now = Instant::now();
        if due <= now {
            return;
        }
        // A slow client's progress shows only between two looks.
        let next_look = now + (send_timeout / 2).max(Duration::from_millis(500));
        tokio::time::sleep_until(due.min(next_look).into()).await;
    }
}
