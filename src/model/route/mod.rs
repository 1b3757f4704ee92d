//! A route: nginx's `location`, as a name, a destination and a program whose fields run in nginx's phase order.

pub mod access;
pub mod answer;
pub mod body_filters;
pub mod caching;
pub mod cors;
pub mod expires;
pub mod fastcgi;
pub mod firewall;
pub mod proxying;
pub mod referers;
pub mod request_headers;
pub mod response_headers;
pub mod response_rewrites;
pub mod split;
pub mod steps;
pub mod url;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;

use self::access::{Access, Limits};
use self::answer::Answer;
use self::body_filters::{BodyFilters, Substitution};
use self::caching::Caching;
use self::firewall::Firewall;
use self::proxying::{Destination, Protocol, Proxying};
use self::referers::ValidReferers;
use self::response_headers::{HeaderEdit, ResponseHeaders};
use self::response_rewrites::ResponseRewrites;
use self::steps::Step;
use super::backend::BackendKey;
use super::global::HeaderLimits;
use super::observe::RouteObservation;
use super::trust::RealIp;
use crate::base::attached::Attached;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::script::template::Template;

/// A location's part in a request. It dereferences to its program, which clones share until one of them writes to it.
#[derive(Clone, Debug, Default)]
pub struct Route {
    /// What the route is called. A route without an origin, such as an error page, leaves the request's as it was.
    pub origin: Option<Arc<Origin>>,
    /// Where its requests go. It counts only with [`Program::proxying`] or [`Program::idle_proxying`].
    pub destination: Destination,
    pub program: Arc<Program>,
}

impl Deref for Route {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

impl DerefMut for Route {
    fn deref_mut(&mut self) -> &mut Program {
        Arc::make_mut(&mut self.program)
    }
}

/// Everything that is done to a request that a location takes. It takes a kibibyte, so paths that differ only in their
/// backends have one in common.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Whether only a rewrite, an error page or a subrequest can reach the route.
    pub internal: bool,
    /// `limit_except`: methods, and the route for all others.
    pub except: Option<Box<(Vec<http::Method>, Arc<Route>)>>,
    /// Limits that replace the global ones. Only those of a host's base route count.
    pub header_limits: Option<Box<HeaderLimits>>,
    pub header_names: HeaderNames,
    pub body: BodyLimits,
    pub script: Vec<Step>,
    /// What `$invalid_referer` tests.
    pub referers: Option<Arc<ValidReferers>>,
    /// `more_set_input_headers`.
    pub request_edits: Vec<HeaderEdit>,
    pub real_ip: Option<Box<RealIp>>,
    pub https_redirect: Option<HttpsRedirect>,
    pub firewall: Option<Arc<Firewall>>,
    pub limits: Limits,
    pub access: Access,
    /// Subrequests that get a copy of the request.
    pub mirrors: Vec<Arc<Route>>,
    /// For a mirror that takes only some requests: how many, out of how many.
    pub sample: Option<(u32, u32)>,
    /// How requests go to the destination. Without it, a request that gets this far gets `answer`, or else 404.
    pub proxying: Option<Proxying>,
    pub answer: Option<Arc<Answer>>,
    /// What a location without `proxy_pass` says about proxying, for an `if` in it that has one.
    pub idle_proxying: Option<Box<Proxying>>,
    pub error_pages: Vec<ErrorPage>,
    /// Whether an error within one of these pages may get a page in turn.
    pub recursive_error_pages: bool,
    pub response_headers: ResponseHeaders,
    pub filters: BodyFilters,
    pub replies: Replies,
    pub observation: RouteObservation,
}

/// What a directive does to a route.
#[derive(Clone)]
pub struct RouteEdit(Arc<dyn Fn(&mut Route) + Send + Sync>);

impl RouteEdit {
    pub fn new(edit: impl Fn(&mut Route) + Send + Sync + 'static) -> Self {
        Self(Arc::new(edit))
    }

    pub fn apply(&self, route: &mut Route) {
        (self.0)(route);
    }
}

impl std::fmt::Debug for RouteEdit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("RouteEdit")
    }
}

impl Route {
    /// A route without an origin.
    pub fn new(destination: Destination, program: Program) -> Self {
        Self {
            origin: None,
            destination,
            program: Arc::new(program),
        }
    }

    /// Its destination, if it passes requests on.
    pub fn proxies_to(&self) -> Option<&Destination> {
        self.proxying.as_ref().map(|_| &self.destination)
    }

    /// Its backends, if it passes requests on.
    pub fn backend_keys(&self) -> Vec<&BackendKey> {
        self.proxies_to().map(Destination::backend_keys).unwrap_or_default()
    }

    /// Applies a snippet's `proxy_pass`, which speaks HTTP even within a FastCGI location.
    pub fn pass_to(&mut self, destination: &Destination) {
        let proxying = self.proxying_mut();
        if proxying.protocol == Protocol::FastCgi {
            proxying.protocol = Protocol::Http11;
        }
        self.destination = destination.clone();
    }

    /// The proxy settings, for an edit. A route that has none gets its `idle_proxying`, or else nginx's defaults and no
    /// backend.
    pub fn proxying_mut(&mut self) -> &mut Proxying {
        let Program {
            proxying,
            idle_proxying,
            ..
        } = Arc::make_mut(&mut self.program);
        proxying.get_or_insert_with(|| match idle_proxying.take() {
            Some(idle) => *idle,
            None => {
                self.destination = Destination::default();
                Proxying::as_nginx()
            }
        })
    }

    pub fn rewrites_mut(&mut self) -> &mut ResponseRewrites {
        Arc::make_mut(self.proxying_mut().rewrites.get_or_insert_default())
    }

    pub fn caching_mut(&mut self) -> &mut Caching {
        Arc::make_mut(self.proxying_mut().caching.get_or_insert_default())
    }

    pub fn substitution_mut(&mut self) -> &mut Substitution {
        Arc::make_mut(self.filters.substitution.get_or_insert_default())
    }

    /// Whether an error page takes the place of an upstream's response with this status.
    pub fn intercepts(&self, status: u16) -> bool {
        self.proxying.as_ref().is_some_and(|proxying| proxying.intercept_errors) && self.error_page(status).is_some()
    }

    pub fn error_page(&self, status: u16) -> Option<&ErrorPage> {
        self.error_pages.iter().find(|page| page.statuses.contains(&status))
    }
}

/// What a route is called in variables, logs and metrics.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The object that has the route, or `None` for a route of the proxy's own.
    pub owner: Option<ObjectRef>,
    /// What labels call an owner that is no Ingress: [`ObjectRef::label`].
    pub label: Option<Arc<Key>>,
    /// The Service and port that the owner names for the path.
    pub backend: Option<BackendKey>,
    /// The path as the owner spells it.
    pub path: String,
    pub reach: Reach,
    /// A digest of a Gateway's rule. Several rules may take one URL, and each has cached responses of its own.
    pub rule: u64,
    /// The name of the Ingress that its owner was converted from.
    pub converted_from: Option<Arc<String>>,
    pub metrics: Attached,
    /// The owner's accounts with the replica's budgets.
    pub accounts: Attached,
}

/// What a path asks for. Of two paths that are spelled alike, the greater takes a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Only what no other path takes.
    #[default]
    Rest,
    Prefix,
    Exact,
}

impl Origin {
    /// The owner's namespace, for a variable or a label. It is empty without an owner.
    pub fn namespace(&self) -> &str {
        self.owner.as_ref().map_or("", |owner| &owner.key.namespace)
    }

    /// The name of its Service, for a variable or a label. It is empty without one.
    pub fn service(&self) -> &str {
        self.backend.as_ref().map_or("", |key| &key.service.name)
    }

    /// `$ingress_name`, which outlasts a conversion, since error pages and logs go by it.
    pub fn ingress_name(&self) -> &str {
        self.converted_from.as_deref().map_or(self.name(), String::as_str)
    }

    /// Whether its owner was converted from the owner of `other`.
    pub fn succeeds(&self, other: &Self) -> bool {
        self.namespace() == other.namespace() && self.converted_from.as_ref().is_some_and(|name| **name == other.name())
    }

    /// The owner's name, for a label. It is empty without an owner.
    pub fn name(&self) -> &str {
        self.labelled().map_or("", |key| &key.name)
    }

    /// The owner, as variables and labels name it.
    pub fn labelled(&self) -> Option<&Key> {
        self.label.as_deref().or(self.owner.as_ref().map(|owner| &owner.key))
    }
}

/// Which names of request headers a host takes, in place of the global settings. Only those of its base route count.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeaderNames {
    pub drop_invalid: Option<bool>,
    pub underscores_are_valid: Option<bool>,
}

/// The limits on a request's body.
#[derive(Clone, Copy, Debug, Default)]
pub struct BodyLimits {
    /// The largest body, in bytes. Zero is no limit.
    pub max_size: u64,
    /// How many bytes are buffered in memory.
    pub buffer_size: u64,
    /// How long the client may pause while it sends the body.
    pub timeout: Duration,
}

impl BodyLimits {
    pub fn exceeded_by(&self, size: u64) -> bool {
        self.max_size != 0 && size > self.max_size
    }
}

/// How plain HTTP requests are redirected to HTTPS.
#[derive(Clone, Copy, Debug)]
pub struct HttpsRedirect {
    pub status: u16,
    /// Redirects even when the host has no certificate.
    pub forced: bool,
    pub keep_trailing_slash: bool,
    pub port: Option<u16>,
}

/// nginx's `error_page`: what answers in place of some statuses.
#[derive(Clone, Debug)]
pub struct ErrorPage {
    pub statuses: Vec<u16>,
    pub handler: ErrorHandler,
    pub answer: ErrorAnswer,
}

/// Where an error page comes from.
#[derive(Clone, Debug)]
pub enum ErrorHandler {
    Route(Arc<Route>),
    /// A path of the same host, or else a URL to redirect to.
    Uri(Template),
}

/// The status that an error page goes out with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorAnswer {
    OfTheError,
    OfThePage,
    Fixed(u16),
}

/// How the responses that the proxy makes itself are written.
#[derive(Clone, Debug, Default)]
pub struct Replies {
    pub default_type: Option<HeaderValue>,
    /// Leaves a `Location` that starts with a slash as it is.
    pub relative_redirects: bool,
    pub port_in_redirects: bool,
}
