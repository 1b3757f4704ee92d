//! The endpoints that a stream tries.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::OpenSession;
use crate::base::attached::Attached;
use crate::model::backend::{BackendKey, Endpoints};
use crate::model::snapshot::Snapshot;
use crate::proxy::upstream::balance::in_turn;
use crate::proxy::upstream::dns::Order;
use crate::proxy::worker::Worker;

/// One stream's place in the rotation of its backend.
pub struct Turn<'a> {
    pub backend: &'a BackendKey,
    /// Stands in for the endpoints of an ExternalName.
    resolved: Vec<SocketAddr>,
    number: usize,
}

impl<'a> Turn<'a> {
    /// Takes the next turn of a rotation, and resolves the backend's name if it has one.
    pub async fn take(open: &mut OpenSession, key: &'a BackendKey, rotation: &Attached) -> Self {
        let (snapshot, mut resolved) = (open.worker.shared.snapshot.load_full(), Vec::new());
        if let Some(backend) = snapshot.backends.get(key) {
            open.upstream_name.clone_from(&backend.upstream_name);
            if let Endpoints::External { host, port } = &backend.endpoints {
                let resolver = &open.worker.resolver;
                match resolver.resolve(host, *port, Order::ResolvConf, &snapshot.global).await {
                    Ok(found) => resolved = found,
                    Err(error) => tracing::warn!(host, %error, "cannot relay a stream to a name"),
                }
            }
        }
        let turns = rotation.get_or_init(|| AtomicUsize::new(fastrand::usize(..1 << 16)));
        Self {
            backend: key,
            resolved,
            number: turns.map_or(0, |turns| turns.fetch_add(1, Ordering::Relaxed)),
        }
    }

    /// An endpoint of those that there are now: a ready one, else one that is draining, else one that hangs.
    pub fn next(&self, worker: &Worker, tried: &[SocketAddr]) -> Option<SocketAddr> {
        let snapshot = worker.shared.snapshot.load();
        let (ready, draining) = self.ready_and_draining(&snapshot);
        // Retries start anywhere, or the neighbour of a dead pod would get all of its share.
        let turn = if tried.is_empty() {
            self.number
        } else {
            fastrand::usize(..)
        };
        let choose =
            |avoided: &[SocketAddr]| in_turn(ready, turn, avoided).or_else(|| in_turn(draining, turn, avoided));
        worker.shared.hanging.pass_over(self.backend, tried, choose)
    }

    fn ready_and_draining<'b>(&'b self, snapshot: &'b Snapshot) -> (&'b [SocketAddr], &'b [SocketAddr]) {
        match snapshot.backends.get(self.backend).map(|backend| &backend.endpoints) {
            Some(Endpoints::Pods { ready, draining }) => (ready, draining),
            Some(Endpoints::External { .. }) | None => (&self.resolved, &[]),
        }
    }
}

/// The endpoints for a UDP session, in the order of its tries: the ready one whose turn it is, other ready ones, then
/// those that are draining.
pub async fn endpoints(open: &mut OpenSession, key: &BackendKey, rotation: &Attached) -> Vec<SocketAddr> {
    let turn = Turn::take(open, key, rotation).await;
    let snapshot = open.worker.shared.snapshot.load_full();
    let (ready, draining) = turn.ready_and_draining(&snapshot);
    let first = rotated(ready, turn.number).next();
    let others = rotated(ready, fastrand::usize(..)).filter(|other| Some(*other) != first);
    first
        .into_iter()
        .chain(others)
        .chain(rotated(draining, turn.number))
        .take(snapshot.global.streams.tries)
        .collect()
}

fn rotated(all: &[SocketAddr], turn: usize) -> impl Iterator<Item = SocketAddr> {
    let (before, after) = all.split_at(turn.checked_rem(all.len()).unwrap_or(0));
    after.iter().chain(before).copied()
}
