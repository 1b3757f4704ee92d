//! The request path. Each worker is one thread with its own runtime and pool, and serves whole connections.

mod bodies;
mod coalesce;
mod descriptors;
mod downstream;
pub mod echo;
mod link;
mod listener;
mod phases;
mod preamble;
mod shield;
mod socket;
mod stalls;
mod state;
mod stream;
mod streams;
mod tls;
mod tunnel;
mod upstream;
mod worker;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use listener::listen;

use self::listener::{Listener, Purpose};
use self::streams::ports::Ports;
use crate::model::snapshot::Snapshot;
use crate::telemetry::{self, Telemetry};
use crate::waf::Inspectors;

pub struct Options {
    /// TCP and UDP services listen on these addresses too.
    pub http: Vec<SocketAddr>,
    pub https: Vec<SocketAddr>,
    /// The ports of the servers beside the proxy.
    pub reserved_ports: Vec<u16>,
    pub workers: usize,
    pub spill_dir: PathBuf,
}

/// What all workers share.
struct Shared {
    snapshot: ArcSwap<Snapshot>,
    telemetry: Arc<Telemetry>,
    spill_dir: PathBuf,
    certificates: tls::Fallback,
    sessions: Arc<state::sessions::SessionStore>,
    limits: Arc<state::limits::Limits>,
    auth_answers: state::auth_cache::AuthAnswers,
    nonces: phases::Nonces,
    hashing: phases::Hashing,
    inspectors: Inspectors,
    ports: Ports,
    /// Set once the first snapshot is in.
    serving: CancellationToken,
    draining: CancellationToken,
    /// The listeners and every downstream connection.
    open: TaskTracker,
}

pub struct Proxy {
    shared: Arc<Shared>,
    listeners: Vec<Arc<Listener>>,
}

impl Proxy {
    /// Takes the ports now, but refuses connections until the first snapshot is published.
    pub fn bind(options: Options, telemetry: Arc<Telemetry>) -> anyhow::Result<Self> {
        let addresses = options
            .http
            .iter()
            .map(|each| (each, Purpose::Http))
            .chain(options.https.iter().map(|each| (each, Purpose::Https)));
        let bind = |(address, purpose): (&SocketAddr, Purpose)| {
            Listener::bind(*address, purpose).map(Arc::new).with_context(|| format!("cannot listen on {address}"))
        };
        let listeners = addresses.map(bind).collect::<anyhow::Result<Vec<_>>>()?;
        let reserved = listeners.iter().map(|each| each.address.port()).chain(options.reserved_ports).collect();
        let (binding, bound) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            ports: Ports::new(options.http.iter().map(SocketAddr::ip).collect(), reserved, binding),
            snapshot: ArcSwap::default(),
            telemetry,
            spill_dir: options.spill_dir,
            certificates: tls::Fallback::new()?,
            sessions: state::sessions::SessionStore::new()?,
            limits: Arc::default(),
            auth_answers: Default::default(),
            nonces: phases::Nonces::default(),
            hashing: phases::Hashing::new(options.workers.div_ceil(2).max(1)),
            inspectors: Inspectors::new(options.workers.max(1), telemetry::mark_worker_thread),
            serving: CancellationToken::new(),
            draining: CancellationToken::new(),
            open: TaskTracker::new(),
        });
        worker::start(options.workers.max(1), listeners.clone(), bound, &shared).context("cannot start the workers")?;
        Ok(Self { shared, listeners })
    }

    pub fn https_port(&self) -> u16 {
        self.listeners.iter().find(|each| each.purpose == Purpose::Https).map_or(443, |each| each.address.port())
    }

    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        self.shared.snapshot.store(snapshot);
        if !self.shared.serving.is_cancelled() {
            // Here and not on a worker, so that the ports are open by the time the replica says that it is ready.
            self.listeners.iter().for_each(|listener| listener.open());
            self.shared.serving.cancel();
        }
        self.shared.ports.follow(&self.shared);
    }

    /// A sentence for each port of a TCP or UDP service that cannot be bound.
    pub fn unbound_ports(&self) -> watch::Receiver<Vec<String>> {
        self.shared.ports.unbound.subscribe()
    }

    /// Stops accepting, and waits until requests have finished or `workerShutdownTimeout` has passed.
    pub async fn drain(&self) {
        let Shared { snapshot, draining, open, serving, .. } = &*self.shared;
        draining.cancel();
        open.close();
        let timeout = snapshot.load().global.drain_timeout;
        if serving.is_cancelled() && tokio::time::timeout(timeout, open.wait()).await.is_err() {
            tracing::warn!(connections = open.len(), "workerShutdownTimeout passed with connections still open");
        }
    }
}
