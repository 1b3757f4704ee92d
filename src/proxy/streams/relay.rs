//! Connecting to an endpoint, and moving bytes both ways.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy_buf};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{sleep_until, timeout};
use tokio_util::io::InspectWriter;

use super::Open;
use crate::model::stream_log::Status;
use crate::proxy::stream::Stream;

/// For each direction, as nginx's `proxy_buffer_size`. No more is read until it has been written.
const BUFFER: usize = 16 << 10;

pub async fn connect(open: &mut Open, endpoints: Vec<SocketAddr>, patience: Duration) -> Option<TcpStream> {
    let last_start = Instant::now() + open.worker.shared.snapshot.load().global.streams.retry_timeout;
    for endpoint in endpoints {
        open.dial(endpoint);
        let attempt = async {
            let upstream = timeout(patience, TcpStream::connect(endpoint)).await??;
            upstream.set_nodelay(true).map(|()| upstream)
        };
        match attempt.await {
            Ok(upstream) => {
                open.connected = Some(open.dialled.elapsed());
                return Some(upstream);
            }
            Err(error) => tracing::warn!(upstream = open.upstream_name, %endpoint, %error, "cannot connect a stream"),
        }
        if Instant::now() >= last_start {
            break;
        }
    }
    None
}

/// When silence ends a connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Idle {
    Always,
    /// TCP's keepalive finds a peer that has gone, but only while its side is being read.
    OnceHalfClosed,
}

/// Runs until both sides have closed, either fails, or both are silent for too long.
pub async fn run(open: &mut Open, downstream: Stream, mut upstream: TcpStream, idle: Idle) {
    let Open { session, worker, .. } = open;
    session.status = Status::Finished;
    let (last_moved, half_closed) = (Cell::new(Instant::now()), Notify::new());
    let (from_client, to_client) = tokio::io::split(downstream);
    let (from_backend, to_backend) = upstream.split();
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
    let upward = async {
        // A backend that answers and leaves makes a write fail, and its answer must still arrive.
        match pump(from_client, to_backend, &half_closed).await {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            ended => ended,
        }
    };
    let both = futures::future::try_join(upward, pump(from_backend, to_client, &half_closed));
    tokio::select! {
        biased;
        ended = both => drop(ended.inspect_err(|error| tracing::debug!(%error, "a stream broke"))),
        () = silence => {}
    }
}

async fn pump(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, ended: &Notify) -> io::Result<()> {
    let copied = copy_buf(&mut BufReader::with_capacity(BUFFER, from), &mut to).await;
    ended.notify_one();
    copied?;
    to.shutdown().await
}
