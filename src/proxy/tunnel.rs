//! An upgraded connection: bytes both ways until either side ends or both fall silent.

use std::time::{Duration, Instant};

use tokio::io::{AsyncWriteExt, copy};

use super::link::Flight;
use super::stream::Stream;
use super::upstream::connection::Connection;

pub struct Tunnel {
    pub upstream: Connection,
    pub timeout: Duration,
    pub flight: Flight,
}

impl Tunnel {
    pub async fn run(self: Box<Self>, downstream: Stream) {
        let Self { upstream, timeout, mut flight } = *self;
        let Some(upstream) = upstream.into_stream().await else { return };
        let activity = flight.link.activity.clone();
        activity.puts_off_writes.set(false);
        let silence = async {
            while Instant::now() < activity.last.get() + timeout {
                tokio::time::sleep_until((activity.last.get() + timeout).into()).await;
            }
        };
        let (mut from_client, mut to_client) = tokio::io::split(downstream);
        let (mut from_backend, mut to_backend) = tokio::io::split(upstream);
        let mut sent = 0;
        let mut counted = tokio_util::io::InspectWriter::new(&mut to_client, |bytes| sent += bytes.len() as u64);
        let upward = async {
            // The backend may still answer a client that has only stopped sending.
            copy(&mut from_client, &mut to_backend).await?;
            to_backend.shutdown().await?;
            std::future::pending::<std::io::Result<()>>().await
        };
        tokio::select! {
            _ = upward => {}
            _ = copy(&mut from_backend, &mut counted) => {}
            () = silence => {}
        }
        drop(tokio::time::timeout(Duration::from_secs(1), to_client.shutdown()).await);
        flight.exchange.body_bytes_sent = sent;
        flight.exchange.completed = true;
    }
}
