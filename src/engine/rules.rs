//! Routes a request on a host of a Gateway.

use std::sync::Arc;

use super::exchange::Exchange;
use super::local_reply::LocalReply;
use super::trail::Decision;
use crate::base::pattern::TooComplex;
use crate::model::gateway::port::GatewayHost;
use crate::model::gateway::rules::{Match, PathTest, Request, Rule, Target};
use crate::model::gateway::sides::{loses_guard, outranks};
use crate::model::hosts::host::Host;
use crate::model::hosts::router::Found;
use crate::model::reason::Reason;

impl Exchange {
    /// Refuses a request whose host belongs to another listener than the one that made the handshake.
    pub(super) fn check_listener(&self, gateway: &GatewayHost) -> Result<(), Reason> {
        let server_name = self.connection.tls.as_ref().and_then(|tls| tls.server_name.as_ref());
        let is_misdirected = server_name.is_some_and(|name| {
            *name != self.hostname && !gateway.shares_listener_with(self.snapshot.host(self.connection.listener, name))
        });
        if is_misdirected {
            Err(Reason::MisdirectedRequest)
        } else {
            Ok(())
        }
    }

    /// The host that has the request's name beside its own: that of routes beside Ingresses, or the reverse.
    pub(super) fn host_beside(&self) -> Option<Arc<Host>> {
        self.snapshot
            .gateway_port(self.connection.listener)
            .filter(|port| port.public.is_none())?;
        self.snapshot
            .sides(self.connection.listener, &self.hostname)
            .other
            .cloned()
    }

    /// The match that takes the request from the location in `found`, which is that of the leading host at first.
    pub(super) fn winning_rule<'a>(
        &self,
        leading: &Host,
        beside: Option<&'a Host>,
        found: &mut Option<Found<'a>>,
    ) -> Result<Option<Arc<Match>>, LocalReply> {
        if let Some(of_ingresses) = beside.filter(|host| host.gateway.is_none())
            && let Some(of_path) = of_ingresses.router.find(self.path(), &self.match_budget)?
            && of_path.location().owner().is_some()
            && found.as_ref().is_none_or(|own| outranks(&of_path, own, leading))
        {
            *found = Some(of_path);
        }
        let of_routes = beside.filter(|host| host.gateway.is_some()).unwrap_or(leading);
        let rule = self.find_rule(of_routes)?;
        let rule = rule.filter(|rule| {
            found
                .as_ref()
                .is_none_or(|found| rule.beats(found, self.path(), leading))
        });
        let is_of_ingress = found.as_ref().is_some_and(|found| found.location().owner().is_some());
        let is_served_beside = if leading.gateway.is_none() {
            rule.is_some()
        } else {
            rule.is_none() && is_of_ingress
        };
        if is_served_beside && beside.is_some_and(|beside| loses_guard(beside, leading)) {
            return Err(Reason::RouteClosed.into());
        }
        Ok(rule)
    }

    /// Enters a route of the rule that takes the request. `beaten` is the location that it takes it from.
    pub(super) fn enter_rule(
        &mut self,
        found: &Arc<Match>,
        beaten: Option<Found<'_>>,
        is_internal: bool,
    ) -> Result<(), LocalReply> {
        let fences = beaten
            .map(|each| &each.location().fences)
            .filter(|fences| !fences.is_empty());
        if (fences.is_some() || !self.hosts().fences.is_empty())
            && let Some(fence) = self.first_fence(fences, None, self.path())?
        {
            return self.enter_fence(fence.closed.clone(), fence.owner.clone());
        }
        let target = self.choose_target(&found.rule).ok_or(Reason::InvalidRule)?;
        self.record(|_| Decision::Matched(found.clone()));
        if matches!(found.path, PathTest::WithoutSlash(_)) {
            self.enter_location(&target.route, None, is_internal)?;
            return Err(self.slash_redirect());
        }
        let nested = match &target.nested {
            Some(nested) => nested.find(self.path(), &self.match_budget)?,
            None => None,
        };
        let Some(nested) = nested else {
            return self.enter_location(&target.route, found.path.pattern(), is_internal);
        };
        self.enter_found(&nested, is_internal)
    }

    fn choose_target<'a>(&self, rule: &'a Rule) -> Option<&'a Target> {
        // `explain` follows the first backend, and lists the others.
        let draw = |total| {
            if self.trail.is_some() {
                0
            } else {
                fastrand::u64(..total)
            }
        };
        let target = rule.targets.choose(draw)?;
        let has_endpoints = || {
            let keys = target.route.backend_keys();
            keys.first()
                .is_some_and(|key| self.backend_with_endpoints(key).is_some())
        };
        Some(rule.fallback.as_deref().filter(|_| !has_endpoints()).unwrap_or(target))
    }

    /// Searches a host of routes, and then the broader hosts of the same listener.
    fn find_rule(&self, host: &Host) -> Result<Option<Arc<Match>>, TooComplex> {
        let Some(own) = &host.gateway else { return Ok(None) };
        let request = Request {
            method: &self.method,
            path: self.path(),
            query: self.query(),
            headers: &self.headers,
        };
        // The routes for exactly this name were admitted when they were compiled.
        let is_exact = *host.name == self.hostname;
        let admits = |namespace: &str| self.hosts().owners.admits(&self.hostname, namespace);
        if let Some(found) = own
            .rules
            .find(&request, &self.match_budget, |namespace| is_exact || admits(namespace))?
        {
            return Ok(Some(found.clone()));
        }
        // A host of Ingresses has all the requests for its name.
        let is_alone = self.host.standard_gateway().is_some();
        let port = self
            .snapshot
            .gateway_port(self.connection.listener)
            .filter(|_| is_alone);
        let covering = port.into_iter().flat_map(|port| port.covering(&self.hostname));
        let broader = covering.filter(|host| host.name != self.host.name);
        for gateway in broader
            .filter(|host| own.shares_listener_with(host))
            .flat_map(|host| &host.gateway)
        {
            if let Some(found) = gateway.rules.find(&request, &self.match_budget, admits)? {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }
}
