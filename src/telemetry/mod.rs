//! Metrics, logs, traces and the admin server. Nothing here makes a worker wait for a reader or a collector.

pub mod admin;
mod answers;
pub mod budgets;
pub mod cache;
mod dump;
pub mod firewall;
mod logs;
mod metrics;
mod recorder;
pub mod refusals;
mod traces;

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;

pub use answers::Answer;
pub use logs::{init_logging, mark_worker_thread};
pub use metrics::{Counting, REQUEST_METRICS, Traffic};
pub use recorder::Recorder;

use crate::model::hosts::host::Host;
use crate::model::route::Origin;
use crate::model::snapshot::Snapshot;
use metrics::Metrics;

/// How often the series of vanished routes are freed when nobody scrapes.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// The settings of metrics, which come from flags.
#[derive(Clone, Debug)]
pub struct Options {
    pub metrics: bool,
    /// The prefix of metrics' names, without its final underscore.
    pub prefix: String,
    pub controller_class: String,
    pub pod_name: String,
    pub pod_namespace: String,
    pub per_host: bool,
    /// Whether series are kept for each Ingress alone, and histograms have no other labels.
    pub is_lean: bool,
    pub status_classes: bool,
    /// The bounds of the histograms' buckets. Each list is in rising order.
    pub time_buckets: Vec<f64>,
    pub length_buckets: Vec<f64>,
    pub size_buckets: Vec<f64>,
    /// The metrics that are left out, by their names in [`REQUEST_METRICS`].
    pub excluded: Vec<String>,
    /// Warnings about flags that have no effect. They are logged once there is a log.
    pub warnings: Vec<String>,
}

/// The process's metrics, and the snapshot that they describe.
pub struct Telemetry {
    metrics: Metrics,
    snapshot: ArcSwapOption<Snapshot>,
}

impl Telemetry {
    /// Starts the log writers and the sweep of metrics. It must be called inside a runtime.
    pub fn new(options: Options) -> anyhow::Result<Arc<Self>> {
        logs::start_writers()?;
        let telemetry = Arc::new(Self {
            metrics: Metrics::new(options),
            snapshot: ArcSwapOption::empty(),
        });
        tokio::spawn(sweep_while_alive(Arc::downgrade(&telemetry)));
        Ok(telemetry)
    }

    /// Counts a publication, and applies its settings for logs and traces. `None` is one that changed nothing.
    pub fn published(&self, snapshot: Option<&Arc<Snapshot>>) {
        if let Some(snapshot) = snapshot {
            logs::configure(&snapshot.global);
            traces::configure(&snapshot.global.observation);
            self.snapshot.store(Some(snapshot.clone()));
        }
        self.metrics.count_publication(snapshot.is_some());
    }

    /// What is being served.
    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.snapshot.load_full()
    }

    pub fn counting(&self) -> Counting {
        self.metrics.routes.counting()
    }

    pub fn traffic(&self, host: &Host, origin: &Origin) -> Traffic {
        self.metrics.routes.traffic(host, origin)
    }

    pub fn recent_answers(&self) -> Vec<Answer> {
        self.metrics.answers.recent()
    }

    pub fn count_unbound_ports(&self, count: usize) {
        metrics::streams::unbound(count);
    }

    /// Sends what is still queued, and gives up after a few seconds.
    pub fn shutdown(&self) {
        traces::shutdown();
        logs::flush();
    }
}

/// Frees the series of vanished routes at intervals, until the `Telemetry` is dropped.
async fn sweep_while_alive(telemetry: Weak<Telemetry>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(telemetry) = telemetry.upgrade() else { return };
        if let Some(snapshot) = telemetry.snapshot.load_full() {
            tokio::task::spawn_blocking(move || telemetry.metrics.sweep(&snapshot));
        }
    }
}
