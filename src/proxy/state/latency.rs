//! How quickly each endpoint has answered this worker of late, for `load-balance: ewma`.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;

/// ingress-nginx's `DECAY_TIME`, in seconds.
const DECAY: f64 = 10.0;
const MAX_ENDPOINTS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(16_383);
/// A refused connection is quick, and must not look good for it.
pub const FAILURE_PENALTY: Duration = Duration::from_secs(1);

/// Each endpoint's average in seconds, and when that was noted.
pub struct Latencies(RefCell<LruCache<SocketAddr, (f64, Instant)>>);

impl Default for Latencies {
    fn default() -> Self {
        Self(RefCell::new(LruCache::sparse(MAX_ENDPOINTS)))
    }
}

fn weight(noted: Instant) -> f64 {
    (-noted.elapsed().as_secs_f64() / DECAY).exp()
}

impl Latencies {
    /// Records how long an answer took. A slower one counts at once, and is forgotten gradually.
    pub fn note(&self, endpoint: SocketAddr, took: Duration) {
        let (mut all, took) = (self.0.borrow_mut(), took.as_secs_f64());
        let average = all.get(&endpoint).map_or(took, |(before, noted)| {
            before * weight(*noted) + took * (1.0 - weight(*noted))
        });
        all.put(endpoint, (average.max(took), Instant::now()));
    }

    /// Draws two endpoints, and returns the quicker of those that were not tried.
    pub fn quicker_of_two(&self, endpoints: &[SocketAddr], tried: &[SocketAddr]) -> Option<SocketAddr> {
        let first = fastrand::usize(..endpoints.len().max(1));
        let second = first + 1 + fastrand::usize(..endpoints.len().saturating_sub(1).max(1));
        let all = self.0.borrow();
        let score = |endpoint: &SocketAddr| {
            all.peek(endpoint)
                .map_or(0.0, |(average, noted)| average * weight(*noted))
        };
        let two = [first, second]
            .into_iter()
            .filter_map(|index| endpoints.get(index.checked_rem(endpoints.len())?));
        two.filter(|endpoint| !tried.contains(endpoint))
            .min_by(|a, b| score(a).total_cmp(&score(b)))
            .copied()
    }
}
