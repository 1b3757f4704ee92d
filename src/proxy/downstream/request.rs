//! A request in flight on a downstream connection.

use std::rc::Rc;
use std::time::Instant;

use http::Version;

use super::connection::ClientConnection;
use crate::base::local::Local;
use crate::engine::exchange::Exchange;
use crate::model::reason::Reason;
use crate::model::route::proxying::Protocol;
use crate::proxy::budgets::{Accounts, Claim};
use crate::proxy::state::limits::ConnectionPermit;

/// The memory of a request that waits for its upstream, besides its head and any body.
const REQUEST_COST: u64 = 16 << 10;
/// What a protocol or TLS adds to that upstream.
const PROTOCOL_COST: u64 = 24 << 10;
const TLS_COST: u64 = 8 << 10;
/// The memory of a request without an upstream: one that waits to be routed, or has been refused.
const BARE_COST: u64 = 4 << 10;

/// The memory that a request takes before any body moves.
pub fn base_cost(exchange: &Exchange) -> u64 {
    let mut cost = REQUEST_COST + head_cost(exchange);
    if let Some(proxying) = &exchange.route.proxying {
        if matches!(proxying.protocol, Protocol::Grpc | Protocol::FastCgi) {
            cost += PROTOCOL_COST;
        }
        if exchange.upstream_is_tls(proxying) {
            cost += TLS_COST;
        }
    }
    cost
}

/// The head is held as it came, and once more with what scripts have made of it.
pub fn head_cost(exchange: &Exchange) -> u64 {
    exchange.request_bytes + exchange.heap_size() as u64
}

/// A request in flight. Dropping it is the log phase, however the request ended.
pub struct ActiveRequest {
    pub exchange: Box<Exchange>,
    pub downstream: Rc<ClientConnection>,
    /// The connection's own, until the request is admitted or refused.
    pub claim: Rc<Claim>,
    /// Its places under `limit-connections`.
    pub permits: Vec<ConnectionPermit>,
}

impl ActiveRequest {
    pub fn new(exchange: Exchange, downstream: Rc<ClientConnection>) -> Self {
        downstream.claim.connection.in_flight.update(|count| count + 1);
        downstream.claim.connection.was_used.set(true);
        downstream.is_reusable.set(false);
        downstream.ends_with_client.set(false);
        downstream.info.requests.update(|count| count + 1);
        downstream.worker.recorder.request_started();
        Self {
            exchange: Box::new(exchange),
            claim: downstream.claim.clone(),
            downstream,
            permits: Vec::new(),
        }
    }

    /// Charges the request to `accounts`. Without room there, it is refused, and its connection pays. One that
    /// `waits` to be routed holds little more than its head.
    pub fn admit(&mut self, accounts: Local<Accounts>, has_body: bool, waits: bool) -> Result<(), Reason> {
        let (downstream, exchange) = (&self.downstream, &*self.exchange);
        let (worker, connection) = (&downstream.worker, &downstream.claim.connection);

        let cost = if waits {
            BARE_COST + head_cost(exchange)
        } else {
            base_cost(exchange)
        };
        let admitted = Claim::admit(accounts, connection, cost);
        let outcome = if admitted.is_some() {
            Ok(())
        } else {
            Err(Reason::MemoryShareExceeded)
        };
        // An HTTP/2 request that has waited to be routed has its task already.
        let task = self.claim.task.get().cloned();
        self.claim = admitted.unwrap_or_else(|| {
            let claim = Claim::new(worker.clients.clone(), connection, 0);
            claim.add(BARE_COST + head_cost(exchange));
            claim
        });
        if let Some(task) = task {
            self.claim.task.get_or_init(|| task);
        } else if exchange.version == Version::HTTP_2 {
            downstream.newest_stream.set(Some(self.claim.clone()));
        } else if has_body {
            downstream.intake.expect_body(&self.claim);
        } else {
            downstream.intake.expect_head(&downstream.claim);
        }
        outcome
    }
}

impl Drop for ActiveRequest {
    fn drop(&mut self) {
        let (downstream, exchange) = (&self.downstream, &mut *self.exchange);
        let now = Instant::now();
        downstream.claim.connection.in_flight.update(|count| count - 1);
        downstream.claim.touch(now);
        if exchange.version != Version::HTTP_2 {
            downstream.intake.expect_head(&downstream.claim);
        }
        downstream.idle_since.set(now);
        downstream.activity.first_read.set(None);
        if self.claim.was_shed() {
            exchange.reason = Some(Reason::MemoryShareExceeded);
            if exchange.status == 0 {
                exchange.status = Reason::MemoryShareExceeded.usual_status();
            }
        }
        if exchange.status == 0 && std::thread::panicking() {
            (exchange.status, exchange.reason) = (500, Some(Reason::InternalError));
        } else if exchange.status == 0 {
            // 499 is nginx's code for a client that left before there was a response.
            exchange.status = 499;
        }
        if let Some(last) = exchange.tries.last_mut() {
            last.finished.get_or_insert(now - last.started);
        }
        downstream.worker.costly_hosts.note(exchange);
        downstream.worker.recorder.finished(exchange, now);
    }
}
