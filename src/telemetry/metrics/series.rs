//! The counts of one route, method, status and canary.

use std::time::{Duration, Instant};

use http::Method;
use prometheus::proto::{Bucket, Histogram};

use super::caps::FOLDED;
use crate::engine::exchange::Exchange;
use crate::model::backend::BackendKey;
use crate::telemetry::Options;

/// What `--exclude-socket-metrics` may name: the counter, then the histograms in the order of [`measure`].
pub const REQUEST_METRICS: [&str; 1 + HISTOGRAMS] = [
    "requests",
    "request_duration_seconds",
    "connect_duration_seconds",
    "header_duration_seconds",
    "response_duration_seconds",
    "request_size",
    "response_size",
    "bytes_sent",
];
const HISTOGRAMS: usize = 7;

/// As in ingress-nginx, a request with several tries has no upstream times.
fn measure(exchange: &Exchange, now: Instant) -> [Option<f64>; HISTOGRAMS] {
    let seconds = |time: Option<Duration>| time.map(|time| time.as_secs_f64());
    let only_try = match exchange.tries.as_slice() {
        [only] => Some(only),
        _ => None,
    };
    let sent = (exchange.head_bytes_sent + exchange.body_bytes_sent) as f64;
    [
        seconds(Some(now - exchange.started)),
        seconds(only_try.and_then(|attempt| attempt.connected)),
        seconds(only_try.and_then(|attempt| attempt.head_received)),
        seconds(only_try.and_then(|attempt| attempt.finished)),
        Some(exchange.request_bytes as f64),
        Some(sent),
        Some(sent),
    ]
}

/// Where one histogram lies in a series.
pub struct HistogramLayout {
    pub name: &'static str,
    pub help: &'static str,
    measurement: usize,
    bounds: Vec<f64>,
    /// Of its first bucket. One more than its bounds follow, for what exceeds them all.
    offset: usize,
}

pub fn layouts(options: &Options) -> Vec<HistogramLayout> {
    let all: [_; HISTOGRAMS] = [
        (
            "From a request's head to the end of its response.",
            &options.time_buckets,
        ),
        ("Until upstream was connected.", &options.time_buckets),
        ("Until upstream's response head.", &options.time_buckets),
        ("Until upstream's last byte.", &options.time_buckets),
        ("Bytes of a request, with its head.", &options.length_buckets),
        ("Bytes of a response, with its head.", &options.length_buckets),
        ("The same as response_size, in wider buckets.", &options.size_buckets),
    ];
    let mut layouts = Vec::new();
    let mut offset = 0;
    for (measurement, (help, bounds)) in all.into_iter().enumerate() {
        let name = REQUEST_METRICS[1 + measurement];
        // The dashboard reads only the sums of the sizes.
        let bounds = if options.is_lean && name.ends_with("_size") {
            &Vec::new()
        } else {
            bounds
        };
        let is_excluded =
            options.excluded.iter().any(|excluded| excluded == name) || (options.is_lean && name == "bytes_sent");
        if !is_excluded {
            layouts.push(HistogramLayout {
                name,
                help,
                measurement,
                bounds: bounds.clone(),
                offset,
            });
            offset += bounds.len() + 1;
        }
    }
    layouts
}

/// Any other method would let a client make up series.
pub fn method_label(method: &Method) -> &'static str {
    match *method {
        Method::GET => "GET",
        Method::POST => "POST",
        Method::HEAD => "HEAD",
        Method::PUT => "PUT",
        Method::PATCH => "PATCH",
        Method::DELETE => "DELETE",
        Method::OPTIONS => "OPTIONS",
        _ => "OTHER",
    }
}

/// What tells the series of one route apart.
#[derive(Clone, Copy, PartialEq)]
pub struct Labels<'a> {
    pub status: Status,
    pub method: &'static str,
    pub is_canary: bool,
    /// The canary's backend, which a folded series leaves out.
    pub canary: Option<&'a BackendKey>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Exact(u16),
    /// Its first digit.
    Class(u16),
}

impl Labels<'_> {
    /// Keeps only what error rates need: the class of the status, and whether a canary answered.
    pub fn folded(self) -> Labels<'static> {
        Labels {
            status: match self.status {
                Status::Exact(status) => Status::Class(status / 100),
                class => class,
            },
            method: FOLDED,
            is_canary: self.is_canary,
            canary: None,
        }
    }

    /// The names and values of the labels.
    pub fn pairs(self) -> [(&'static str, String); 3] {
        let status = match self.status {
            Status::Exact(status) => status.to_string(),
            Status::Class(class) => format!("{class}xx"),
        };
        let canary = match self.canary {
            Some(key) => key.upstream_name(),
            None if self.is_canary => FOLDED.into(),
            None => String::new(),
        };
        [("method", self.method.into()), ("status", status), ("canary", canary)]
    }
}

#[derive(Clone)]
pub struct Series {
    status: Status,
    method: &'static str,
    is_canary: bool,
    canary: Option<Box<BackendKey>>,
    pub requests: u64,
    pub retries: u64,
    sums: [f64; HISTOGRAMS],
    buckets: Box<[u64]>,
}

impl Series {
    pub fn new(labels: Labels, layouts: &[HistogramLayout]) -> Self {
        let buckets = vec![0; layouts.iter().map(|layout| layout.bounds.len() + 1).sum()].into();
        Self {
            status: labels.status,
            method: labels.method,
            is_canary: labels.is_canary,
            canary: labels.canary.cloned().map(Box::new),
            requests: 0,
            retries: 0,
            sums: [0.0; HISTOGRAMS],
            buckets,
        }
    }

    pub fn labels(&self) -> Labels<'_> {
        Labels {
            status: self.status,
            method: self.method,
            is_canary: self.is_canary,
            canary: self.canary.as_deref(),
        }
    }

    pub fn record(&mut self, exchange: &Exchange, now: Instant, layouts: &[HistogramLayout]) {
        self.requests += 1;
        // The try at an error page is no retry.
        self.retries += exchange
            .tries
            .len()
            .saturating_sub(1 + usize::from(exchange.error_status.is_some())) as u64;
        let measured = measure(exchange, now);
        for layout in layouts {
            if let Some(value) = measured[layout.measurement] {
                self.sums[layout.measurement] += value;
                self.buckets[layout.offset + layout.bounds.iter().take_while(|bound| value > **bound).count()] += 1;
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.retries += other.retries;
        for (sum, more) in self.sums.iter_mut().zip(other.sums) {
            *sum += more;
        }
        for (count, more) in self.buckets.iter_mut().zip(&other.buckets) {
            *count += more;
        }
    }

    /// `None` when nothing was measured.
    pub fn histogram(&self, layout: &HistogramLayout) -> Option<Histogram> {
        let counts = &self.buckets[layout.offset..=layout.offset + layout.bounds.len()];
        let total: u64 = counts.iter().sum();
        if total == 0 {
            return None;
        }
        let mut below = 0;
        let buckets = layout.bounds.iter().zip(counts).map(|(bound, count)| {
            below += count;
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(*bound);
            bucket.set_cumulative_count(below);
            bucket
        });
        let mut histogram = Histogram::default();
        histogram.set_sample_count(total);
        histogram.set_sample_sum(self.sums[layout.measurement]);
        histogram.set_bucket(buckets.collect());
        Some(histogram)
    }
}
