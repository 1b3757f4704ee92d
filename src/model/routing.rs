//! The phases that need no I/O: server rewrites, the choice of a route, and its rewrites.

use std::sync::Arc;

use http::header;

use super::admission::without_port;
use super::backend::BackendKey;
use super::exchange::{Exchange, ShortText};
use super::headers::header_value;
use super::path::{escape_path, normalise};
use super::pattern::TooComplex;
use super::proxying::{Destination, Proxying};
use super::request_headers::RequestHeaders;
use super::router::{Found, Matcher};
use super::script::{self, Halt, Progress};
use super::variable::Builtin;

/// nginx's limit on internal redirects.
pub const MOST_ROUNDS: u8 = 10;

impl Exchange {
    /// Runs the host's script, then chooses a route and runs that one's.
    pub fn route_from_host(&mut self) -> Result<(), Halt> {
        self.route = self.host.base.clone();
        self.branch = None;
        self.find_real_address();
        self.left_location = false;
        let is_internal = self.run_script()?.reroute || self.left_location || self.rounds > 0;
        self.choose_route(is_internal)?;
        self.run_route()
    }

    /// Runs the script of the route that was entered, and of each that a rewrite leads to.
    pub fn run_route(&mut self) -> Result<(), Halt> {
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
            self.count_round()?;
            self.choose_route(true)?;
        }
        self.redirect_to_https()?;
        self.find_real_address();
        Ok(())
    }

    /// As in nginx, an address that has been replaced once stays. A blocked peer cannot talk its way out.
    fn find_real_address(&mut self) {
        if let Some(real_ip) = self
            .route
            .real_ip
            .as_ref()
            .filter(|_| self.client.address == self.connection.peer && !self.route.access.blocks(self))
        {
            let found = real_ip.address(&self.snapshot.global.trust, &self.connection, &self.headers);
            self.client.address = found.unwrap_or(self.client.address);
        }
    }

    /// An internal redirect to a path, with an optional query, of the same host.
    pub fn redirect_to(&mut self, target: &[u8]) -> Result<(), Halt> {
        self.count_round()?;
        let mut pieces = target.splitn(2, |b| *b == b'?');
        let path = normalise(pieces.next().unwrap_or_default()).map_err(|_| Halt::Status(404))?;
        self.set_path(path.into_owned());
        self.set_query(pieces.next().unwrap_or_default().to_vec());
        self.route_from_host()
    }

    /// An internal redirect to a named location, which keeps the path and the method.
    pub fn enter_named(&mut self, name: &[u8]) -> Result<(), Halt> {
        self.count_round()?;
        let named = self.host.named.iter().find(|(each, _)| each.as_bytes() == name).map(|(_, route)| route.clone());
        self.enter(&named.ok_or(Halt::Status(500))?);
        self.run_route()
    }

    pub fn count_round(&mut self) -> Result<(), Halt> {
        self.rounds = self.rounds.saturating_add(1);
        if self.rounds > MOST_ROUNDS {
            tracing::warn!(host = &*self.host.name, "a request was rewritten or redirected more than ten times");
            return Err(Halt::Status(500));
        }
        Ok(())
    }

    fn run_script(&mut self) -> Result<Progress, Halt> {
        let mut progress = Progress::default();
        if !self.route.script.is_empty() {
            self.lacks_database.set(false);
            let outcome = script::run(&self.route.clone().script, self, &mut progress);
            if let Some(edit) = self.branch.as_ref().and_then(|branch| branch.edit.as_ref()) {
                edit.apply(Arc::make_mut(&mut self.route));
            }
            if self.gave_up.take() {
                return Err(TooComplex.into());
            }
            // The script may have let in a client that it is there to keep out.
            if self.lacks_database.get() {
                return Err(Halt::Status(503));
            }
            outcome?;
        }
        Ok(progress)
    }

    /// `is_internal` when a rewrite or an internal redirect made the path.
    fn choose_route(&mut self, is_internal: bool) -> Result<(), Halt> {
        let host = self.host.clone();
        let found = host.router.find(self.path())?.ok_or(Halt::Status(404))?;
        let (Found::Location(location) | Found::AddSlash(location)) = found;
        let except = location.route.except.as_ref().filter(|(methods, _)| !methods.contains(&self.method));
        // A `break` in the host's script holds for the route too.
        let left_location = self.left_location;
        self.enter(except.map_or(&location.route, |(_, other)| other));
        self.left_location = left_location;
        if self.route.internal && !is_internal {
            return Err(Halt::Status(404));
        }
        if let Matcher::Regex(pattern) = &location.matcher {
            self.captures.clear();
            if pattern.has_groups() {
                let path = ShortText::from_slice(self.path());
                self.capture(pattern, &path)?;
            }
        }
        let declared = self.headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        if self.error_status.is_none() && declared.is_some_and(|length| self.route.body.exceeded_by(length)) {
            return Err(Halt::Status(413));
        }
        if let Found::AddSlash(_) = found {
            let mut location = Vec::new();
            escape_path(self.path(), &mut location);
            location.push(b'/');
            self.append_query(&mut location);
            return Err(Halt::Redirect(301, location));
        }
        Ok(())
    }

    /// As in ingress-nginx's `lua_ingress.lua`, which also drops a final slash.
    fn redirect_to_https(&self) -> Result<(), Halt> {
        let Some(redirect) = self.route.https_redirect.filter(|_| self.client.scheme == "http") else { return Ok(()) };
        if !redirect.forced && self.snapshot.certificate(&self.hostname).is_none() {
            return Ok(());
        }
        let mut location = [b"https://", without_port(&self.builtin(Builtin::BestHttpHost))].concat();
        location.extend(redirect.port.iter().flat_map(|port| format!(":{port}").into_bytes()));
        let target = self.target.as_str();
        let trimmed = target.strip_suffix('/').filter(|_| !redirect.keep_trailing_slash);
        location.extend_from_slice(trimmed.unwrap_or(target).as_bytes());
        Err(Halt::Redirect(redirect.status, location))
    }

    /// Sets the backend or the URL, and returns the headers for it. Neither means the built-in 404 page.
    pub fn choose_backend<'a>(&mut self, proxying: &'a Proxying) -> Result<&'a RequestHeaders, Halt> {
        (self.backend, self.canary, self.url) = (None, None, None);
        let find = |key: &BackendKey| self.snapshot.backends.get(key.id());
        let serving = |key: &BackendKey| find(key).filter(|backend| !backend.endpoints.is_empty()).cloned();
        match &proxying.destination {
            Destination::Url(url) => self.url = Some(Box::new(url.render(self).ok_or(Halt::Status(500))?)),
            Destination::DefaultBackend(keys) => self.backend = keys.iter().find_map(serving),
            Destination::Backend { key, standby } => {
                let main = find(key).ok_or(Halt::Status(503))?;
                let canary =
                    match main.canary.as_ref().and_then(|canary| Some((&canary.rule, serving(&canary.backend)?))) {
                        Some((rule, canary)) if rule.takes(main, &canary, self)? => Some(canary),
                        _ => None,
                    };
                if canary.is_none() && main.endpoints.is_empty() {
                    let standby = standby.as_ref().ok_or(Halt::Status(503))?;
                    self.backend = Some(serving(&standby.key).ok_or(Halt::Status(503))?);
                    return Ok(&standby.headers);
                }
                (self.backend, self.canary) = (Some(main.clone()), canary);
            }
        }
        Ok(&proxying.headers)
    }
}
