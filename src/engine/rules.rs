//! Routes a request on a host of a Gateway.

use std::sync::Arc;

use super::exchange::Exchange;
use super::local_reply::LocalReply;
use super::trail::Decision;
use crate::base::pattern::TooComplex;
use crate::model::gateway::port::GatewayHost;
use crate::model::gateway::rules::{Match, Request};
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

    /// Enters the route of the rule that takes the request.
    pub(super) fn choose_rule(&mut self, gateway: &GatewayHost) -> Result<(), LocalReply> {
        let found = self.find_rule(gateway)?.ok_or(Reason::NoMatchingRule)?;
        // `explain` follows the first backend, and lists the others.
        let is_explained = self.trail.is_some();
        let draw = |total| if is_explained { 0 } else { fastrand::u64(..total) };
        let target = found.rule.targets.choose(draw).ok_or(Reason::InvalidRule)?;
        self.record(|_| Decision::Matched(found.clone()));
        self.enter(&target.route);
        if let Some(nested) = &target.nested
            && let Some(Found::Location(location)) = nested.find(self.path(), &self.match_budget)?
        {
            self.enter(&location.route);
        }
        if let Some((methods, other)) = self.route.except.clone()
            && !methods.contains(&self.method)
        {
            self.enter(&other);
        }
        Ok(self.check_content_length()?)
    }

    /// Searches the request's own host, and then the broader hosts of the same listener.
    fn find_rule(&self, own: &GatewayHost) -> Result<Option<Arc<Match>>, TooComplex> {
        let request = Request {
            method: &self.method,
            path: self.path(),
            query: self.query(),
            headers: &self.headers,
        };
        // The routes for exactly this name were admitted when they were compiled.
        let is_exact = *self.host.name == self.hostname;
        let admits = |namespace: &str| self.hosts().owners.admits(&self.hostname, namespace);
        if let Some(found) = own
            .rules
            .find(&request, &self.match_budget, |namespace| is_exact || admits(namespace))?
        {
            return Ok(Some(found.clone()));
        }
        let port = self.snapshot.gateway_port(self.connection.listener);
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
