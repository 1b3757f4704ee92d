//! Looks responses up, and decides which request fetches one that is missing.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::entry::Entry;
use super::spaces::{Medium, Spaces};
use crate::base::budget::Charge;
use crate::model::route::caching::{CacheZone, Purge};
use crate::proxy::budgets::{Accounts, Budgets, Holder};
use crate::telemetry;

const MAX_NOTES: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();
/// For this long after a response that could not be stored, requests for its key do not wait for each other.
const PASS_TIME: Duration = Duration::from_secs(60);
/// One body may have one part in this many of the disk budget.
const BODY_PARTS: u64 = 8;

/// The name of a space, followed by a key within that.
#[derive(Clone, Hash)]
pub struct CacheKey {
    pub bytes: Vec<u8>,
    space_length: usize,
}

impl CacheKey {
    pub fn in_space(namespace: &str, zone: &str) -> Self {
        let mut bytes = Vec::with_capacity(256);
        for part in [namespace, "/", zone] {
            bytes.extend_from_slice(part.as_bytes());
        }
        Self {
            space_length: bytes.len(),
            bytes,
        }
    }

    fn split(&self) -> (&[u8], &[u8]) {
        self.bytes.split_at(self.space_length)
    }
}

/// What is known of a key that has no entry.
#[derive(Default)]
struct Note {
    uses: u32,
    passes_until: Option<Instant>,
    invalidated: Option<Instant>,
}

/// A request is fetching the response. Those that wait are woken when this is dropped.
struct Lock {
    since: Instant,
    released: watch::Sender<()>,
}

struct State {
    spaces: Spaces,
    /// These two are by the secret hash of a key.
    notes: LruCache<u64, Note>,
    locks: HashMap<u64, Lock>,
    purged: Option<Instant>,
}

pub struct Cache {
    state: Mutex<State>,
    hasher: RandomState,
    budgets: Arc<Budgets>,
}

pub enum Turn {
    Mine(Ticket),
    /// Another request has been fetching the response since then.
    Taken(Instant, watch::Receiver<()>),
    /// The entry has changed since it was looked up.
    LookAgain,
}

impl Cache {
    pub fn new(budgets: Arc<Budgets>) -> prometheus::Result<Arc<Self>> {
        let state = State {
            spaces: Spaces::default(),
            notes: LruCache::sparse(MAX_NOTES),
            locks: HashMap::default(),
            purged: None,
        };
        let cache = Arc::new(Self {
            state: Mutex::new(state),
            hasher: RandomState::new(),
            budgets,
        });
        let measured = cache.clone();
        telemetry::cache::export(move || {
            [Medium::Memory, Medium::Disk].map(|each| measured.state.lock().spaces.size(each))
        })?;
        Ok(cache)
    }

    pub fn get(&self, key: &CacheKey, now: Instant) -> Option<Arc<Entry>> {
        let (space, key) = key.split();
        self.state.lock().spaces.get(space)?.get(key, now).cloned()
    }

    /// Counts a request for a key that has no entry, and returns how many there have been.
    pub fn count_use(&self, key: &CacheKey) -> u32 {
        self.note(key, |note| {
            note.uses = note.uses.saturating_add(1);
            note.uses
        })
    }

    /// Whether the key's response was lately found to be one that cannot be stored.
    pub fn is_passed(&self, key: &CacheKey, now: Instant) -> bool {
        let hash = self.hasher.hash_one(key);
        self.state
            .lock()
            .notes
            .peek(&hash)
            .and_then(|note| note.passes_until)
            .is_some_and(|until| now < until)
    }

    fn note<T>(&self, key: &CacheKey, edit: impl FnOnce(&mut Note) -> T) -> T {
        let hash = self.hasher.hash_one(key);
        edit(self.state.lock().notes.get_or_insert_mut(hash, Note::default))
    }

    /// The right to store a response, without keeping anybody else from fetching it.
    pub fn ticket(self: &Arc<Self>, key: &CacheKey, zone: &Arc<CacheZone>) -> Ticket {
        let space = String::from_utf8_lossy(key.split().0).into();
        Ticket {
            cache: self.clone(),
            key: key.clone(),
            zone: zone.clone(),
            accounts: self.budgets.of(Holder::Cache(space)),
            issued: Instant::now(),
            lock: None,
        }
    }

    /// The same for one request at a time. `seen` is the entry that the key had. A lock older than `age` is taken over.
    pub fn take_turn(
        self: &Arc<Self>,
        key: &CacheKey,
        zone: &Arc<CacheZone>,
        seen: Option<&Arc<Entry>>,
        age: Duration,
    ) -> Turn {
        let (mut ticket, hash, (space, rest)) = (self.ticket(key, zone), self.hasher.hash_one(key), key.split());
        let mut state = self.state.lock();
        let present = state.spaces.get(space).and_then(|space| space.get(rest, ticket.issued));
        if present.map(Arc::as_ptr) != seen.map(Arc::as_ptr) {
            return Turn::LookAgain;
        }
        if let Some(lock) = state.locks.get(&hash).filter(|lock| ticket.issued < lock.since + age) {
            return Turn::Taken(lock.since, lock.released.subscribe());
        }
        state.locks.insert(
            hash,
            Lock {
                since: ticket.issued,
                released: watch::Sender::new(()),
            },
        );
        ticket.lock = Some(hash);
        Turn::Mine(ticket)
    }

    /// Drops a key's entry with all its variants, and what is being fetched for it.
    pub fn invalidate(&self, key: &CacheKey) {
        self.note(key, |note| note.invalidated = Some(Instant::now()));
        self.remove(key);
    }

    pub fn remove(&self, key: &CacheKey) {
        let (space, key) = key.split();
        if let Some(space) = self.state.lock().spaces.get(space) {
            space.remove(key);
        }
    }

    /// Drops entries, and all that is being fetched. Returns how many those were.
    pub fn purge(&self, which: &Purge) -> usize {
        let mut state = self.state.lock();
        state.purged = Some(Instant::now());
        state
            .spaces
            .remove_where(|entry| which.covers(&entry.identity.host, &entry.identity.target))
    }

    pub fn sweep(&self) {
        self.state.lock().spaces.sweep(Instant::now());
    }
}

/// The right to store one response. It may hold its key's lock, until it is dropped.
pub struct Ticket {
    cache: Arc<Cache>,
    pub key: CacheKey,
    zone: Arc<CacheZone>,
    accounts: Arc<Accounts>,
    issued: Instant,
    lock: Option<u64>,
}

impl Ticket {
    pub(super) fn charge(&self, medium: Medium) -> Charge {
        Charge::new(medium.account(&self.accounts).clone())
    }

    pub(super) fn largest_file(&self) -> u64 {
        (self.accounts.disk.budget().limit() / BODY_PARTS).min(self.zone.max_size)
    }

    /// Adds to a charge, if need be at the cost of the space's older entries.
    pub(super) fn try_add(&self, charge: &mut Charge, medium: Medium, more: u64) -> bool {
        let account = medium.account(&self.accounts);
        if !account.has_spare_room(more)
            && let Some(space) = self.cache.state.lock().spaces.get(self.key.split().0)
        {
            space.make_room(medium, more);
        }
        account.has_spare_room(more) && charge.try_add(more)
    }

    /// Stores the entry, unless it was purged or invalidated while it was fetched, or has no room.
    pub fn store(self, mut entry: Entry) -> Arc<Entry> {
        let mut charge = self.charge(Medium::Memory);
        let has_room = self.try_add(
            &mut charge,
            Medium::Memory,
            entry.head_size() + self.key.bytes.len() as u64,
        );
        entry.charge = Some(charge);
        let (entry, hash, (space, key)) = (Arc::new(entry), self.cache.hasher.hash_one(&self.key), self.key.split());
        let mut state = self.cache.state.lock();
        let invalidated = state.notes.get_mut(&hash).and_then(|note| {
            note.passes_until = None;
            note.invalidated
        });
        if has_room && invalidated.max(state.purged) < Some(self.issued) {
            state
                .spaces
                .insert(space, key, entry.clone(), &self.zone, &self.accounts);
        }
        entry
    }

    /// Gives up on a response that cannot be stored.
    pub fn pass(self) {
        self.cache
            .note(&self.key, |note| note.passes_until = Some(Instant::now() + PASS_TIME));
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Some(hash) = self.lock else { return };
        let locks = &mut self.cache.state.lock().locks;
        if locks.get(&hash).is_some_and(|lock| lock.since == self.issued) {
            locks.remove(&hash);
        }
    }
}
