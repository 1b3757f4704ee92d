//! The limit and access phases, with nginx's order and its `satisfy`.

use std::time::Instant;

use http::{HeaderName, header};

use super::{Job, external_auth, password};
use crate::model::access::{Access, Limits};
use crate::model::exchange::Exchange;
use crate::model::script::Halt;
use crate::model::variable::Builtin;
use crate::proxy::state::limits::Ask;

/// `Ok(false)` is a check that has nothing to say.
type Outcome = Result<bool, Halt>;

/// The part that needs no waiting, which is all that most routes have. `None` leaves it to [`check`].
pub(super) fn check_quickly(exchange: &Exchange, limits: &Limits, access: &Access) -> Option<Result<(), Halt>> {
    let is_plain = limits.is_empty()
        && access.password.is_none()
        && access.external.is_none()
        && access.reserved_headers.is_empty();
    is_plain.then(|| if access.blocks(exchange) { Err(Halt::Status(403)) } else { address(exchange, access).map(drop) })
}

pub(super) async fn check(job: &mut Job, limits: &Limits, access: &Access) -> Result<(), Halt> {
    let outcome = async {
        limit(job, limits).await?;
        if access.blocks(&job.flight.exchange) { Err(Halt::Status(403)) } else { satisfy(job, access).await }
    };
    let outcome = outcome.await;
    remove_reserved(&mut job.flight.exchange, &access.reserved_headers);
    outcome
}

fn address(exchange: &Exchange, access: &Access) -> Outcome {
    match access.admits_address(exchange) {
        Some(false) => Err(Halt::Status(403)),
        verdict => Ok(verdict.is_some()),
    }
}

async fn satisfy(job: &mut Job, access: &Access) -> Result<(), Halt> {
    let mut refusal = None;
    for check in 0..3 {
        let outcome = match (check, &access.password, &access.external) {
            (0, ..) => address(&job.flight.exchange, access),
            (1, Some(password), _) => password::check(job, password).await.map(|()| true),
            (2, _, Some(external)) => external_auth::check(job, external, &access.from_auth).await.map(|()| true),
            _ => Ok(false),
        };
        match outcome {
            Ok(true) if access.satisfy_any => {
                job.flight.exchange.extra_headers.retain(|(name, _)| name != header::WWW_AUTHENTICATE);
                return Ok(());
            }
            Ok(_) => {}
            // 401 is the more useful of the two, since the client can act on it.
            Err(Halt::Status(status @ (401 | 403))) if access.satisfy_any => {
                refusal = Some(refusal.map_or(status, |before| status.min(before)))
            }
            Err(halt) => return Err(halt),
        }
    }
    refusal.map_or(Ok(()), |status| Err(Halt::Status(status)))
}

/// A request is counted once, however often it is redirected internally.
async fn limit(job: &mut Job, limits: &Limits) -> Result<(), Halt> {
    if limits.is_empty() || std::mem::replace(&mut job.was_counted, true) {
        return Ok(());
    }
    let counters = job.flight.link.worker.shared.limits.clone();
    let exchange = &job.flight.exchange;
    let keyed: Vec<_> =
        limits.requests.iter().filter_map(|limit| Some((limit, limit.zone.key_of(exchange)?))).collect();
    let asks: Vec<_> = (keyed.iter())
        .map(|(limit, key)| Ask {
            zone: &limit.zone.name,
            key,
            rate_per_1000s: limit.rate_per_1000s,
            burst: limit.burst,
            delay_after: limit.delay_after,
        })
        .collect();
    let delay = counters.admit(Instant::now(), &asks).ok_or(Halt::Status(limits.request_status))?;
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let keyed = limits.connections.iter().filter_map(|limit| Some((limit, limit.zone.key_of(exchange)?)));
    let held = keyed.map(|(limit, key)| counters.hold(&limit.zone.name, &key, limit.most)).collect::<Option<_>>();
    job.flight.places = held.ok_or(Halt::Status(limits.connection_status))?;
    Ok(())
}

/// Many backends take `X_User` for `X-User`, so both spellings go. Error pages and mirrors see neither.
fn remove_reserved(exchange: &mut Exchange, reserved: &[HeaderName]) {
    fn plain(name: &HeaderName) -> impl Iterator<Item = u8> {
        name.as_str().bytes().map(|byte| if byte == b'_' { b'-' } else { byte })
    }
    let forged = exchange.headers.keys().filter(|name| reserved.iter().any(|each| plain(each).eq(plain(name))));
    for name in forged.cloned().collect::<Vec<_>>() {
        if name == header::AUTHORIZATION {
            exchange.remember(Builtin::RemoteUser);
        }
        exchange.headers.remove(name);
    }
}
