//! The phases that need no I/O: reading the request, server rewrites, the choice of a route, and its rewrites.

use std::borrow::Cow;
use std::sync::Arc;

use http::uri::Authority;
use http::{HeaderName, HeaderValue, Method, Version, header};

use super::aliases::Alias;
use super::backend::BackendKey;
use super::exchange::{Exchange, ShortText};
use super::global::Downstream;
use super::headers::header_value;
use super::path::{escape_path, normalise};
use super::pattern::TooComplex;
use super::proxying::{Destination, Proxying};
use super::request_headers::RequestHeaders;
use super::router::{Found, Matcher};
use super::script::{self, Halt, Progress};
use super::variable::{Builtin, Variable};

/// nginx's limit on internal redirects.
pub const MOST_ROUNDS: u8 = 10;
const BAD_REQUEST: Halt = Halt::Status(400);

impl Exchange {
    /// Refuses what nginx refuses while reading a request, and finds the host. `authority` is that of an absolute
    /// target or of HTTP/2.
    pub fn admit(&mut self, authority: Option<&Authority>) -> Result<(), Halt> {
        let downstream = self.snapshot.global.downstream;
        self.find_host(authority)?;
        self.check_head(&downstream)?;
        if self.connection.lacks_tls {
            return Err(Halt::Status(497));
        }
        if self.method == Method::TRACE || self.method == Method::CONNECT {
            return Err(Halt::Status(405));
        }
        if let Cow::Owned(path) = normalise(self.target.path().as_bytes()).map_err(|_| BAD_REQUEST)? {
            self.path = Some(path);
        }
        self.check_framing()?;
        self.check_client_certificate()
    }

    fn check_client_certificate(&self) -> Result<(), Halt> {
        let Some((auth, handshake)) = self.host.tls.client_auth.as_ref().zip(self.connection.tls.as_ref()) else {
            return Ok(());
        };
        // A handshake for another name, or from before the host had this policy, did not ask for the right certificate.
        if handshake.server_name.as_ref().is_some_and(|name| *name != self.hostname || handshake.client.is_none()) {
            return Err(Halt::Status(421));
        }
        match self.client_verdict() {
            None if auth.required => Err(Halt::Status(496)),
            Some(Err(rejection)) if !(auth.any_issuer && rejection.is_optional()) => Err(Halt::Status(495)),
            _ => Ok(()),
        }
    }

    fn check_head(&mut self, downstream: &Downstream) -> Result<(), Halt> {
        let limits = self.route.header_limits.unwrap_or(downstream.header_limits);
        let mut size = self.method.as_str().len() + self.target.as_str().len() + "  HTTP/1.1\r\n".len();
        if size > limits.line {
            return Err(Halt::Status(414));
        }
        let is_valid =
            |b: u8| b.is_ascii_alphanumeric() || b == b'-' || (b == b'_' && downstream.underscores_are_valid);
        let mut invalid: Vec<HeaderName> = Vec::new();
        for (name, value) in &self.headers {
            let line = name.as_str().len() + value.len() + ": \r\n".len();
            size += line;
            if line > limits.line || size > limits.total {
                return Err(Halt::Status(494));
            }
            if downstream.drop_invalid_headers && !name.as_str().bytes().all(is_valid) {
                invalid.push(name.clone());
            }
        }
        for name in invalid {
            self.headers.remove(name);
        }
        self.request_bytes = size as u64 + 2;
        let is_method = self.method.as_str().bytes().all(|b| b.is_ascii_uppercase() || b == b'_' || b == b'-');
        if is_method { Ok(()) } else { Err(BAD_REQUEST) }
    }

    fn find_host(&mut self, authority: Option<&Authority>) -> Result<(), Halt> {
        let mut hosts = self.headers.get_all(header::HOST).into_iter();
        let given = hosts.next();
        if hosts.next().is_some() || (given.is_none() && self.version == Version::HTTP_11) {
            return Err(BAD_REQUEST);
        }
        if let Some(given) = given {
            self.hostname = hostname(given.as_bytes()).ok_or(BAD_REQUEST)?;
        }
        if let Some(authority) = authority {
            // The backend must see the name that the request was routed and guarded by.
            self.hostname = hostname(authority.as_str().as_bytes()).ok_or(BAD_REQUEST)?;
            self.headers.insert(header::HOST, HeaderValue::from_str(authority.as_str()).map_err(|_| BAD_REQUEST)?);
        }
        self.host = self.snapshot.host(&self.hostname).clone();
        self.route = self.host.base.clone();
        if *self.host.name != self.hostname {
            self.capture_host()?;
        }
        Ok(())
    }

    /// ingress-nginx writes a wildcard host as a regex whose first label is `$subdomain`. An alias may have groups too.
    fn capture_host(&mut self) -> Result<(), Halt> {
        let (host, name) = (self.host.clone(), self.hostname.clone());
        if let Some(label) = host.name.strip_prefix('*').and_then(|parent| name.strip_suffix(parent)) {
            self.assign(&Variable::Custom("subdomain".into()), label.into());
            return Ok(());
        }
        for alias in &host.aliases {
            if matches!(alias, Alias::Regex(pattern) if self.capture(pattern, name.as_bytes())?) {
                break;
            }
        }
        Ok(())
    }

    fn check_framing(&mut self) -> Result<(), Halt> {
        let mut codings = self.headers.get_all(header::TRANSFER_ENCODING).into_iter();
        match (codings.next(), codings.next()) {
            (Some(_), Some(_)) => return Err(BAD_REQUEST),
            (Some(coding), None) if !coding.as_bytes().eq_ignore_ascii_case(b"chunked") => {
                return Err(Halt::Status(501));
            }
            _ => {}
        }
        // A guard and a backend could each read another of two.
        if self.headers.get_all(header::AUTHORIZATION).into_iter().nth(1).is_some() {
            return Err(BAD_REQUEST);
        }
        if self.version == Version::HTTP_2 && self.headers.get_all(header::COOKIE).into_iter().nth(1).is_some() {
            let cookies = self.value(&Variable::header(header::COOKIE)).into_owned();
            self.headers.insert(header::COOKIE, header_value(cookies));
        }
        Ok(())
    }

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

pub fn without_port(host: &[u8]) -> &[u8] {
    let end = match host.first() {
        Some(b'[') => host.iter().position(|b| *b == b']').map(|at| at + 1),
        _ => host.iter().position(|b| *b == b':'),
    };
    &host[..end.unwrap_or(host.len())]
}

/// `None` for what nginx takes for no host name.
fn hostname(host: &[u8]) -> Option<String> {
    let is_valid =
        host.iter().all(|b| *b > b' ' && *b != b'/' && *b != 0x7f) && !host.windows(2).any(|two| two == b"..");
    let name = without_port(host);
    let name = name.strip_suffix(b".").unwrap_or(name);
    String::from_utf8(name.to_ascii_lowercase()).ok().filter(|name| is_valid && !name.is_empty())
}
