//! The request path. Each worker is one thread with its own runtime and pool, and serves whole connections.

mod bodies;
mod budgets;
mod cache;
mod downstream;
mod net;
mod phases;
mod shared_limits;
mod state;
mod streams;
pub mod upstream;
mod worker;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::downstream::listener::ListenSocket;
use self::downstream::tls;
use self::streams::ports::Ports;
use crate::model::limit_store::{LimitStore, StoreState};
use crate::model::listener::ListenerId;
use crate::model::route::caching::Purge;
use crate::model::snapshot::Snapshot;
use crate::telemetry::{self, Telemetry};
use crate::waf::Inspectors;
#[cfg(fuzzing)]
pub use downstream::http1::oracle::check as check_requests;
pub use downstream::listener::{PAUSE_AFTER_ERROR, listen};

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
pub struct Shared {
    snapshot: ArcSwap<Snapshot>,
    telemetry: Arc<Telemetry>,
    spill_dir: PathBuf,
    budgets: Arc<budgets::Budgets>,
    certificates: tls::Fallback,
    sessions: Arc<state::sessions::SessionStore>,
    limits: Arc<state::limits::Limits>,
    shared_limits: shared_limits::SharedLimits,
    limit_store: watch::Sender<Option<Arc<LimitStore>>>,
    hanging: state::hanging::EndpointSet,
    /// The endpoints that may hang, while a task finds that out.
    examined: state::hanging::EndpointSet,
    auth_cache: state::auth_cache::AuthResponseCache,
    cache: Arc<cache::Cache>,
    nonces: phases::Nonces,
    hashing: phases::PasswordHasher,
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
    listeners: Vec<Arc<ListenSocket>>,
}

impl Proxy {
    /// Takes the ports now, but refuses connections until the first snapshot is published.
    pub fn bind(options: Options, telemetry: Arc<Telemetry>) -> anyhow::Result<Self> {
        let mut listeners = Vec::new();
        for (listener, addresses) in [(ListenerId::Http, &options.http), (ListenerId::Https, &options.https)] {
            for address in addresses {
                let socket =
                    ListenSocket::bind(*address, listener).with_context(|| format!("cannot listen on {address}"))?;
                listeners.push(Arc::new(socket));
            }
        }
        let reserved = listeners
            .iter()
            .map(|each| each.address.port())
            .chain(options.reserved_ports)
            .collect();
        let (binding, bound) = mpsc::unbounded_channel();
        let budgets = budgets::Budgets::start()?;
        let shared = Arc::new(Shared {
            ports: Ports::new(options.http.iter().map(SocketAddr::ip).collect(), reserved, binding),
            snapshot: ArcSwap::default(),
            telemetry,
            spill_dir: options.spill_dir,
            cache: cache::Cache::new(budgets.clone())?,
            budgets,
            certificates: tls::Fallback::new()?,
            sessions: state::sessions::SessionStore::new()?,
            limits: Arc::default(),
            shared_limits: Default::default(),
            limit_store: watch::Sender::default(),
            hanging: Default::default(),
            examined: Default::default(),
            auth_cache: Default::default(),
            nonces: phases::Nonces::default(),
            hashing: phases::PasswordHasher::new(options.workers.div_ceil(2).max(1)),
            inspectors: Inspectors::new(options.workers.max(1), telemetry::mark_worker_thread),
            serving: CancellationToken::new(),
            draining: CancellationToken::new(),
            open: TaskTracker::new(),
        });
        worker::start(options.workers.max(1), listeners.clone(), bound, &shared).context("cannot start the workers")?;
        Ok(Self { shared, listeners })
    }

    pub fn https_port(&self) -> u16 {
        self.listeners
            .iter()
            .find(|each| each.listener == ListenerId::Https)
            .map_or(443, |each| each.address.port())
    }

    /// Makes new requests use the snapshot, and opens and closes ports to match it.
    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        self.shared.budgets.configure(snapshot.global.budgets);
        let store = &snapshot.limit_store;
        self.shared
            .limit_store
            .send_if_modified(|before| std::mem::replace(before, store.clone()) != *store);
        self.shared.snapshot.store(snapshot);
        if !self.shared.serving.is_cancelled() {
            // Here and not on a worker, so that the ports are open by the time the replica says that it is ready.
            for listener in &self.listeners {
                listener.open();
            }
            self.shared.serving.cancel();
        }
        self.shared.ports.follow(&self.shared);
    }

    /// Drops cached responses, and returns how many those were.
    pub fn purge(&self, which: &Purge) -> usize {
        self.shared.cache.purge(which)
    }

    pub fn store_state(&self) -> watch::Receiver<StoreState> {
        self.shared.shared_limits.store_state.subscribe()
    }

    /// Takes the number of live replicas, among which limits are shared.
    pub fn replica_count(&self) -> watch::Sender<usize> {
        self.shared.shared_limits.replicas.clone()
    }

    /// A sentence for each port of a TCP or UDP service that cannot be bound.
    pub fn unbound_ports(&self) -> watch::Receiver<Vec<String>> {
        self.shared.ports.unbound.subscribe()
    }

    /// Stops accepting, and waits until clients have their responses or `workerShutdownTimeout` has passed.
    pub async fn drain(&self) {
        let Shared {
            snapshot,
            draining,
            open,
            serving,
            ..
        } = &*self.shared;
        draining.cancel();
        open.close();
        let timeout = snapshot.load().global.drain_timeout;
        if serving.is_cancelled() && tokio::time::timeout(timeout, open.wait()).await.is_err() {
            tracing::warn!(
                connections = open.len(),
                "workerShutdownTimeout passed with connections still open"
            );
        }
    }
}
