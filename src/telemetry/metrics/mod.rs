//! Metrics with ingress-nginx's names and labels. Workers count in plain integers, and a scrape turns those into the
//! prometheus crate's families, together with whatever is in its default registry.

pub mod caps;
mod certificates;
mod exposition;
pub mod firewall;
mod process;
mod route_series;
mod routes;
mod series;
pub mod streams;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use prometheus::proto::MetricType::{COUNTER, GAUGE};

pub use series::REQUEST_METRICS;

use super::answers::Answers;
use super::{Options, logs, traces};
use crate::model::snapshot::Snapshot;
use exposition::{Exposition, labels, sample};
use routes::Routes;
pub use routes::{Counting, Traffic};

pub struct Metrics {
    options: Options,
    pub routes: Routes,
    pub answers: Answers,
    workers: Mutex<Vec<Arc<Activity>>>,
    publications: AtomicU64,
    changes: AtomicU64,
    /// In Unix seconds.
    last_change: AtomicU64,
}

/// One worker's counts, on a cache line of their own.
#[derive(Default)]
#[repr(align(64))]
pub struct Activity {
    pub connections: Tally,
    pub requests: Tally,
}

/// It has one writer, so it needs no atomic addition.
#[derive(Default)]
pub struct Tally {
    total: AtomicU64,
    open: AtomicU64,
}

impl Tally {
    pub fn open(&self) {
        for count in [&self.total, &self.open] {
            count.store(count.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        }
    }

    pub fn close(&self) {
        self.open
            .store(self.open.load(Ordering::Relaxed).saturating_sub(1), Ordering::Relaxed);
    }
}

impl Metrics {
    pub fn new(options: Options) -> Self {
        Self {
            routes: Routes::new(&options),
            answers: Answers::default(),
            options,
            workers: Mutex::default(),
            publications: AtomicU64::new(0),
            changes: AtomicU64::new(0),
            last_change: AtomicU64::new(0),
        }
    }

    /// Returns the worker's number too.
    pub fn add_worker(&self) -> (usize, Arc<Activity>) {
        let mut workers = self.workers.lock();
        let activity = Arc::<Activity>::default();
        workers.push(activity.clone());
        (workers.len() - 1, activity)
    }

    pub fn count_publication(&self, changed: bool) {
        if changed {
            self.changes.fetch_add(1, Ordering::Relaxed);
            self.last_change
                .store(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(), Ordering::Relaxed);
        }
        self.publications.fetch_add(1, Ordering::Release);
    }

    /// It blocks, for seconds with many routes. `snapshot` is asked for once the count of publications is read, so
    /// that a scrape is never older than its count says.
    pub fn write(&self, snapshot: impl FnOnce() -> Option<Arc<Snapshot>>, out: &mut dyn io::Write) -> io::Result<()> {
        let mut page = Exposition::new(&self.options, out);
        let publications = self.publications.load(Ordering::Acquire) as f64;
        page.single(
            "config_publications_total",
            "Configurations published, changed or not.",
            COUNTER,
            publications,
        )?;
        let (process, registered): (Vec<_>, _) = prometheus::gather()
            .into_iter()
            .partition(|family| family.name().starts_with("process_"));
        page.unchanged(&process)?;
        if !self.options.metrics {
            return Ok(());
        }
        for family in registered {
            page.adopt(family)?;
        }
        process::write(&process, &mut page)?;
        self.write_activity(&mut page)?;
        write_losses(&mut page)?;
        let Some(snapshot) = snapshot() else { return Ok(()) };
        self.write_reloads(&snapshot, &mut page)?;
        certificates::write(&snapshot, &self.options.controller_class, &mut page)?;
        firewall::write(&snapshot, &mut page)?;
        self.routes.write(&snapshot, &mut page)?;
        self.write_answers(&snapshot, &mut page)?;
        caps::write([&self.routes.cap, &firewall::CAP, &self.answers.cap], &mut page)
    }

    /// Frees the series of what is no longer served.
    pub fn sweep(&self, snapshot: &Snapshot) {
        self.routes.sweep(snapshot);
        self.answers.sweep(&routes::owners(snapshot));
        firewall::sweep(snapshot);
    }

    fn write_answers(&self, snapshot: &Snapshot, page: &mut Exposition) -> io::Result<()> {
        self.answers.sweep(&routes::owners(snapshot));
        let series = self.answers.totals().into_iter().map(|((key, reason), count)| {
            let names = [
                ("namespace", &*key.namespace),
                ("ingress", &key.name),
                ("reason", reason),
            ];
            sample(labels(names), count as f64)
        });
        page.family(
            "own_answers_total",
            "Requests that the proxy answered itself.",
            COUNTER,
            series,
        )
    }

    fn write_activity(&self, page: &mut Exposition) -> io::Result<()> {
        let sum = |count: fn(&Activity) -> &AtomicU64| {
            self.workers
                .lock()
                .iter()
                .map(|worker| count(worker).load(Ordering::Relaxed))
                .sum::<u64>()
        };
        let (accepted, open) = (sum(|each| &each.connections.total), sum(|each| &each.connections.open));
        let busy = sum(|each| &each.requests.open);
        // hyper does not tell a connection that is reading a request's head from one that waits for it.
        let states = [
            ("active", open),
            ("reading", 0),
            ("writing", busy),
            ("waiting", open.saturating_sub(busy)),
        ];
        page.by_label(
            "nginx_process_connections",
            "Open downstream connections.",
            GAUGE,
            "state",
            states,
        )?;
        let states = [("accepted", accepted), ("handled", accepted)];
        page.by_label(
            "nginx_process_connections_total",
            "Downstream connections.",
            COUNTER,
            "state",
            states,
        )?;
        let requests = sum(|each| &each.requests.total) as f64;
        page.single(
            "nginx_process_requests_total",
            "Requests, with or without a route.",
            COUNTER,
            requests,
        )
    }

    /// There are no reloads, but dashboards and alerts ask about them. A publication cannot fail.
    fn write_reloads(&self, snapshot: &Snapshot, page: &mut Exposition) -> io::Result<()> {
        let read = |count: &AtomicU64| count.load(Ordering::Relaxed) as f64;
        page.single(
            "success",
            "Publications that changed the configuration.",
            COUNTER,
            read(&self.changes),
        )?;
        page.single("errors", "Always 0: a publication cannot fail.", COUNTER, 0.0)?;
        page.single(
            "config_last_reload_successful",
            "Always 1: a publication cannot fail.",
            GAUGE,
            1.0,
        )?;
        page.single(
            "config_last_reload_successful_timestamp_seconds",
            "When the configuration last changed.",
            GAUGE,
            read(&self.last_change),
        )?;
        page.single(
            "config_hash",
            "A hash of the hosts, paths and Services served.",
            GAUGE,
            routes::hash(snapshot),
        )
    }
}

fn write_losses(page: &mut Exposition) -> io::Result<()> {
    page.by_label(
        "log_lines_dropped_total",
        "Lines that were not written.",
        COUNTER,
        "log",
        logs::dropped_lines(),
    )?;
    page.single(
        "spans_lost_total",
        "Spans that the collector did not take.",
        COUNTER,
        traces::lost_spans() as f64,
    )
}
