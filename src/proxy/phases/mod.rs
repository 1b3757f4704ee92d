//! One request through nginx's phases: rewrites, access, content, error pages, filters.

mod access;
mod body_filters;
mod content;
mod digest;
mod external_auth;
mod filters;
mod firewall;
mod password;
mod reply;
mod subrequest;

use std::rc::Rc;

use http::uri::PathAndQuery;
use http::{Extensions, Method, Request, Response};
use hyper::body::Incoming;

use self::content::Served;
pub use self::digest::Nonces;
pub use self::password::Hashing;
use super::bodies::download::Receipt;
use super::bodies::request::RequestBody;
use super::bodies::response::{Outgoing, Payload};
use super::link::{Flight, Link};
use super::upstream::connection::Connection;
use crate::model::exchange::Exchange;
use crate::model::script::Halt;

/// nginx's code for closing the connection without an answer.
const NO_RESPONSE: u16 = 444;

/// A response before the filters.
struct Reply {
    response: Response<Payload>,
    receipt: Option<Rc<Receipt>>,
    /// The upstream connection of a 101 response.
    switched: Option<Connection>,
    /// It is passed on as it comes, so no rate is enforced.
    is_streamed: bool,
}

/// What the phases of one request share.
struct Job {
    flight: Flight,
    client_body: RequestBody,
    /// The same, or none once it cannot be sent on.
    body: RequestBody,
    /// hyper's note of the letter case of the client's header names.
    spelling: Extensions,
    was_counted: bool,
    inspected: Option<Box<firewall::Inspected>>,
}

#[derive(Debug, thiserror::Error)]
#[error("closed without a response")]
pub struct Closed;

pub fn handle(link: Rc<Link>, request: Request<Incoming>) -> impl Future<Output = Result<Response<Outgoing>, Closed>> {
    let (mut head, body) = request.into_parts();
    head.extensions.remove::<hyper::upgrade::OnUpgrade>();
    let snapshot = link.worker.shared.snapshot.load_full();
    let http::uri::Parts { authority, path_and_query, .. } = head.uri.into_parts();
    // An absolute target may have no path.
    let target = match path_and_query {
        Some(target) if target.as_str().starts_with('?') => {
            format!("/{}", target.as_str()).try_into().unwrap_or(target)
        }
        Some(target) => target,
        None => PathAndQuery::from_static("/"),
    };
    let exchange = Exchange::new(snapshot, link.facts.clone(), head.method, head.version, target, head.headers);
    let body = RequestBody::new(body);
    let mut job = Job {
        flight: Flight::new(exchange, link),
        client_body: body.clone(),
        body,
        spelling: head.extensions,
        was_counted: false,
        inspected: None,
    };
    let exchange = &mut job.flight.exchange;
    let routed = exchange.admit(authority.as_ref()).and_then(|()| exchange.route_from_host());
    job.flight.link.worker.recorder.routed(exchange);
    async move {
        let mut reply = job.answer(routed).await;
        if let Some(inspected) = job.inspected.take() {
            let inspecting = Box::pin(firewall::inspect_response(&mut job.flight.exchange, *inspected, reply));
            reply = inspecting.await;
        }
        if reply.response.status() == NO_RESPONSE && reply.receipt.is_none() {
            job.flight.exchange.status = NO_RESPONSE;
            return Err(Closed);
        }
        Ok(filters::finish(job, reply))
    }
}

impl Job {
    /// `routed` is how the rewrite phases ended.
    async fn answer(&mut self, mut routed: Result<(), Halt>) -> Reply {
        loop {
            if let Some(firewall) = firewall::pending(self, routed.is_err()) {
                routed = Box::pin(firewall::inspect_request(self, firewall, routed.is_err())).await.and(routed);
            }
            let served = match routed {
                Ok(()) => self.serve().await,
                Err(halt) => Err(halt),
            };
            routed = match served {
                Ok(Served::Reply(reply)) => return reply,
                Ok(Served::Redirected(target)) => self.flight.exchange.get_instead(target.as_bytes()),
                Err(halt) => {
                    let Some(routed) = self.flight.exchange.enter_error_page(&halt) else {
                        return reply::own(&self.flight.exchange, halt);
                    };
                    self.flight.exchange.drops_body |=
                        !self.body.is_whole() || matches!(halt.status(), 400 | 408 | 413);
                    routed
                }
            };
            if self.flight.exchange.drops_body {
                self.body = RequestBody::default();
            }
        }
    }

    async fn serve(&mut self) -> Result<Served, Halt> {
        let route = self.flight.exchange.route.clone();
        // ingress-nginx answers 503 for a Service without endpoints before it checks access.
        let headers =
            route.proxying.as_ref().map(|proxying| self.flight.exchange.choose_backend(proxying)).transpose()?;
        match access::check_quickly(&self.flight.exchange, &route.limits, &route.access) {
            Some(outcome) => outcome?,
            None => Box::pin(access::check(self, &route.limits, &route.access)).await?,
        }
        let Some((proxying, headers)) = route.proxying.as_ref().zip(headers) else {
            // nginx would look for a file, which only these methods can ask for.
            let is_read = matches!(self.flight.exchange.method, Method::GET | Method::HEAD | Method::POST);
            return Err(Halt::Status(if is_read { 404 } else { 405 }));
        };
        content::proxy(self, &route, proxying, headers).await
    }
}
