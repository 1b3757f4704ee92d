//! Shows a request, and then its response, to the route's firewall.

use std::mem::take;
use std::sync::Arc;

use http::{Version, header};
use http_body::{Body, Frame};
use http_body_util::BodyExt;

use super::{Reply, RequestContext, reply};

use crate::base::headers::number;

use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::model::reason::Reason;
use crate::model::route::Origin;
use crate::model::route::firewall::Firewall;
use crate::proxy::bodies::request::RequestBody;
use crate::proxy::bodies::response::Payload;
use crate::proxy::budgets::Need;
use crate::proxy::upstream::connection::Progress;
use crate::telemetry;
use crate::waf::{Denial, Inspection, Queue, RequestHead, Step};

const MAX_ID_LENGTH: usize = 128;

/// A request's inspection so far, which goes on with its response.
pub(super) struct Inspected {
    by: Arc<Firewall>,
    inspection: Inspection,
    was_denied: bool,
    saw_only_head: bool,
}

impl Inspected {
    /// Whether this inspection has seen all that `firewall` is to see of the request.
    pub(super) fn covers(&self, firewall: &Arc<Firewall>, is_answered: bool) -> bool {
        // An error page may lead a request that a script has answered to a backend after all.
        Arc::ptr_eq(&self.by, firewall) && (is_answered || self.was_denied || !self.saw_only_head)
    }
}

impl From<Denial> for LocalReply {
    fn from(denial: Denial) -> Self {
        let Denial {
            status,
            location,
            is_by_rule,
        } = denial;
        let reason = if is_by_rule {
            Reason::FirewallDenied
        } else {
            Reason::FirewallUnavailable
        };
        match location {
            Some(location) => Self::redirect(reason, status, location.into()),
            None => Self::page(reason, status),
        }
    }
}

/// Shows the request to the firewall. As in nginx, it sees only the head of one that a script has already answered.
pub(super) async fn inspect_request(
    context: &mut RequestContext,
    firewall: Arc<Firewall>,
    is_answered: bool,
) -> Result<(), LocalReply> {
    let (shared, exchange) = (&context.active.downstream.worker.shared, &*context.active.exchange);
    if !firewall.rules.is_loaded() {
        return Err(Reason::FirewallUnavailable.into());
    }
    let namespace = exchange.origin.as_deref().map_or("", Origin::namespace);
    let queue = firewall
        .queue
        .get_or_init(|| shared.inspectors.queue(namespace))
        .ok_or(Reason::InternalError)?;
    let id = firewall
        .transaction_id
        .as_ref()
        .map(|id| plain_id(&id.render(exchange)))
        .filter(|id| !id.is_empty());
    let (mut inspection, mut steps) = match context.inspected.take().filter(|seen| Arc::ptr_eq(&seen.by, &firewall)) {
        Some(seen) => (seen.inspection, Vec::new()),
        None => (
            shared.inspectors.begin(
                queue,
                firewall.rules.clone(),
                shared.budgets.of_request(exchange).memory.clone(),
                id,
                telemetry::firewall::reporter(exchange),
            ),
            vec![Step::RequestHead(Box::new(head(exchange)))],
        ),
    };
    let outcome = async {
        if context.body.exists() && !is_answered {
            queue.in_turn(&mut inspection, take(&mut steps)).await?;
            context.body.set_limits(exchange.route.body);
            context.body.buffer(&shared.spill_dir, Need::Essential).await?;
            steps = show_body(&context.body, queue, &mut inspection).await?;
        }
        if !is_answered {
            steps.push(Step::EndOfRequest);
        }
        Ok::<_, LocalReply>(queue.in_turn(&mut inspection, steps).await?)
    };
    let outcome = outcome.await;
    let (was_denied, saw_only_head) = (outcome.is_err(), is_answered);
    context.inspected = Some(Box::new(Inspected {
        by: firewall,
        inspection,
        was_denied,
        saw_only_head,
    }));
    outcome
}

/// Shows what is buffered of a body, for as long as the engine wants more. Returns the last piece unshown, so that it
/// can go with the end of the request.
async fn show_body(body: &RequestBody, queue: &Queue, inspection: &mut Inspection) -> Result<Vec<Step>, LocalReply> {
    // The engine has no place for trailers, and a backend that speaks HTTP/2 would get them.
    body.drop_trailers();
    let mut upload = body.upload(&Progress::unwatched());
    let mut left = body.received();
    while inspection.wants_more && left > 0 {
        let frame = upload.frame().await.and_then(Result::ok);
        let data = frame
            .and_then(|frame| frame.into_data().ok())
            .ok_or(Reason::InternalError)?;
        left -= data.len() as u64;
        let steps = vec![Step::RequestBody(data)];
        if left == 0 && body.has_ended() {
            return Ok(steps);
        }
        queue.in_turn(inspection, steps).await?;
    }
    // The rest would be streamed past the engine.
    if inspection.wants_more && !body.has_ended() {
        return Err(body.refuse().into());
    }
    Ok(Vec::new())
}

/// Makes a transaction's id safe as a file's name, which the audit log may use it for.
fn plain_id(id: &[u8]) -> String {
    let plain = |byte: &u8| {
        if byte.is_ascii_alphanumeric() || b"-.".contains(byte) {
            char::from(*byte)
        } else {
            '_'
        }
    };
    id.iter().take(MAX_ID_LENGTH).map(plain).collect()
}

fn head(exchange: &Exchange) -> RequestHead {
    RequestHead {
        client: exchange.client.address,
        server: exchange.connection.local,
        method: exchange.method.clone(),
        target: exchange.target.to_string(),
        version: match exchange.version {
            Version::HTTP_10 => "1.0",
            Version::HTTP_2 => "2.0",
            _ => "1.1",
        },
        headers: exchange.headers.clone(),
    }
}

/// Shows the response's head to the firewall, and has its body shown as it passes.
pub(super) async fn inspect_response(exchange: &mut Exchange, inspected: Inspected, mut reply: Reply) -> Reply {
    let Inspected {
        mut inspection,
        was_denied,
        ..
    } = inspected;
    let mut steps = vec![Step::ResponseHead(
        reply.response.status().as_u16(),
        reply.response.headers().clone(),
    )];
    if was_denied {
        // Only so that the audit log has the status.
        inspection.tell(steps);
        return reply;
    }
    let has_body = !reply.response.body().is_end_stream();
    if !has_body {
        steps.push(Step::EndOfResponse);
    }
    if let Err(denial) = inspection.show(steps).await {
        exchange.forced_status = None;
        let local = LocalReply::from(denial);
        exchange.note_reply(local.reason);
        return reply::own(exchange, local);
    }
    if has_body {
        let length = number(reply.response.headers(), &header::CONTENT_LENGTH);
        reply.response = reply.response.map(|payload| watched(payload, length, inspection));
    }
    reply
}

/// Shows a body to the firewall as it passes. The head has gone out by the time of the verdict, so a body that is
/// denied is broken off before its last piece.
fn watched(mut payload: Payload, length: Option<u64>, inspection: Inspection) -> Payload {
    let (mut left, mut inspection) = (length, Some(inspection));
    Payload::from_fn(async move || {
        let frame = payload.frame().await.transpose()?;
        if let Some(open) = &mut inspection {
            let data = frame.as_ref().and_then(Frame::data_ref);
            left = left.map(|left| left.saturating_sub(data.map_or(0, |data| data.len() as u64)));
            let mut has_ended = data.is_none() || left == Some(0) || payload.is_end_stream();
            let mut steps = Vec::new();
            if let Some(data) = data {
                steps.push(Step::ResponseBody(data.clone()));
            }
            if has_ended {
                steps.push(Step::EndOfResponse);
            }
            let mut verdict = open.show(steps).await;
            if verdict.is_ok() && !has_ended && !open.wants_more {
                (verdict, has_ended) = (open.show(vec![Step::EndOfResponse]).await, true);
            }
            verdict.map_err(|_| "the firewall denied the response")?;
            if has_ended {
                inspection = None;
            }
        }
        Ok(frame)
    })
}
