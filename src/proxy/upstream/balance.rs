//! Choosing an endpoint.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::model::backend::{Backend, Endpoints};

/// Shared by the workers, so that the rotation is even whichever of them takes a request.
struct Rotation(AtomicUsize);

/// An endpoint that is not among `tried`. `resolved` stands in for those of an ExternalName.
pub fn pick(backend: &Backend, resolved: &[SocketAddr], tried: &[SocketAddr]) -> Option<SocketAddr> {
    let (ready, draining) = match &backend.endpoints {
        Endpoints::Pods { ready, draining } => (&ready[..], &draining[..]),
        Endpoints::External { .. } => (resolved, &[][..]),
    };
    let rotation = backend.balancer.get_or_init(|| Rotation(fastrand::usize(..1 << 16).into()))?;
    // A retry leaves the rotation alone, or a dead pod would be first for every request.
    let turn = if tried.is_empty() { rotation.0.fetch_add(1, Ordering::Relaxed) } else { fastrand::usize(..) };
    in_turn(ready, turn, tried).or_else(|| in_turn(draining, turn, tried))
}

pub fn in_turn(endpoints: &[SocketAddr], turn: usize, tried: &[SocketAddr]) -> Option<SocketAddr> {
    let (before, after) = endpoints.split_at(turn.checked_rem(endpoints.len())?);
    after.iter().chain(before).find(|endpoint| !tried.contains(endpoint)).copied()
}
