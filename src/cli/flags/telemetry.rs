//! The flags of `tidegate run` that shape its metrics.

use clap::Args;

use super::values::Switch;
use crate::telemetry::{Options, REQUEST_METRICS};

const PREFIXES: [&str; 2] = ["tidegate", "nginx_ingress_controller"];
const MAX_BUCKETS: usize = 100;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Metrics")]
pub struct TelemetryFlags {
    /// With false, /metrics has only the process's own metrics and the count of publications
    #[arg(long, env = "TIDEGATE_ENABLE_METRICS", switch = true)]
    enable_metrics: bool,

    /// What metric names start with; nginx_ingress_controller keeps ingress-nginx's dashboards and alerts working
    #[arg(long, env = "TIDEGATE_METRICS_PREFIX", value_name = "PREFIX", default_value = PREFIXES[0])]
    #[arg(value_parser = parse_prefix)]
    metrics_prefix: String,

    /// With lean, requests are counted for each Ingress and not for each host and path, and the histograms are those that
    /// the dashboard and the alerts read
    #[arg(long, env = "TIDEGATE_METRICS_DETAIL", value_name = "DETAIL", default_value = "full", value_parser = ["full", "lean"])]
    metrics_detail: String,

    /// Labels request metrics with the Ingress's host, and leaves out requests that match no Ingress's host
    #[arg(long, env = "TIDEGATE_METRICS_PER_HOST", switch = true)]
    metrics_per_host: bool,

    /// Only warns, since it would let clients create series
    #[arg(long, env = "TIDEGATE_METRICS_PER_UNDEFINED_HOST", switch = false)]
    metrics_per_undefined_host: bool,

    /// Labels request metrics with 2xx, 3xx and so on, in place of the status
    #[arg(long, env = "TIDEGATE_REPORT_STATUS_CLASSES", switch = false)]
    report_status_classes: bool,

    /// Buckets of the four duration histograms, in seconds; with --metrics-detail=lean the default is 0.01,0.05,0.25,1,5,10
    #[arg(long, env = "TIDEGATE_TIME_BUCKETS", value_name = "BOUNDS", value_delimiter = ',', value_parser = parse_bound)]
    #[arg(default_value = "0.005,0.01,0.025,0.05,0.1,0.25,0.5,1,2.5,5,10")]
    #[arg(default_value_if("metrics_detail", "lean", "0.01,0.05,0.25,1,5,10"))]
    time_buckets: Vec<f64>,

    /// Buckets of request_size and response_size, in bytes
    #[arg(long, env = "TIDEGATE_LENGTH_BUCKETS", value_name = "BOUNDS", value_delimiter = ',', value_parser = parse_bound)]
    #[arg(default_value = "10,20,30,40,50,60,70,80,90,100")]
    length_buckets: Vec<f64>,

    /// Buckets of bytes_sent, in bytes
    #[arg(long, env = "TIDEGATE_SIZE_BUCKETS", value_name = "BOUNDS", value_delimiter = ',', value_parser = parse_bound)]
    #[arg(default_value = "10,100,1000,10000,100000,1000000,10000000")]
    size_buckets: Vec<f64>,

    /// Request metrics to leave out, with or without their prefix
    #[arg(
        long,
        env = "TIDEGATE_EXCLUDE_SOCKET_METRICS",
        value_name = "NAMES",
        value_delimiter = ','
    )]
    exclude_socket_metrics: Vec<String>,
}

impl TelemetryFlags {
    pub fn options(&self, controller_class: &str) -> Result<Options, String> {
        let mut warnings = Vec::new();
        if self.metrics_per_undefined_host {
            warnings.push("--metrics-per-undefined-host has no effect: it would let clients create series".into());
        }
        let names = self
            .exclude_socket_metrics
            .iter()
            .map(|name| name.trim())
            .filter(|name| !name.is_empty());
        let excluded: Vec<String> = names.map(|name| without_prefix(name).into()).collect();
        for name in excluded.iter().filter(|name| !REQUEST_METRICS.contains(&name.as_str())) {
            warnings.push(format!(
                "--exclude-socket-metrics: {name:?} is none of {}",
                REQUEST_METRICS.join(", ")
            ));
        }
        Ok(Options {
            metrics: self.enable_metrics,
            prefix: self.metrics_prefix.clone(),
            controller_class: controller_class.into(),
            pod_name: std::env::var("POD_NAME").unwrap_or_default(),
            pod_namespace: std::env::var("POD_NAMESPACE").unwrap_or_default(),
            per_host: self.metrics_per_host,
            is_lean: self.metrics_detail == "lean",
            status_classes: self.report_status_classes,
            time_buckets: buckets("--time-buckets", &self.time_buckets)?,
            length_buckets: buckets("--length-buckets", &self.length_buckets)?,
            size_buckets: buckets("--size-buckets", &self.size_buckets)?,
            excluded,
            warnings,
        })
    }
}

fn parse_prefix(text: &str) -> Result<String, String> {
    let prefix = text.strip_suffix('_').unwrap_or(text);
    if PREFIXES.contains(&prefix) {
        Ok(prefix.into())
    } else {
        Err(format!("write {}", PREFIXES.join(" or ")))
    }
}

fn without_prefix(name: &str) -> &str {
    PREFIXES
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix)?.strip_prefix('_'))
        .unwrap_or(name)
}

fn parse_bound(text: &str) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|bound: &f64| bound.is_finite())
        .ok_or_else(|| "write a finite number".into())
}

fn buckets(flag: &str, bounds: &[f64]) -> Result<Vec<f64>, String> {
    if bounds.len() > MAX_BUCKETS {
        return Err(format!(
            "{flag} has {} bounds, and the limit is {MAX_BUCKETS}",
            bounds.len()
        ));
    }
    match bounds.windows(2).find(|pair| pair[0] >= pair[1]) {
        Some(pair) => Err(format!("{flag} must rise, but {} follows {}", pair[1], pair[0])),
        None => Ok(bounds.into()),
    }
}
