//! Connecting a stream to one of its backend's endpoints.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::OpenSession;
use super::rotation::Turn;
use crate::proxy::upstream::client::Failure;
use crate::proxy::upstream::dial::{Dial, Dialled};

/// Tries endpoints until one connects. `connect_timeout` is for each try.
pub async fn connect(open: &mut OpenSession, turn: &Turn<'_>, connect_timeout: Duration) -> Option<TcpStream> {
    let worker = open.worker.clone();
    let (mut tries_left, last_start) = {
        let streams = &worker.shared.snapshot.load().global.streams;
        (streams.tries, Instant::now() + streams.retry_timeout)
    };
    let dial = Dial {
        worker: &worker,
        backend: Some(turn.backend),
        open: move |to| connect_to(to, connect_timeout),
    };
    loop {
        let endpoint = turn.next(&worker, &open.tried)?;
        open.dial(endpoint);
        let next = |seen: &[SocketAddr]| turn.next(&worker, &[&open.tried, seen].concat());
        let may_retry = move || tries_left > 1 && Instant::now() < last_start;
        let upstream = match dial.run(endpoint, next, may_retry).await {
            Dialled::Ended(Ok(upstream)) => upstream,
            Dialled::Overtaken(other, upstream) => {
                open.dial(other);
                upstream
            }
            Dialled::Ended(Err(error)) => {
                tracing::warn!(upstream = open.upstream_name, %endpoint, %error, "cannot connect a stream");
                match error {
                    // An endpoint that has left its Service does not use up a try.
                    Failure::Left => {}
                    _ if may_retry() => tries_left -= 1,
                    _ => return None,
                }
                continue;
            }
        };
        open.connected = Some(open.dialled.elapsed());
        return Some(upstream);
    }
}

async fn connect_to(endpoint: SocketAddr, connect_timeout: Duration) -> Result<TcpStream, Failure> {
    let connected = timeout(connect_timeout, TcpStream::connect(endpoint))
        .await
        .map_err(|_| Failure::ConnectTimeout)?;
    connected
        .and_then(|upstream| upstream.set_nodelay(true).map(|()| upstream))
        .map_err(Failure::Connect)
}
