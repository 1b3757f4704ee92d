//! One request through nginx's phases: rewrites, access, content, error pages, filters.

mod access;
mod body_filters;
mod content;
mod digest;
mod external_auth;
mod filters;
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
use crate::model::route::{ErrorAnswer, ErrorHandler};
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
    /// The status that an error page goes out with, if not its own.
    status: Option<u16>,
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
        status: None,
    };
    let exchange = &mut job.flight.exchange;
    let routed = exchange.admit(authority.as_ref()).and_then(|()| exchange.route_from_host());
    job.flight.link.worker.recorder.routed(exchange);
    async move {
        let reply = job.answer(routed).await;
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
            let served = match routed {
                Ok(()) => self.serve().await,
                Err(halt) => Err(halt),
            };
            routed = match served {
                Ok(Served::Reply(reply)) => return reply,
                Ok(Served::Redirected(target)) => self.redirect_internally(target.as_bytes()),
                Err(halt) => match self.enter_error_page(&halt) {
                    Some(routed) => routed,
                    None => {
                        // A failure of the error page itself is not disguised.
                        self.status.take_if(|_| matches!(halt, Halt::Status(_)));
                        return reply::own(&self.flight.exchange, halt);
                    }
                },
            };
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
        let (proxying, headers) = route.proxying.as_ref().zip(headers).ok_or(Halt::Status(404))?;
        content::proxy(self, &route, proxying, headers).await
    }

    /// Asks for another path of the same host with a GET, through every phase again.
    fn redirect_internally(&mut self, target: &[u8]) -> Result<(), Halt> {
        let exchange = &mut self.flight.exchange;
        if exchange.method != Method::HEAD {
            exchange.method = Method::GET;
        }
        self.body = RequestBody::default();
        exchange.headers.remove(http::header::CONTENT_LENGTH);
        exchange.redirect_to(target)
    }

    /// `None` when no error page takes the status. An error within an error page gets the built-in page.
    fn enter_error_page(&mut self, halt: &Halt) -> Option<Result<(), Halt>> {
        let (Halt::Status(status) | Halt::Redirect(status, _)) = halt else { return None };
        let exchange = &mut self.flight.exchange;
        let route = exchange.route.clone();
        let page = route.error_page(*status).filter(|_| exchange.error_status.is_none())?;
        exchange.error_status = Some(*status);
        exchange.end_try();
        if !self.body.is_whole() || matches!(status, 400 | 408 | 413) {
            self.body = RequestBody::default();
        }
        self.status = match page.answer {
            ErrorAnswer::OfTheError => Some(if (494..=497).contains(status) { 400 } else { *status }),
            ErrorAnswer::OfThePage => None,
            ErrorAnswer::Fixed(status) => Some(status).filter(|status| *status >= 200),
        };
        Some(match &page.handler {
            ErrorHandler::Route(handler) => {
                exchange.enter(handler);
                exchange.run_route()
            }
            ErrorHandler::Uri(uri) => match uri.render(exchange).into_owned() {
                path if path.starts_with(b"/") => self.redirect_internally(&path),
                name if name.starts_with(b"@") => exchange.enter_named(&name),
                url => Err(Halt::Redirect(
                    self.status.take().filter(|status| matches!(status, 301..=303 | 307 | 308)).unwrap_or(302),
                    url,
                )),
            },
        })
    }
}
