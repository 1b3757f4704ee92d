//! Counts a request against the limits of its route.

use std::time::Instant;

use super::RequestContext;
use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::model::reason::Reason;
use crate::model::route::access::{Limits, SharedRule};
use crate::proxy::state::limits::RateCheck;

pub(super) async fn count(context: &mut RequestContext, limits: &Limits) -> Result<(), LocalReply> {
    if !limits.shared.is_empty() {
        count_shared(context, limits)?;
    }
    let (counters, exchange) = (
        &context.active.downstream.worker.shared.limits,
        &context.active.exchange,
    );
    let keyed: Vec<_> = limits
        .requests
        .iter()
        .filter_map(|limit| Some((limit, limit.zone.key_of(exchange)?)))
        .collect();
    let checks: Vec<_> = (keyed.iter())
        .map(|(limit, key)| RateCheck {
            zone: &limit.zone.name,
            key,
            rate_per_1000s: limit.rate_per_1000s,
            burst: limit.burst,
            delay_after: limit.delay_after,
        })
        .collect();
    match counters.admit(Instant::now(), &checks) {
        None if limits.requests_are_dry_run => log_dry_run(exchange, Reason::RateLimited),
        None => return Err(LocalReply::page(Reason::RateLimited, limits.request_status)),
        Some(delay) if delay.is_zero() || limits.requests_are_dry_run => {}
        Some(delay) => {
            context.watch_client();
            tokio::time::sleep(delay).await;
        }
    }
    let mut permits = Vec::new();
    for limit in &limits.connections {
        let Some(key) = limit.zone.key_of(exchange) else {
            continue;
        };
        match counters.hold(&limit.zone.name, &key, limit.most) {
            Some(place) => permits.push(place),
            None if limits.connections_are_dry_run => log_dry_run(exchange, Reason::ConnectionLimited),
            None => return Err(LocalReply::page(Reason::ConnectionLimited, limits.connection_status)),
        }
    }
    context.active.permits = permits;
    Ok(())
}

fn count_shared(context: &RequestContext, limits: &Limits) -> Result<(), LocalReply> {
    let (counters, exchange) = (
        &context.active.downstream.worker.shared.shared_limits,
        &context.active.exchange,
    );
    let keyed = Vec::from_iter(
        limits
            .shared
            .iter()
            .filter_map(|limit| Some((limit, limit.key_of(exchange)?))),
    );
    match counters.admit(counters.now(), &keyed) {
        Ok(()) => {}
        Err(SharedRule::Window { status, .. }) => return Err(LocalReply::page(Reason::GlobalRateLimited, status)),
        Err(SharedRule::Bucket { .. }) if limits.requests_are_dry_run => log_dry_run(exchange, Reason::RateLimited),
        Err(SharedRule::Bucket { .. }) => return Err(LocalReply::page(Reason::RateLimited, limits.request_status)),
    }
    Ok(())
}

fn log_dry_run(exchange: &Exchange, reason: Reason) {
    let (host, client) = (&*exchange.host.name, exchange.client.address.ip());
    tracing::warn!(host, %client, "{}, and is served since that is a dry run", reason.describe());
}
