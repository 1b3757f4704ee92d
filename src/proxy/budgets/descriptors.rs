//! Keeps traffic from taking the last file descriptors, which the admin port and the API server's watches need.
//!
//! The kernel gives out the lowest free number, so a high one shows that all below it are in use. From the top down,
//! one reserve is for the control plane. In the next, idle connections are closed, and new clients get only half of
//! it, so that those who are in can still reach their backends.

use std::cell::Cell;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use rlimit::Resource as Limit;

use super::{Accounts, Budgets};
use crate::base::budget::Charge;
use crate::telemetry::budgets::{self, Remedy, Resource};

const LOG_EVERY: Duration = Duration::from_secs(10);
/// An upstream connection also keeps its client's open.
const COST_OF_UPSTREAM: u64 = 2;

/// The limit, which can change while the process runs, and the size of a reserve.
fn limit_and_reserve() -> (u64, u64) {
    let limit = Limit::NOFILE.get_soft().unwrap_or(u64::MAX).min(u32::MAX.into());
    (limit, (limit / 32).clamp(64, 1024).min(limit / 8))
}

fn number(descriptor: &impl AsRawFd) -> u64 {
    descriptor.as_raw_fd().unsigned_abs().into()
}

/// How many descriptors traffic can count on.
pub(super) fn for_traffic() -> u64 {
    let (limit, reserve) = limit_and_reserve();
    limit - 2 * reserve
}

pub(super) fn are_scarce() -> bool {
    let probe = io::stdin().as_fd().try_clone_to_owned();
    probe.is_ok_and(|probe| number(&probe) >= for_traffic())
}

/// How many idle connections a worker closes at a time.
pub(super) fn batch() -> usize {
    limit_and_reserve().1 as usize / 4 + 1
}

/// Whether a descriptor that a request has opened is one that the control plane needs.
pub fn is_reserved(descriptor: &impl AsRawFd) -> bool {
    let (limit, reserve) = limit_and_reserve();
    number(descriptor) >= limit - reserve
}

/// Fails if there is no room for a connection that has been accepted.
pub fn admit_client(budgets: &Budgets, connection: &impl AsRawFd) -> io::Result<()> {
    let (limit, reserve) = limit_and_reserve();
    if number(connection) >= limit - 2 * reserve {
        budgets.connections.alarm.notify_waiters();
    }
    if number(connection) < limit - reserve - reserve / 2 {
        return Ok(());
    }
    budgets::count(Resource::Connections, Remedy::Refused);
    Err(io::Error::other(format!(
        "nearly all of the {limit} file descriptors are in use"
    )))
}

/// Charges a socket to the backend that it is for. A refusal is logged and counted.
pub fn admit_upstream(accounts: &Accounts, socket: &impl AsRawFd) -> Option<Charge> {
    let mut charge = Charge::new(accounts.connections.clone());
    if !is_reserved(socket) && charge.try_add(COST_OF_UPSTREAM) {
        return Some(charge);
    }
    accounts.report(Resource::Connections, Remedy::Refused);
    None
}

/// Logs that connections are turned away, without a line for each.
pub fn log_refusal(error: &io::Error) {
    thread_local! {
        static LAST: Cell<Option<Instant>> = const { Cell::new(None) };
    }
    if LAST.get().is_none_or(|last| last.elapsed() >= LOG_EVERY) {
        LAST.set(Some(Instant::now()));
        tracing::error!(%error, "cannot accept a connection");
    }
}
