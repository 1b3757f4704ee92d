//! The counters of nginx's `limit_req` and `limit_conn`. They are kept by zone name, so they outlive snapshots.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use lru::LruCache;
use smallvec::SmallVec;

use crate::base::local::Local;
use crate::base::stripes::{STRIPES, Stripes};

/// About what ingress-nginx's 5 MB zones hold. Each zone has its own room, so one cannot push out another's clients.
pub const MAX_KEYS_PER_ZONE: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();
const MAX_KEYS_PER_STRIPE: NonZeroUsize = NonZeroUsize::new(MAX_KEYS_PER_ZONE.get() / STRIPES).unwrap();
/// nginx counts in thousandths of a request.
const REQUEST: u64 = 1000;

/// One `limit_req` that a request must pass. An empty key is exempt.
pub struct RateCheck<'a> {
    pub zone: &'a Arc<str>,
    pub key: &'a [u8],
    pub rate_per_1000s: u64,
    pub burst: u64,
    /// How many requests of the burst are served at once: `u64::MAX` for `nodelay`.
    pub delay_after: u64,
}

pub struct Limits {
    start: Instant,
    /// Keys are stored as secret hashes, so a long one takes no more room and no client can pose as another.
    hasher: RandomState,
    /// Both are striped by those hashes.
    rates: Stripes<Zones>,
    held: Stripes<HashMap<u64, u64>>,
}

type Zones = HashMap<Arc<str>, LruCache<u64, Bucket>>;

/// One client's leaky bucket. Times are milliseconds since the start.
#[derive(Clone, Copy)]
struct Bucket {
    excess: u64,
    last: u64,
    /// From then on the client is as good as new, and can be forgotten.
    drained: u64,
}

impl Bucket {
    /// The bucket with one more request in it.
    fn charged(before: Option<&Self>, rate: u64, now: u64) -> Self {
        let excess = before.map_or(0, |before| {
            (before.excess + REQUEST).saturating_sub(rate.saturating_mul(now.saturating_sub(before.last)) / 1000)
        });
        // Workers read the clock before they take the lock, so `now` may be a little behind.
        let last = before.map_or(now, |before| before.last.max(now));
        Self {
            excess,
            last,
            drained: last + ((excess + REQUEST) * 1000).div_ceil(rate.max(1)),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            start: Instant::now(),
            hasher: RandomState::new(),
            rates: Stripes::new(Zones::default),
            held: Stripes::new(HashMap::default),
        }
    }
}

impl Limits {
    /// Charges a request to each zone, and returns how long it must wait. `None` refuses it, and charges no zone.
    pub fn admit(&self, now: Instant, checks: &[RateCheck<'_>]) -> Option<Duration> {
        let now = now.duration_since(self.start).as_millis() as u64;
        let checks = checks.iter().filter(|check| !check.key.is_empty());
        let checks: SmallVec<[_; 2]> = checks.map(|check| (check, self.hasher.hash_one(check.key))).collect();
        // In order, so that two requests cannot wait for each other.
        let mut numbers: SmallVec<[_; 2]> = checks.iter().map(|(_, key)| key % STRIPES as u64).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let mut stripes: SmallVec<[_; 2]> = numbers.iter().map(|number| self.rates.of(*number).lock()).collect();
        let place = |key: u64| numbers.partition_point(|number| *number < key % STRIPES as u64);
        for (check, key) in &checks {
            let before = stripes[place(*key)].get_mut(check.zone).and_then(|zone| zone.get(key));
            if Bucket::charged(before, check.rate_per_1000s, now).excess > check.burst.saturating_mul(REQUEST) {
                return None;
            }
        }
        let mut delay = 0;
        for (check, key) in checks {
            let zones = &mut stripes[place(key)];
            let zone = match zones.get_mut(check.zone) {
                Some(zone) => zone,
                None => zones
                    .entry(check.zone.clone())
                    .or_insert_with(|| LruCache::sparse(MAX_KEYS_PER_STRIPE)),
            };
            let bucket = Bucket::charged(zone.peek(&key), check.rate_per_1000s, now);
            zone.put(key, bucket);
            let waiting = bucket.excess.saturating_sub(check.delay_after.saturating_mul(REQUEST));
            delay = delay.max(waiting * 1000 / check.rate_per_1000s.max(1));
        }
        Some(Duration::from_millis(delay))
    }

    /// Takes one of the key's `most` places in the zone, if one is free. An empty key is exempt.
    pub fn hold(self: &Arc<Self>, zone: &Arc<str>, key: &[u8], most: u64) -> Option<ConnectionPermit> {
        if key.is_empty() {
            return Some(ConnectionPermit(None));
        }
        let key = self.hasher.hash_one((zone, key));
        let mut held = self.held.of(key).lock();
        let count = held.get(&key).copied().unwrap_or_default();
        if count >= most {
            return None;
        }
        held.insert(key, count + 1);
        Some(ConnectionPermit(Some((Local::of(self), key))))
    }

    /// Forgets the clients that are as good as new.
    pub fn sweep(&self, now: Instant) {
        let now = now.duration_since(self.start).as_millis() as u64;
        for zones in self.rates.all() {
            zones.lock().retain(|_, zone| {
                while zone.peek_lru().is_some_and(|(_, bucket)| bucket.drained <= now) {
                    zone.pop_lru();
                }
                !zone.is_empty()
            });
        }
    }
}

/// A place under a `limit_conn`, given back on drop.
pub struct ConnectionPermit(Option<(Local<Limits>, u64)>);

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        if let Some((limits, key)) = &self.0
            && let Entry::Occupied(mut count) = limits.held.of(*key).lock().entry(*key)
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<'a>(zone: &'a Arc<str>, key: &'a [u8], per_second: u64, burst: u64) -> RateCheck<'a> {
        RateCheck {
            zone,
            key,
            rate_per_1000s: per_second * 1000,
            burst,
            delay_after: u64::MAX,
        }
    }

    fn admitted(limits: &Limits, milliseconds: u64, checks: &[RateCheck<'_>]) -> usize {
        (0..100)
            .filter_map(|_| limits.admit(limits.start + Duration::from_millis(milliseconds), checks))
            .count()
    }

    #[test]
    fn one_more_than_the_burst_passes_at_once_and_then_the_rate() {
        let (limits, zone) = (Limits::default(), "a".into());
        let counts = [0, 499, 500, 1500, 3_600_000].map(|time| admitted(&limits, time, &[check(&zone, b"k", 2, 10)]));
        assert_eq!(counts, [11, 0, 1, 2, 11]);
        assert_eq!(admitted(&limits, 3_600_000, &[check(&zone, b"other", 2, 10)]), 11);
        assert_eq!(admitted(&limits, 3_600_000, &[check(&zone, b"", 2, 10)]), 100);
    }

    #[test]
    fn a_refusal_charges_no_zone() {
        let (limits, wide, narrow) = (Limits::default(), "wide".into(), "narrow".into());
        assert_eq!(
            admitted(&limits, 0, &[check(&wide, b"k", 1, 9), check(&narrow, b"k", 1, 2)]),
            3
        );
        assert_eq!(admitted(&limits, 0, &[check(&wide, b"k", 1, 9)]), 7);
    }

    #[test]
    fn requests_past_the_undelayed_part_wait_their_turn() {
        let (limits, zone) = (Limits::default(), "a".into());
        let checks = [RateCheck {
            delay_after: 1,
            ..check(&zone, b"k", 10, 3)
        }];
        let delays = [(); 5].map(|()| limits.admit(limits.start, &checks).map(|delay| delay.as_millis()));
        assert_eq!(delays, [Some(0), Some(0), Some(100), Some(200), None]);
    }

    #[test]
    fn a_flood_of_keys_stays_in_its_zone_and_is_forgotten() {
        let (limits, flooded, quiet) = (Limits::default(), "flooded".into(), "quiet".into());
        assert_eq!(admitted(&limits, 0, &[check(&quiet, b"k", 1, 0)]), 1);
        for key in 0..2 * MAX_KEYS_PER_ZONE.get() {
            limits.admit(limits.start, &[check(&flooded, &key.to_be_bytes(), 1, 0)]);
        }
        let remembered = limits.rates.all().map(|zones| zones.lock()[&flooded].len());
        assert_eq!(remembered.sum::<usize>(), MAX_KEYS_PER_ZONE.get());
        assert_eq!(admitted(&limits, 0, &[check(&quiet, b"k", 1, 0)]), 0);
        limits.sweep(limits.start + Duration::from_secs(60));
        assert!(limits.rates.all().all(|zones| zones.lock().is_empty()));
    }

    #[test]
    fn a_place_is_free_again_once_dropped() {
        let (limits, zone) = (Arc::new(Limits::default()), "a".into());
        let mut permits: Vec<_> = (0..3).filter_map(|_| limits.hold(&zone, b"k", 2)).collect();
        assert_eq!(permits.len(), 2);
        assert!(limits.hold(&"b".into(), b"k", 2).is_some());
        permits.pop();
        assert!(limits.hold(&zone, b"k", 2).is_some());
        permits.clear();
        assert!(limits.held.all().all(|held| held.lock().is_empty()));
    }
}
