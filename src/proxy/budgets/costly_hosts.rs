//! The hosts whose requests have lately done much matching.
//!
//! A request's matching is bounded, but a client can send a hundred requests at once. So the requests of such a host
//! are routed in turn with the worker's other long work.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::engine::exchange::Exchange;

/// A request that has taken more steps than this is costly.
const COSTLY_STEPS: usize = 200_000;
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

/// One worker's list: each name, and when it is forgotten.
#[derive(Default)]
pub struct CostlyHosts(RefCell<HashMap<Arc<str>, Instant>>);

impl CostlyHosts {
    /// Remembers the request's host, if the request has been costly so far.
    pub fn note(&self, exchange: &Exchange) {
        if exchange.match_budget.spent_of_a_request() <= COSTLY_STEPS {
            return;
        }
        let (mut hosts, now) = (self.0.borrow_mut(), Instant::now());
        if hosts.insert(exchange.host.name.clone(), now + REMEMBERED_FOR).is_none() {
            hosts.retain(|_, until| *until > now);
        }
    }

    pub fn has_host_of(&self, exchange: &Exchange) -> bool {
        self.0
            .borrow()
            .get(&exchange.host.name)
            .is_some_and(|until| *until > exchange.started)
    }
}
