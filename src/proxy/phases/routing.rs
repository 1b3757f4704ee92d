//! When a request is routed: at once, or on a costly host in its turn.

use http::uri::Authority;

use super::RequestContext;
use crate::base::local::Local;
use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::model::reason::Reason;
use crate::proxy::budgets::{Accounts, Holder};
use crate::proxy::downstream::request::ActiveRequest;
use crate::proxy::worker::Worker;
use crate::telemetry::refusals;

pub(super) enum Routing {
    Done(Result<(), LocalReply>),
    /// It is left to [`route_in_turn`].
    Waiting,
}

/// Finds the request's host, and routes the request unless it has to wait. Also returns who pays for it.
pub(super) fn begin_routing(active: &mut ActiveRequest, authority: Option<&Authority>) -> (Routing, Local<Accounts>) {
    let (worker, exchange) = (&active.downstream.worker, &mut *active.exchange);
    let routed = match exchange.admit(authority) {
        Ok(()) if worker.costly_hosts.has_host_of(exchange) => {
            let host = Holder::Host(exchange.host.name.clone());
            return (Routing::Waiting, worker.shared.budgets.of(host).into());
        }
        Ok(()) => route(worker, exchange),
        Err(reply) => {
            let cause = format_args!("{}, on host {}", reply.reason.describe(), exchange.host.name);
            refusals::report(reply.reason, exchange.client.address.ip(), &cause);
            worker.recorder.routed(exchange);
            Err(reply)
        }
    };
    (Routing::Done(routed), worker.shared.budgets.of_request(exchange))
}

/// Routes a request that had to wait, and charges it to the owner of its route from then on. Returns the outcome of both.
pub(super) async fn route_in_turn(context: &mut RequestContext) -> (Result<(), LocalReply>, Result<(), Reason>) {
    let RequestContext { active, body, .. } = context;
    let (worker, exchange) = (&active.downstream.worker, &mut *active.exchange);
    let routed = worker
        .turns
        .run(&active.claim.accounts, || route(worker, exchange))
        .await;
    let owner = worker.shared.budgets.of_request(exchange);
    let admitted = active.admit(owner, body.exists(), false);
    body.charge_to(&active.claim);
    (routed, admitted)
}

fn route(worker: &Worker, exchange: &mut Exchange) -> Result<(), LocalReply> {
    let routed = exchange.route_admitted();
    worker.recorder.routed(exchange);
    worker.costly_hosts.note(exchange);
    routed
}
