//! The operator's metrics. The admin server adds the prefix and the replica's labels.

use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;
use prometheus::{
    Gauge, HistogramVec, IntCounterVec, IntGaugeVec, register_gauge, register_histogram_vec, register_int_counter_vec,
    register_int_gauge_vec,
};
use tracing::Instrument;

/// Anyone who reaches the webhook can name new Ingresses, so only the latest keep their series.
const CHECKED_INGRESSES: NonZeroUsize = NonZeroUsize::new(1000).unwrap();
const MAX_NAME_LENGTH: usize = 253;

static METRICS: OnceLock<Metrics> = OnceLock::new();

struct Metrics {
    reconciles: IntCounterVec,
    reconcile_errors: IntCounterVec,
    reconcile_duration: HistogramVec,
    leading: IntGaugeVec,
    lease_renewed: Gauge,
    check_success: IntCounterVec,
    check_errors: IntCounterVec,
    checked: Mutex<LruCache<[String; 2], ()>>,
    tested_ingresses: Gauge,
    tested_duration: Gauge,
    roundtrip_duration: Gauge,
}

pub fn register() -> prometheus::Result<()> {
    let (reconciler, ingress) = (&["reconciler"], &["namespace", "ingress"]);
    let metrics = Metrics {
        reconciles: register_int_counter_vec!("reconciles_total", "Reconciles run.", reconciler)?,
        reconcile_errors: register_int_counter_vec!("reconcile_errors_total", "Reconciles that failed.", reconciler)?,
        reconcile_duration: register_histogram_vec!(
            "reconcile_duration_seconds",
            "How long a reconcile took, with its wait for the rate limit.",
            reconciler
        )?,
        leading: register_int_gauge_vec!(
            "leader_election_status",
            "1 while this replica leads, else 0.",
            &["name"]
        )?,
        lease_renewed: register_gauge!(
            "lease_renewed",
            "1 if the API server took the last renewal of this replica's Lease, else 0."
        )?,
        check_success: register_int_counter_vec!("check_success", "Admissions allowed.", ingress)?,
        check_errors: register_int_counter_vec!("check_errors", "Admissions denied.", ingress)?,
        checked: Mutex::new(LruCache::new(CHECKED_INGRESSES)),
        tested_ingresses: register_gauge!(
            "admission_tested_ingresses",
            "Ingresses that the last admission compiled."
        )?,
        tested_duration: register_gauge!(
            "admission_tested_duration",
            "Seconds that the last admission compiled for."
        )?,
        roundtrip_duration: register_gauge!("admission_roundtrip_duration", "Seconds that the last admission took.")?,
    };
    // Without an election, there is no Lease to fail.
    metrics.lease_renewed.set(1.0);
    METRICS.get_or_init(|| metrics);
    Ok(())
}

/// Counts, times and traces one reconcile.
pub async fn reconcile<T, E>(reconciler: &str, object: &str, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let began = Instant::now();
    let result = work
        .instrument(tracing::info_span!("reconcile", reconciler, object))
        .await;
    if let Some(metrics) = METRICS.get() {
        metrics.reconciles.with_label_values(&[reconciler]).inc();
        metrics
            .reconcile_errors
            .with_label_values(&[reconciler])
            .inc_by(result.is_err().into());
        metrics
            .reconcile_duration
            .with_label_values(&[reconciler])
            .observe(began.elapsed().as_secs_f64());
    }
    result
}

pub fn leading(election: &str, leading: bool) {
    if let Some(metrics) = METRICS.get() {
        metrics.leading.with_label_values(&[election]).set(leading.into());
    }
}

pub fn heartbeat(is_renewed: bool) {
    if let Some(metrics) = METRICS.get() {
        metrics.lease_renewed.set(u8::from(is_renewed).into());
    }
}

pub fn admission(ingress: [&str; 2], allowed: bool, compiling: Duration, roundtrip: Duration) {
    let Some(metrics) = METRICS.get() else { return };
    let labels = ingress.map(|name| name[..name.floor_char_boundary(MAX_NAME_LENGTH)].to_owned());
    let counter = if allowed {
        &metrics.check_success
    } else {
        &metrics.check_errors
    };
    counter.with_label_values(&labels).inc();
    if let Some((evicted, ())) = metrics
        .checked
        .lock()
        .push(labels.clone(), ())
        .filter(|(old, ())| *old != labels)
    {
        // An Ingress is often in only one of the two.
        let _ = metrics.check_success.remove_label_values(&evicted);
        let _ = metrics.check_errors.remove_label_values(&evicted);
    }
    metrics.tested_ingresses.set(1.0);
    metrics.tested_duration.set(compiling.as_secs_f64());
    metrics.roundtrip_duration.set(roundtrip.as_secs_f64());
}
