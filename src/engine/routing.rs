//! The phases that need no I/O: server rewrites, the choice of a route, and its rewrites.

use std::sync::Arc;

use http::header;

use super::exchange::{Exchange, ShortText};
use super::local_reply::LocalReply;
use super::steps::{self, Progress};
use super::trail::Decision;
use crate::base::headers::{header_value, number, without_port};
use crate::base::local::Local;
use crate::base::object::ObjectRef;
use crate::base::path::{escape_path, normalise};
use crate::base::pattern::{Pattern, TooComplex};
use crate::model::hosts::router::{Found, Matcher};
use crate::model::reason::Reason;
use crate::model::route::Route;
use crate::script::variable::Builtin;

/// nginx's limit on internal redirects.
pub const MAX_INTERNAL_REDIRECTS: u8 = 10;

impl Exchange {
    /// Runs the host's script, then chooses a route and runs that one's.
    pub(super) fn route_from_host(&mut self) -> Result<(), LocalReply> {
        self.resume_host()?;
        self.route = Local::of(&self.host.base);
        self.branch = None;
        self.find_real_address();
        self.left_location = false;
        let is_internal = self.run_script()?.reroute || self.left_location || self.internal_redirects > 0;
        self.choose_route(is_internal)?;
        self.run_route()
    }

    /// Runs the script of the route that was entered, and of each that a rewrite leads to.
    pub fn run_route(&mut self) -> Result<(), LocalReply> {
        loop {
            let progress = self.run_script()?;
            if !self.route.request_edits.is_empty() {
                for edit in &self.route.clone().request_edits {
                    edit.apply(header_value(edit.value.render(self).into_owned()), 0, &mut self.headers);
                }
            }
            if !progress.reroute {
                break;
            }
            self.count_internal_redirect()?;
            self.choose_route(true)?;
        }
        self.redirect_to_https()?;
        self.find_real_address();
        Ok(())
    }

    /// As in nginx, an address that has been replaced once stays. A blocked peer cannot talk its way out.
    fn find_real_address(&mut self) {
        if let Some(real_ip) = &self.route.real_ip
            && self.client.address == self.connection.peer
            && !self.route.access.blocks(self)
        {
            let found = real_ip.address(&self.snapshot.global.trust, &self.connection, &self.headers);
            self.client.address = found.unwrap_or(self.client.address);
        }
    }

    /// An internal redirect to a path, with an optional query, of the same host.
    pub fn redirect_to(&mut self, target: &[u8]) -> Result<(), LocalReply> {
        self.count_internal_redirect()?;
        let mut pieces = target.splitn(2, |b| *b == b'?');
        let path = normalise(pieces.next().unwrap_or_default()).map_err(|_| Reason::NoRoute)?;
        self.set_path(path.into_owned());
        self.set_query(pieces.next().unwrap_or_default().to_vec());
        self.route_from_host()
    }

    /// An internal redirect to a named location, which keeps the path and the method.
    pub fn enter_named(&mut self, name: &[u8]) -> Result<(), LocalReply> {
        self.count_internal_redirect()?;
        let named = self
            .host
            .named
            .iter()
            .find(|(each, _)| each.as_bytes() == name)
            .map(|(_, route)| route.clone());
        self.enter(&named.ok_or(Reason::UnknownNamedLocation)?);
        self.run_route()
    }

    pub fn count_internal_redirect(&mut self) -> Result<(), LocalReply> {
        self.internal_redirects = self.internal_redirects.saturating_add(1);
        if self.internal_redirects > MAX_INTERNAL_REDIRECTS {
            tracing::warn!(
                host = &*self.host.name,
                "a request was rewritten or redirected more than ten times"
            );
            return Err(Reason::TooManyRewrites.into());
        }
        Ok(())
    }

    fn run_script(&mut self) -> Result<Progress, LocalReply> {
        let mut progress = Progress::default();
        if !self.route.script.is_empty() {
            self.lacks_database.set(false);
            let outcome = steps::run(&self.route.clone().script, self, &mut progress);
            if let Some(edit) = self.branch.as_ref().and_then(|branch| branch.edit.as_ref()) {
                let mut edited = Route::clone(&self.route);
                edit.apply(&mut edited);
                self.route = Arc::new(edited).into();
            }
            if self.variable_failed.take() {
                return Err(TooComplex.into());
            }
            // The script may have let in a client that it is there to keep out.
            if self.lacks_database.get() {
                return Err(Reason::GeoIpDatabaseMissing.into());
            }
            outcome?;
        }
        Ok(progress)
    }

    /// `is_internal` when a rewrite or an internal redirect made the path.
    fn choose_route(&mut self, is_internal: bool) -> Result<(), LocalReply> {
        self.resume_host()?;
        let (host, beside) = (self.host.clone(), self.host_beside());
        let mut found = host.router.find(self.path(), &self.match_budget)?;
        if (host.gateway.is_some() || beside.is_some())
            && let Some(rule) = self.winning_rule(&host, beside.as_deref(), &mut found)?
        {
            return self.enter_rule(&rule, found, is_internal);
        }
        let found = found.ok_or(if host.gateway.is_some() {
            Reason::NoMatchingRule
        } else {
            Reason::NoRoute
        })?;
        let location = found.location();
        if let Some(fence) = self.fence_before(location, self.path())? {
            return self.enter_fence(fence.closed.clone(), fence.owner.clone());
        }
        self.record(|exchange| Decision::Located {
            matcher: location.matcher.clone(),
            route: location.route.clone(),
            path: exchange.path().to_vec(),
        });
        self.enter_found(&found, is_internal)
    }

    pub(super) fn enter_found(&mut self, found: &Found<'_>, is_internal: bool) -> Result<(), LocalReply> {
        let location = found.location();
        let pattern = match &location.matcher {
            Matcher::Regex(pattern) => Some(pattern),
            Matcher::Exact(_) | Matcher::Prefix(_) => None,
        };
        self.enter_location(&location.route, pattern, is_internal)?;
        match found {
            Found::Location(_) => Ok(()),
            Found::AddSlash(_) => Err(self.slash_redirect()),
        }
    }

    pub(super) fn enter_fence(&mut self, closed: Arc<Route>, owner: ObjectRef) -> Result<(), LocalReply> {
        self.fenced_for = Some(Box::new(owner.key.clone()));
        self.record(|_| Decision::Fenced(owner));
        self.enter(&closed);
        Ok(())
    }

    /// Enters the route that was found, or the one that its `limit_except` has for the request's method. `pattern` is the
    /// regex that it was found by.
    pub(super) fn enter_location(
        &mut self,
        route: &Arc<Route>,
        pattern: Option<&Pattern>,
        is_internal: bool,
    ) -> Result<(), LocalReply> {
        let route = match route.except.as_deref() {
            Some((methods, other)) if !methods.contains(&self.method) => other,
            _ => route,
        };
        // A `break` in the host's script holds for the route too.
        let left_location = self.left_location;
        self.enter(route);
        self.left_location = left_location;
        if self.route.internal && !is_internal {
            return Err(Reason::InternalLocation.into());
        }
        if let Some(pattern) = pattern {
            self.captures.clear();
            if pattern.has_groups() {
                let path = ShortText::from_slice(self.path());
                self.capture(pattern, &path)?;
            }
        }
        Ok(self.check_content_length()?)
    }

    /// Refuses a request that announces a longer body than its route allows, unless it is on its way to an error page.
    fn check_content_length(&self) -> Result<(), Reason> {
        let declared = number(&self.headers, &header::CONTENT_LENGTH);
        if self.error_status.is_none() && declared.is_some_and(|length| self.route.body.exceeded_by(length)) {
            return Err(Reason::BodyTooLarge);
        }
        Ok(())
    }

    /// Makes the redirect to the request's path with a final slash.
    pub(super) fn slash_redirect(&self) -> LocalReply {
        let mut location = Vec::new();
        escape_path(self.path(), &mut location);
        location.push(b'/');
        self.append_query(&mut location);
        LocalReply::redirect(Reason::SlashRedirect, 301, location)
    }

    /// As in ingress-nginx's `lua_ingress.lua`, which also drops a final slash.
    fn redirect_to_https(&self) -> Result<(), LocalReply> {
        let Some(redirect) = self.route.https_redirect else {
            return Ok(());
        };
        if self.client.scheme != "http" {
            return Ok(());
        }
        let has_certificate = || match self.host.standard_gateway() {
            Some(host) => self
                .snapshot
                .serves_https(self.connection.listener, &host.listener.gateway, &self.hostname),
            None => self.snapshot.has_tls(&self.hostname),
        };
        if !redirect.forced && !has_certificate() {
            return Ok(());
        }
        let mut location = [b"https://", without_port(&self.builtin(Builtin::BestHttpHost))].concat();
        if let Some(port) = redirect.port {
            location.extend_from_slice(format!(":{port}").as_bytes());
        }
        let mut target = self.target.as_str();
        if !redirect.keep_trailing_slash {
            target = target.strip_suffix('/').unwrap_or(target);
        }
        location.extend_from_slice(target.as_bytes());
        Err(LocalReply::redirect(Reason::HttpsRedirect, redirect.status, location))
    }
}
