//! The endpoints that a stream tries.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Open;
use crate::model::attached::Attached;
use crate::model::backend::{BackendKey, Endpoints};

/// In the order of the tries: the ready endpoint whose turn it is, other ready ones, then those that are draining.
pub async fn endpoints(open: &mut Open, key: &BackendKey, rotation: &Attached) -> Vec<SocketAddr> {
    let snapshot = open.worker.shared.snapshot.load_full();
    let Some(backend) = snapshot.backends.get(key.id()) else { return Vec::new() };
    open.upstream_name.clone_from(&backend.upstream_name);
    let resolved;
    let (ready, draining) = match &backend.endpoints {
        Endpoints::Pods { ready, draining } => (&ready[..], &draining[..]),
        Endpoints::External { host, port } => {
            let found = open.worker.resolver.resolve(host, *port, &snapshot.global).await;
            resolved = found.inspect_err(|error| tracing::warn!(host, %error, "cannot relay a stream to a name"));
            (resolved.as_deref().unwrap_or_default(), &[][..])
        }
    };
    let turns = rotation.get_or_init(|| AtomicUsize::new(fastrand::usize(..1 << 16)));
    let turn = turns.map_or(0, |turns| turns.fetch_add(1, Ordering::Relaxed));
    let first = rotated(ready, turn).next();
    // Retries start anywhere, or the neighbour of a dead pod would get all of its share.
    let others = rotated(ready, fastrand::usize(..)).filter(|other| Some(*other) != first);
    first.into_iter().chain(others).chain(rotated(draining, turn)).take(snapshot.global.streams.tries).collect()
}

fn rotated(all: &[SocketAddr], turn: usize) -> impl Iterator<Item = SocketAddr> {
    let (before, after) = all.split_at(turn.checked_rem(all.len()).unwrap_or(0));
    after.iter().chain(before).copied()
}
