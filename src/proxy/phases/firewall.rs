//! Shows a request, and then its response, to the route's firewall.

use std::sync::Arc;

use http::{Version, header};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};

use super::{Job, Reply, reply};
use crate::model::exchange::Exchange;
use crate::model::firewall::Firewall;
use crate::model::headers::number;
use crate::model::script::Halt;
use crate::proxy::bodies::BoxError;
use crate::proxy::bodies::response::Payload;
use crate::proxy::upstream::connection::Progress;
use crate::telemetry;
use crate::waf::{Denial, Inspection, RequestHead, Step};

const LONGEST_ID: usize = 128;

pub(super) struct Inspected {
    by: Arc<Firewall>,
    inspection: Inspection,
    was_denied: bool,
    saw_only_head: bool,
}

impl From<Denial> for Halt {
    fn from(Denial { status, location }: Denial) -> Self {
        location.map_or(Self::Status(status), |location| Self::Redirect(status, location.into()))
    }
}

/// The route's firewall, unless it has seen the request. What a host answers before it has a route is not inspected.
pub(super) fn pending(job: &Job, is_answered: bool) -> Option<Arc<Firewall>> {
    let exchange = &job.flight.exchange;
    let firewall = exchange.route.firewall.as_ref().filter(|_| !Arc::ptr_eq(&exchange.route, &exchange.host.base))?;
    // An error page may lead a request that a script has answered to a backend after all.
    let is_enough = |seen: &Inspected| is_answered || seen.was_denied || !seen.saw_only_head;
    let is_seen = job.inspected.as_ref().is_some_and(|seen| Arc::ptr_eq(&seen.by, firewall) && is_enough(seen));
    (!is_seen).then(|| firewall.clone())
}

/// As in nginx, only the head is inspected of a request that a script has already answered.
pub(super) async fn inspect_request(job: &mut Job, firewall: Arc<Firewall>, is_answered: bool) -> Result<(), Halt> {
    let (shared, exchange) = (&job.flight.link.worker.shared, &*job.flight.exchange);
    let rules = firewall.rules.clone().ok_or(Halt::Status(503))?;
    let queue = firewall.queue.get_or_init(|| shared.inspectors.queue()).ok_or(Halt::Status(500))?;
    let id = firewall.transaction_id.as_ref().map(|id| plain_id(&id.render(exchange))).filter(|id| !id.is_empty());
    let (mut inspection, mut steps) = match job.inspected.take().filter(|seen| Arc::ptr_eq(&seen.by, &firewall)) {
        Some(seen) => (seen.inspection, Vec::new()),
        None => (
            shared.inspectors.begin(queue, rules, id, telemetry::firewall::reporter(exchange)),
            vec![Step::RequestHead(Box::new(head(exchange)))],
        ),
    };
    let outcome = async {
        if job.body.exists() && !is_answered {
            shared.inspectors.in_turn(queue, &mut inspection, std::mem::take(&mut steps)).await?;
            job.body.set_limits(exchange.route.body);
            job.body.buffer(&shared.spill_dir).await.map_err(Halt::Status)?;
            let mut upload = job.body.upload(&Progress::unwatched());
            while inspection.wants_more
                && let Some(frame) = upload.frame().await
            {
                steps.extend(frame.map_err(|_| Halt::Status(500))?.into_data().map(Step::RequestBody));
                if !upload.is_end_stream() {
                    shared.inspectors.in_turn(queue, &mut inspection, std::mem::take(&mut steps)).await?;
                }
            }
        }
        steps.extend((!is_answered).then_some(Step::EndOfRequest));
        Ok(shared.inspectors.in_turn(queue, &mut inspection, steps).await?)
    };
    let outcome = outcome.await;
    let (was_denied, saw_only_head) = (outcome.is_err(), is_answered);
    job.inspected = Some(Box::new(Inspected { by: firewall, inspection, was_denied, saw_only_head }));
    outcome
}

/// The audit log may make a file's name of it.
fn plain_id(id: &[u8]) -> String {
    let plain = |byte: &u8| if byte.is_ascii_alphanumeric() || b"-.".contains(byte) { char::from(*byte) } else { '_' };
    id.iter().take(LONGEST_ID).map(plain).collect()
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

pub(super) async fn inspect_response(exchange: &mut Exchange, inspected: Inspected, mut reply: Reply) -> Reply {
    let Inspected { mut inspection, was_denied, .. } = inspected;
    let mut steps = vec![Step::ResponseHead(reply.response.status().as_u16(), reply.response.headers().clone())];
    if was_denied {
        // Only so that the audit log has the status.
        inspection.tell(steps);
        return reply;
    }
    let has_body = !reply.response.body().is_end_stream();
    steps.extend((!has_body).then_some(Step::EndOfResponse));
    if let Err(denial) = inspection.show(steps).await {
        exchange.forced_status = None;
        return reply::own(exchange, denial.into());
    }
    if has_body {
        let length = number(reply.response.headers(), &header::CONTENT_LENGTH);
        reply.response = reply.response.map(|payload| watched(payload, length, inspection));
    }
    reply
}

/// The head has gone out by the time of the verdict, so a body that is denied is broken off before its last piece.
fn watched(payload: Payload, length: Option<u64>, inspection: Inspection) -> Payload {
    let start = (payload, length, Some(inspection));
    let frames = futures::stream::try_unfold(start, async |(mut payload, mut left, mut inspection)| {
        let frame = payload.frame().await.transpose()?;
        if let Some(open) = &mut inspection {
            let data = frame.as_ref().and_then(Frame::data_ref);
            left = left.map(|left| left.saturating_sub(data.map_or(0, |data| data.len() as u64)));
            let mut has_ended = data.is_none() || left == Some(0) || payload.is_end_stream();
            let steps = data.cloned().map(Step::ResponseBody).into_iter();
            let mut verdict = open.show(steps.chain(has_ended.then_some(Step::EndOfResponse)).collect()).await;
            if verdict.is_ok() && !has_ended && !open.wants_more {
                (verdict, has_ended) = (open.show(vec![Step::EndOfResponse]).await, true);
            }
            verdict.map_err(|_| "the firewall denied the response")?;
            inspection.take_if(|_| has_ended);
        }
        Ok::<_, BoxError>(frame.map(|frame| (frame, (payload, left, inspection))))
    });
    Payload::boxed(StreamBody::new(frames))
}
