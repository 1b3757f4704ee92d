//! The phases of a request, in nginx's order. The proxy and `explain` both run them.

use std::sync::Arc;

use http::Method;
use http::uri::Authority;

use super::effects::{Effects, Forwarded};
use super::exchange::Exchange;
use super::guards;
use super::local_reply::LocalReply;
use super::trail::Decision;
use crate::model::reason::Reason;
use crate::model::route::firewall::Firewall;
use crate::model::route::proxying::{Destination, Proxying};

/// The outcome of one pass through a route, when it is not one for an error page.
enum Served<R> {
    Forwarded(Forwarded<R>),
    /// A local reply that no error page may replace.
    Final(LocalReply),
}

impl Exchange {
    /// The first phases, which never wait: reads the request, finds its host and route, and runs their scripts.
    /// `authority` is that of an absolute target or of HTTP/2.
    pub fn route_request(&mut self, authority: Option<&Authority>) -> Result<(), LocalReply> {
        self.admit(authority)?;
        self.route_admitted()
    }

    /// The second half of [`Self::route_request`], which has all its matching of paths.
    pub fn route_admitted(&mut self) -> Result<(), LocalReply> {
        self.record(|exchange| Decision::Admitted {
            path: exchange.path().to_vec(),
        });
        self.route_from_host()
    }

    /// Whether a request goes on although its Service has no pods, since the standard cache may have its response.
    fn may_be_cached(&self, proxying: &Proxying, reply: &LocalReply) -> bool {
        let is_standard = proxying.cache().is_some_and(|caching| caching.is_standard());
        is_standard
            && reply.reason == Reason::NoEndpoints
            && self.trail.is_none()
            && matches!(self.method, Method::GET | Method::HEAD)
    }

    /// Records why the proxy answers the request itself. What an error page or a standby makes of an error does not
    /// replace the error's own reason, unless it sends the client elsewhere.
    pub fn note_reply(&mut self, reason: Reason) {
        let is_consequence = match reason {
            Reason::SignInRedirect | Reason::ErrorPageRedirect => false,
            Reason::UpstreamIntercepted if self.reason == Some(Reason::NoEndpoints) => true,
            _ => self.error_status.is_some(),
        };
        if !is_consequence {
            self.reason = Some(reason);
        }
        if reason == Reason::RegexTooComplex {
            let owner = self.owner().map(tracing::field::display);
            tracing::warn!(
                host = &*self.host.name,
                owner,
                "a request has spent its budget for matching"
            );
        }
        self.record(|exchange| Decision::Replied {
            reason,
            route: exchange.route.shared().clone(),
        });
    }
}

/// The later phases: firewall, backend, guards, upstream and error pages. `routed` is how the first ones ended.
pub async fn run<E: Effects>(effects: &mut E, mut routed: Result<(), LocalReply>) -> Result<E::Response, LocalReply> {
    // An error page or an internal redirect leads to another route, which goes through the same phases.
    loop {
        let is_answered = routed.is_err();
        effects.exchange().keep_host_for_auth();
        if let Some(firewall) = firewall_of(effects.exchange())
            && !effects.is_inspected(&firewall, is_answered)
        {
            effects.exchange().release_snapshot_early();
            routed = Box::pin(effects.inspect(firewall, is_answered)).await.and(routed);
            resume(effects);
        }
        let served = match routed {
            Ok(()) => serve(effects).await,
            Err(reply) => Err(reply),
        };
        routed = match served {
            Ok(Served::Forwarded(Forwarded::Response(response))) => return Ok(response),
            Ok(Served::Forwarded(Forwarded::Redirected(target))) => follow_redirect(effects, target.as_bytes()),
            Ok(Served::Final(reply)) => {
                effects.exchange().note_reply(reply.reason);
                return Err(reply);
            }
            Err(reply) => {
                let is_body_lost = !effects.has_whole_body() || matches!(reply.status, 400 | 408 | 413);
                let exchange = resume(effects);
                exchange.note_reply(reply.reason);
                let Some(routed) = exchange.enter_error_page(&reply) else {
                    exchange.release_all();
                    return Err(reply);
                };
                exchange.drops_body |= is_body_lost;
                routed
            }
        };
        if effects.exchange().drops_body {
            effects.drop_body();
        }
    }
}

/// Routes a request to where its backend's `X-Accel-Redirect` says. A named location gets the method and the body too.
fn follow_redirect(effects: &mut impl Effects, target: &[u8]) -> Result<(), LocalReply> {
    let has_whole_body = effects.has_whole_body();
    let exchange = resume(effects);
    if !target.starts_with(b"@") {
        return exchange.get_instead(target);
    }
    exchange.enter_named(target)?;
    if !has_whole_body
        && exchange
            .route
            .proxying
            .as_ref()
            .is_some_and(|proxying| !proxying.without_body)
    {
        return Err(Reason::BodyNotKept.into());
    }
    Ok(())
}

/// Readies the exchange for more routing.
fn resume(effects: &mut impl Effects) -> &mut Exchange {
    let current = effects.snapshot();
    let exchange = effects.exchange();
    exchange.resume(current);
    exchange
}

/// The firewall of the request's route. What a host answers before it has a route is not inspected.
fn firewall_of(exchange: &Exchange) -> Option<Arc<Firewall>> {
    if Arc::ptr_eq(exchange.route.shared(), &exchange.host.base) {
        None
    } else {
        exchange.route.firewall.clone()
    }
}

/// Takes a request from the end of its route's script to its upstream.
async fn serve<E: Effects>(effects: &mut E) -> Result<Served<E::Response>, LocalReply> {
    let route = effects.exchange().route.clone();
    // ingress-nginx answers 503 for a Service without endpoints before it checks access.
    let upstream = match &route.proxying {
        Some(proxying) => match effects.exchange().choose_backend(&route, E::draw) {
            Ok(headers) => Some((proxying, headers)),
            Err(reply) if effects.exchange().may_be_cached(proxying, &reply) => Some((proxying, &proxying.headers)),
            Err(reply) => return Err(reply),
        },
        None => {
            effects.exchange().release_snapshot();
            None
        }
    };
    guards::check(effects, &route).await?;
    let exchange = effects.exchange();
    exchange.release_all();
    let Some((proxying, headers)) = upstream else {
        if let Some(answer) = &route.answer {
            return Err(answer.reply(exchange));
        }
        // nginx would look for a file, which only these methods can ask for.
        let is_read = matches!(exchange.method, Method::GET | Method::HEAD | Method::POST);
        return Err(LocalReply::page(Reason::NoProxyPass, if is_read { 404 } else { 405 }));
    };
    exchange.check_variables(proxying, headers)?;
    if exchange.backend.is_none() && matches!(route.destination, Destination::DefaultBackend(_)) {
        // The built-in default backend is an upstream to ingress-nginx, so only interception gives its 404 a page.
        let reply = LocalReply::from(Reason::NoDefaultBackend);
        return if route.intercepts(reply.status) {
            Err(reply)
        } else {
            Ok(Served::Final(reply))
        };
    }
    effects.forward(&route, proxying, headers).await.map(Served::Forwarded)
}
