//! The content phase: the request goes to its backend.

use http::response::Parts;
use http::{HeaderValue, Response, StatusCode, Version, header};
use http_body::Body;

use super::{Reply, RequestContext, cached, subrequest};
use crate::engine::effects::Forwarded;
use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::model::reason::Reason;
use crate::model::route::Route;
use crate::model::route::proxying::{Protocol, Proxying};
use crate::model::route::request_headers::RequestHeaders;
use crate::proxy::bodies::buffered;
use crate::proxy::bodies::download::Download;
use crate::proxy::bodies::request::RequestBody;
use crate::proxy::bodies::response::Payload;
use crate::proxy::budgets::Need;
use crate::proxy::upstream::acceleration::Acceleration;
use crate::proxy::upstream::tries::{UpstreamRequest, UpstreamResponse};
use crate::script::variable::{Builtin, Variable};

/// Sends the request to its mirrors and its upstream, and makes a reply of the upstream's response.
pub(super) async fn forward(
    context: &mut RequestContext,
    route: &Route,
    proxying: &Proxying,
    headers: &RequestHeaders,
) -> Result<Forwarded<Reply>, LocalReply> {
    if context.body.exists() {
        Box::pin(prepare_body(context, route, proxying)).await?;
        context.active.exchange.body = context.body.for_variable();
    }
    let mirrors_late = subrequest::mirrors_late(route);
    if !mirrors_late {
        subrequest::mirror(context, route);
    }
    if let Some(caching) = proxying.cache() {
        let outcome = Box::pin(cached::forward(context, route, proxying, headers, caching)).await;
        if mirrors_late {
            subrequest::mirror(context, route);
        }
        return outcome;
    }
    let answer = fetch(context, proxying, headers).await?;
    if mirrors_late {
        subrequest::mirror(context, route);
    }
    take_response(context, route, proxying, answer)
}

/// Tries endpoints until one has sent the head of a response.
pub(super) async fn fetch(
    context: &mut RequestContext,
    proxying: &Proxying,
    headers: &RequestHeaders,
) -> Result<UpstreamResponse, LocalReply> {
    let RequestContext { active, body, .. } = context;
    let body = if proxying.without_body {
        &RequestBody::default()
    } else {
        &*body
    };
    let (worker, exchange) = (&active.downstream.worker, &mut *active.exchange);
    let needs_every_header = exchange.reads_response() || proxying.intercept_errors;
    let hidden = if needs_every_header {
        None
    } else {
        Some(&*proxying.hidden_headers)
    };
    UpstreamRequest {
        worker,
        claim: &active.claim,
        exchange,
        proxying,
        headers,
        body,
        hidden,
    }
    .run()
    .await
}

/// Passes a response on, unless an error page intercepts it or it redirects the request internally.
pub(super) fn take_response(
    context: &mut RequestContext,
    route: &Route,
    proxying: &Proxying,
    answer: UpstreamResponse,
) -> Result<Forwarded<Reply>, LocalReply> {
    let UpstreamResponse {
        mut head,
        connection,
        deadline,
    } = answer;
    let (worker, exchange) = (&context.active.downstream.worker, &mut *context.active.exchange);
    let acceleration = adapt_head(exchange, route, proxying, &mut head)?;
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        let response = Response::from_parts(head, Payload::EMPTY);
        return Ok(Forwarded::Response(Reply {
            response,
            stats: None,
            switched: Some(connection),
            is_streamed: true,
        }));
    }
    // Even a response that is dropped gives its connection back, if it has ended.
    let download = Download::new(connection, worker.clone(), proxying.timeouts.read).due_by(deadline);
    if let Some(target) = divert(exchange, route, &head, acceleration.redirect)? {
        return Ok(Forwarded::Redirected(target));
    }
    let is_buffered =
        acceleration.buffering.unwrap_or(proxying.response_buffering.enabled) && proxying.protocol != Protocol::Grpc;
    let stats = Some(download.stats.clone());
    let payload = if is_buffered && !download.is_end_stream() {
        let folder = worker.shared.spill_dir.clone();
        buffered::read_ahead(download, proxying.response_buffering, folder, &context.active.claim)
    } else {
        Payload::Download(download)
    };
    let response = Response::from_parts(head, payload);
    Ok(Forwarded::Response(Reply {
        response,
        stats,
        switched: None,
        is_streamed: !is_buffered,
    }))
}

/// Obeys, hides and rewrites the headers of a response as the route says.
pub(super) fn adapt_head(
    exchange: &mut Exchange,
    route: &Route,
    proxying: &Proxying,
    head: &mut Parts,
) -> Result<Acceleration, LocalReply> {
    let (acceleration, unwanted) = Acceleration::read(&head.headers, proxying);
    // The location that takes over may read them too.
    if exchange.reads_response() || route.intercepts(head.status.as_u16()) || acceleration.redirect.is_some() {
        exchange.upstream_headers = Some(Box::new(head.headers.clone()));
    }
    for name in unwanted {
        head.headers.remove(name);
    }
    if let Some(rate) = acceleration.rate {
        exchange.assign(&Variable::Builtin(Builtin::LimitRate), rate.to_string().into());
    }
    if let Some(rewrites) = &proxying.rewrites {
        rewrites.apply(exchange, &mut head.headers)?;
    }
    head.version = Version::HTTP_11;
    Ok(acceleration)
}

/// Fails if an error page takes the place of the response. Otherwise it returns where `X-Accel-Redirect` leads.
pub(super) fn divert(
    exchange: &mut Exchange,
    route: &Route,
    head: &Parts,
    redirect: Option<HeaderValue>,
) -> Result<Option<HeaderValue>, LocalReply> {
    if route.intercepts(head.status.as_u16()) {
        if head.status == StatusCode::UNAUTHORIZED {
            exchange.keep_headers(&head.headers, &[header::WWW_AUTHENTICATE]);
        }
        return Err(LocalReply::page(Reason::UpstreamIntercepted, head.status.as_u16()));
    }
    if redirect.is_some() {
        let kept = [
            header::SET_COOKIE,
            header::CONTENT_DISPOSITION,
            header::CACHE_CONTROL,
            header::EXPIRES,
        ];
        exchange.keep_headers(&head.headers, &kept);
        exchange.end_try();
    }
    Ok(redirect)
}

/// Reads as much of the body as must be at hand before an endpoint is tried.
async fn prepare_body(context: &RequestContext, route: &Route, proxying: &Proxying) -> Result<(), Reason> {
    context.body.set_limits(route.body);
    let buffers = match proxying.protocol {
        Protocol::Grpc => false,
        Protocol::FastCgi => true,
        // HTTP/1.0 has no chunks.
        Protocol::Http10 => proxying.buffer_request || context.body.length().is_none(),
        Protocol::Http11 => proxying.buffer_request,
    };
    let is_in_key = proxying
        .cache()
        .is_some_and(|caching| caching.key_has(Builtin::RequestBody));
    if buffers || is_in_key || subrequest::mirrors_body(route) {
        let needs_length = matches!(proxying.protocol, Protocol::FastCgi | Protocol::Http10);
        let can_stream = !needs_length || context.body.length().is_some();
        let need = if can_stream { Need::Optional } else { Need::Essential };
        let is_whole = context
            .body
            .buffer(&context.active.downstream.worker.shared.spill_dir, need)
            .await?;
        if is_whole || can_stream {
            Ok(())
        } else {
            Err(context.body.refuse())
        }
    } else if context.active.exchange.version == Version::HTTP_2 {
        Ok(())
    } else {
        context.body.read_first_bytes().await
    }
}
