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

use super::caps::{Cap, FOLDED, short};
use super::exposition::{Exposition, labels, sample};
use super::route_series::{Counter, IngressSeries, Name, RouteSeries};
use super::series::{HistogramLayout, Labels, REQUEST_METRICS, Series, Status, layouts, method_label};
use crate::base::budget::Registry;
use crate::base::key::Key;
use crate::engine::exchange::Exchange;
use crate::model::hosts::fences::Fences;
use crate::model::hosts::host::Host;
use crate::model::hosts::table::CATCH_ALL;
use crate::model::route::Origin;
use crate::model::snapshot::Snapshot;
use crate::telemetry::Options;

/// Workers beyond this many share shards, which bounds the memory of a route.
const MAX_SHARDS: usize = 16;
const ROUTE_LABELS: [&str; 5] = ["host", "namespace", "ingress", "service", "path"];

/// The most series: in all, of one Ingress, and of all the requests that no Ingress answers, such as each host's 404s.
const MAX_SERIES: u64 = 160_000;
const MAX_SERIES_PER_INGRESS: u64 = 2_000;
const MAX_SERIES_WITHOUT_INGRESS: u64 = 30_000;
/// The most copies that workers have of busy series. Without a copy, a worker only shares a lock with the others.
const MAX_COPIES: u64 = 16_000;
const MAX_COPIES_PER_INGRESS: u64 = 1_000;

/// The requests of one route so far.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Traffic {
    pub requests: u64,
    /// Those with a status of 500 or more.
    pub errors: u64,
}

/// How the flags have the traffic counted.
#[derive(Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Counting {
    #[default]
    PerHost,
    /// The hosts of an Ingress share the count of a path.
    AcrossHosts,
    /// All its hosts and paths share one count.
    PerIngress,
    Off,
}

impl Counting {
    /// What is equal for the routes that share a count.
    pub fn counter_of<'a>(self, host: &'a Host, origin: &'a Origin) -> Name<&'a str> {
        self.narrow(name_of(&host.name, Some(origin)))
    }

    fn narrow(self, [host, namespace, ingress, service, path]: Name<&str>) -> Name<&str> {
        match self {
            Self::PerHost | Self::Off => [host, namespace, ingress, service, path],
            Self::AcrossHosts => ["", namespace, ingress, service, path],
            Self::PerIngress => ["", namespace, ingress, "", ""],
        }
    }
}

pub struct Routes {
    enabled: bool,
    per_host: bool,
    is_lean: bool,
    status_classes: bool,
    counts_requests: bool,
    layouts: Vec<HistogramLayout>,
    shards: usize,
    /// A worker comes here only for the first request after a route was compiled.
    by_name: Mutex<HashMap<Name<String>, Arc<RouteSeries>>>,
    /// By namespace and name.
    ingresses: Registry<[String; 2], IngressSeries>,
    pub(super) cap: Arc<Cap>,
    copies: Arc<Cap>,
}

impl Routes {
    pub fn new(options: &Options) -> Self {
        Self {
            enabled: options.metrics,
            per_host: options.per_host,
            is_lean: options.is_lean,
            status_classes: options.status_classes,
            counts_requests: !options.excluded.iter().any(|name| name == REQUEST_METRICS[0]),
            layouts: layouts(options),
            shards: std::thread::available_parallelism()
                .map_or(1, usize::from)
                .min(MAX_SHARDS),
            by_name: Mutex::default(),
            ingresses: Registry::default(),
            cap: Cap::new("requests", MAX_SERIES),
            copies: Cap::new("copies", MAX_COPIES),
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
        let canary = exchange.canary.as_ref().map(|canary| &canary.key);
        let labels = Labels {
            status: if self.status_classes {
                Status::Class(exchange.status / 100)
            } else {
                Status::Exact(exchange.status)
            },
            method: method_label(&exchange.method),
            is_canary: canary.is_some(),
            canary,
        };
        let counter = Counter {
            shard: worker % self.shards,
            shards: self.shards,
        };
        route.count(counter, labels, &self.layouts, |series| {
            series.record(exchange, now, &self.layouts)
        });
    }

    fn host_label<'a>(&self, host: &'a Host) -> &'a str {
        if self.per_host && !self.is_lean { &host.name } else { "" }
    }

    /// The values of a route's [`ROUTE_LABELS`].
    fn name<'a>(&self, host: &'a Host, origin: Option<&'a Origin>) -> Name<&'a str> {
        self.counting().narrow(name_of(&host.name, origin)).map(short)
    }

    fn find(&self, host: &Host, origin: Option<&Origin>) -> Arc<RouteSeries> {
        let name = self.name(host, origin).map(String::from);
        let make = |name: &Name<String>| Arc::new(RouteSeries::new(name.clone(), self.ingress(&name[1], &name[2])));
        self.by_name.lock().entry(name).or_insert_with_key(make).clone()
    }

    fn ingress(&self, namespace: &str, name: &str) -> Arc<IngressSeries> {
        let limit = if name.is_empty() {
            MAX_SERIES_WITHOUT_INGRESS
        } else {
            MAX_SERIES_PER_INGRESS
        };
        self.ingresses.get(&[namespace.into(), name.into()], || IngressSeries {
            name: [FOLDED, namespace, name, FOLDED, FOLDED].map(String::from),
            series: self.cap.share(namespace, limit),
            copies: self.copies.share(namespace, MAX_COPIES_PER_INGRESS),
            folded: Mutex::default(),
        })
    }

    /// Frees the series of routes and canaries that are gone, and returns the routes that are left.
    fn live(&self, snapshot: &Snapshot) -> Vec<Arc<RouteSeries>> {
        let names: HashSet<_> = origins(snapshot)
            .map(|(host, origin)| self.name(host, origin))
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
                .labels()
                .canary
                .is_none_or(|key| snapshot.backends.get(key).is_some())
        };
        for route in &live {
            route.retain(has_backend);
        }
        live
    }

    pub fn counting(&self) -> Counting {
        match (self.enabled, self.per_host) {
            (false, _) => Counting::Off,
            (true, _) if self.is_lean => Counting::PerIngress,
            (true, false) => Counting::AcrossHosts,
            (true, true) => Counting::PerHost,
        }
    }

    pub fn traffic(&self, host: &Host, origin: &Origin) -> Traffic {
        let name = self.name(host, Some(origin)).map(String::from);
        let route = self.by_name.lock().get(&name).cloned();
        let mut traffic = Traffic::default();
        for series in route.iter().flat_map(|route| route.totals()) {
            traffic.requests += series.requests;
            if matches!(series.labels().status, Status::Exact(500..) | Status::Class(5..)) {
                traffic.errors += series.requests;
            }
        }
        traffic
    }

    pub fn sweep(&self, snapshot: &Snapshot) {
        self.live(snapshot);
    }

    pub fn write(&self, snapshot: &Snapshot, page: &mut Exposition) -> io::Result<()> {
        let mut live = self.live(snapshot);
        live.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let mut ingresses: Vec<_> = live.iter().map(|route| &route.ingress).collect();
        ingresses.sort_unstable_by_key(|ingress| &ingress.name);
        ingresses.dedup_by(|a, b| Arc::ptr_eq(a, b));
        // Each family reads the series anew, so that a scrape holds a copy of only one route's at a time.
        let all = || {
            let exact = live.iter().map(|route| (&route.name, route.totals()));
            let folded = ingresses.iter().map(|each| (&each.name, each.folded.lock().clone()));
            exact
                .chain(folded)
                .flat_map(|(name, totals)| totals.into_iter().map(move |series| (name, series)))
        };
        if self.counts_requests {
            let counts = all().map(|(name, series)| sample(self.labels(name, &series), series.requests as f64));
            page.family(
                REQUEST_METRICS[0],
                "Requests that were answered or abandoned.",
                COUNTER,
                counts,
            )?;
        }
        let retried = all().filter(|(_, series)| series.retries > 0);
        let retries = retried.map(|(name, series)| sample(self.labels(name, &series), series.retries as f64));
        page.family(
            "upstream_retries_total",
            "Tries after a request's first.",
            COUNTER,
            retries,
        )?;
        for layout in &self.layouts {
            let metric = |labels, series: &Series| {
                let mut metric = Metric::from_label(labels);
                metric.set_histogram(series.histogram(layout)?);
                Some(metric)
            };
            if self.is_lean {
                let histograms = live
                    .iter()
                    .filter_map(|route| metric(labels(self.route_pairs(&route.name)), &route.sum()?));
                page.family(layout.name, layout.help, HISTOGRAM, histograms)?;
            } else {
                let histograms = all().filter_map(|(name, series)| metric(self.labels(name, &series), &series));
                page.family(layout.name, layout.help, HISTOGRAM, histograms)?;
            }
        }
        Ok(())
    }

    fn route_pairs(&self, name: &Name<String>) -> impl Iterator<Item = (&'static str, String)> {
        let is_shown = |(label, _): &(&str, _)| match *label {
            "namespace" | "ingress" => true,
            "host" => self.per_host && !self.is_lean,
            _ => !self.is_lean,
        };
        ROUTE_LABELS.into_iter().zip(name.iter().cloned()).filter(is_shown)
    }

    fn labels(&self, name: &Name<String>, series: &Series) -> Vec<LabelPair> {
        labels(self.route_pairs(name).chain(series.labels().pairs()))
    }
}

fn name_of<'a>(host: &'a str, origin: Option<&'a Origin>) -> Name<&'a str> {
    origin.map_or([host, "", "", "", ""], |each| {
        [host, each.namespace(), each.name(), each.service(), &each.path]
    })
}

/// Each host comes once without an origin, for the requests that it answers before choosing a route.
fn origins(snapshot: &Snapshot) -> impl Iterator<Item = (&Host, Option<&Origin>)> {
    snapshot.all_hosts().map(Arc::as_ref).flat_map(|host| {
        let routes = host.routes().chain([&host.base]);
        routes
            .map(|route| route.origin.as_deref())
            .chain([None])
            .map(move |origin| (host, origin))
    })
}

/// The objects that have a route or a fence, as labels name them.
pub fn owners(snapshot: &Snapshot) -> HashSet<&Key> {
    let owners = origins(snapshot).filter_map(|(_, origin)| origin?.labelled());
    let fences = snapshot.host_tables().flat_map(|table| {
        // The locations of a host have leading parts of one list.
        let longest = table.all().filter_map(|host| {
            host.router
                .locations()
                .map(|location| &location.fences)
                .max_by_key(|fences| fences.len())
        });
        longest.chain(table.fences.iter().map(|(_, fences)| fences))
    });
    let fenced = fences.flat_map(Fences::iter).map(|fence| &fence.owner.key);
    owners.chain(fenced).collect()
}

/// The same on every replica of one version, and small enough for a float to hold exactly.
pub fn hash(snapshot: &Snapshot) -> f64 {
    let hashes = origins(snapshot).map(|(host, origin)| FixedState::default().hash_one(name_of(&host.name, origin)));
    (hashes.fold(0, u64::wrapping_add) >> 16) as f64
}
