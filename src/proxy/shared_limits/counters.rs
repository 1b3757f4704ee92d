//! The estimates of all keys, and which of them the store has yet to hear of.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{Context, SHA256};
use foldhash::HashMap;
use lru::LruCache;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::{Notify, watch};

use super::estimate::Estimate;
use crate::model::limit_store::StoreState;
use crate::model::route::access::{SharedLimit, SharedRule};
use crate::proxy::state::limits::MAX_KEYS_PER_ZONE;

/// A batch has about this many keys at most, in equal parts from the zones that have any.
const BATCH_SIZE: usize = 500;

/// A digest of a zone, its pace and a key. It is the same on every replica, and the store sees nothing else.
pub type KeyId = [u8; 16];

struct Counter {
    estimate: Estimate,
    /// The requests that have been admitted and not yet reported.
    unreported: u32,
    /// The number of the connection to the store that the estimate goes back to.
    connection: u64,
}

#[derive(Default)]
struct State {
    zones: HashMap<Arc<str>, LruCache<KeyId, Counter>>,
    due: HashMap<Arc<str>, VecDeque<KeyId>>,
    /// It grows when the store is reached and when it is lost, so it is odd while there is one.
    connection: u64,
    /// How many replicas the store has lately heard from.
    replicas_in_store: usize,
}

/// What the store is told of one key.
pub struct Report {
    zone: Arc<str>,
    pub id: KeyId,
    pub estimate: Estimate,
    /// `None` if the estimate is older than the connection.
    pub requests: Option<f64>,
}

pub struct SharedLimits {
    state: Mutex<State>,
    /// The wall clock at an instant. Time is counted from there, so that it never goes back.
    start: (Instant, f64),
    /// How many replicas have a Lease, or 0 where that is not known.
    pub replicas: watch::Sender<usize>,
    pub store_state: watch::Sender<StoreState>,
    pub(super) has_news: Notify,
}

impl Default for SharedLimits {
    fn default() -> Self {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            state: Mutex::default(),
            start: (Instant::now(), wall.as_secs_f64()),
            replicas: watch::Sender::default(),
            store_state: watch::Sender::default(),
            has_news: Notify::new(),
        }
    }
}

impl State {
    fn is_connected(&self) -> bool {
        self.connection % 2 == 1
    }

    /// For how many requests one counts until it is settled. What a lost store last said counts only without Leases.
    fn weight(&self, with_leases: usize) -> f64 {
        let in_store = if self.is_connected() || with_leases == 0 {
            self.replicas_in_store
        } else {
            0
        };
        with_leases.max(in_store).max(1) as f64
    }

    fn counter(&mut self, limit: &SharedLimit, id: KeyId) -> &mut Counter {
        let connection = self.connection;
        let zone = self
            .zones
            .entry(limit.zone.name.clone())
            .or_insert_with(|| LruCache::sparse(MAX_KEYS_PER_ZONE));
        zone.get_or_insert_mut(id, || Counter {
            estimate: Estimate::new(limit.rule),
            unreported: 0,
            connection,
        })
    }
}

impl SharedLimits {
    pub fn now(&self) -> f64 {
        self.start.1 + self.start.0.elapsed().as_secs_f64()
    }

    /// Charges a request to each limit under its key. If one has no room, none is charged, and its rule is the error.
    pub fn admit(&self, now: f64, keyed: &[(&SharedLimit, Vec<u8>)]) -> Result<(), SharedRule> {
        let keyed: SmallVec<[_; 3]> = keyed.iter().map(|(limit, key)| (*limit, id_of(limit, key))).collect();
        let with_leases = *self.replicas.borrow();
        let mut state = self.state.lock();
        for (limit, id) in &keyed {
            let estimate = &mut state.counter(limit, *id).estimate;
            estimate.resize(limit.rule);
            estimate.advance(now);
            if !estimate.has_room(now) {
                return Err(limit.rule);
            }
        }
        let (weight, is_connected) = (state.weight(with_leases), state.is_connected());
        for (limit, id) in keyed {
            let counter = state.counter(limit, id);
            counter.estimate.add(weight);
            if !is_connected {
                continue;
            }
            counter.unreported = counter.unreported.saturating_add(1);
            if counter.unreported == 1 {
                let due = state.due.entry(limit.zone.name.clone()).or_default();
                // The oldest in a full queue has most likely been forgotten by its zone too.
                let dropped = if due.len() >= MAX_KEYS_PER_ZONE.get() {
                    due.pop_front()
                } else {
                    None
                };
                due.push_back(id);
                if let Some(counter) = dropped.and_then(|id| state.zones.get_mut(&limit.zone.name)?.peek_mut(&id)) {
                    counter.unreported = 0;
                }
                self.has_news.notify_one();
            }
        }
        Ok(())
    }

    /// The next reports, and whether more are due. A replica that cannot reach the store spends its share unseen, so
    /// the others report as much more as leaves that to it.
    pub(super) fn take_batch(&self) -> (Vec<Report>, bool) {
        let with_leases = *self.replicas.borrow();
        let State {
            zones,
            due,
            connection,
            replicas_in_store,
        } = &mut *self.state.lock();
        let scale = (with_leases as f64 / (*replicas_in_store).max(1) as f64).max(1.0);
        let (mut batch, from_each) = (Vec::new(), (BATCH_SIZE / due.len().max(1)).max(1));
        due.retain(|zone, ids| {
            for id in ids.drain(..from_each.min(ids.len())) {
                let Some(counter) = zones.get_mut(zone).and_then(|zone| zone.peek_mut(&id)) else {
                    continue;
                };
                let requests = Some(scale * f64::from(std::mem::take(&mut counter.unreported)))
                    .filter(|_| counter.connection == *connection);
                counter.connection = *connection;
                batch.push(Report {
                    zone: zone.clone(),
                    id,
                    estimate: counter.estimate,
                    requests,
                });
            }
            !ids.is_empty()
        });
        (batch, !due.is_empty())
    }

    /// Takes the store's answers, which are the estimates of `batch`. What was admitted since then still counts.
    pub(super) fn settle(&self, batch: &[Report], now: f64) {
        let with_leases = *self.replicas.borrow();
        let mut state = self.state.lock();
        let weight = state.weight(with_leases);
        for report in batch {
            if let Some(counter) = state
                .zones
                .get_mut(&report.zone)
                .and_then(|zone| zone.peek_mut(&report.id))
            {
                counter.estimate = report.estimate;
                counter.estimate.advance(now);
                counter.estimate.add(weight * f64::from(counter.unreported));
            }
        }
    }

    pub(super) fn count_in_store(&self, replicas: usize) {
        self.state.lock().replicas_in_store = replicas;
    }

    /// Returns whether that is news.
    pub(super) fn set_store_state(&self, new: StoreState) -> bool {
        let state = &mut *self.state.lock();
        if state.is_connected() != (new == StoreState::Connected) {
            state.connection += 1;
            for (zone, ids) in state.due.drain() {
                for id in ids {
                    if let Some(counter) = state.zones.get_mut(&zone).and_then(|zone| zone.peek_mut(&id)) {
                        counter.unreported = 0;
                    }
                }
            }
            // The store may have come back empty, so it is told of every key.
            if state.is_connected() {
                let ids = |zone: &LruCache<KeyId, Counter>| zone.iter().map(|(id, _)| *id).collect();
                state.due = state
                    .zones
                    .iter()
                    .map(|(name, zone)| (name.clone(), ids(zone)))
                    .collect();
                self.has_news.notify_one();
            }
        }
        if new == StoreState::Absent {
            state.replicas_in_store = 0;
        }
        self.store_state
            .send_if_modified(|before| std::mem::replace(before, new.clone()) != new)
    }

    /// Forgets the keys that are as good as new.
    pub fn sweep(&self, now: f64) {
        self.state.lock().zones.retain(|_, zone| {
            while zone
                .peek_lru()
                .is_some_and(|(_, counter)| counter.unreported == 0 && counter.estimate.is_spent(now))
            {
                zone.pop_lru();
            }
            !zone.is_empty()
        });
    }
}

fn id_of(limit: &SharedLimit, key: &[u8]) -> KeyId {
    let (SharedRule::Bucket {
        rate_per_1000s: pace, ..
    }
    | SharedRule::Window { seconds: pace, .. }) = limit.rule;
    let mut digest = Context::new(&SHA256);
    // No name of a zone has a zero byte.
    for part in [limit.zone.name.as_bytes(), &[0], &pace.to_be_bytes(), key] {
        digest.update(part);
    }
    digest.finish().as_ref().first_chunk().copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::route::access::Zone;

    const BUCKET: SharedRule = SharedRule::Bucket {
        rate_per_1000s: 30_000,
        burst: 59,
    };
    const WINDOW: SharedRule = SharedRule::Window {
        most: 60,
        seconds: 10,
        status: 429,
    };
    const START: f64 = 1.8e9;

    fn limit(name: &str, rule: SharedRule) -> SharedLimit {
        SharedLimit {
            zone: Zone {
                name: name.into(),
                key: Default::default(),
                exempt: Default::default(),
            },
            rule,
        }
    }

    fn replica(of: usize) -> SharedLimits {
        let limits = SharedLimits::default();
        limits.replicas.send_replace(of);
        limits
    }

    fn admitted(limits: &SharedLimits, seconds: f64, all: &[&SharedLimit]) -> usize {
        let keyed = Vec::from_iter(all.iter().map(|limit| (*limit, b"key".to_vec())));
        (0..200)
            .filter(|_| limits.admit(START + seconds, &keyed).is_ok())
            .count()
    }

    #[test]
    fn without_a_store_each_replica_admits_its_share() {
        for (replicas, of_bucket, of_window) in [(0, [60, 30, 60], [60, 0, 30, 60]), (3, [20, 10, 20], [20, 0, 10, 20])]
        {
            let limits = replica(replicas);
            assert_eq!(
                [0.0, 1.0, 99.0].map(|time| admitted(&limits, time, &[&limit("a", BUCKET)])),
                of_bucket
            );
            assert_eq!(
                [0.0, 9.0, 15.0, 99.0].map(|time| admitted(&limits, time, &[&limit("b", WINDOW)])),
                of_window
            );
        }
    }

    #[test]
    fn a_share_is_never_less_than_one_request() {
        for rule in [BUCKET, WINDOW] {
            assert_eq!(admitted(&replica(1000), 0.0, &[&limit("a", rule)]), 1);
        }
    }

    #[test]
    fn replicas_leave_its_share_to_one_that_cannot_reach_the_store() {
        for (in_store, reported) in [(2, 30.0), (3, 20.0), (4, 15.0)] {
            let limits = replica(3);
            limits.count_in_store(in_store);
            limits.set_store_state(StoreState::Connected);
            admitted(&limits, 0.0, &[&limit("a", WINDOW)]);
            assert_eq!(limits.take_batch().0[0].requests, Some(reported));
        }
    }

    #[test]
    fn a_refusal_charges_no_limit() {
        let (limits, wide) = (replica(1), limit("wide", BUCKET));
        let narrow = limit(
            "narrow",
            SharedRule::Window {
                most: 5,
                seconds: 10,
                status: 429,
            },
        );
        assert_eq!(admitted(&limits, 0.0, &[&wide, &narrow]), 5);
        assert_eq!(admitted(&limits, 0.0, &[&wide]), 55);
    }

    #[test]
    fn a_flood_of_keys_delays_no_other_zone_and_is_forgotten() {
        let (limits, flooded) = (replica(1), limit("flooded", WINDOW));
        limits.set_store_state(StoreState::Connected);
        for key in 0..MAX_KEYS_PER_ZONE.get() + 10 {
            limits.admit(START, &[(&flooded, key.to_be_bytes().into())]).unwrap();
        }
        assert_eq!(limits.state.lock().due["flooded"].len(), MAX_KEYS_PER_ZONE.get());
        admitted(&limits, 0.0, &[&limit("quiet", WINDOW)]);
        let (batch, has_more) = limits.take_batch();
        assert!(
            has_more
                && batch
                    .iter()
                    .any(|each| &*each.zone == "quiet" && each.requests == Some(60.0))
        );
        limits.set_store_state(StoreState::Absent);
        limits.sweep(START + 20.0);
        assert!(limits.state.lock().zones.is_empty());
    }
}
