//! Requests of the proxy's own, whose bodies nobody wants: to auth servers and to mirrors.

use std::rc::Rc;
use std::sync::Arc;

use http::Extensions;

use super::Job;
use crate::model::exchange::Exchange;
use crate::model::key::Key;
use crate::model::proxying::Protocol;
use crate::model::route::Route;
use crate::model::script::Halt;
use crate::proxy::bodies::discard;
use crate::proxy::bodies::download::Download;
use crate::proxy::bodies::request::RequestBody;
use crate::proxy::state::auth_cache::AuthAnswer;
use crate::proxy::upstream::tries::{Answer, Call};
use crate::proxy::worker::Worker;

/// `routed` is how the subrequest's script ended.
pub(super) async fn run(
    worker: &Rc<Worker>,
    exchange: &mut Exchange,
    routed: Result<(), Halt>,
    body: &RequestBody,
    spelling: &Extensions,
) -> Result<AuthAnswer, Halt> {
    routed?;
    let (answer, download) = call(worker, exchange, body, spelling).await?;
    tokio::task::spawn_local(discard(download));
    Ok(answer)
}

async fn call(
    worker: &Rc<Worker>,
    exchange: &mut Exchange,
    body: &RequestBody,
    spelling: &Extensions,
) -> Result<(AuthAnswer, Download), Halt> {
    let route = exchange.route.clone();
    let proxying = route.proxying.as_ref().ok_or(Halt::Status(404))?;
    let headers = exchange.choose_backend(proxying)?;
    let Answer { head, connection } =
        Call { worker, exchange, proxying, headers, body, spelling, hidden: None }.run().await?;
    exchange.end_try();
    let download = Download::new(connection, worker.clone(), proxying.timeouts.read);
    Ok((AuthAnswer { status: head.status.as_u16(), headers: head.headers }, download))
}

/// Whether the request's body has to be taken whole for a mirror. A gRPC stream may never end.
pub(super) fn mirrors_body(route: &Route) -> bool {
    let wants_body = |mirror: &Arc<Route>| mirror.proxying.as_ref().is_some_and(|proxying| !proxying.without_body);
    route.mirrors.iter().any(wants_body)
        && route.proxying.as_ref().is_some_and(|proxying| proxying.protocol != Protocol::Grpc)
}

/// Each copy goes its own way, so it can neither slow nor fail the request. Past its Ingress's share none is sent.
pub(super) fn mirror(job: &Job, route: &Route) {
    let worker = &job.flight.link.worker;
    for mirror in &route.mirrors {
        let origin = job.flight.exchange.origin.as_ref();
        let ingress = origin.map_or_else(|| Key::new("", ""), |origin| Key::new(&*origin.namespace, &*origin.ingress));
        let Some(place) = worker.mirrors.admit(ingress) else {
            return tracing::warn!(
                host = job.flight.exchange.hostname,
                "too many mirrored requests are in flight; one is left out"
            );
        };
        let mut copy = Box::new(job.flight.exchange.subrequest(mirror));
        copy.set_path(b"/_mirror".into());
        let body = if mirrors_body(route) { job.body.clone() } else { RequestBody::default() };
        let (worker, spelling) = (worker.clone(), job.spelling.clone());
        tokio::task::spawn_local(async move {
            if let Ok((_, download)) = call(&worker, &mut copy, &body, &spelling).await {
                discard(download).await;
            }
            drop(place);
        });
    }
}
