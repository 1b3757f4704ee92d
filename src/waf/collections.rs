//! What rules remember between requests, in `IP`, `SESSION`, `GLOBAL` and the like.
//!
//! The engine never drops an entry by itself, and cannot be asked to drop the oldest. So collections that have outgrown
//! their bound are forgotten whole: later requests get a new instance of the engine.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use super::engine::Instance;
use crate::base::budget::{Account, Charge};

/// The most bytes in one set of collections.
const MAX_SIZE: u64 = 16 << 20;
/// Up to this size, they are kept even when memory is short.
const SMALL_SIZE: u64 = 1 << 20;

/// The collections of one namespace's own rules, or those of all other rules.
pub struct Collections {
    namespace: Option<String>,
    current: Mutex<Option<Arc<Store>>>,
}

/// One life of the collections. It is freed with the last request that began on it.
pub struct Store {
    pub instance: Instance,
    /// The engine reads collections without a lock, and may crash if another thread writes meanwhile. So a tenant's
    /// rules that keep state run on one thread at a time.
    turn: Option<Mutex<()>>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    size: u64,
    /// What each Ingress's requests have added, by the address of its account.
    charges: HashMap<usize, Charge>,
}

impl Collections {
    pub fn new(namespace: Option<String>) -> Self {
        Self {
            namespace,
            current: Mutex::default(),
        }
    }

    pub fn store(&self) -> Arc<Store> {
        let make = || Store {
            instance: Instance::new(),
            turn: self.namespace.is_some().then(Mutex::default),
            ledger: Mutex::default(),
        };
        self.current.lock().get_or_insert_with(|| Arc::new(make())).clone()
    }

    /// Charges `account` with what one of its requests has left in `store`, which is less than nothing if it deleted
    /// entries. Forgets the collections if they are too large.
    pub fn settle(&self, store: &Arc<Store>, account: &Arc<Account>, growth: i64) {
        let size = store.ledger.lock().enter(account, growth);
        // One Ingress's want of memory is no reason to forget what all namespaces share.
        let is_in_the_way = self.namespace.is_some() && size > SMALL_SIZE && !account.has_room(SMALL_SIZE);
        if size <= MAX_SIZE && !is_in_the_way {
            return;
        }
        let forgotten = self.current.lock().take_if(|current| Arc::ptr_eq(current, store));
        if forgotten.is_some() {
            tracing::warn!(
                namespace = self.namespace,
                bytes = size,
                "ModSecurity's collections are full, and start again empty"
            );
        }
    }
}

impl Store {
    /// Must be held while rules run.
    pub fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        self.turn.as_ref().map(Mutex::lock)
    }
}

impl Ledger {
    /// Returns the new size.
    fn enter(&mut self, account: &Arc<Account>, growth: i64) -> u64 {
        if growth == 0 {
            return self.size;
        }
        self.size = self.size.saturating_add_signed(growth);
        let own = self.charges.entry(Arc::as_ptr(account).addr());
        let own = own.or_insert_with(|| Charge::new(account.clone()));
        let amount = own.amount().cast_signed() + growth;
        own.set(amount.max(0).cast_unsigned());
        // It may have deleted what the requests of other Ingresses stored.
        let mut freed = amount.min(0).unsigned_abs();
        for charge in self.charges.values_mut() {
            if freed == 0 {
                break;
            }
            let part = freed.min(charge.amount());
            charge.set(charge.amount() - part);
            freed -= part;
        }
        self.size
    }
}
