//! The content phase: the request goes to its backend.

use http::{HeaderValue, Response, StatusCode, Version, header};
use http_body::Body;

use super::{Job, Reply, reply, subrequest};
use crate::model::proxying::{Protocol, Proxying};
use crate::model::request_headers::RequestHeaders;
use crate::model::route::Route;
use crate::model::script::Halt;
use crate::proxy::bodies::buffered;
use crate::proxy::bodies::download::Download;
use crate::proxy::bodies::request::Fault;
use crate::proxy::bodies::response::Payload;
use crate::proxy::upstream::tries::{self, Answer, Call};

pub(super) enum Served {
    Reply(Reply),
    /// The backend answered with `X-Accel-Redirect`.
    Redirected(HeaderValue),
}

pub(super) async fn proxy(
    job: &mut Job,
    route: &Route,
    proxying: &Proxying,
    headers: &RequestHeaders,
) -> Result<Served, Halt> {
    let exchange = &job.flight.exchange;
    let intercepts = |status| proxying.intercept_errors && route.error_page(status).is_some();
    if exchange.backend.is_none() && exchange.url.is_none() {
        // The built-in default backend is an upstream to ingress-nginx, so its 404 can be intercepted.
        let halt = Halt::Status(404);
        return if intercepts(404) { Err(halt) } else { Ok(Served::Reply(reply::own(exchange, halt))) };
    }
    if job.body.exists() {
        Box::pin(prepare_body(job, route, proxying)).await.map_err(Halt::Status)?;
    }
    subrequest::mirror(job, route);
    let Job { flight, body, spelling, .. } = job;
    let body = if proxying.without_body { &Default::default() } else { &*body };
    let (worker, exchange) = (&flight.link.worker, &mut *flight.exchange);
    let hidden = (!exchange.reads_response() && !proxying.intercept_errors).then_some(&*proxying.hidden_headers);
    let Answer { mut head, connection } =
        Call { worker, exchange, proxying, headers, body, spelling, hidden }.run().await?;
    if exchange.reads_response() || intercepts(head.status.as_u16()) {
        exchange.upstream_headers = Some(Box::new(head.headers.clone()));
    }
    let acceleration = tries::strip(&mut head.headers, proxying);
    if let Some(rewrites) = &proxying.rewrites {
        rewrites.apply(exchange, &mut head.headers)?;
    }
    head.version = Version::HTTP_11;
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        let response = Response::from_parts(head, Payload::EMPTY);
        return Ok(Served::Reply(Reply { response, receipt: None, switched: Some(connection), is_streamed: true }));
    }
    let download = Download::new(connection, worker.clone(), proxying.timeouts.read);
    if intercepts(head.status.as_u16()) {
        if head.status == StatusCode::UNAUTHORIZED {
            exchange.keep_headers(&head.headers, &[header::WWW_AUTHENTICATE]);
        }
        return Err(Halt::Status(head.status.as_u16()));
    }
    if let Some(target) = acceleration.redirect {
        let kept = [header::SET_COOKIE, header::CONTENT_DISPOSITION, header::CACHE_CONTROL, header::EXPIRES];
        exchange.keep_headers(&head.headers, &kept);
        exchange.end_try();
        return Ok(Served::Redirected(target));
    }
    let receipt = Some(download.receipt.clone());
    let buffering = proxying.response_buffering;
    let is_buffered = acceleration.buffering.unwrap_or(buffering.enabled) && proxying.protocol != Protocol::Grpc;
    let payload = match is_buffered && !download.is_end_stream() {
        true => buffered::read_ahead(download, buffering, worker.shared.spill_dir.clone()),
        false => Payload::Download(download),
    };
    Ok(Served::Reply(Reply {
        response: Response::from_parts(head, payload),
        receipt,
        switched: None,
        is_streamed: !is_buffered,
    }))
}

async fn prepare_body(job: &Job, route: &Route, proxying: &Proxying) -> Result<(), Fault> {
    job.body.set_limits(route.body);
    let buffers = match proxying.protocol {
        Protocol::Grpc => false,
        Protocol::FastCgi => true,
        // HTTP/1.0 has no chunks.
        Protocol::Http10 => proxying.buffer_request || job.body.length().is_none(),
        Protocol::Http11 => proxying.buffer_request,
    };
    if buffers || subrequest::mirrors_body(route) {
        job.body.buffer(&job.flight.link.worker.shared.spill_dir).await
    } else if job.flight.exchange.version == Version::HTTP_2 {
        Ok(())
    } else {
        job.body.read_first_bytes().await
    }
}
