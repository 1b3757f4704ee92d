//! Requests of the proxy's own, whose bodies nobody wants: to auth servers and to mirrors.

use std::rc::Rc;
use std::sync::Arc;

use http::HeaderMap;

use super::RequestContext;
use crate::engine::effects::Effects;
use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::model::reason::Reason;
use crate::model::route::Route;
use crate::model::route::access::ExternalAuth;
use crate::model::route::proxying::{Destination, Protocol, Proxying};
use crate::proxy::bodies::discard;
use crate::proxy::bodies::download::Download;
use crate::proxy::bodies::request::RequestBody;
use crate::proxy::budgets::Claim;
use crate::proxy::downstream::request::base_cost;
use crate::proxy::state::auth_cache::{self, AuthResponse};
use crate::proxy::upstream::tries::{UpstreamRequest, UpstreamResponse};
use crate::proxy::worker::Worker;

/// Gets the auth server's response to `request`, from the cache if that has one.
pub(super) async fn ask_auth_server(context: &mut RequestContext, auth: &ExternalAuth, request: &mut Exchange) {
    let (worker, exchange) = (&context.active.downstream.worker, &mut *context.active.exchange);
    let cache = auth
        .cache
        .as_ref()
        .map(|cache| (cache, auth_cache::key(cache, exchange)));
    worker.recorder.subrequest_started(exchange, request);
    let answer = async {
        request.route_auth_request(auth)?;
        let answers = &worker.shared.auth_cache;
        if let Some(known) = cache.and_then(|(_, key)| answers.get(&key)) {
            return Ok(known);
        }

        let (answer, download) = call(worker, &context.active.claim, request, &RequestBody::default()).await?;
        tokio::task::spawn_local(discard(download));
        if let Some((cache, key)) = cache {
            let ignored = request
                .route
                .proxying
                .as_ref()
                .map_or(&[][..], Proxying::ignored_headers);
            answers.put(key, cache, &answer, ignored);
        }
        Ok(answer)
    };
    let answer = answer.await.unwrap_or_else(|reply: LocalReply| AuthResponse {
        status: reply.status,
        headers: HeaderMap::new(),
    });
    request.status = answer.status;
    request.upstream_headers = Some(Box::new(answer.headers));
    worker.recorder.subrequest_finished(request);
}

/// Sends a subrequest upstream, and returns the head of its response and the body.
async fn call(
    worker: &Rc<Worker>,
    claim: &Rc<Claim>,
    exchange: &mut Exchange,
    body: &RequestBody,
) -> Result<(AuthResponse, Download), LocalReply> {
    let route = exchange.route.clone();
    let proxying = route.proxying.as_ref().ok_or(Reason::NoProxyPass)?;
    let headers = exchange.choose_backend(&route, RequestContext::draw)?;
    let UpstreamResponse { head, connection, .. } = UpstreamRequest {
        worker,
        claim,
        exchange,
        proxying,
        headers,
        body,
        hidden: None,
    }
    .run()
    .await?;
    exchange.end_try();
    let download = Download::new(connection, worker.clone(), proxying.timeouts.read);
    Ok((
        AuthResponse {
            status: head.status.as_u16(),
            headers: head.headers,
        },
        download,
    ))
}

/// Whether the request's body has to be taken whole for a mirror. A gRPC stream may never end.
pub(super) fn mirrors_body(route: &Route) -> bool {
    let wants_body = |mirror: &Arc<Route>| mirror.proxying.as_ref().is_some_and(|proxying| !proxying.without_body);
    route.mirrors.iter().any(wants_body)
        && route
            .proxying
            .as_ref()
            .is_some_and(|proxying| proxying.protocol != Protocol::Grpc)
}

/// Whether the mirrors get their copies only once the response has begun. A call over HTTP/2 is never held back for its
/// body, and a backend can do nothing with a call that lacks it.
pub(super) fn mirrors_late(route: &Route) -> bool {
    let is_to_backend = |mirror: &Arc<Route>| matches!(mirror.proxies_to(), Some(Destination::Backend { .. }));
    route.mirrors.iter().any(is_to_backend) && !mirrors_body(route)
}

/// Sends a copy of the request to each mirror, in a task of its own, so that it can neither slow nor fail the request.
/// Past its Ingress's share of places or of memory none is sent, nor if the body could not be kept.
pub(super) fn mirror(context: &RequestContext, route: &Route) {
    let worker = &context.active.downstream.worker;
    let with_body = mirrors_body(route) || mirrors_late(route);
    if with_body && !(context.body.has_ended() && context.body.is_whole()) {
        return tracing::warn!(
            host = context.active.exchange.hostname,
            "a body is too large to be kept, or has not ended yet; its mirror is left out"
        );
    }
    let is_drawn = |mirror: &&Arc<Route>| {
        mirror
            .sample
            .is_none_or(|(taken, of)| fastrand::u32(..of.max(1)) < taken)
    };
    for mirror in route.mirrors.iter().filter(is_drawn) {
        let Some(place) = worker.mirrors.admit(context.active.exchange.owner().cloned()) else {
            return tracing::warn!(
                host = context.active.exchange.hostname,
                "too many mirrored requests are in flight; one is left out"
            );
        };
        let (of_request, cost) = (&context.active.claim, base_cost(&context.active.exchange));
        if !of_request.has_spare_room(cost) {
            return tracing::warn!(
                host = context.active.exchange.hostname,
                "no memory is spare for a mirrored request; it is left out"
            );
        }
        let claim = Claim::new(of_request.accounts.clone(), &of_request.connection, cost);
        let mut copy = Box::new(context.active.exchange.mirror_request(mirror));
        let body = if with_body {
            context.body.clone()
        } else {
            RequestBody::default()
        };
        let worker = worker.clone();
        let of_task = claim.clone();
        let task = tokio::task::spawn_local(async move {
            copy.resume(worker.shared.snapshot.load_full());
            if let Ok((_, download)) = call(&worker, &of_task, &mut copy, &body).await {
                discard(download).await;
            }
            drop(place);
        });
        claim.task.get_or_init(|| task.abort_handle());
    }
}
