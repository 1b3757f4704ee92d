//! The content phase: the request goes to its backend.

use http::{HeaderValue, Response, StatusCode, Version, header};
use http_body::Body;

use super::{Job, Reply, reply};
use crate::model::headers::RequestHeaders;
use crate::model::proxying::Proxying;
use crate::model::route::Route;
use crate::model::script::Halt;
use crate::proxy::bodies::buffered;
use crate::proxy::bodies::download::Download;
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
    let Job { flight, body, spelling, .. } = job;
    let (worker, exchange) = (&flight.link.worker, &mut *flight.exchange);
    let may_intercept = proxying.intercept_errors && exchange.error_status.is_none();
    let intercepts = |status| may_intercept && route.error_page(status).is_some();
    if exchange.backend.is_none() {
        // The built-in default backend is an upstream to ingress-nginx, so its 404 can be intercepted.
        let halt = Halt::Status(404);
        return if intercepts(404) { Err(halt) } else { Ok(Served::Reply(reply::own(exchange, halt))) };
    }
    if body.exists() {
        body.set_limits(route.body);
        if proxying.buffer_request {
            Box::pin(body.buffer(&worker.shared.spill_dir)).await.map_err(Halt::Status)?;
        } else if exchange.version != Version::HTTP_2 {
            Box::pin(body.read_first_bytes()).await.map_err(Halt::Status)?;
        }
    }
    let Answer { response, connection } = Call { worker, exchange, proxying, headers, body, spelling }.run().await?;
    let (mut head, incoming) = response.into_parts();
    if exchange.reads_response() {
        exchange.upstream_headers = Some(Box::new(head.headers.clone()));
    }
    let acceleration = tries::strip(&mut head.headers, proxying);
    head.version = Version::HTTP_11;
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        let response = Response::from_parts(head, Payload::EMPTY);
        return Ok(Served::Reply(Reply { response, receipt: None, switched: Some(connection) }));
    }
    let download = Download::new(incoming, connection, worker.clone(), proxying.timeouts.read);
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
        *body = Default::default();
        return Ok(Served::Redirected(target));
    }
    let receipt = Some(download.receipt.clone());
    let buffering = proxying.response_buffering;
    let payload = match acceleration.buffering.unwrap_or(buffering.enabled) && !download.is_end_stream() {
        true => buffered::read_ahead(download, buffering, worker.shared.spill_dir.clone()),
        false => Payload::Download(download),
    };
    Ok(Served::Reply(Reply { response: Response::from_parts(head, payload), receipt, switched: None }))
}
