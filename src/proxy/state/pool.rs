//! A worker's idle upstream connections.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Instant;

use foldhash::HashMap;

use crate::model::global::PoolLimits;
use crate::proxy::upstream::connection::{Connection, Peer};

/// A full pool is trimmed by one part in this many.
const TRIMMED_PARTS: usize = 32;

#[derive(Default)]
pub struct Pool {
    /// Oldest first. The newest is used first, so that the rest can age out.
    idle: RefCell<HashMap<Peer, VecDeque<Connection>>>,
    count: Cell<usize>,
}

impl Pool {
    pub fn take(&self, peer: &Peer, limits: &PoolLimits, now: Instant) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        let connections = idle.get_mut(peer)?;
        loop {
            let mut connection = connections.pop_back()?;
            self.count.update(|count| count - 1);
            if connection.is_within(limits, now) && connection.client.is_ready() {
                return Some(connection);
            }
        }
    }

    pub fn put(&self, connection: Connection, limits: &PoolLimits) {
        if !connection.is_reusable() || !connection.is_within(limits, connection.last_active()) {
            return;
        }
        let mut idle = self.idle.borrow_mut();
        let others = idle.entry(connection.peer.clone()).or_default();
        if connection
            .peer
            .limits
            .as_ref()
            .is_some_and(|own| others.len() >= own.idle_connections)
        {
            return;
        }
        others.push_back(connection);
        drop(idle);
        self.count.update(|count| count + 1);
        self.trim(limits);
    }

    /// Once the pool is over its limit, closes the connections that have idled longest. Finding those takes a look at all,
    /// so a few more go than have to.
    fn trim(&self, limits: &PoolLimits) {
        if self.count.get() <= limits.idle_connections {
            return;
        }
        let mut excess = self.count.get() - (limits.idle_connections - limits.idle_connections / TRIMMED_PARTS);
        let mut idle = self.idle.borrow_mut();
        let mut times = Vec::from_iter(idle.values().flatten().map(Connection::last_active));
        let newest_to_go = *times.select_nth_unstable(excess - 1).1;
        idle.retain(|_, connections| {
            connections.retain(|connection| {
                let goes = excess > 0 && connection.last_active() <= newest_to_go;
                excess -= usize::from(goes);
                !goes
            });
            !connections.is_empty()
        });
        self.count.set(idle.values().map(VecDeque::len).sum());
    }

    /// Closes those that have idled too long, or that the backend has closed.
    pub fn sweep(&self, limits: &PoolLimits) {
        let (mut count, now) = (0, Instant::now());
        self.idle.borrow_mut().retain(|_, connections| {
            connections.retain_mut(|connection| !connection.client.is_closed() && connection.is_within(limits, now));
            count += connections.len();
            !connections.is_empty()
        });
        self.count.set(count);
        self.trim(limits);
    }
}
