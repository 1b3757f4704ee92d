//! A worker's idle upstream connections.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Instant;

use foldhash::HashMap;

use crate::model::global::PoolLimits;
use crate::proxy::upstream::connection::{Connection, Peer};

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

    /// Closes the connections that have idled longest, until the pool is within its limit.
    fn trim(&self, limits: &PoolLimits) {
        while self.count.get() > limits.idle_connections {
            let mut idle = self.idle.borrow_mut();
            idle.retain(|_, connections| !connections.is_empty());
            let oldest = idle
                .values_mut()
                .min_by_key(|connections| connections.front().map(Connection::last_active));
            if let Some(connections) = oldest {
                connections.pop_front();
            }
            self.count.update(|count| count - 1);
        }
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
