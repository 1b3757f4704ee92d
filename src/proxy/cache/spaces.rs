//! The entries of each namespace and zone, and which of them go when room is needed.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use lru::LruCache;

use super::body::StoredBody;
use super::entry::Entry;
use crate::base::budget::Account;
use crate::model::route::caching::CacheZone;
use crate::proxy::budgets::Accounts;

/// The cache has one part in this many of a budget.
const BUDGET_PARTS: u64 = 4;
/// Each body on disk takes a descriptor, so each counts as large enough that no more than this many fit.
const MAX_FILES: u64 = 2048;

/// Where a body is kept.
#[derive(Clone, Copy)]
pub enum Medium {
    Memory,
    Disk,
}

impl Medium {
    const BOTH: [Self; 2] = [Self::Memory, Self::Disk];

    pub fn account(self, accounts: &Accounts) -> &Arc<Account> {
        match self {
            Self::Memory => &accounts.memory,
            Self::Disk => &accounts.disk,
        }
    }
}

struct Slot {
    entry: Arc<Entry>,
    size: u64,
    used: Instant,
}

/// The entries of one space whose bodies are in one medium.
struct Shelf {
    slots: LruCache<Box<[u8]>, Slot>,
    size: u64,
}

impl Shelf {
    fn remove(&mut self, key: &[u8]) {
        self.size -= self.slots.pop(key).map_or(0, |slot| slot.size);
    }

    /// Returns whether there was one.
    fn drop_oldest(&mut self) -> bool {
        self.slots.pop_lru().map(|(_, slot)| self.size -= slot.size).is_some()
    }
}

pub struct Space {
    shelves: [Shelf; 2],
    accounts: Arc<Accounts>,
    zone: Arc<CacheZone>,
}

impl Space {
    pub fn get(&mut self, key: &[u8], now: Instant) -> Option<&Arc<Entry>> {
        let slot = self.shelves.iter_mut().find_map(|shelf| shelf.slots.get_mut(key))?;
        slot.used = now;
        Some(&slot.entry)
    }

    pub fn remove(&mut self, key: &[u8]) {
        for shelf in &mut self.shelves {
            shelf.remove(key);
        }
    }

    /// Drops its own entries until its share has this much to spare, or none is left.
    pub fn make_room(&mut self, medium: Medium, amount: u64) {
        let account = medium.account(&self.accounts);
        while !account.has_spare_room(amount) && self.shelves[medium as usize].drop_oldest() {}
    }

    fn fit_zone(&mut self) {
        while self.shelves.iter().map(|shelf| shelf.size).sum::<u64>() > self.zone.max_size {
            let filled = self.shelves.iter_mut().filter(|shelf| shelf.size > 0);
            if let Some(shelf) = filled.min_by_key(|shelf| shelf.slots.peek_lru().map(|(_, slot)| slot.used)) {
                shelf.drop_oldest();
            }
        }
    }
}

/// By the namespace and the zone.
#[derive(Default)]
pub struct Spaces(HashMap<Box<[u8]>, Space>);

impl Spaces {
    pub fn get(&mut self, name: &[u8]) -> Option<&mut Space> {
        self.0.get_mut(name)
    }

    pub fn size(&self, medium: Medium) -> u64 {
        self.0.values().map(|space| space.shelves[medium as usize].size).sum()
    }

    pub fn insert(
        &mut self,
        name: &[u8],
        key: &[u8],
        entry: Arc<Entry>,
        zone: &Arc<CacheZone>,
        accounts: &Arc<Accounts>,
    ) {
        let of_head = entry.charge.as_ref().map_or(0, |charge| charge.amount());
        let (medium, size) = match &entry.body {
            StoredBody::Memory(bytes) => (Medium::Memory, of_head + bytes.len() as u64),
            StoredBody::Disk(file, _) => (
                Medium::Disk,
                file.len.max(accounts.disk.budget().limit() / BUDGET_PARTS / MAX_FILES),
            ),
        };
        let space = self.0.entry(name.into()).or_insert_with(|| Space {
            shelves: Medium::BOTH.map(|_| Shelf {
                slots: LruCache::unbounded(),
                size: 0,
            }),
            accounts: accounts.clone(),
            zone: zone.clone(),
        });
        space.zone = zone.clone();
        space.remove(key);
        let shelf = &mut space.shelves[medium as usize];
        shelf.slots.put(
            key.into(),
            Slot {
                entry,
                size,
                used: Instant::now(),
            },
        );
        shelf.size += size;
        space.fit_zone();
        self.fit_budget(medium, medium.account(accounts).budget().limit());
    }

    fn fit_budget(&mut self, medium: Medium, budget: u64) {
        while self.size(medium) > budget / BUDGET_PARTS {
            let shelves = self.0.values_mut().map(|space| &mut space.shelves[medium as usize]);
            if let Some(largest) = shelves.max_by_key(|shelf| shelf.size) {
                largest.drop_oldest();
            }
        }
    }

    /// Drops what is inactive, and gives back what traffic has come to need.
    pub fn sweep(&mut self, now: Instant) {
        self.0.retain(|_, space| {
            for medium in Medium::BOTH {
                let shelf = &mut space.shelves[medium as usize];
                while shelf
                    .slots
                    .peek_lru()
                    .is_some_and(|(_, slot)| slot.used + space.zone.inactive < now)
                {
                    shelf.drop_oldest();
                }
                space.make_room(medium, 0);
            }
            space.shelves.iter().any(|shelf| !shelf.slots.is_empty())
        });
    }

    /// Drops the entries that `is_chosen` holds for, and returns how many those were.
    pub fn remove_where(&mut self, is_chosen: impl Fn(&Entry) -> bool) -> usize {
        let mut count = 0;
        for shelf in self.0.values_mut().flat_map(|space| &mut space.shelves) {
            let chosen = shelf.slots.iter().filter(|(_, slot)| is_chosen(&slot.entry));
            for key in Vec::from_iter(chosen.map(|(key, _)| key.clone())) {
                shelf.remove(&key);
                count += 1;
            }
        }
        count
    }
}
