//! The content phase of a route with a cache. The guards have run by now.
//!
//! `query.rs` makes the key, `plan.rs` decides between the cache and the backend, and `update.rs` fetches and stores.

mod conditions;
mod plan;
mod query;
mod ranges;
mod update;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use http::response::Parts;
use http::{Method, Response, header};

use self::plan::Plan;
use self::query::Query;
use self::update::{Fetched, Update};
use super::{Reply, RequestContext, content};
use crate::engine::effects::Forwarded;
use crate::engine::local_reply::LocalReply;
use crate::model::route::Route;
use crate::model::route::caching::Caching;
use crate::model::route::proxying::Proxying;
use crate::model::route::request_headers::RequestHeaders;
use crate::proxy::bodies::download::DownloadStats;
use crate::proxy::bodies::response::Payload;
use crate::proxy::cache::{Entry, StoredBody};

type Outcome = Result<Forwarded<Reply>, LocalReply>;

pub(super) async fn forward(
    context: &mut RequestContext,
    route: &Route,
    proxying: &Proxying,
    headers: &RequestHeaders,
    caching: &Arc<Caching>,
) -> Outcome {
    let (shared, exchange) = (&context.active.downstream.worker.shared, &mut *context.active.exchange);
    exchange.cache_status = None;
    // What a standby says is not the route's content.
    let is_standby = !std::ptr::eq(headers, &proxying.headers);
    let Some(mut query) = Query::new(exchange, proxying, caching, context.body.exists()).filter(|_| !is_standby) else {
        return Box::pin(pass(context, route, proxying, headers)).await;
    };
    let (status, plan) = plan::make(&shared.cache, &mut query, exchange, proxying).await;
    exchange.cache_status = Some(status);
    match plan {
        // nginx asks with GET even where it will store nothing.
        Plan::Pass if !caching.is_standard() && update::converts_head(exchange, proxying, caching) => {
            let with_get = Box::new(Proxying {
                method: Some(Method::GET),
                ..proxying.clone()
            });
            Box::pin(pass(context, route, &with_get, headers)).await
        }
        Plan::Pass => Box::pin(pass(context, route, proxying, headers)).await,
        Plan::Serve(entry, renewal) => {
            if let Some(ticket) = renewal {
                Update {
                    query,
                    ticket,
                    stale: Some(entry.clone()),
                }
                .spawn(context);
            }
            serve(context, route, proxying, &entry)
        }
        Plan::Fetch(ticket, stale) => Box::pin(fetch(context, route, proxying, Update { query, ticket, stale })).await,
    }
}

/// Sends the request upstream as it is. If it changes something there, the standard cache forgets its URL.
async fn pass(context: &mut RequestContext, route: &Route, proxying: &Proxying, headers: &RequestHeaders) -> Outcome {
    let answer = content::fetch(context, proxying, headers).await?;
    let exchange = &*context.active.exchange;
    if is_standard(proxying) && !exchange.method.is_safe() && answer.head.status.as_u16() < 400 {
        context
            .active
            .downstream
            .worker
            .shared
            .cache
            .invalidate(&query::of_url(exchange));
    }
    content::take_response(context, route, proxying, answer)
}

async fn fetch(context: &mut RequestContext, route: &Route, proxying: &Proxying, update: Update) -> Outcome {
    let RequestContext { active, body, .. } = context;
    let fetched = update
        .run(&active.downstream.worker, &active.claim, &mut active.exchange, body)
        .await?;
    match fetched {
        Fetched::Entry(status, entry) => {
            active.exchange.cache_status = Some(status);
            serve(context, route, proxying, &entry)
        }
        Fetched::Storing(head, payload, stats) => reply(context, route, proxying, head, payload, stats, None),
        Fetched::Unstored(answer, is_forbidden) => match content::take_response(context, route, proxying, answer)? {
            Forwarded::Response(reply) if !is_forbidden && reply.switched.is_none() => {
                narrow(context, proxying, reply, None)
            }
            as_it_is => Ok(as_it_is),
        },
    }
}

fn serve(context: &mut RequestContext, route: &Route, proxying: &Proxying, entry: &Entry) -> Outcome {
    let mut head = entry.head();
    if is_standard(proxying) {
        head.headers
            .insert(header::AGE, entry.freshness.age(Instant::now()).as_secs().into());
        head.headers.insert(header::CONTENT_LENGTH, entry.body.length().into());
    }
    let payload = entry.body.read(0..u64::MAX, &context.active.claim);
    reply(
        context,
        route,
        proxying,
        head,
        payload,
        Rc::default(),
        Some(&entry.body),
    )
}

/// Treats a response of the cache as one of the backend is treated. `stored` is its body, if all of that is there.
fn reply(
    context: &mut RequestContext,
    route: &Route,
    proxying: &Proxying,
    mut head: Parts,
    payload: Payload,
    stats: Rc<DownloadStats>,
    stored: Option<&StoredBody>,
) -> Outcome {
    let exchange = &mut *context.active.exchange;
    let acceleration = content::adapt_head(exchange, route, proxying, &mut head)?;
    if let Some(target) = content::divert(exchange, route, &head, acceleration.redirect)? {
        return Ok(Forwarded::Redirected(target));
    }
    let reply = Reply {
        response: Response::from_parts(head, payload),
        stats: Some(stats),
        switched: None,
        is_streamed: false,
    };
    narrow(context, proxying, reply, stored)
}

/// Answers the conditions and the ranges of the request, which the backend has not seen.
fn narrow(context: &mut RequestContext, proxying: &Proxying, mut reply: Reply, stored: Option<&StoredBody>) -> Outcome {
    let (claim, exchange) = (&context.active.claim, &mut *context.active.exchange);
    let is_standard = is_standard(proxying);
    if exchange.forced_status.is_none() {
        conditions::answer(&exchange.headers, &mut reply.response, is_standard)?;
    }
    ranges::answer(exchange, &mut reply.response, stored, claim, is_standard)?;
    Ok(Forwarded::Response(reply))
}

fn is_standard(proxying: &Proxying) -> bool {
    proxying.caching.as_ref().is_some_and(|caching| caching.is_standard())
}
