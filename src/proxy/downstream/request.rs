//! A request in flight on a downstream connection.

use std::rc::Rc;
use std::time::Instant;

use super::connection::ClientConnection;
use crate::engine::exchange::Exchange;
use crate::model::reason::Reason;
use crate::proxy::state::limits::ConnectionPermit;

/// A request in flight. Dropping it is the log phase, however the request ended.
pub struct ActiveRequest {
    pub exchange: Box<Exchange>,
    pub downstream: Rc<ClientConnection>,
    /// Its places under `limit-connections`.
    pub permits: Vec<ConnectionPermit>,
}

impl ActiveRequest {
    pub fn new(exchange: Exchange, downstream: Rc<ClientConnection>) -> Self {
        downstream.in_flight.update(|count| count + 1);
        downstream.info.requests.update(|count| count + 1);
        downstream.worker.recorder.request_started();
        Self {
            exchange: Box::new(exchange),
            downstream,
            permits: Vec::new(),
        }
    }
}

impl Drop for ActiveRequest {
    fn drop(&mut self) {
        let (downstream, exchange) = (&self.downstream, &mut *self.exchange);
        let now = Instant::now();
        downstream.in_flight.update(|count| count - 1);
        downstream.idle_since.set(now);
        downstream.activity.first_read.set(None);
        if exchange.status == 0 && std::thread::panicking() {
            (exchange.status, exchange.reason) = (500, Some(Reason::InternalError));
        } else if exchange.status == 0 {
            // 499 is nginx's code for a client that left before there was a response.
            exchange.status = 499;
        }
        if let Some(last) = exchange.tries.last_mut() {
            last.finished.get_or_insert(now - last.started);
        }
        downstream.worker.recorder.finished(exchange, now);
    }
}
