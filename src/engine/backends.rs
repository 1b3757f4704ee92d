//! Chooses the backend of a request.

use http::uri::PathAndQuery;

use super::exchange::Exchange;
use super::local_reply::LocalReply;
use super::trail::Decision;
use crate::base::local::Local;
use crate::base::pattern::TooComplex;
use crate::model::backend::{Backend, BackendKey};
use crate::model::balancing::{Canary, CanaryRule, HeaderTest};
use crate::model::reason::Reason;
use crate::model::route::Route;
use crate::model::route::proxying::{Destination, Proxying, Security};
use crate::model::route::request_headers::RequestHeaders;

type Draw = fn(u64) -> u64;

impl Exchange {
    /// Sets the backend or the URL, and returns the headers for it. Neither means the built-in 404 page.
    /// `draw` gives a number below its argument, by which weights decide.
    ///
    /// This is the last step that needs the snapshot, so it lets go of that.
    pub fn choose_backend<'a>(&mut self, route: &'a Route, draw: Draw) -> Result<&'a RequestHeaders, LocalReply> {
        let chosen = self.set_destination(route, draw);
        self.release_snapshot();
        chosen
    }

    fn set_destination<'a>(&mut self, route: &'a Route, draw: Draw) -> Result<&'a RequestHeaders, LocalReply> {
        self.backend = None;
        self.canary = None;
        self.url = None;
        let proxying = route.proxying.as_ref().ok_or(Reason::NoProxyPass)?;
        match &route.destination {
            Destination::Url(url) => self.url = Some(Box::new(url.render(self).ok_or(Reason::InvalidBackend)?)),
            Destination::DefaultBackend(keys) => {
                self.backend = keys.iter().find_map(|key| self.backend_with_endpoints(key))
            }
            Destination::Backend { key, standby } => {
                let main = Local::of(self.backend(key).ok_or(Reason::NoEndpoints)?);
                self.canary = self.choose_canary(&main, proxying, draw)?;
                if self.canary.is_none() && main.endpoints.is_empty() {
                    let standby = standby.as_ref().ok_or(Reason::NoEndpoints)?;
                    self.backend = Some(self.backend_with_endpoints(&standby.key).ok_or(Reason::NoEndpoints)?);
                    self.reason.get_or_insert(Reason::NoEndpoints);
                    return Ok(&standby.headers);
                }
                self.backend = Some(main);
            }
        }
        Ok(&proxying.headers)
    }

    /// Whether the upstream that was chosen is spoken to over TLS.
    pub fn upstream_is_tls(&self, proxying: &Proxying) -> bool {
        match (&self.url, proxying.security) {
            (Some(url), _) => url.secure,
            (None, Security::Plain) => false,
            (None, Security::Tls) => true,
            (None, Security::AsTheClient) => self.connection.tls.is_some(),
        }
    }

    /// The path and query that the upstream which was chosen is asked for.
    pub fn target_to_send(&self) -> Result<PathAndQuery, Reason> {
        match &self.url {
            Some(url) => Ok(url.target.clone()),
            None => self.upstream_target().ok_or(Reason::InvalidRewrite),
        }
    }

    /// The backend, if it has endpoints.
    pub(super) fn backend_with_endpoints(&self, key: &BackendKey) -> Option<Local<Backend>> {
        self.snapshot
            .backends
            .get(key)
            .filter(|backend| !backend.endpoints.is_empty())
            .map(Local::of)
    }

    /// The canary of `main`, if it takes this request.
    fn choose_canary(
        &mut self,
        main: &Backend,
        proxying: &Proxying,
        draw: Draw,
    ) -> Result<Option<Local<Backend>>, TooComplex> {
        let Some(canary) = main.canary.as_deref().filter(|canary| self.may_reach(canary, proxying)) else {
            return Ok(None);
        };
        let Some(backend) = self.backend_with_endpoints(&canary.backend) else {
            return Ok(None);
        };
        let asked = canary.rule.is_asked_for(main, &backend, self)?;
        let is_taken = asked.unwrap_or_else(|| draw(canary.rule.total) < canary.rule.weight);
        self.record(|_| Decision::Canary {
            canary: canary.clone(),
            is_taken,
            is_by_weight: asked.is_none(),
        });
        Ok(is_taken.then_some(backend))
    }

    /// A canary takes its share of every route to its main backend. One of another namespace does so only on the hosts
    /// that it may use, and never with the route's client certificate.
    fn may_reach(&self, canary: &Canary, proxying: &Proxying) -> bool {
        canary.other_namespace.as_ref().is_none_or(|namespace| {
            proxying.tls.identity.is_none() && self.hosts().owners.admits(&self.host.name, namespace)
        })
    }
}

impl CanaryRule {
    /// Whether the request asks for the canary or for the main backend. `None` leaves it to the weight.
    /// An affinity cookie decides first, then the header, then the cookie (`balancer.lua`).
    fn is_asked_for(&self, main: &Backend, canary: &Backend, exchange: &Exchange) -> Result<Option<bool>, TooComplex> {
        if let Some(affinity) = &main.affinity {
            if affinity.binds_to(main, exchange) && !main.endpoints.is_empty() {
                return Ok(Some(false));
            }
            if self.sticky && affinity.binds_to(canary, exchange) {
                return Ok(Some(true));
            }
        }
        let by_header = match self.header.as_ref().map(|(name, test)| (exchange.value(name), test)) {
            Some((value, _)) if value.is_empty() => None,
            Some((value, HeaderTest::AlwaysOrNever)) => always_or_never(&value),
            Some((value, HeaderTest::Equals(wanted))) => (*value == *wanted.as_bytes()).then_some(true),
            Some((value, HeaderTest::Matches(pattern))) => {
                pattern.is_match(&value, &exchange.match_budget)?.then_some(true)
            }
            None => None,
        };
        Ok(by_header.or_else(|| always_or_never(exchange.cookie(self.cookie.as_ref()?)?)))
    }
}

fn always_or_never(value: &[u8]) -> Option<bool> {
    match value {
        b"always" => Some(true),
        b"never" => Some(false),
        _ => None,
    }
}
