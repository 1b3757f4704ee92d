//! A resource that all tenants draw on, and the rule by which they share it.
//!
//! While the resource is plentiful, one holder may use most of it. Past that, a holder may have only a quarter of what
//! it leaves free. So whoever holds most is refused first, and there is always room for one that holds little.

use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Past the plentiful part, a holder may have one part in this many of what is free.
const FREE_PARTS: u64 = 4;
/// The holders of one namespace may together have this many times what they leave free.
const NAMESPACE_TIMES: u64 = 15;
/// One part in this many stays open to small holders, whatever the ceiling on what is free says.
const LAST_PART: u64 = 16;

/// How much of a resource there is, and how much is in use.
pub struct Budget {
    limit: AtomicU64,
    used: AtomicU64,
    /// The eighths of the limit that are plentiful.
    plentiful_eighths: u64,
    /// What is known to be free by other means than counting.
    ceiling: AtomicU64,
    /// Rung when the budget is found to be exhausted.
    pub alarm: Notify,
    namespaces: Registry<String, AtomicU64>,
}

impl Budget {
    pub fn new(limit: u64, plentiful_eighths: u64) -> Arc<Self> {
        Arc::new(Self {
            limit: limit.into(),
            used: 0.into(),
            plentiful_eighths,
            ceiling: u64::MAX.into(),
            alarm: Notify::new(),
            namespaces: Registry::default(),
        })
    }

    /// Opens an account for one holder. One without a namespace stands alone.
    pub fn account(self: &Arc<Self>, namespace: Option<&str>) -> Account {
        Account {
            budget: self.clone(),
            held: 0.into(),
            namespace: namespace.map(|name| self.namespaces.get(&name.to_owned(), AtomicU64::default)),
        }
    }

    pub fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, limit: u64) {
        self.limit.store(limit, Relaxed);
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// Says that no more than this is free, whatever has been counted.
    pub fn set_ceiling(&self, free: u64) {
        self.ceiling.store(free, Relaxed);
        self.ring_if_exhausted();
    }

    fn free(&self) -> u64 {
        let ceiling = self.ceiling.load(Relaxed).max(self.limit() / LAST_PART);
        self.limit().saturating_sub(self.used()).min(ceiling)
    }

    /// How much can be used before holders are held to their shares.
    pub fn plentiful_part(&self) -> u64 {
        self.limit() / 8 * self.plentiful_eighths
    }

    /// Whether the plentiful part has this much left.
    pub fn has_plenty(&self, amount: u64) -> bool {
        self.free().saturating_sub(amount) >= self.limit().saturating_sub(self.plentiful_part())
    }

    /// How much must be given back for a quarter to be free.
    pub fn tightness(&self) -> u64 {
        (self.limit() / 4).saturating_sub(self.free())
    }

    /// How much must be given back for an eighth to be free. With less, the budget is exhausted.
    pub fn shortfall(&self) -> u64 {
        (self.limit() / 8).saturating_sub(self.free())
    }

    /// Whether all that is free is the part for small holders.
    pub fn is_down_to_last_part(&self) -> bool {
        self.limit().saturating_sub(self.used()) < self.limit() / LAST_PART
    }

    fn ring_if_exhausted(&self) {
        if self.shortfall() > 0 {
            self.alarm.notify_waiters();
        }
    }
}

/// What one holder has of a budget. Threads that race may each get the last of a share, which the spare part absorbs.
pub struct Account {
    budget: Arc<Budget>,
    held: AtomicU64,
    /// What all the holders of its namespace have.
    namespace: Option<Arc<AtomicU64>>,
}

impl Account {
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn held(&self) -> u64 {
        self.held.load(Relaxed)
    }

    /// Whether the holder's share has room for something that it cannot do without.
    pub fn has_room(&self, amount: u64) -> bool {
        self.budget.has_plenty(amount) || self.has_spare_room(amount)
    }

    /// Whether it has room for something that only makes things faster, such as a buffer.
    pub fn has_spare_room(&self, amount: u64) -> bool {
        let Some(left) = self.budget.free().checked_sub(amount) else {
            return false;
        };
        let of_namespace = self.namespace.as_ref().map_or(0, |held| held.load(Relaxed));
        self.held() + amount <= left / FREE_PARTS && (of_namespace + amount) / NAMESPACE_TIMES <= left
    }

    /// Whether it holds more than it would be given now. With its namespace over the limit, any amount is too much.
    pub fn is_over_share(&self) -> bool {
        !self.has_room(0)
    }

    /// Counts an amount as held, with or without room for it.
    pub fn add(&self, amount: u64) {
        self.held.fetch_add(amount, Relaxed);
        if let Some(held) = &self.namespace {
            held.fetch_add(amount, Relaxed);
        }
        self.budget.used.fetch_add(amount, Relaxed);
        self.budget.ring_if_exhausted();
    }

    /// Gives back an amount that was added.
    pub fn subtract(&self, amount: u64) {
        self.held.fetch_sub(amount, Relaxed);
        if let Some(held) = &self.namespace {
            held.fetch_sub(amount, Relaxed);
        }
        self.budget.used.fetch_sub(amount, Relaxed);
    }
}

/// An amount on an account, which is given back when this is dropped.
pub struct Charge {
    account: Arc<Account>,
    amount: u64,
}

impl Charge {
    /// A charge of nothing yet.
    pub fn new(account: Arc<Account>) -> Self {
        Self { account, amount: 0 }
    }

    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// Adds to the charge, if the share has room.
    #[must_use]
    pub fn try_add(&mut self, more: u64) -> bool {
        let has_room = self.account.has_room(more);
        if has_room {
            self.set(self.amount + more);
        }
        has_room
    }

    /// Makes the charge this much, with or without room for it.
    pub fn set(&mut self, amount: u64) {
        if amount > self.amount {
            self.account.add(amount - self.amount);
        } else if amount < self.amount {
            self.account.subtract(self.amount - amount);
        }
        self.amount = amount;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Values by key, each kept for as long as someone uses it. So an account outlives any recompilation of its holder.
pub struct Registry<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for Registry<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V> Registry<K, V> {
    pub fn find(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().get(key).and_then(Weak::upgrade)
    }

    pub fn get(&self, key: &K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut values = self.0.lock();
        if let Some(value) = values.get(key).and_then(Weak::upgrade) {
            return value;
        }
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
            // With room for as many again, the next sweep is far enough away.
            let in_use = values.len();
            values.reserve(in_use);
        }
        let value = Arc::new(make());
        values.insert(key.clone(), Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: u64 = 1 << 20;

    fn charge(budget: &Arc<Budget>, namespace: &str) -> Charge {
        Charge::new(Arc::new(budget.account(Some(namespace))))
    }

    /// A holder that takes all that it is given.
    fn hog(budget: &Arc<Budget>, namespace: &str) -> Charge {
        let mut hog = charge(budget, namespace);
        while hog.try_add(64) {}
        hog
    }

    #[test]
    fn a_lone_holder_gets_the_plentiful_part_and_gives_it_back() {
        let budget = Budget::new(LIMIT, 5);
        assert_eq!(hog(&budget, "a").amount(), LIMIT / 8 * 5);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn ten_greedy_namespaces_leave_room_for_a_small_holder() {
        let budget = Budget::new(LIMIT, 5);
        let _hogs: Vec<_> = (0..10).map(|n| hog(&budget, &n.to_string())).collect();
        assert!(hog(&budget, "small").amount() >= LIMIT / 100);
    }

    #[test]
    fn a_namespace_gains_little_from_many_holders() {
        let budget = Budget::new(LIMIT, 5);
        let _hogs: Vec<_> = (0..1000).map(|_| hog(&budget, "many")).collect();
        assert!(!charge(&budget, "many").try_add(64));
        assert!(hog(&budget, "other").amount() >= LIMIT / 100);
    }

    #[test]
    fn holders_that_keep_asking_end_up_with_equal_shares() {
        let budget = Budget::new(LIMIT, 5);
        let mut hogs = [hog(&budget, "a"), hog(&budget, "b"), hog(&budget, "c")];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            // The more that a holder has in flight, the sooner a request of its own ends.
            let ending = &mut hogs[random.usize(..3)];
            if random.u64(..LIMIT) < ending.amount() {
                ending.set(ending.amount() - 64);
            }
            let _ = hogs[random.usize(..3)].try_add(64);
        }
        let amounts = hogs.each_ref().map(Charge::amount);
        assert!(
            amounts.iter().all(|each| each.abs_diff(amounts[0]) < LIMIT / 20),
            "{amounts:?}"
        );
    }

    #[test]
    fn a_low_ceiling_stops_large_holders_and_not_small_ones() {
        let budget = Budget::new(LIMIT, 5);
        let mut large = charge(&budget, "a");
        assert!(large.try_add(LIMIT / 4));
        budget.set_ceiling(0);
        assert!(budget.shortfall() > 0 && large.account.is_over_share());
        assert!(charge(&budget, "b").try_add(LIMIT / 100));
    }
}
