//! The hosts whose requests have lately done much matching.
//!
//! A request's matching is bounded, but a client can send a hundred requests at once. So the requests of such a host
//! are routed in turn with the worker's other long work, and the owner of the costly route pays while they wait.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Accounts;
use crate::engine::exchange::Exchange;

/// A request that has taken more steps than this is costly.
const COSTLY_STEPS: usize = 200_000;
/// How long its host is remembered.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

/// One worker's list, by name: who pays, and until when.
#[derive(Default)]
pub struct CostlyHosts(RefCell<HashMap<Arc<str>, (Arc<Accounts>, Instant)>>);

impl CostlyHosts {
    /// Remembers the request's host, if the request has been costly so far.
    pub fn note(&self, exchange: &Exchange, payer: impl FnOnce() -> Arc<Accounts>) {
        if exchange.match_budget.spent_of_a_request() <= COSTLY_STEPS {
            return;
        }
        let (mut hosts, now) = (self.0.borrow_mut(), exchange.started);
        if hosts
            .insert(exchange.host.name.clone(), (payer(), now + REMEMBERED_FOR))
            .is_none()
        {
            hosts.retain(|_, (_, until)| *until > now);
        }
    }

    /// Who pays for the request while it waits for its turn, or `None` if it need not wait.
    pub fn payer(&self, exchange: &Exchange) -> Option<Arc<Accounts>> {
        let hosts = self.0.borrow();
        let (payer, until) = hosts.get(&exchange.host.name)?;
        (*until > exchange.started).then(|| payer.clone())
    }
}
