//! The series of each route. They are kept under the route's labels, so they outlive a recompile, and are shown for
//! as long as the snapshot has a route with those labels.

use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use prometheus::proto::MetricType::{COUNTER, HISTOGRAM};
use prometheus::proto::{LabelPair, Metric};

use super::exposition::{Exposition, labels, sample};
use super::series::{HistogramLayout, REQUEST_METRICS, Series, layouts, method_label};
use crate::engine::exchange::Exchange;
use crate::model::hosts::host::Host;
use crate::model::hosts::table::{CATCH_ALL, HostTable};
use crate::model::route::Origin;
use crate::model::snapshot::Snapshot;
use crate::telemetry::Options;

/// Workers beyond this many share shards, which bounds the memory of a route.
const MAX_SHARDS: usize = 16;
const ROUTE_LABELS: [&str; 5] = ["host", "namespace", "ingress", "service", "path"];

/// The values of [`ROUTE_LABELS`].
type Name<T> = [T; 5];

pub struct Routes {
    enabled: bool,
    per_host: bool,
    status_classes: bool,
    counts_requests: bool,
    layouts: Vec<HistogramLayout>,
    shards: usize,
    /// A worker comes here only for the first request after a route was compiled.
    by_name: Mutex<HashMap<Name<String>, Arc<RouteSeries>>>,
}

struct RouteSeries {
    name: Name<String>,
    shards: Box<[Shard]>,
}

/// One worker's series. Only a scrape competes for the lock, and holds it for one small copy.
#[derive(Default)]
#[repr(align(64))]
struct Shard(Mutex<Vec<Series>>);

impl Routes {
    pub fn new(options: &Options) -> Self {
        Self {
            enabled: options.metrics,
            per_host: options.per_host,
            status_classes: options.status_classes,
            counts_requests: !options.excluded.iter().any(|name| name == REQUEST_METRICS[0]),
            layouts: layouts(options),
            shards: std::thread::available_parallelism()
                .map_or(1, usize::from)
                .min(MAX_SHARDS),
            by_name: Mutex::default(),
        }
    }

    pub fn record(&self, worker: usize, exchange: &Exchange, now: Instant) {
        let (host, origin) = (&*exchange.host, exchange.origin.as_deref());
        let matches_nothing = exchange.owner().is_none() && &*host.name == CATCH_ALL;
        if !self.enabled || (self.per_host && matches_nothing) {
            return;
        }
        let attached = origin.and_then(|each| each.metrics.get_or_init(|| self.find(host, origin)));
        match attached {
            // An origin could be shared by hosts.
            Some(route) if route.name[0] == self.host_label(host) => self.count(route, worker, exchange, now),
            _ => self.count(&self.find(host, origin), worker, exchange, now),
        }
    }

    fn count(&self, route: &RouteSeries, worker: usize, exchange: &Exchange, now: Instant) {
        let method = method_label(&exchange.method);
        let status = if self.status_classes {
            exchange.status / 100
        } else {
            exchange.status
        };
        let canary = exchange.canary.as_ref().map(|canary| &canary.key);
        let mut shard = route.shards[worker % self.shards].0.lock();
        let at = match shard.iter().position(|series| series.is_for(method, status, canary)) {
            Some(at) => at,
            None => {
                shard.reserve_exact(1);
                shard.push(Series::new(method, status, canary, &self.layouts));
                shard.len() - 1
            }
        };
        shard[at].record(exchange, now, &self.layouts);
    }

    fn host_label<'a>(&self, host: &'a Host) -> &'a str {
        if self.per_host { &host.name } else { "" }
    }

    fn find(&self, host: &Host, origin: Option<&Origin>) -> Arc<RouteSeries> {
        let name = name_of(self.host_label(host), origin).map(String::from);
        let make = |name: &Name<String>| {
            Arc::new(RouteSeries {
                name: name.clone(),
                shards: (0..self.shards).map(|_| Shard::default()).collect(),
            })
        };
        self.by_name.lock().entry(name).or_insert_with_key(make).clone()
    }

    /// Frees the series of routes and canaries that are gone, and returns the routes that are left.
    fn live(&self, snapshot: &Snapshot) -> Vec<Arc<RouteSeries>> {
        let names: HashSet<_> = origins(snapshot)
            .map(|(host, origin)| name_of(self.host_label(host), origin))
            .collect();
        let all: Vec<_> = self.by_name.lock().values().cloned().collect();
        let (live, gone): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|route| names.contains(&route.name.each_ref().map(String::as_str)));
        for route in gone {
            let mut by_name = self.by_name.lock();
            // A holder besides the map and this loop is a route of another snapshot, which may be a newer one.
            if Arc::strong_count(&route) == 2 {
                by_name.remove(&route.name);
            }
        }
        let has_backend = |series: &Series| {
            series
                .canary
                .as_ref()
                .is_none_or(|key| snapshot.backends.get(key).is_some())
        };
        for shard in live.iter().flat_map(|route| &route.shards) {
            shard.0.lock().retain(has_backend);
        }
        live
    }

    pub fn sweep(&self, snapshot: &Snapshot) {
        self.live(snapshot);
    }

    pub fn write(&self, snapshot: &Snapshot, page: &mut Exposition) -> io::Result<()> {
        let mut live = self.live(snapshot);
        live.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let totals: Vec<_> = live.iter().map(|route| (&route.name, route.totals())).collect();
        let all = || {
            totals
                .iter()
                .flat_map(|(name, totals)| totals.iter().map(move |series| (*name, series)))
        };
        if self.counts_requests {
            let counts = all().map(|(name, series)| sample(self.labels(name, series), series.requests as f64));
            page.family(
                REQUEST_METRICS[0],
                "Requests that were answered or abandoned.",
                COUNTER,
                counts,
            )?;
        }
        let retried = all().filter(|(_, series)| series.retries > 0);
        let retries = retried.map(|(name, series)| sample(self.labels(name, series), series.retries as f64));
        page.family(
            "upstream_retries_total",
            "Tries after a request's first.",
            COUNTER,
            retries,
        )?;
        for layout in &self.layouts {
            let histograms = all().filter_map(|(name, series)| {
                let histogram = series.histogram(layout)?;
                let mut metric = Metric::from_label(self.labels(name, series));
                metric.set_histogram(histogram);
                Some(metric)
            });
            page.family(layout.name, layout.help, HISTOGRAM, histograms)?;
        }
        Ok(())
    }

    fn labels(&self, name: &Name<String>, series: &Series) -> Vec<LabelPair> {
        let status = format!("{}{}", series.status, if self.status_classes { "xx" } else { "" });
        let canary = series
            .canary
            .as_ref()
            .map(|key| key.upstream_name())
            .unwrap_or_default();
        let of_route = ROUTE_LABELS
            .into_iter()
            .zip(name.iter().map(String::as_str))
            .skip(usize::from(!self.per_host));
        labels(of_route.chain([("method", series.method), ("status", &status), ("canary", &canary)]))
    }
}

impl RouteSeries {
    fn totals(&self) -> Vec<Series> {
        let mut totals: Vec<Series> = Vec::new();
        for series in self.shards.iter().flat_map(|shard| shard.0.lock().clone()) {
            match totals
                .iter_mut()
                .find(|total| total.is_for(series.method, series.status, series.canary.as_ref()))
            {
                Some(total) => total.add(&series),
                None => totals.push(series),
            }
        }
        totals
    }
}

fn name_of<'a>(host: &'a str, origin: Option<&'a Origin>) -> Name<&'a str> {
    origin.map_or([host, "", "", "", ""], |each| {
        [host, each.namespace(), each.name(), &each.service, &each.path]
    })
}

/// Each host comes once without an origin, for the requests that it answers before choosing a route.
fn origins(snapshot: &Snapshot) -> impl Iterator<Item = (&Host, Option<&Origin>)> {
    let hosts = snapshot.host_tables().flat_map(HostTable::all).map(Arc::as_ref);
    hosts.flat_map(|host| {
        let routes = host
            .router
            .locations()
            .map(|location| &location.route)
            .chain([&host.base]);
        routes
            .map(|route| route.origin.as_deref())
            .chain([None])
            .map(move |origin| (host, origin))
    })
}

/// The same on every replica of one version, and small enough for a float to hold exactly.
pub fn hash(snapshot: &Snapshot) -> f64 {
    let hashes = origins(snapshot).map(|(host, origin)| FixedState::default().hash_one(name_of(&host.name, origin)));
    (hashes.fold(0, u64::wrapping_add) >> 16) as f64
}
