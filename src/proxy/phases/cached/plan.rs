//! Decides whether a request is served from the cache, waits for another, or goes upstream.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderMap, header};

use super::query::{Query, is_any_set};
use super::ranges;
use super::update::is_personal;
use crate::engine::exchange::Exchange;
use crate::model::route::caching::CacheStatus;
use crate::model::route::proxying::Proxying;
use crate::proxy::cache::freshness::CacheControl;
use crate::proxy::cache::{Cache, Entry, Ticket, Turn};

/// How long a request waits for another's response in the standard cache. That may be a long poll, or never end.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// The same for a signed-in user, whose response is seldom the other's.
const MAX_PERSONAL_WAIT: Duration = Duration::from_secs(1);

pub enum Plan {
    /// With a ticket, the entry is renewed in the background.
    Serve(Arc<Entry>, Option<Ticket>),
    /// The response may be stored, in place of the expired entry if there is one.
    Fetch(Ticket, Option<Arc<Entry>>),
    /// The request goes upstream as it is, and nothing is stored.
    Pass,
}

pub async fn make(
    cache: &Arc<Cache>,
    query: &mut Query,
    exchange: &Exchange,
    proxying: &Proxying,
) -> (CacheStatus, Plan) {
    let caching = query.caching.clone();
    let is_standard = caching.is_standard();
    let (lock_age, lock_timeout) = if is_standard {
        (
            proxying.timeouts.read,
            if is_personal(exchange) {
                MAX_PERSONAL_WAIT
            } else {
                MAX_WAIT
            },
        )
    } else {
        (caching.lock_age, caching.lock_timeout)
    };
    let (began, mut is_counted) = (Instant::now(), false);
    let mut now = began;
    loop {
        let entry = query.look_up(cache, exchange, proxying, now);
        let ticket = || cache.ticket(query.key(), &query.zone);
        if is_any_set(&caching.bypass, exchange) {
            if caching.min_uses > 1 && !is_any_set(&caching.no_cache, exchange) {
                cache.count_use(query.key());
            }

            return (CacheStatus::Bypass, Plan::Fetch(ticket(), None));
        }
        let wanted = entry
            .as_ref()
            .filter(|entry| !is_standard || is_young_enough(entry, &exchange.headers, began));
        if let Some(fresh) = wanted.filter(|entry| entry.freshness.holds(now, Duration::ZERO)) {
            return (CacheStatus::Hit, Plan::Serve(fresh.clone(), None));
        }
        let status = if entry.is_some() {
            CacheStatus::Expired
        } else {
            CacheStatus::Miss
        };
        if entry.is_none() && !is_standard && caching.min_uses > 1 && !is_counted {
            is_counted = true;
            if cache.count_use(query.key()) < caching.min_uses {
                return (status, Plan::Pass);
            }
        }
        let may_be_stale = |entry: &&Arc<Entry>| {
            (caching.stale_while_updating && !is_standard) || entry.freshness.holds(now, entry.freshness.while_updating)
        };
        let stale = wanted.filter(may_be_stale);
        let is_passed = is_standard && cache.is_passed(query.key(), now);
        // All before the range would be fetched first, and in vain if the response cannot be stored.
        let max_offset = if is_standard {
            u64::from(!is_passed)
        } else {
            caching.max_range_offset
        };
        let goes_as_it_is =
            ranges::starts_past(&exchange.headers, max_offset) || (is_passed && is_conditional(&exchange.headers));
        if goes_as_it_is && stale.is_none() {
            return (status, Plan::Pass);
        }
        let waits = if is_standard {
            !is_passed
        } else {
            caching.locks && entry.is_none()
        };
        if !waits && entry.is_none() {
            return (status, Plan::Fetch(ticket(), None));
        }
        let age = if waits {
            lock_age
        } else {
            lock_age.max(proxying.timeouts.read)
        };
        match (cache.take_turn(query.key(), &query.zone, entry.as_ref(), age), stale) {
            (Turn::LookAgain, _) => {}
            (Turn::Mine(ticket), Some(stale)) if is_standard || caching.updates_in_background => {
                return (CacheStatus::Stale, Plan::Serve(stale.clone(), Some(ticket)));
            }
            (Turn::Mine(_), _) if goes_as_it_is => return (status, Plan::Pass),
            (Turn::Mine(ticket), _) => return (status, Plan::Fetch(ticket, entry)),
            (Turn::Taken(..), Some(stale)) => return (CacheStatus::Updating, Plan::Serve(stale.clone(), None)),
            (Turn::Taken(..), None) if !waits => return (status, Plan::Fetch(ticket(), entry)),
            (Turn::Taken(..), None) if is_standard && now >= began + lock_timeout => ticket().pass(),
            (Turn::Taken(..), None) if now >= began + lock_timeout => return (status, Plan::Pass),
            (Turn::Taken(since, mut released), None) => {
                let deadline = (since + lock_age).min(began + lock_timeout);
                let _ = Box::pin(tokio::time::timeout_at(deadline.into(), released.changed())).await;
            }
        }
        now = Instant::now();
    }
}

/// Whether the request's own `Cache-Control` lets it have the entry. One that came while the request waited always does.
fn is_young_enough(entry: &Entry, request: &HeaderMap, began: Instant) -> bool {
    if !request.contains_key(header::CACHE_CONTROL) || entry.freshness.received >= began {
        return true;
    }
    let control = CacheControl::of(request);
    !control.has("no-cache")
        && control
            .seconds("max-age")
            .is_none_or(|most| entry.freshness.age(began) <= most)
}

fn is_conditional(request: &HeaderMap) -> bool {
    request.contains_key(header::IF_NONE_MATCH) || request.contains_key(header::IF_MODIFIED_SINCE)
}
