//! Counts a request against the limits of its route.

use std::time::Instant;

use super::RequestContext;
use crate::engine::local_reply::LocalReply;
use crate::model::reason::Reason;
use crate::model::route::access::Limits;
use crate::proxy::state::limits::RateCheck;

pub(super) async fn count(context: &mut RequestContext, limits: &Limits) -> Result<(), LocalReply> {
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
    let Some(delay) = counters.admit(Instant::now(), &checks) else {
        return Err(LocalReply::page(Reason::RateLimited, limits.request_status));
    };
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let mut permits = Vec::new();
    for limit in &limits.connections {
        let Some(key) = limit.zone.key_of(exchange) else {
            continue;
        };
        match counters.hold(&limit.zone.name, &key, limit.most) {
            Some(place) => permits.push(place),
            None => return Err(LocalReply::page(Reason::ConnectionLimited, limits.connection_status)),
        }
    }
    context.active.permits = permits;
    Ok(())
}
