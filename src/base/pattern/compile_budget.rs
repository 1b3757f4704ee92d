//! How much compiling the patterns of one object may cost.
//!
//! The cost is counted in units: one for each byte of a pattern's text, each node that the compiler visits and each
//! instruction. So it bounds both time and memory, and is the same on every replica. The budget belongs to the thread
//! while an object is read, since patterns are compiled deep in parsers that know nothing of objects.

use std::cell::RefCell;
use std::collections::HashSet;

use super::{Fault, Source};

/// The units for all patterns of one object.
pub const UNITS_OF_AN_OBJECT: usize = 1_000_000;

thread_local! {
    static ACCOUNT: RefCell<Option<Account>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Account {
    spent: usize,
    /// A pattern that comes again is not compiled again, and so is paid for once.
    paid: HashSet<Source>,
}

/// Runs `read` with a fresh budget. Once that is spent, every further pattern fails without being compiled.
pub fn with_compile_budget<T>(read: impl FnOnce() -> T) -> T {
    // The guard also ends the budget when `read` panics.
    let _outer = scopeguard::guard(ACCOUNT.replace(Some(Account::default())), |outer| ACCOUNT.set(outer));
    read()
}

/// Whether the object that is being read has spent more than its budget.
pub fn is_over_compile_budget() -> bool {
    ACCOUNT.with_borrow(|account| {
        account
            .as_ref()
            .is_some_and(|account| account.spent > UNITS_OF_AN_OBJECT)
    })
}

/// Charges for a pattern that compiles, whether that was done now or for another object.
pub(super) fn charge_once(source: &Source, units: usize) -> Result<(), Fault> {
    let is_new = ACCOUNT.with_borrow_mut(|account| {
        account
            .as_mut()
            .is_some_and(|account| account.paid.insert(source.clone()))
    });
    charge(if is_new { units } else { 0 })
}

pub(super) fn charge(units: usize) -> Result<(), Fault> {
    ACCOUNT.with_borrow_mut(|account| {
        if let Some(account) = account {
            account.spent += units;
        }
    });
    if is_over_compile_budget() {
        Err(Fault::OverBudget)
    } else {
        Ok(())
    }
}
