//! Memory that a worker's requests have given back, and that it keeps charged for its next ones. So a steady flow of
//! requests writes to none of the counts that all workers share.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use crate::base::budget::Account;

/// A worker keeps at most one part in this many of the budget, and no more than `MAX_KEPT`.
const BUDGET_PARTS: u64 = 256;
const MAX_KEPT: u64 = 2 << 20;

#[derive(Default)]
struct Reserves {
    /// By the address of the account.
    kept: HashMap<usize, (Arc<Account>, u64)>,
    total: u64,
}

thread_local! {
    static RESERVES: RefCell<Reserves> = RefCell::default();
}

pub(super) fn take(account: &Arc<Account>, amount: u64) {
    RESERVES.with_borrow_mut(|reserves| match reserves.kept.get_mut(&Arc::as_ptr(account).addr()) {
        Some((_, kept)) if *kept >= amount => {
            *kept -= amount;
            reserves.total -= amount;
        }
        _ => account.add(amount),
    });
}

/// Nothing is kept once holders are held to their shares.
pub(super) fn give_back(account: &Arc<Account>, amount: u64) {
    let budget = account.budget();
    RESERVES.with_borrow_mut(|reserves| {
        if reserves.total + amount > MAX_KEPT.min(budget.limit() / BUDGET_PARTS) || !budget.has_plenty(0) {
            return account.subtract(amount);
        }
        reserves.total += amount;
        reserves
            .kept
            .entry(Arc::as_ptr(account).addr())
            .or_insert_with(|| (account.clone(), 0))
            .1 += amount;
    });
}

/// Gives back all that this worker keeps. It must do so at intervals.
pub fn release() {
    for (account, kept) in RESERVES.take().kept.into_values() {
        account.subtract(kept);
    }
}
