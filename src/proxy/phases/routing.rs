//! When a request is routed: at once, or on a costly host in its turn.

use std::sync::Arc;

use http::uri::Authority;

use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::proxy::budgets::Accounts;
use crate::proxy::downstream::request::ActiveRequest;
use crate::proxy::worker::Worker;

pub(super) enum Routing {
    Done(Result<(), LocalReply>),
    /// It is left to [`route_in_turn`].
    Waiting,
}

/// Finds the request's host, and routes the request unless it has to wait. Also returns who pays for it.
pub(super) fn begin_routing(active: &mut ActiveRequest, authority: Option<&Authority>) -> (Routing, Arc<Accounts>) {
    let (worker, exchange) = (&active.downstream.worker, &mut *active.exchange);
    let routed = match exchange.admit(authority) {
        Ok(()) => match worker.costly_hosts.payer(exchange) {
            Some(payer) => return (Routing::Waiting, payer),
            None => route(worker, exchange),
        },
        Err(reply) => {
            worker.recorder.routed(exchange);
            Err(reply)
        }
    };
    (Routing::Done(routed), worker.shared.budgets.of_request(exchange))
}

pub(super) async fn route_in_turn(active: &mut ActiveRequest) -> Result<(), LocalReply> {
    let (worker, exchange) = (&active.downstream.worker, &mut *active.exchange);
    worker
        .turns
        .run(&active.claim.accounts, || route(worker, exchange))
        .await
}

fn route(worker: &Worker, exchange: &mut Exchange) -> Result<(), LocalReply> {
    let routed = exchange.route_admitted();
    worker.recorder.routed(exchange);
    worker
        .costly_hosts
        .note(exchange, || worker.shared.budgets.of_request(exchange));
    routed
}
