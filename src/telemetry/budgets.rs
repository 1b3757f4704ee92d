//! The metrics and log lines of the replica's budgets.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use prometheus::{IntCounterVec, PullingGauge, register_int_counter_vec};

use crate::base::budget::Budget;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Resource {
    Memory,
    Disk,
    Connections,
}

/// What is done to a holder that is over its share.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Remedy {
    Streamed,
    Uncompressed,
    Refused,
    BrokenOff,
    ClosedIdle,
}

static OVER_SHARE: LazyLock<prometheus::Result<IntCounterVec>> = LazyLock::new(|| {
    register_int_counter_vec!(
        "over_share_total",
        "What was done to those that were over their share of a budget.",
        &["budget", "action"]
    )
});

static SHED: AtomicU64 = AtomicU64::new(0);

/// How many requests and transfers have been refused or broken off for lack of room.
pub fn shed() -> u64 {
    SHED.load(Relaxed)
}

/// Makes a budget's size and use part of every scrape.
pub fn export(resource: Resource, budget: &Arc<Budget>) -> prometheus::Result<()> {
    // An alert sees a counter rise only if it was there before.
    for remedy in [Remedy::Refused, Remedy::BrokenOff] {
        if let Ok(counter) = &*OVER_SHARE {
            counter.with_label_values::<&str>(&[resource.into(), remedy.into()]);
        }
    }
    let (name, unit, what) = match resource {
        Resource::Memory => ("memory", "bytes", "memory"),
        Resource::Disk => ("spill", "bytes", "spill disk"),
        Resource::Connections => ("connection", "descriptors", "descriptors"),
    };
    let gauge = |name: String, help: String, read: fn(&Budget) -> u64| {
        let budget = budget.clone();
        let gauge = PullingGauge::new(name, help, Box::new(move || read(&budget) as f64))?;
        prometheus::register(Box::new(gauge))
    };
    gauge(
        format!("{name}_budget_{unit}"),
        format!("The {what} that traffic may hold."),
        Budget::limit,
    )?;
    gauge(
        format!("{name}_budget_used_{unit}"),
        format!("The {what} that traffic holds."),
        Budget::used,
    )
}

pub fn count(resource: Resource, remedy: Remedy) {
    if matches!(remedy, Remedy::Refused | Remedy::BrokenOff) {
        SHED.fetch_add(1, Relaxed);
    }
    if let Ok(counter) = &*OVER_SHARE {
        counter
            .with_label_values::<&str>(&[resource.into(), remedy.into()])
            .inc();
    }
}

pub fn report(resource: Resource, remedy: Remedy, holder: &dyn Display) {
    count(resource, remedy);
    let budget: &str = resource.into();
    // Each has its own line of code, and with that its own limit on repeats.
    match remedy {
        Remedy::Streamed => tracing::warn!(%holder, budget, "over its share; a body is streamed and not buffered"),
        Remedy::Uncompressed => tracing::warn!(%holder, budget, "over its share; a response is not compressed"),
        Remedy::Refused => tracing::warn!(%holder, budget, "over its share; a request is refused"),
        Remedy::BrokenOff => tracing::warn!(%holder, budget, "over its share; a transfer is broken off"),
        Remedy::ClosedIdle => tracing::warn!(%holder, budget, "over its share; an idle connection is closed"),
    }
}
