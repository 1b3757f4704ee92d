//! A route: nginx's `location`, as one program whose fields run in nginx's phase order.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;

use super::access::{Access, Limits};
use super::attached::Attached;
use super::body_filters::BodyFilters;
use super::body_filters::Substitution;
use super::client::RealIp;
use super::firewall::Firewall;
use super::global::HeaderLimits;
use super::headers::HeaderEdit;
use super::headers::ResponseHeaders;
use super::observe::RouteObservation;
use super::proxying::Proxying;
use super::responses::ResponseRewrites;
use super::script::Step;
use super::template::Template;

#[derive(Clone, Debug, Default)]
pub struct Route {
    /// A route without one, such as an error page, leaves the request's as it was.
    pub origin: Option<Arc<Origin>>,
    /// Only a rewrite, an error page or a subrequest reaches it.
    pub internal: bool,
    /// `limit_except`: methods, and the route for all others.
    pub except: Option<(Vec<http::Method>, Arc<Route>)>,
    /// Of a host's base, in place of the global ones.
    pub header_limits: Option<HeaderLimits>,
    pub body: BodyLimits,
    pub script: Vec<Step>,
    /// `more_set_input_headers`.
    pub request_edits: Vec<HeaderEdit>,
    pub real_ip: Option<Box<RealIp>>,
    pub https_redirect: Option<HttpsRedirect>,
    pub firewall: Option<Arc<Firewall>>,
    pub limits: Limits,
    pub access: Access,
    /// Subrequests that get a copy of the request.
    pub mirrors: Vec<Arc<Route>>,
    /// Without it, a request that gets this far is answered 404.
    pub proxying: Option<Proxying>,
    /// What a location without `proxy_pass` says about proxying, for an `if` in it that has one.
    pub idle_proxying: Option<Box<Proxying>>,
    pub error_pages: Vec<ErrorPage>,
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
    pub fn proxying_mut(&mut self) -> &mut Proxying {
        self.proxying.get_or_insert_with(|| self.idle_proxying.take().map_or_else(Proxying::as_nginx, |idle| *idle))
    }

    pub fn rewrites_mut(&mut self) -> &mut ResponseRewrites {
        Arc::make_mut(self.proxying_mut().rewrites.get_or_insert_default())
    }

    pub fn substitution_mut(&mut self) -> &mut Substitution {
        Arc::make_mut(self.filters.substitution.get_or_insert_default())
    }

    pub fn error_page(&self, status: u16) -> Option<&ErrorPage> {
        self.error_pages.iter().find(|page| page.statuses.contains(&status))
    }
}

/// What a route is called in variables, logs and metrics.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub namespace: String,
    pub ingress: String,
    pub service: String,
    pub service_port: String,
    /// The path as the Ingress spells it.
    pub path: String,
    pub metrics: Attached,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct BodyLimits {
    /// Zero is no limit.
    pub max_size: u64,
    /// How much stays in memory.
    pub buffer_size: u64,
    /// Longest silence of the client.
    pub timeout: Duration,
}

impl BodyLimits {
    pub fn exceeded_by(&self, size: u64) -> bool {
        self.max_size != 0 && size > self.max_size
    }
}

#[derive(Clone, Copy, Debug)]
pub struct HttpsRedirect {
    pub status: u16,
    /// Redirects even when the host has no certificate.
    pub forced: bool,
    pub keep_trailing_slash: bool,
    pub port: Option<u16>,
}

#[derive(Clone, Debug)]
pub struct ErrorPage {
    pub statuses: Vec<u16>,
    pub handler: ErrorHandler,
    pub answer: ErrorAnswer,
}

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
