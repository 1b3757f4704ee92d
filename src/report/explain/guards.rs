//! The limit and access phases, as far as they can be told without sending anything.

use std::sync::Arc;

use http::header;

use super::walk::Walk;
use crate::compile::Kind;
use crate::model::access::Access;
use crate::model::access::AuthTarget;
use crate::model::route::Route;
use crate::model::script::Halt;
use crate::settings::table;

impl Walk<'_> {
    pub(super) fn guard(&mut self, route: &Route) -> Result<(), Halt> {
        if self.exchange.error_status.is_none() {
            self.list_guards();
        }
        if let Some(firewall) = &route.firewall {
            firewall.rules.as_ref().ok_or(Halt::Status(503))?;
            self.said.conditions.push("no rule of ModSecurity denies it".into());
        }
        let (limits, access) = (&route.limits, &route.access);
        let mut zones =
            limits.requests.iter().map(|each| &each.zone).chain(limits.connections.iter().map(|each| &each.zone));
        if zones.any(|zone| zone.key_of(&self.exchange).is_some()) {
            self.said.conditions.push("the client is within its limits".into());
        }
        if access.blocks(&self.exchange) {
            self.said.step("guard", "blockCIDRs refuses this client");
            return Err(Halt::Status(403));
        }
        let outcome = self.satisfy(access);
        for name in &access.reserved_headers {
            self.exchange.headers.remove(name);
        }
        outcome
    }

    fn list_guards(&mut self) {
        let ingress = self.winner().and_then(|key| self.world.document(Kind::Ingress, &key));
        let guards =
            table::settings().filter(|entry| entry.declaration().guard && entry.declaration().annotation.is_some());
        for setting in
            guards.filter_map(|entry| self.world.effective(entry, ingress)).filter(|setting| setting.is_set())
        {
            self.said.step("guard", format!("{} is {:.100} ({})", setting.name, setting.value, setting.place));
        }
    }

    fn satisfy(&mut self, access: &Access) -> Result<(), Halt> {
        let mut refusal = None;
        match access.admits_address(&self.exchange) {
            Some(true) if access.satisfy_any => {
                self.said.step("guard", "the source ranges admit this client, which is enough");
                return Ok(());
            }
            Some(true) => self.said.step("guard", "the source ranges admit this client"),
            Some(false) => {
                self.said.step("guard", "the source ranges refuse this client");
                refusal = Some(403);
            }
            None => {}
        }
        let goes_on = |refusal: Option<u16>| refusal.is_none() || access.satisfy_any;
        let mut open = Vec::new();
        if access.password.is_some() && goes_on(refusal) {
            if self.exchange.headers.contains_key(header::AUTHORIZATION) {
                open.push("the user and password are right".to_owned());
            } else {
                self.said.step("guard", "it takes a password, and the request has no Authorization header");
                refusal = Some(401);
            }
        }
        if let Some(external) = access.external.as_ref().filter(|_| goes_on(refusal)) {
            let server = match &external.target {
                AuthTarget::Route(route) => self.destination_of(route),
                AuthTarget::Path(path) => format!("the location for {path}"),
            };
            open.push(format!("the auth server, {server}, answers 2xx"));
        }
        if !open.is_empty() && goes_on(refusal) {
            self.said.conditions.push(open.join(if access.satisfy_any { ", or " } else { ", and " }));
            return Ok(());
        }
        refusal.map_or(Ok(()), |status| Err(Halt::Status(status)))
    }

    /// Where a subrequest on this route would go.
    pub(super) fn destination_of(&self, route: &Arc<Route>) -> String {
        let mut request = self.exchange.subrequest(route);
        let is_routed = request.run_route().is_ok()
            && route.proxying.as_ref().is_some_and(|proxying| request.choose_backend(proxying).is_ok());
        match request.url.filter(|_| is_routed) {
            Some(url) => format!("{}://{}{}", if url.secure { "https" } else { "http" }, url.authority, url.target),
            None => "which has no URL for this request".into(),
        }
    }
}
