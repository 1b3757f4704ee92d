//! The request path. Each worker is one thread with its own runtime and pool, and serves whole connections.

mod bodies;
mod coalesce;
mod downstream;
pub mod echo;
mod link;
mod listener;
mod phases;
mod preamble;
mod state;
mod stream;
mod tls;
mod tunnel;
mod upstream;
mod worker;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use listener::listen;

use self::listener::Listener;
use crate::model::snapshot::Snapshot;
use crate::telemetry::Telemetry;

pub struct Options {
    pub http: Vec<SocketAddr>,
    pub https: Vec<SocketAddr>,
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
        let addresses =
            options.http.iter().map(|each| (each, false)).chain(options.https.iter().map(|each| (each, true)));
        let bind = |(address, secure): (&SocketAddr, bool)| {
            Listener::bind(*address, secure).map(Arc::new).with_context(|| format!("cannot listen on {address}"))
        };
        let listeners = addresses.map(bind).collect::<anyhow::Result<Vec<_>>>()?;
        let shared = Arc::new(Shared {
            snapshot: ArcSwap::default(),
            telemetry,
            spill_dir: options.spill_dir,
            certificates: tls::Fallback::new()?,
            sessions: state::sessions::SessionStore::new()?,
            limits: Arc::default(),
            auth_answers: Default::default(),
            nonces: phases::Nonces::default(),
            hashing: phases::Hashing::new(options.workers.div_ceil(2).max(1)),
            serving: CancellationToken::new(),
            draining: CancellationToken::new(),
            open: TaskTracker::new(),
        });
        worker::start(options.workers.max(1), listeners.clone(), &shared).context("cannot start the workers")?;
        Ok(Self { shared, listeners })
    }

    pub fn https_port(&self) -> u16 {
        self.listeners.iter().find(|each| each.secure).map_or(443, |each| each.address.port())
    }

    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        self.shared.snapshot.store(snapshot);
        if !self.shared.serving.is_cancelled() {
            // Here and not on a worker, so that the ports are open by the time the replica says that it is ready.
            self.listeners.iter().for_each(|listener| listener.open());
            self.shared.serving.cancel();
        }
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
