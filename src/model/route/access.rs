//! The limit and access phases: who may use a route, and how often.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use super::Route;
use crate::base::attached::Attached;
use crate::base::ranges::Ranges;
use crate::model::trust::Trust;
use crate::passwords::Users;
use crate::script::template::Template;
use crate::script::variable::Variable;

/// The guards of a route that decide on a client by who it is.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// The addresses that are refused whatever the other checks say.
    pub blocked: Ranges,
    /// The address rules. The first that matches decides.
    pub addresses: Vec<AddressRule>,
    pub password: Option<Arc<Password>>,
    pub external: Option<Arc<ExternalAuth>>,
    /// nginx's `auth_request_set`: variables taken from the auth response.
    pub from_auth: Vec<(Variable, Template)>,
    /// Headers that only the auth server may send upstream.
    pub reserved_headers: Vec<http::HeaderName>,
    /// Whether it is enough to pass one of the three checks: addresses, password and external auth.
    pub satisfy_any: bool,
    /// Whether the route serves even a request that skipped the host's client certificate. ACME's paths and custom
    /// error pages do.
    pub waives_certificate: bool,
}

/// nginx's `allow` or `deny`.
#[derive(Clone, Debug, PartialEq)]
pub enum AddressRule {
    Allow(Ranges),
    Deny(Ranges),
    /// An allow list, which `ipAllowListStrategy` governs.
    AllowListed(Ranges),
    /// An allow list that a client must pass besides the later rules.
    DenyUnlisted(Ranges),
    DenyAll,
}

/// Basic or digest auth.
#[derive(Debug)]
pub struct Password {
    pub digest: bool,
    pub realm: String,
    pub users: Arc<Users>,
    /// The credentials that have passed a slow hash.
    pub verified: Attached,
}

/// nginx's `auth_request`: another server decides on each request.
#[derive(Debug)]
pub struct ExternalAuth {
    pub target: AuthTarget,
    pub cache: Option<AuthCache>,
}

/// What runs as the auth subrequest.
#[derive(Debug)]
pub enum AuthTarget {
    Route(Arc<Route>),
    /// Whichever location of the host has this path.
    Path(String),
}

/// How an auth server's answers are cached.
#[derive(Clone, Debug)]
pub struct AuthCache {
    /// A part of the cache key, which keeps one route's answers apart from another's.
    pub scope: String,
    pub key: Template,
    /// How long an answer is kept, by its status.
    pub lifetimes: Vec<(Vec<u16>, Duration)>,
}

/// A route's rate and connection limits, and the status that answers a request over each kind.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub requests: Vec<RequestLimit>,
    pub connections: Vec<ConnectionLimit>,
    pub shared: Vec<SharedLimit>,
    pub request_status: u16,
    pub connection_status: u16,
    /// A limit that is a dry run only logs whom it would refuse.
    pub requests_are_dry_run: bool,
    pub connections_are_dry_run: bool,
}

impl Limits {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.connections.is_empty() && self.shared.is_empty()
    }

    /// Whether it has what ingress-nginx writes as `limit_req`.
    pub fn has_rates(&self) -> bool {
        !self.requests.is_empty()
            || self
                .shared
                .iter()
                .any(|each| matches!(each.rule, SharedRule::Bucket { .. }))
    }

    pub fn clear_rates(&mut self) {
        self.requests.clear();
        self.shared
            .retain(|each| matches!(each.rule, SharedRule::Window { .. }));
    }
}

/// A set of counters, one for each value of `key`. They are stored under the zone's name, so they survive a recompile.
#[derive(Clone, Debug)]
pub struct Zone {
    pub name: Arc<str>,
    pub key: Template,
    pub exempt: Ranges,
}

/// nginx's `limit_req`.
#[derive(Clone, Debug)]
pub struct RequestLimit {
    pub zone: Zone,
    pub rate_per_1000s: u64,
    pub burst: u64,
    /// How much of the burst is served without delay.
    pub delay_after: u64,
}

/// A limit on the requests that all replicas get together.
#[derive(Clone, Debug)]
pub struct SharedLimit {
    pub zone: Zone,
    pub rule: SharedRule,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SharedRule {
    /// `limit-rps` or `limit-rpm`: a leaky bucket.
    Bucket { rate_per_1000s: u64, burst: u64 },
    /// `global-rate-limit`: a sliding window.
    Window { most: u64, seconds: u64, status: u16 },
}

/// nginx's `limit_conn`.
#[derive(Clone, Debug)]
pub struct ConnectionLimit {
    pub zone: Zone,
    pub most: u64,
}

impl Access {
    /// Whether the address lists let a client have a stream, which has no headers.
    pub fn admits_stream(&self, client: IpAddr, trust: &Trust) -> bool {
        let tested = || match &trust.allow_list_strategy {
            Some(strategy) => strategy.choose(client, &HeaderMap::new()),
            None => Some(client),
        };
        !self.blocked.contains(client) && self.admits(client, tested) != Some(false)
    }

    /// Whether the first address rule that matches admits the client, or `None` if none matches. `tested` gives the
    /// address that an allow list tests.
    pub fn admits(&self, client: IpAddr, tested: impl Fn() -> Option<IpAddr>) -> Option<bool> {
        for rule in &self.addresses {
            match rule {
                AddressRule::Allow(ranges) if ranges.contains(client) => return Some(true),
                AddressRule::Deny(ranges) if ranges.contains(client) => return Some(false),
                AddressRule::AllowListed(ranges) if tested().is_some_and(|address| ranges.contains(address)) => {
                    return Some(true);
                }
                AddressRule::DenyUnlisted(ranges) if !tested().is_some_and(|address| ranges.contains(address)) => {
                    return Some(false);
                }
                AddressRule::DenyAll => return Some(false),
                AddressRule::Allow(_)
                | AddressRule::Deny(_)
                | AddressRule::AllowListed(_)
                | AddressRule::DenyUnlisted(_) => {}
            }
        }
        None
    }
}
