//! The last resort, when what was admitted has outgrown a budget: whoever holds most loses what moves least.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::{Accounts, Budgets, Claim, Holder, descriptors};
use crate::telemetry::budgets::{Remedy, Resource};

/// How often the budgets are looked at while nothing rings.
const ROUND_EVERY: Duration = Duration::from_millis(500);
/// The pause after a round, in which what it has ended is freed.
const MIN_PAUSE: Duration = Duration::from_millis(2);
/// A transfer or a connection that has not moved for this long counts as stalled or idle.
const STALLED_AFTER: Duration = Duration::from_secs(1);

/// The claims of one worker that can be shed: those of its connections, and those that have had buffers.
#[derive(Default)]
pub struct Shedder {
    claims: RefCell<Vec<Weak<Claim>>>,
}

impl Shedder {
    pub fn list(&self, claim: &Rc<Claim>) {
        if claim.is_listed.replace(true) {
            return;
        }
        let mut claims = self.claims.borrow_mut();
        if claims.len() == claims.capacity() {
            claims.retain(|claim| claim.strong_count() > 0);
            // With room for as many again, the next sweep is far enough away.
            let alive = claims.len();
            claims.reserve(alive);
        }
        claims.push(Rc::downgrade(claim));
    }

    pub async fn run(&self, budgets: &Budgets) {
        let clients = budgets.of(Holder::Clients);
        loop {
            tokio::select! {
                () = budgets.memory.alarm.notified() => {}
                () = budgets.connections.alarm.notified() => {}
                () = sleep(ROUND_EVERY) => {}
            }
            let began = std::time::Instant::now();
            let has_shed = self.free_memory(budgets, &clients);
            budgets.connections.set_limit(descriptors::for_traffic());
            if descriptors::are_scarce() {
                self.free_descriptors();
            }
            // A round that finds nothing must not take much of the worker's time, however often the alarm rings.
            let rest = if has_shed {
                began.elapsed()
            } else {
                began.elapsed() * 20
            };
            sleep(MIN_PAUSE.max(rest)).await;
        }
    }

    fn select(&self, is_wanted: impl Fn(&Claim) -> bool) -> Vec<Rc<Claim>> {
        let claims = self.claims.borrow();
        let alive = claims.iter().filter_map(Weak::upgrade);
        alive.filter(|claim| claim.can_be_shed() && is_wanted(claim)).collect()
    }

    /// A tight budget sheds only what is stalled, and an exhausted one anything with buffers. Returns whether it did.
    fn free_memory(&self, budgets: &Budgets, clients: &Accounts) -> bool {
        // New connections are never refused, since nothing yet tells whose they are. So they are cut back here.
        let excess_of_clients = clients.memory.held().saturating_sub(budgets.memory.plentiful_part());
        let is_exhausted = budgets.memory.shortfall() > 0;
        let mut wanted = budgets.memory.tightness().max(excess_of_clients);
        if wanted == 0 {
            return false;
        }
        if is_exhausted {
            // A little more than the shortfall, so that the alarm does not ring again at once.
            wanted = budgets.memory.shortfall() + budgets.memory.limit() / 128;
        }
        let mut victims = self.select(|claim| {
            (claim.buffers() > 0 || is_idle_connection(claim))
                && claim.accounts.memory.is_over_share()
                && (is_exhausted || is_stalled(claim))
        });
        // A connection that has only just fallen idle is likely to have a request on its way. A few are not the cause.
        let is_fresh = |claim: &Rc<Claim>| claim.buffers() == 0 && !is_stalled(claim);
        let of_fresh: u64 = victims
            .iter()
            .filter(|claim| is_fresh(claim))
            .map(|claim| claim.held())
            .sum();
        if of_fresh < budgets.memory.limit() / 64 {
            victims.retain(|claim| !is_fresh(claim));
        }
        let Some(largest) = victims
            .iter()
            .map(|claim| &claim.accounts)
            .max_by_key(|each| each.memory.held())
        else {
            return false;
        };
        let largest = largest.clone();
        victims.retain(|claim| Arc::ptr_eq(claim.accounts.shared(), largest.shared()));
        victims.sort_by_cached_key(|claim| {
            let size_class = claim.buffers().checked_ilog2();
            (
                Reverse(size_class.is_some()),
                !is_stalled(claim),
                Reverse(size_class),
                claim.moved(),
            )
        });
        // The next largest holder has its turn once this one has lost half.
        wanted = wanted.min(largest.memory.held() / 2);
        let mut freed = 0;
        for claim in victims {
            if freed >= wanted {
                break;
            }
            if claim.buffers() > 0 {
                claim.shed();
            } else if !close_idle(&claim, Resource::Memory) {
                continue;
            }
            freed += claim.held();
        }
        freed > 0
    }

    /// Closes the oldest idle connections. While more than a batch have never had a request, those that have are spared.
    fn free_descriptors(&self) {
        let mut idle = self.select(is_idle_connection);
        if idle.iter().filter(|claim| !claim.connection.was_used.get()).count() > descriptors::batch() {
            idle.retain(|claim| !claim.connection.was_used.get());
        }
        idle.retain(|claim| is_stalled(claim));
        idle.sort_by_key(|claim| (claim.connection.was_used.get(), claim.moved()));
        let mut left = descriptors::batch();
        for claim in idle {
            if left == 0 {
                break;
            }
            if close_idle(&claim, Resource::Connections) {
                left -= 1;
            }
        }
    }
}

fn is_stalled(claim: &Claim) -> bool {
    claim.moved().elapsed() >= STALLED_AFTER
}

fn is_idle_connection(claim: &Claim) -> bool {
    claim.accounts.holder == Holder::Clients && claim.connection.in_flight.get() == 0
}

/// Closes a connection that has no request, unless its last response is still on its way.
fn close_idle(claim: &Claim, resource: Resource) -> bool {
    if claim.connection.was_used.get() && claim.connection.activity.backlog() > 0 {
        return false;
    }
    claim.accounts.report(resource, Remedy::ClosedIdle);
    claim.connection.close();
    true
}
