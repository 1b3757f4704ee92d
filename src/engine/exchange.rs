//! One request and its response: the store that every phase reads its variables from.

use std::cell::{Cell, OnceCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Version};
use smallvec::SmallVec;

use super::client::Client;
use super::connection::Connection;
use super::trail::Decision;
use super::url::Url;
use crate::base::key::Key;
use crate::base::local::Local;
use crate::base::object::ObjectRef;
use crate::base::path::{escape_path, escape_target};
use crate::base::pattern::{MatchBudget, Pattern, TooComplex};
use crate::base::spellings::Spellings;
use crate::model::backend::Backend;
use crate::model::balancing::Affinity;
use crate::model::hosts::host::Host;
use crate::model::hosts::table::HostTable;
use crate::model::observe::Notes;
use crate::model::reason::Reason;
use crate::model::route::caching::CacheStatus;
use crate::model::route::proxying::Destination;
use crate::model::route::steps::Branch;
use crate::model::route::{Origin, Route};
use crate::model::snapshot::Snapshot;
use crate::script::variable::{Builtin, Variable};

/// A copy of a path or a part of one, which seldom needs the heap.
pub type ShortText = SmallVec<[u8; 64]>;

/// What `$request_body` reads.
pub trait KeptBody {
    /// The body, if all of it is in memory and it is no longer than `limit`.
    fn in_memory(&self, limit: usize) -> Option<Vec<u8>>;
}

/// One attempt at an upstream.
#[derive(Clone, Debug)]
pub struct Try {
    pub address: SocketAddr,
    pub started: Instant,
    /// How long after `started` the connection was made. The next two count from `started` as well.
    pub connected: Option<Duration>,
    pub head_received: Option<Duration>,
    /// `None` while the response is still coming.
    pub finished: Option<Duration>,
    pub status: u16,
    pub body_bytes: u64,
}

impl Try {
    pub fn new(address: SocketAddr, started: Instant) -> Self {
        Self {
            address,
            started,
            connected: None,
            head_received: None,
            finished: None,
            status: 0,
            body_bytes: 0,
        }
    }
}

/// One request, with its variables, the decisions made on it, and its response.
pub struct Exchange {
    /// Once a backend is chosen, this and `host` are only stubs: see `waiting.rs`.
    pub snapshot: Local<Snapshot>,
    pub(super) has_snapshot_stub: bool,
    pub(super) has_host_stub: bool,
    /// Its auth subrequest has yet to be routed by `host`. A later version of that might lead it past the auth server.
    pub(super) keeps_host: bool,
    /// The backend of its route, if it has had to wait before it chose that.
    pub(super) kept_backend: Option<Arc<Backend>>,
    pub connection: Rc<Connection>,
    pub started: Instant,
    pub client: Client,

    pub method: Method,
    pub version: Version,
    pub headers: HeaderMap,
    /// How the client spelled their names, under `preserveHeaderCase`.
    pub spellings: Spellings,
    /// The request target, as the client typed it.
    pub target: PathAndQuery,
    /// The host that was asked for, in lower case, without a port or a final dot.
    pub hostname: String,
    pub request_bytes: u64,
    /// Whether `$http_a_b` also reads a header whose name has underscores.
    pub(super) reads_underscores: bool,
    /// Set once a request with a body goes upstream.
    pub body: Option<Rc<dyn KeptBody>>,

    /// The normalised or rewritten path and query, where they are not the target's own.
    pub(super) path: Option<Vec<u8>>,
    pub(super) query: Option<Vec<u8>>,
    /// How the backend is to get `path`, where a change of it has said so.
    escaped_path: Option<Box<[u8]>>,
    /// The path is not the client's, so it may reach an internal route.
    pub(super) rewritten: bool,
    /// A `break` after a rewrite: the path need no longer start with the route's.
    pub(super) left_location: bool,
    pub(super) assigned: Vec<(Variable, Vec<u8>)>,
    pub(super) captures: Vec<ShortText>,
    /// The steps that are left for all matching, in subrequests too.
    pub match_budget: Rc<MatchBudget>,
    /// How many maps are being evaluated, one within another.
    pub(super) map_depth: Cell<u8>,
    /// A variable could not be worked out within the budget for matching, or maps were nested too deeply.
    ///
    /// This error and the next are flags in `Cell`s because variables are read through `&self` and, as in nginx, always
    /// give a value: a log line or a header has no way to fail, and takes an empty one. But nothing may be decided by
    /// such a value, so `run_script` checks both flags when it ends, and `check_variables` this one after the guards.
    pub(super) variable_failed: Cell<bool>,
    /// A variable was read whose GeoIP2 database is missing.
    pub(super) lacks_database: Cell<bool>,
    pub(super) request_id: OnceCell<[u8; 32]>,

    pub host: Local<Host>,
    pub route: Local<Route>,
    pub branch: Option<Arc<Branch>>,
    pub origin: Option<Local<Origin>>,
    /// How often a route has been chosen anew.
    pub internal_redirects: u8,
    /// The status that an error page is being fetched for.
    pub error_status: Option<u16>,
    /// The refused Ingress whose fence has closed the path.
    pub fenced_for: Option<Box<Key>>,
    /// An error within that page gets no page.
    pub(super) is_last_error_page: bool,
    /// The status that the error page goes out with, if not its own.
    pub forced_status: Option<u16>,
    /// An internal redirect has made the request a GET.
    pub drops_body: bool,
    /// It has been counted against the limits of a route.
    pub(super) was_counted: bool,
    /// Why the proxy last answered it itself, even if an error page then took over.
    pub reason: Option<Reason>,
    pub cache_status: Option<CacheStatus>,
    /// The decisions so far. Only `explain` keeps them.
    pub trail: Option<Vec<Decision>>,

    pub backend: Option<Local<Backend>>,
    /// Set when a canary takes the request in the backend's place.
    pub canary: Option<Local<Backend>>,
    /// Set in place of a backend.
    pub url: Option<Box<Url>>,
    pub tries: SmallVec<[Try; 1]>,
    /// The response's headers as they came and as they were sent. Both are kept only where a variable can read them.
    pub upstream_headers: Option<Box<HeaderMap>>,
    pub sent_headers: Option<Box<HeaderMap>>,
    /// Headers that an earlier phase wants on the response.
    pub extra_headers: Vec<(HeaderName, HeaderValue)>,
    /// The auth server's cookies, if it has set several.
    pub(super) auth_cookies: Box<[HeaderValue]>,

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
        snapshot: Local<Snapshot>,
        connection: Rc<Connection>,
        method: Method,
        version: Version,
        target: PathAndQuery,
        headers: HeaderMap,
    ) -> Self {
        let catch_all = &snapshot.hosts(connection.listener).catch_all;
        Self {
            client: snapshot.global.trust.identify(&connection, &headers),
            host: Local::of(catch_all),
            route: Local::of(&catch_all.base),
            snapshot,
            connection,
            method,
            version,
            headers,
            target,
            has_snapshot_stub: false,
            spellings: Spellings::default(),
            has_host_stub: false,
            keeps_host: false,
            kept_backend: None,
            started: Instant::now(),
            hostname: String::new(),
            request_bytes: 0,
            reads_underscores: false,
            body: None,
            path: None,
            query: None,
            escaped_path: None,
            rewritten: false,
            left_location: false,
            branch: None,
            url: None,
            assigned: Vec::new(),
            captures: Vec::new(),
            request_id: OnceCell::new(),
            match_budget: Rc::default(),
            map_depth: Cell::new(0),
            variable_failed: Cell::new(false),
            lacks_database: Cell::new(false),
            origin: None,
            internal_redirects: 0,
            error_status: None,
            fenced_for: None,
            is_last_error_page: false,
            forced_status: None,
            drops_body: false,
            was_counted: false,
            reason: None,
            cache_status: None,
            trail: None,
            backend: None,
            canary: None,
            tries: SmallVec::new(),
            upstream_headers: None,
            sent_headers: None,
            extra_headers: Vec::new(),
            auth_cookies: Box::default(),
            status: 0,
            head_bytes_sent: 0,
            body_bytes_sent: 0,
            completed: false,
            notes: Notes::default(),
        }
    }

    /// A request of the proxy's own that sees this one's headers and variables.
    pub fn subrequest(&self, route: &Arc<Route>) -> Self {
        // Reading the id generates it, so that both requests have the same one.
        self.builtin(Builtin::RequestId);
        let (snapshot, connection) = (self.snapshot.clone(), self.connection.clone());
        Self {
            client: self.client.clone(),
            hostname: self.hostname.clone(),
            spellings: self.spellings.clone(),
            reads_underscores: self.reads_underscores,
            path: self.path.clone(),
            query: self.query.clone(),
            escaped_path: self.escaped_path.clone(),
            rewritten: self.rewritten,
            assigned: self.assigned.clone(),
            request_id: self.request_id.clone(),
            match_budget: self.match_budget.clone(),
            has_snapshot_stub: self.has_snapshot_stub,
            has_host_stub: self.has_host_stub,
            host: self.host.clone(),
            route: Local::of(route),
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

    /// The copy of this request that goes to a mirror.
    pub fn mirror_request(&self, mirror: &Arc<Route>) -> Self {
        let mut copy = self.subrequest(mirror);
        // This is the name of ingress-nginx's location. A mirror to a backend has the request's own path.
        if matches!(mirror.proxies_to(), Some(Destination::Url(_))) {
            copy.set_path(b"/_mirror".into());
        }
        copy
    }

    /// The copy of this request that renews a cached response, once its backend is chosen.
    pub fn update_request(&self) -> Self {
        Self {
            backend: self.backend.clone(),
            canary: self.canary.clone(),
            url: self.url.clone(),
            captures: self.captures.clone(),
            ..self.subrequest(self.route.shared())
        }
    }

    /// Takes over the variables that a subrequest set.
    pub fn adopt_variables(&mut self, subrequest: &mut Self) {
        self.assigned = std::mem::take(&mut subrequest.assigned);
        self.variable_failed
            .set(self.variable_failed.get() || subrequest.variable_failed.get());
    }

    /// An estimate of the bytes that its target, headers, variables and captures hold.
    pub fn heap_size(&self) -> usize {
        /// What a place in a `HeaderMap` takes, beside the name and the value.
        const HEADER_OVERHEAD: usize = 112;
        let line = |name: &HeaderName, value: &HeaderValue| HEADER_OVERHEAD + name.as_str().len() + value.len();
        let kept = self
            .upstream_headers
            .iter()
            .chain(&self.sent_headers)
            .flat_map(|headers| headers.iter());
        let headers = self.headers.iter().chain(kept).map(|(name, value)| line(name, value));
        let extra = self.extra_headers.iter().map(|(name, value)| line(name, value));
        let variables = self.assigned.iter().map(|each| size_of_val(each) + each.1.capacity());
        let captures = self.captures.iter().map(|each| size_of_val(each) + each.len());
        let rewritten = self.path.iter().chain(&self.query).map(Vec::capacity);
        let cookies = self.auth_cookies.iter().map(HeaderValue::len);
        let lists: usize = headers
            .chain(cookies)
            .chain(extra)
            .chain(variables)
            .chain(captures)
            .chain(rewritten)
            .sum();
        self.target.as_str().len() + self.hostname.len() + self.spellings.size() + lists
    }

    /// The hosts of the listener that the request came in on.
    pub fn hosts(&self) -> &HostTable {
        self.snapshot.hosts(self.connection.listener)
    }

    /// The object whose route the request is on.
    pub fn owner(&self) -> Option<&ObjectRef> {
        self.origin.as_ref()?.owner.as_ref()
    }

    /// The object to look at for an answer of the proxy's own.
    pub fn culprit(&self) -> Option<&Key> {
        self.fenced_for.as_deref().or_else(|| self.origin.as_ref()?.labelled())
    }

    /// nginx's `$uri`.
    pub fn path(&self) -> &[u8] {
        self.path.as_deref().unwrap_or_else(|| self.target.path().as_bytes())
    }

    /// nginx's `$args`.
    pub fn query(&self) -> &[u8] {
        self.query
            .as_deref()
            .unwrap_or_else(|| self.target.query().unwrap_or_default().as_bytes())
    }

    pub fn set_path(&mut self, path: Vec<u8>) {
        self.path = Some(path);
        self.escaped_path = None;
        self.rewritten = true;
    }

    /// Changes the path, and says how it is spelled for the backend.
    pub(super) fn set_escaped_path(&mut self, path: Vec<u8>, escaped: Vec<u8>) {
        self.set_path(path);
        self.escaped_path = Some(escaped.into());
        self.record_target();
    }

    pub fn set_query(&mut self, query: Vec<u8>) {
        self.query = Some(query);
        self.record_target();
    }

    fn record_target(&mut self) {
        if self.trail.is_some()
            && let Some(target) = self.upstream_target()
        {
            self.record(|_| Decision::Rewritten(target));
        }
    }

    /// The target as the client typed it, unless a rewrite changed it.
    pub fn upstream_target(&self) -> Option<PathAndQuery> {
        if !self.rewritten && self.query.is_none() {
            return Some(self.target.clone());
        }
        let mut target = Vec::new();
        match &self.escaped_path {
            Some(escaped) => target.extend_from_slice(escaped),
            None => escape_path(self.path(), &mut target),
        }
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
            let is_match = pattern.is_match(text, &self.match_budget)?;
            if is_match {
                self.captures.clear();
            }
            return Ok(is_match);
        }
        let Some(groups) = pattern.groups(text, &self.match_budget)? else {
            return Ok(false);
        };
        let text_of = |group: Option<_>| {
            group
                .and_then(|span| text.get(span))
                .map_or_else(ShortText::new, ShortText::from_slice)
        };
        self.captures = groups.into_iter().map(text_of).collect();
        for (index, name) in pattern.names() {
            // Assigning searches all variables.
            self.match_budget.spend(50 + 4 * self.assigned.len())?;
            self.assign(
                &Variable::named(name),
                self.captures.get(index).map(|group| group.to_vec()).unwrap_or_default(),
            );
        }
        Ok(true)
    }

    /// The bytes a second at which the response may go. `set $limit_rate` and `X-Accel-Limit-Rate` overrule the route.
    pub fn limit_rate(&self) -> u64 {
        let set = self
            .assigned
            .iter()
            .find(|(name, _)| *name == Variable::Builtin(Builtin::LimitRate));
        set.map_or(self.route.filters.rate, |(_, text)| size_in(text).unwrap_or(0))
    }

    /// The backend whose endpoints take the request.
    pub fn target_backend(&self) -> Option<&Backend> {
        self.canary.as_deref().or(self.backend.as_deref())
    }

    /// A canary has its main backend's affinity, unless it asks for the legacy behaviour.
    pub fn affinity(&self) -> Option<&Affinity> {
        let main = self.backend.as_ref()?;
        let applies = self.canary.is_none() || main.canary.as_ref().is_some_and(|canary| canary.rule.sticky);
        if applies { main.affinity.as_deref() } else { None }
    }

    /// Records the end of a try whose response is not passed on.
    pub fn end_try(&mut self) {
        if let Some(last) = self.tries.last_mut() {
            last.finished.get_or_insert_with(|| last.started.elapsed());
        }
    }

    /// Carries headers of a response that is dropped over to the one that is sent.
    pub fn keep_headers(&mut self, from: &HeaderMap, names: &[HeaderName]) {
        let kept = from.iter().filter(|(name, _)| names.contains(name));
        self.extra_headers
            .extend(kept.map(|(name, value)| (name.clone(), value.clone())));
    }

    /// Whether a variable of the logs, the route or its branch may read the response's headers.
    pub fn reads_response(&self) -> bool {
        self.snapshot.global.observation.reads_response
            || self.route.response_headers.reads_response()
            || self
                .branch
                .as_ref()
                .is_some_and(|branch| branch.response_headers.reads_response())
    }

    /// Completes a redirect to a path with the request's scheme and host, as nginx does.
    pub fn absolute_location(&self, location: Vec<u8>) -> Vec<u8> {
        let replies = &self.route.replies;
        if replies.relative_redirects || !location.starts_with(b"/") {
            return location;
        }
        let usual_port = if self.connection.tls.is_some() { 443 } else { 80 };
        let port = self.connection.local.port();
        let port = if replies.port_in_redirects && port != usual_port {
            format!(":{port}")
        } else {
            String::new()
        };
        let host = if self.hostname.is_empty() {
            Builtin::ServerAddr
        } else {
            Builtin::Host
        };
        [
            &self.builtin(Builtin::Scheme),
            &b"://"[..],
            &self.builtin(host),
            port.as_bytes(),
            &location,
        ]
        .concat()
    }

    /// Makes `route` the request's route.
    pub fn enter(&mut self, route: &Arc<Route>) {
        if let Some(origin) = &route.origin {
            self.origin = Some(Local::of(origin));
        }
        self.route = Local::of(route);
        self.branch = None;
        self.left_location = false;
    }
}

/// Reads a size of nginx's, such as `10k`.
fn size_in(text: &[u8]) -> Option<u64> {
    let (digits, unit) = match text {
        [digits @ .., b'k' | b'K'] => (digits, 1 << 10),
        [digits @ .., b'm' | b'M'] => (digits, 1 << 20),
        digits => (digits, 1),
    };
    str::from_utf8(digits).ok()?.parse::<u64>().ok()?.checked_mul(unit)
}
