//! Connecting to an endpoint that may drop every packet, as a pod on a lost node does.
//!
//! A connect that hangs stays pending, since its endpoint may be only slow. Meanwhile scouts connect to the others.
//! Once one of them gets through, the fault is known to be the endpoint's: it is passed over until a probe reaches it.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use scopeguard::ScopeGuard;
use tokio::time::{sleep, timeout};

use super::balance::in_turn;
use super::client::Failure;
use crate::model::backend::{BackendKey, Endpoints};
use crate::proxy::worker::Worker;

/// When a connect counts as hanging: after a second, and a moment for the answer to the SYN that the kernel sends again
/// just then.
pub const HANGS_AFTER: Duration = Duration::from_millis(1100);
/// How often a connect that hangs looks at first whether its endpoint has left, and the pause between its scouts.
const STEP: Duration = Duration::from_millis(100);
/// A connect that is given up after this time casts doubt on its endpoint.
const SUSPECT_AFTER: Duration = Duration::from_millis(250);
/// How long the scouts of an endpoint in doubt look for one that answers.
const EXAMINATION_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause between the probes of an endpoint, and between rounds of scouts.
const REST: Duration = Duration::from_secs(1);
/// Nothing tells when an address leaves a name, so its probes end after this time.
const MAX_NAME_PROBING: Duration = Duration::from_secs(60);

pub enum Dialled<T> {
    /// How the connect to the endpoint itself ended.
    Ended(Result<T, Failure>),
    /// The connect hangs, and this is a connection to another endpoint.
    Overtaken(SocketAddr, T),
}

pub struct Dial<'a, Open> {
    pub worker: &'a Rc<Worker>,
    /// `None` for the addresses of a URL, which are not remembered.
    pub backend: Option<&'a BackendKey>,
    /// Connects to an address, within the connect timeout.
    pub open: Open,
}

impl<T: 'static, Open, Opening> Dial<'_, Open>
where
    Open: Fn(SocketAddr) -> Opening + Clone + 'static,
    Opening: Future<Output = Result<T, Failure>> + 'static,
{
    /// Connects to `endpoint`. `next` chooses another that is not among those given, and `may_move` tells whether a
    /// retry is allowed.
    pub async fn run(
        &self,
        endpoint: SocketAddr,
        next: impl FnMut(&[SocketAddr]) -> Option<SocketAddr>,
        may_move: impl Fn() -> bool,
    ) -> Dialled<T> {
        let began = Instant::now();
        // This also runs when the client leaves, which drops the whole future.
        let examination = scopeguard::guard((), |()| {
            if began.elapsed() >= SUSPECT_AFTER {
                self.examine(endpoint);
            }
        });
        let hanging = async {
            sleep(HANGS_AFTER).await;
            Box::pin(self.while_it_hangs(endpoint, next, may_move)).await
        };
        let dialled = tokio::select! {
            biased;
            ended = (self.open)(endpoint) => Dialled::Ended(ended),
            dialled = hanging => dialled,
        };
        if !matches!(dialled, Dialled::Ended(Err(Failure::ConnectTimeout))) {
            ScopeGuard::into_inner(examination);
        }
        dialled
    }

    /// Finds out in a task of its own whether connects to the endpoint hang, since no request waits long enough to.
    fn examine(&self, endpoint: SocketAddr) {
        let Some(backend) = self.backend else { return };
        let shared = &self.worker.shared;
        if shared.hanging.contains(backend, endpoint) || !shared.examined.add(backend, endpoint) {
            return;
        }
        let (worker, backend, open) = (self.worker.clone(), backend.clone(), self.open.clone());
        tokio::task::spawn_local(async move {
            if !answers(open(endpoint)).await {
                let dial = Dial {
                    worker: &worker,
                    backend: Some(&backend),
                    open,
                };
                let next = |seen: &[SocketAddr]| another_ready(&worker, &backend, seen);
                let _ = timeout(EXAMINATION_TIMEOUT, dial.scout(endpoint, next)).await;
            }
            worker.shared.examined.remove(&backend, endpoint);
        });
    }

    async fn while_it_hangs(
        &self,
        endpoint: SocketAddr,
        next: impl FnMut(&[SocketAddr]) -> Option<SocketAddr>,
        may_move: impl Fn() -> bool,
    ) -> Dialled<T> {
        let left = async {
            let has_left = |backend| is_member(self.worker, backend, endpoint) == Some(false);
            let began = Instant::now();
            while !self.backend.is_some_and(has_left) {
                // Thousands may hang at once, so the looks grow rare.
                sleep((began.elapsed() / 4).clamp(STEP, REST)).await;
            }
        };
        let overtaken = async {
            match self.scout(endpoint, next).await {
                (other, connection) if may_move() => return Dialled::Overtaken(other, connection),
                unused => drop(unused),
            }
            pending().await
        };
        tokio::select! {
            biased;
            () = left => Dialled::Ended(Err(Failure::Left)),
            overtaken = overtaken => overtaken,
        }
    }

    /// Connects to the other endpoints, one at a time, until one answers. Those that hung until then are passed over.
    async fn scout(
        &self,
        endpoint: SocketAddr,
        mut next: impl FnMut(&[SocketAddr]) -> Option<SocketAddr>,
    ) -> (SocketAddr, T) {
        let mut connect_timeout = HANGS_AFTER;
        loop {
            let (mut seen, mut hung) = (vec![endpoint], vec![endpoint]);
            while let Some(other) = next(&seen) {
                seen.push(other);
                match timeout(connect_timeout, (self.open)(other)).await {
                    Ok(Ok(connection)) => {
                        for each in hung {
                            self.pass_over(each);
                        }
                        return (other, connection);
                    }
                    Ok(Err(_)) => sleep(STEP).await,
                    Err(_) => hung.push(other),
                }
            }
            if hung.len() > 1 {
                // The others may all be slow, and still better than one that never answers.
                connect_timeout = connect_timeout.saturating_mul(2);
            }
            sleep(REST).await;
        }
    }

    /// Keeps requests away from the endpoint, and starts to probe it.
    fn pass_over(&self, endpoint: SocketAddr) {
        let Some(backend) = self.backend else { return };
        if !self.worker.shared.hanging.add(backend, endpoint) {
            return;
        }
        tracing::warn!(%backend, %endpoint, "connects to an endpoint hang while others answer; it is passed over");
        tokio::task::spawn_local(probe(self.worker.clone(), backend.clone(), endpoint, self.open.clone()));
    }
}

/// Takes the endpoint back once it answers. No request has to find that out.
async fn probe<T, Opening: Future<Output = Result<T, Failure>>>(
    worker: Rc<Worker>,
    backend: BackendKey,
    endpoint: SocketAddr,
    open: impl Fn(SocketAddr) -> Opening,
) {
    let began = Instant::now();
    while is_member(&worker, &backend, endpoint).unwrap_or_else(|| began.elapsed() < MAX_NAME_PROBING) {
        if answers(open(endpoint)).await {
            tracing::info!(%backend, %endpoint, "an endpoint that was passed over answers again");
            break;
        }
        sleep(REST).await;
    }
    worker.shared.hanging.remove(&backend, endpoint);
}

/// Whether a connect ends in time. A refusal is an answer too: it holds nobody up.
async fn answers<T>(opening: impl Future<Output = Result<T, Failure>>) -> bool {
    match timeout(HANGS_AFTER, opening).await {
        Err(_) | Ok(Err(Failure::ConnectTimeout | Failure::OverShare)) => false,
        Ok(Err(Failure::Connect(error))) => error.kind() != io::ErrorKind::HostUnreachable,
        Ok(_) => true,
    }
}

fn another_ready(worker: &Worker, backend: &BackendKey, seen: &[SocketAddr]) -> Option<SocketAddr> {
    match &worker.shared.snapshot.load().backends.get(backend)?.endpoints {
        Endpoints::Pods { ready, .. } => in_turn(ready, fastrand::usize(..), seen),
        Endpoints::External { .. } => None,
    }
}

/// Whether new requests no longer go to the endpoint: it has left, or is passed over.
pub fn is_avoided(worker: &Worker, backend: &BackendKey, endpoint: SocketAddr) -> bool {
    is_member(worker, backend, endpoint) == Some(false) || worker.shared.hanging.contains(backend, endpoint)
}

/// Whether the endpoint is one of the backend's. `None` for a name, and for a backend that no route uses any more.
fn is_member(worker: &Worker, backend: &BackendKey, endpoint: SocketAddr) -> Option<bool> {
    match &worker.shared.snapshot.load().backends.get(backend)?.endpoints {
        Endpoints::Pods { ready, draining } => Some(ready.contains(&endpoint) || draining.contains(&endpoint)),
        Endpoints::External { .. } => None,
    }
}
