//! Connecting a stream to one of its backend's endpoints.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::OpenSession;
use super::rotation::Turn;
use crate::engine::session::Status;
use crate::model::backend::BackendKey;
use crate::model::relay::{Relay, RelayTarget};
use crate::proxy::budgets::{Accounts, Claim, Holder};
use crate::proxy::net::socket::Activity;
use crate::proxy::net::stream::Stream;
use crate::proxy::upstream::client::Failure;
use crate::proxy::upstream::dial::{Dial, Dialled};
use crate::proxy::upstream::socket;
use crate::proxy::upstream::tls::TlsClient;
use crate::proxy::worker::Worker;

/// The memory of an idle stream, besides that of its client's connection.
const STREAM_COST: u64 = 4 << 10;

/// The backend that takes a stream, unless the address lists refuse its client or its share has none.
pub fn choose_target<'a>(open: &mut OpenSession, relay: &'a Relay) -> Option<&'a RelayTarget> {
    let snapshot = open.worker.shared.snapshot.load();
    if !relay.access.admits_stream(open.client.ip(), &snapshot.global.trust) {
        open.status = Status::Forbidden;
        return None;
    }
    let target = relay.targets.choose(|total| fastrand::u64(..total))?.as_ref();
    if target.is_none() {
        open.status = Status::Closed;
    }
    target
}

/// Connects to an endpoint of the target, and makes the handshake if it asks for one.
pub async fn connect_to_target(open: &mut OpenSession, target: &RelayTarget, claim: &Claim) -> Option<Stream> {
    let connect_timeout = open.worker.shared.snapshot.load().global.streams.connect_timeout;
    let turn = Turn::take(open, &target.backend, &target.rotation).await;
    let upstream = connect(open, &turn, claim, connect_timeout).await?;
    let Some(policy) = &target.tls else {
        return Some(upstream);
    };
    let handshake = async {
        let client = TlsClient::for_stream(policy).map_err(std::io::Error::other)?;
        timeout(connect_timeout, client.connect(upstream, false)).await?
    };
    let secured = handshake.await;
    if let Err(error) = &secured {
        tracing::warn!(upstream = open.upstream_name, %error, "the handshake with a stream's backend failed");
    }
    secured.ok()
}

/// Charges a stream to its backend, if that has room. `of_client` is the claim of the client's connection.
pub fn admit(open: &mut OpenSession, backend: &BackendKey, of_client: &Claim) -> Option<Rc<Claim>> {
    let connection = &of_client.connection;
    let accounts = open.worker.shared.budgets.of(Holder::Backend(backend.clone()));
    // However quiet it is, it is no longer an idle connection.
    connection.in_flight.set(1);
    let claim = Claim::admit(accounts.into(), connection, STREAM_COST);
    if claim.is_none() {
        open.status = Status::Closed;
    }
    claim
}

/// Tries endpoints until one connects. `connect_timeout` is for each try.
pub async fn connect(
    open: &mut OpenSession,
    turn: &Turn<'_>,
    claim: &Claim,
    connect_timeout: Duration,
) -> Option<Stream> {
    let worker = open.worker.clone();
    let (dialler, accounts) = (worker.clone(), claim.accounts.shared().clone());
    let (mut tries_left, last_start) = {
        let streams = &worker.shared.snapshot.load().global.streams;
        (streams.tries, Instant::now() + streams.retry_timeout)
    };
    let dial = Dial {
        worker: &worker,
        backend: Some(turn.backend),
        open: move |to| connect_to(dialler.clone(), accounts.clone(), to, connect_timeout),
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
            Dialled::Ended(Err(Failure::OverShare)) => {
                open.status = Status::Closed;
                return None;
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

async fn connect_to(
    worker: Rc<Worker>,
    accounts: Arc<Accounts>,
    endpoint: SocketAddr,
    connect_timeout: Duration,
) -> Result<Stream, Failure> {
    let connecting = socket::connect(&worker, &accounts, endpoint, Activity::new());
    timeout(connect_timeout, connecting)
        .await
        .map_err(|_| Failure::ConnectTimeout)?
}
