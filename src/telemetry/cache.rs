//! The metrics of the response cache.

use std::sync::LazyLock;

use prometheus::{IntCounter, PullingGauge, register_int_counter_vec};
use strum::VariantArray;

use crate::model::route::caching::CacheStatus;

/// In the order of [`CacheStatus`].
static REQUESTS: LazyLock<prometheus::Result<Vec<IntCounter>>> = LazyLock::new(|| {
    let all = register_int_counter_vec!(
        "cache_requests_total",
        "The requests of routes with a cache, by what it did.",
        &["status"]
    )?;
    Ok(CacheStatus::VARIANTS
        .iter()
        .map(|status| all.with_label_values::<&str>(&[status.into()]))
        .collect())
});

pub fn count(status: CacheStatus) {
    if let Some(counter) = REQUESTS.as_ref().ok().and_then(|all| all.get(status as usize)) {
        counter.inc();
    }
}

/// Makes the cache part of every scrape. `sizes` gives the bytes in memory and on disk.
pub fn export(sizes: impl Fn() -> [u64; 2] + Clone + Send + Sync + 'static) -> prometheus::Result<()> {
    LazyLock::force(&REQUESTS);
    for (index, medium) in ["memory", "disk"].into_iter().enumerate() {
        let sizes = sizes.clone();
        let help = format!("The {medium} that cached responses take.");
        let gauge = PullingGauge::new(
            format!("cache_{medium}_bytes"),
            help,
            Box::new(move || sizes()[index] as f64),
        )?;
        prometheus::register(Box::new(gauge))?;
    }
    Ok(())
}
