//! Carries out the engine's phases for a live request, and then filters its response.

mod body_filters;
mod cached;
mod content;
mod digest;
mod filters;
mod firewall;
mod grpc_status;
mod limits;
mod password;
mod reply;
mod routing;
mod subrequest;

use std::rc::Rc;
use std::sync::Arc;

use http::uri::PathAndQuery;
use http::{HeaderValue, Request, Response, Version, header};
use http_body::Body;
use hyper::body::Incoming;

pub use self::digest::Nonces;
pub use self::password::PasswordHasher;
use self::routing::{Routing, begin_routing, route_in_turn};
use super::bodies::download::DownloadStats;
use super::bodies::request::RequestBody;
use super::bodies::response::{Outgoing, Payload};
use super::budgets::CountedBody;
use super::downstream::connection::ClientConnection;
use super::downstream::request::ActiveRequest;
use super::upstream::connection::Connection;
use crate::base::local::Local;
use crate::engine::effects::{Effects, Forwarded};
use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::engine::phases;
use crate::model::reason::Reason;
use crate::model::route::Route;
use crate::model::route::access::{ExternalAuth, Limits, Password};
use crate::model::route::firewall::Firewall;
use crate::model::route::proxying::Proxying;
use crate::model::route::request_headers::RequestHeaders;
use crate::model::snapshot::Snapshot;
use crate::passwords::Hash;

/// nginx's code for closing the connection without an answer.
const NO_RESPONSE: u16 = 444;

/// A response before the filters.
struct Reply {
    response: Response<Payload>,
    stats: Option<Rc<DownloadStats>>,
    /// The upstream connection of a 101 response.
    switched: Option<Connection>,
    /// It is passed on as it comes, so no rate is enforced.
    is_streamed: bool,
}

/// What the phases of one request share.
struct RequestContext {
    active: ActiveRequest,
    client_body: RequestBody,
    /// The body that goes upstream: the client's, or none after an internal redirect has dropped that.
    body: RequestBody,
    inspected: Option<Box<firewall::Inspected>>,
}

#[derive(Debug, thiserror::Error)]
#[error("closed without a response")]
pub struct Closed;

/// Routes a request at once, unless its host is costly, and returns the future that runs its other phases.
pub fn handle(
    downstream: Rc<ClientConnection>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<Outgoing>, Closed>> {
    let (head, body) = request.into_parts();
    let snapshot = Local::of(&downstream.worker.shared.snapshot.load());
    let http::uri::Parts {
        authority,
        path_and_query,
        ..
    } = head.uri.into_parts();
    // An absolute target may have no path.
    let target = match path_and_query {
        Some(target) if target.as_str().starts_with('?') => {
            format!("/{}", target.as_str()).try_into().unwrap_or(target)
        }
        Some(target) => target,
        None => PathAndQuery::from_static("/"),
    };
    let mut exchange = Exchange::new(
        snapshot,
        downstream.info.clone(),
        head.method,
        head.version,
        target,
        head.headers,
    );
    exchange.spellings = downstream.spellings.take();
    let mut active = ActiveRequest::new(exchange, downstream);
    let (routing, payer) = begin_routing(&mut active, authority.as_ref());
    let has_body = !body.is_end_stream();
    let admitted = active.admit(payer, has_body, matches!(routing, Routing::Waiting));
    let body = if has_body {
        let counted = CountedBody::new(body, active.downstream.windows.get(), &active.claim);
        RequestBody::new(counted, &active.claim)
    } else {
        RequestBody::default()
    };
    let mut context = RequestContext {
        active,
        client_body: body.clone(),
        body,
        inspected: None,
    };
    async move {
        let (routed, admitted) = match routing {
            Routing::Done(routed) => (routed, admitted),
            Routing::Waiting if admitted.is_ok() => Box::pin(route_in_turn(&mut context)).await,
            Routing::Waiting => (Ok(()), admitted),
        };
        if context.outlives_stream() {
            return Box::pin(answer_in_own_task(context, routed, admitted)).await;
        }
        answer(context, routed, admitted).await
    }
}

/// Runs the phases after routing, and the filters.
async fn answer(
    mut context: RequestContext,
    routed: Result<(), LocalReply>,
    admitted: Result<(), Reason>,
) -> Result<Response<Outgoing>, Closed> {
    let outcome = match admitted {
        Ok(()) => phases::run(&mut context, routed).await,
        Err(reason) => Err(refuse(&mut context.active.exchange, reason, routed)),
    };
    let mut reply = outcome.unwrap_or_else(|local| reply::own(&context.active.exchange, local));
    if let Some(inspected) = context.inspected.take() {
        let inspecting = Box::pin(firewall::inspect_response(
            &mut context.active.exchange,
            *inspected,
            reply,
        ));
        reply = inspecting.await;
    }
    if reply.response.status() == NO_RESPONSE && reply.stats.is_none() {
        context.active.exchange.status = NO_RESPONSE;
        return Err(Closed);
    }
    Ok(filters::finish(context, reply))
}

/// The same in a task that goes on when hyper drops this future, as it does when an HTTP/2 stream is reset.
async fn answer_in_own_task(
    context: RequestContext,
    routed: Result<(), LocalReply>,
    admitted: Result<(), Reason>,
) -> Result<Response<Outgoing>, Closed> {
    // A drain waits for it, and for its response to be dropped, which logs the request.
    let open = context.active.downstream.worker.shared.open.token();
    let task = tokio::task::spawn_local(async move { (answer(context, routed, admitted).await, open) });
    task.await.map_or(Err(Closed), |(response, _open)| response)
}

impl RequestContext {
    fn ignores_client_abort(&self) -> bool {
        let proxying = self.active.exchange.route.proxying.as_ref();
        proxying.is_some_and(|proxying| proxying.ignores_client_abort)
    }

    /// Whether an HTTP/2 request goes on after a reset. Only so many do as the connection may have streams, or a client could
    /// reset its way past that limit.
    fn outlives_stream(&self) -> bool {
        let downstream = &self.active.downstream;
        self.active.exchange.version == Version::HTTP_2
            && self.ignores_client_abort()
            && downstream.claim.connection.in_flight.get() <= downstream.limits().http2_streams
    }

    /// From here on the request ends when its client leaves, unless its route has `proxy_ignore_client_abort`.
    fn watch_client(&self) {
        self.active
            .downstream
            .ends_with_client
            .set(!self.ignores_client_abort());
    }
}

/// The answer to a request that has no room. It gets no error page, which would need room too. A health check passes.
fn refuse(exchange: &mut Exchange, reason: Reason, routed: Result<(), LocalReply>) -> LocalReply {
    let reply = match routed {
        Err(reply) if reply.reason == Reason::HealthCheck => reply,
        _ => reason.into(),
    };
    exchange.note_reply(reply.reason);
    reply
}

impl Effects for RequestContext {
    type Response = Reply;

    fn exchange(&mut self) -> &mut Exchange {
        &mut self.active.exchange
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        self.active.downstream.worker.shared.snapshot.load_full()
    }

    fn draw(total: u64) -> u64 {
        fastrand::u64(..total)
    }

    fn is_inspected(&self, firewall: &Arc<Firewall>, is_answered: bool) -> bool {
        self.inspected
            .as_ref()
            .is_some_and(|seen| seen.covers(firewall, is_answered))
    }

    async fn inspect(&mut self, firewall: Arc<Firewall>, is_answered: bool) -> Result<(), LocalReply> {
        firewall::inspect_request(self, firewall, is_answered).await
    }

    async fn count(&mut self, limits: &Limits) -> Result<(), LocalReply> {
        limits::count(self, limits).await
    }

    async fn verify_basic(
        &mut self,
        guard: &Password,
        hash: &Hash,
        user: &[u8],
        password: Vec<u8>,
    ) -> Result<bool, LocalReply> {
        let hasher = &self.active.downstream.worker.shared.hashing;
        hasher.verify(guard, hash, user, password).await
    }

    fn verify_digest(&mut self, guard: &Password) -> Result<(), HeaderValue> {
        let (nonces, exchange) = (&self.active.downstream.worker.shared.nonces, &self.active.exchange);
        let given = exchange.headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
        digest::check(
            nonces,
            &guard.users,
            &guard.realm,
            exchange.method.as_str(),
            exchange.target.as_str(),
            given,
        )
    }

    async fn ask_auth_server(&mut self, auth: &ExternalAuth, request: &mut Exchange) {
        self.watch_client();
        subrequest::ask_auth_server(self, auth, request).await;
    }

    async fn forward(
        &mut self,
        route: &Route,
        proxying: &Proxying,
        headers: &RequestHeaders,
    ) -> Result<Forwarded<Reply>, LocalReply> {
        self.watch_client();
        content::forward(self, route, proxying, headers).await
    }

    fn has_whole_body(&self) -> bool {
        self.body.is_whole()
    }

    fn drop_body(&mut self) {
        self.body = RequestBody::default();
    }
}
