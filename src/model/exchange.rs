//! One request and its response: the store that every phase reads its variables from.

use std::cell::{Cell, OnceCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Version};
use smallvec::SmallVec;

use super::backend::Backend;
use super::balancing::Affinity;
use super::client::Client;
use super::headers::header_value;
use super::host::Host;
use super::observe::Notes;
use super::path::{escape_path, escape_target};
use super::pattern::{Pattern, TooComplex};
use super::route::{Origin, Route};
use super::script::Branch;
use super::snapshot::Snapshot;
use super::tls::Presented;
use super::url::Url;
use super::variable::{Builtin, Variable};

/// A copy of a path or a part of one, which seldom needs the heap.
pub type ShortText = SmallVec<[u8; 64]>;

/// What is known of a downstream connection.
#[derive(Debug)]
pub struct Connection {
    pub id: u64,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    /// The source and destination in its PROXY header, believed or not.
    pub proxied: Option<(SocketAddr, SocketAddr)>,
    pub tls: Option<Handshake>,
    /// It sent plain HTTP to the HTTPS port.
    pub lacks_tls: bool,
    pub requests: Cell<u64>,
    /// Both are sent with every request, so they are written out once.
    pub(super) peer_address: HeaderValue,
    pub(super) local_port: HeaderValue,
}

#[derive(Debug, Default)]
pub struct Handshake {
    pub server_name: Option<String>,
    pub protocol: &'static str,
    pub cipher: &'static str,
    pub resumed: bool,
    /// Set when the handshake asked for a client certificate.
    pub client: Option<Presented>,
}

impl Connection {
    pub fn new(id: u64, peer: SocketAddr, local: SocketAddr) -> Self {
        let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        let (peer, local) = (canonical(peer), canonical(local));
        let (peer_address, local_port) = (header_value(peer.ip().to_string()), local.port());
        // A static value is cloned without counting references.
        let local_port = if local_port == 80 { HeaderValue::from_static("80") } else { local_port.into() };
        Self {
            id,
            peer,
            local,
            proxied: None,
            tls: None,
            lacks_tls: false,
            requests: Cell::new(0),
            peer_address,
            local_port,
        }
    }
}

/// One attempt at an upstream.
#[derive(Clone, Debug)]
pub struct Try {
    pub address: SocketAddr,
    pub started: Instant,
    /// Each counts from `started`.
    pub connected: Option<Duration>,
    pub head_received: Option<Duration>,
    /// `None` while the response is still coming.
    pub finished: Option<Duration>,
    pub status: u16,
    pub body_bytes: u64,
}

impl Try {
    pub fn new(address: SocketAddr, started: Instant) -> Self {
        Self { address, started, connected: None, head_received: None, finished: None, status: 0, body_bytes: 0 }
    }
}

/// A route that was entered, or without one a rewrite, and what was asked for at that point.
pub struct Mark {
    pub route: Option<Arc<Route>>,
    pub path: Vec<u8>,
    pub target: Option<PathAndQuery>,
}

pub struct Exchange {
    pub snapshot: Arc<Snapshot>,
    pub connection: Rc<Connection>,
    pub started: Instant,
    pub client: Client,

    pub method: Method,
    pub version: Version,
    pub headers: HeaderMap,
    /// As the client typed it.
    pub target: PathAndQuery,
    /// In lower case, without a port or a final dot.
    pub hostname: String,
    pub request_bytes: u64,

    /// The normalised or rewritten path and query, where they are not the target's own.
    pub(super) path: Option<Vec<u8>>,
    pub(super) query: Option<Vec<u8>>,
    /// The path is not the client's, so it may reach an internal route.
    pub(super) rewritten: bool,
    /// A `break` after a rewrite: the path need no longer start with the route's.
    pub(super) left_location: bool,
    pub(super) assigned: Vec<(Variable, Vec<u8>)>,
    pub(super) captures: Vec<ShortText>,
    pub(super) map_depth: Cell<u8>,
    pub(super) gave_up: Cell<bool>,
    /// A variable was read whose GeoIP2 database is missing.
    pub(super) lacks_database: Cell<bool>,
    pub(super) request_id: OnceCell<[u8; 32]>,

    pub host: Arc<Host>,
    pub route: Arc<Route>,
    pub branch: Option<Arc<Branch>>,
    pub origin: Option<Arc<Origin>>,
    /// How often a route has been chosen anew.
    pub rounds: u8,
    /// The status that an error page is being fetched for.
    pub error_status: Option<u16>,
    /// The status that the error page goes out with, if not its own.
    pub forced_status: Option<u16>,
    /// An internal redirect has made the request a GET.
    pub drops_body: bool,
    /// Kept only by `explain`.
    pub trail: Option<Vec<Mark>>,

    pub backend: Option<Arc<Backend>>,
    /// Set when a canary takes the request in the backend's place.
    pub canary: Option<Arc<Backend>>,
    /// Set in place of a backend.
    pub url: Option<Box<Url>>,
    pub tries: SmallVec<[Try; 1]>,
    /// These two are kept only where a variable can read them.
    pub upstream_headers: Option<Box<HeaderMap>>,
    pub sent_headers: Option<Box<HeaderMap>>,
    /// Headers that an earlier phase wants on the response.
    pub extra_headers: Vec<(HeaderName, HeaderValue)>,

    /// Zero until there is a response.
    pub status: u16,
    pub head_bytes_sent: u64,
    pub body_bytes_sent: u64,
    pub completed: bool,
    pub notes: Notes,
}

impl Exchange {
    /// The request is not yet checked or routed: see [`Exchange::admit`].
    pub fn new(
        snapshot: Arc<Snapshot>,
        connection: Rc<Connection>,
        method: Method,
        version: Version,
        target: PathAndQuery,
        headers: HeaderMap,
    ) -> Self {
        Self {
            client: snapshot.global.trust.identify(&connection, &headers),
            host: snapshot.catch_all.clone(),
            route: snapshot.catch_all.base.clone(),
            snapshot,
            connection,
            method,
            version,
            headers,
            target,
            started: Instant::now(),
            hostname: String::new(),
            request_bytes: 0,
            path: None,
            query: None,
            rewritten: false,
            left_location: false,
            branch: None,
            url: None,
            assigned: Vec::new(),
            captures: Vec::new(),
            request_id: OnceCell::new(),
            map_depth: Cell::new(0),
            gave_up: Cell::new(false),
            lacks_database: Cell::new(false),
            origin: None,
            rounds: 0,
            error_status: None,
            forced_status: None,
            drops_body: false,
            trail: None,
            backend: None,
            canary: None,
            tries: SmallVec::new(),
            upstream_headers: None,
            sent_headers: None,
            extra_headers: Vec::new(),
            status: 0,
            head_bytes_sent: 0,
            body_bytes_sent: 0,
            completed: false,
            notes: Notes::default(),
        }
    }

    /// A request of the proxy's own that sees this one's headers and variables.
    pub fn subrequest(&self, route: &Arc<Route>) -> Self {
        self.builtin(Builtin::RequestId);
        let (snapshot, connection) = (self.snapshot.clone(), self.connection.clone());
        Self {
            client: self.client.clone(),
            hostname: self.hostname.clone(),
            path: self.path.clone(),
            query: self.query.clone(),
            rewritten: self.rewritten,
            assigned: self.assigned.clone(),
            request_id: self.request_id.clone(),
            host: self.host.clone(),
            route: route.clone(),
            origin: self.origin.clone(),
            ..Self::new(
                snapshot,
                connection,
                self.method.clone(),
                self.version,
                self.target.clone(),
                self.headers.clone(),
            )
        }
    }

    /// Takes over the variables that a subrequest set.
    pub fn adopt_variables(&mut self, subrequest: &mut Self) {
        self.assigned = std::mem::take(&mut subrequest.assigned);
    }

    /// nginx's `$uri`.
    pub fn path(&self) -> &[u8] {
        self.path.as_deref().unwrap_or_else(|| self.target.path().as_bytes())
    }

    /// nginx's `$args`.
    pub fn query(&self) -> &[u8] {
        self.query.as_deref().unwrap_or_else(|| self.target.query().unwrap_or_default().as_bytes())
    }

    pub fn set_path(&mut self, path: Vec<u8>) {
        self.path = Some(path);
        self.rewritten = true;
    }

    pub fn set_query(&mut self, query: Vec<u8>) {
        self.query = Some(query);
        self.mark(None);
    }

    /// The target as the client typed it, unless a rewrite changed it.
    pub fn upstream_target(&self) -> Option<PathAndQuery> {
        if !self.rewritten && self.query.is_none() {
            return Some(self.target.clone());
        }
        let mut target = Vec::new();
        escape_path(self.path(), &mut target);
        self.append_query(&mut target);
        PathAndQuery::try_from(target).ok()
    }

    pub fn append_query(&self, target: &mut Vec<u8>) {
        if !self.query().is_empty() {
            target.push(b'?');
            escape_target(self.query(), target);
        }
    }

    pub fn assign(&mut self, variable: &Variable, value: Vec<u8>) {
        if *variable == Variable::Builtin(Builtin::Args) {
            self.set_query(value);
        } else if let Some((_, held)) = self.assigned.iter_mut().find(|(name, _)| name == variable) {
            *held = value;
        } else {
            self.assigned.push((variable.clone(), value));
        }
    }

    /// Fixes a variable's value, before what it is read from changes.
    pub fn remember(&mut self, builtin: Builtin) {
        self.assign(&Variable::Builtin(builtin), self.builtin(builtin).into_owned());
    }

    /// Matches, and on success makes the groups the current `$1` to `$9` and named variables.
    pub fn capture(&mut self, pattern: &Pattern, text: &[u8]) -> Result<bool, TooComplex> {
        if !pattern.has_groups() {
            return pattern.is_match(text).inspect(|matches| self.captures.retain(|_| !matches));
        }
        let Some(groups) = pattern.groups(text)? else { return Ok(false) };
        let text_of =
            |group: Option<_>| group.and_then(|span| text.get(span)).map_or_else(ShortText::new, ShortText::from_slice);
        self.captures = groups.into_iter().map(text_of).collect();
        for (index, name) in pattern.names() {
            self.assign(
                &Variable::named(name),
                self.captures.get(index).map(|group| group.to_vec()).unwrap_or_default(),
            );
        }
        Ok(true)
    }

    /// The backend whose endpoints take the request.
    pub fn target_backend(&self) -> Option<&Arc<Backend>> {
        self.canary.as_ref().or(self.backend.as_ref())
    }

    /// A canary has its main backend's affinity, unless it asks for the legacy behaviour.
    pub fn affinity(&self) -> Option<&Affinity> {
        let main = self.backend.as_ref()?;
        main.affinity
            .as_deref()
            .filter(|_| self.canary.is_none() || main.canary.as_ref().is_some_and(|canary| canary.rule.sticky))
    }

    /// For a try whose response is not passed on.
    pub fn end_try(&mut self) {
        if let Some(last) = self.tries.last_mut() {
            last.finished.get_or_insert_with(|| last.started.elapsed());
        }
    }

    /// Carries headers of a response that is dropped over to the one that is sent.
    pub fn keep_headers(&mut self, from: &HeaderMap, names: &[HeaderName]) {
        let kept = from.iter().filter(|(name, _)| names.contains(name));
        self.extra_headers.extend(kept.map(|(name, value)| (name.clone(), value.clone())));
    }

    /// Whether a variable may ask for the upstream response's headers.
    pub fn reads_response(&self) -> bool {
        self.snapshot.global.observation.reads_response
            || self.route.response_headers.reads_response()
            || self.branch.as_ref().is_some_and(|branch| branch.response_headers.reads_response())
    }

    /// nginx completes a redirect to a path with the scheme and host that it was asked by.
    pub fn absolute_location(&self, location: Vec<u8>) -> Vec<u8> {
        let replies = &self.route.replies;
        if replies.relative_redirects || !location.starts_with(b"/") {
            return location;
        }
        let usual_port = if self.connection.tls.is_some() { 443 } else { 80 };
        let port = Some(self.connection.local.port()).filter(|port| replies.port_in_redirects && *port != usual_port);
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let host = if self.hostname.is_empty() { Builtin::ServerAddr } else { Builtin::Host };
        [&self.builtin(Builtin::Scheme), &b"://"[..], &self.builtin(host), port.as_bytes(), &location].concat()
    }

    pub fn enter(&mut self, route: &Arc<Route>) {
        if route.origin.is_some() {
            self.origin.clone_from(&route.origin);
        }
        self.route = route.clone();
        self.branch = None;
        self.left_location = false;
        self.mark(Some(route));
    }

    fn mark(&mut self, route: Option<&Arc<Route>>) {
        if self.trail.is_some() {
            let mark = Mark { route: route.cloned(), path: self.path().to_vec(), target: self.upstream_target() };
            self.trail.get_or_insert_default().push(mark);
        }
    }
}
