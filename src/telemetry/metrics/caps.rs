//! The caps on series: for each Ingress, and in all. What is counted past a cap goes to a folded series.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use prometheus::proto::MetricType::{COUNTER, GAUGE};

use super::exposition::Exposition;
use crate::base::budget::{Account, Budget, Charge};

/// The value of each label that a folded series no longer tells apart.
pub const FOLDED: &str = "(other)";
/// The most bytes of a label whose text a tenant chooses. A histogram repeats it on every line.
const MAX_LABEL_LENGTH: usize = 256;
const PLENTIFUL_EIGHTHS: u64 = 6;

/// The cap on all series of one kind.
pub struct Cap {
    kind: &'static str,
    budget: Arc<Budget>,
    folded: AtomicU64,
}

/// One Ingress's part of a [`Cap`].
pub struct Share {
    cap: Arc<Cap>,
    account: Arc<Account>,
    limit: u64,
    has_warned: AtomicBool,
}

impl Cap {
    pub fn new(kind: &'static str, limit: u64) -> Arc<Self> {
        Arc::new(Self {
            kind,
            budget: Budget::new(limit, PLENTIFUL_EIGHTHS),
            folded: 0.into(),
        })
    }

    /// Opens the share of an Ingress, which may have at most `limit` series.
    pub fn share(self: &Arc<Self>, namespace: &str, limit: u64) -> Share {
        Share {
            cap: self.clone(),
            account: Arc::new(self.budget.account(Some(namespace))),
            limit,
            has_warned: false.into(),
        }
    }
}

impl Share {
    /// A place for one more series, which is given back when it is dropped.
    pub fn place(&self) -> Option<Charge> {
        if self.account.held() >= self.limit {
            return None;
        }
        let mut place = Charge::new(self.account.clone());
        place.try_add(1).then_some(place)
    }

    /// Notes that something found no place. The first time is logged.
    pub fn note_folded(&self, namespace: &str, ingress: &str) {
        self.cap.folded.fetch_add(1, Relaxed);
        if !self.has_warned.swap(true, Relaxed) {
            let (kind, series) = (self.cap.kind, self.account.held());
            tracing::warn!(
                namespace,
                ingress,
                kind,
                series,
                "an Ingress has its share of series, so new ones are folded into {FOLDED}"
            );
        }
    }
}

/// Cuts a label's value to what a series may have.
pub fn short(value: &str) -> &str {
    &value[..value.floor_char_boundary(MAX_LABEL_LENGTH)]
}

pub fn write(caps: [&Cap; 3], page: &mut Exposition) -> io::Result<()> {
    let used = caps.map(|cap| (cap.kind, cap.budget.used()));
    page.by_label("series", "Series that count against a cap.", GAUGE, "kind", used)?;
    page.by_label(
        "series_folded_total",
        "Requests and rule hits that were counted in a folded series.",
        COUNTER,
        "kind",
        caps.map(|cap| (cap.kind, cap.folded.load(Relaxed))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(share: &Share) -> Vec<Charge> {
        std::iter::from_fn(|| share.place()).collect()
    }

    #[test]
    fn a_namespace_of_full_ingresses_leaves_room_for_another() {
        let cap = Cap::new("test", 10_000);
        let full: Vec<_> = (0..1000).map(|_| fill(&cap.share("greedy", 100))).collect();
        assert_eq!((full[0].len(), full[999].len()), (100, 0));
        assert_eq!(fill(&cap.share("other", 100)).len(), 100);
        drop(full);
        assert_eq!(cap.budget.used(), 0);
    }
}
