//! The limit and access phases: who may use a route, and how often.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::attached::Attached;
use super::exchange::Exchange;
use super::passwords::Users;
use super::ranges::Ranges;
use super::route::Route;
use super::template::Template;
use super::variable::Variable;

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Refused whatever else says.
    pub blocked: Ranges,
    /// The first that matches decides.
    pub addresses: Vec<AddressRule>,
    pub password: Option<Arc<Password>>,
    pub external: Option<Arc<ExternalAuth>>,
    /// nginx's `auth_request_set`: variables taken from the auth response.
    pub from_auth: Vec<(Variable, Template)>,
    /// Headers that only the auth server may send upstream.
    pub reserved_headers: Vec<http::HeaderName>,
    /// One of the three checks is enough.
    pub satisfy_any: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AddressRule {
    Allow(Ranges),
    Deny(Ranges),
    /// An allow list, which `ipAllowListStrategy` governs.
    AllowListed(Ranges),
    DenyAll,
}

#[derive(Debug)]
pub struct Password {
    pub digest: bool,
    pub realm: String,
    pub users: Arc<Users>,
    /// The credentials that have passed a slow hash.
    pub verified: Attached,
}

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

#[derive(Clone, Debug)]
pub struct AuthCache {
    /// Keeps one route's answers from another's.
    pub scope: String,
    pub key: Template,
    pub lifetimes: Vec<(Vec<u16>, Duration)>,
}

#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub requests: Vec<RequestLimit>,
    pub connections: Vec<ConnectionLimit>,
    pub request_status: u16,
    pub connection_status: u16,
}

impl Limits {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.connections.is_empty()
    }
}

/// Counters live under the zone's name, so they survive a recompile.
#[derive(Clone, Debug)]
pub struct Zone {
    pub name: Arc<str>,
    pub key: Template,
    pub exempt: Ranges,
}

#[derive(Clone, Debug)]
pub struct RequestLimit {
    pub zone: Zone,
    pub rate_per_1000s: u64,
    pub burst: u64,
    /// How much of the burst is served without delay.
    pub delay_after: u64,
}

#[derive(Clone, Debug)]
pub struct ConnectionLimit {
    pub zone: Zone,
    pub most: u64,
}

impl Zone {
    /// `None` for a request that is not counted.
    pub fn key_of(&self, exchange: &Exchange) -> Option<Vec<u8>> {
        let counted = !self.exempt.contains(exchange.client.address.ip());
        counted.then(|| self.key.render(exchange).into_owned()).filter(|key| !key.is_empty())
    }
}

impl Access {
    pub fn blocks(&self, exchange: &Exchange) -> bool {
        self.blocked.contains(exchange.client.address.ip())
    }

    /// `None` when no rule speaks of this client.
    pub fn admits_address(&self, exchange: &Exchange) -> Option<bool> {
        let client = exchange.client.address.ip();
        self.admits(client, || {
            let trust = &exchange.snapshot.global.trust;
            trust.allow_list_strategy.as_ref().map_or(Some(client), |strategy| {
                strategy.choose(trust.sender(&exchange.connection).ip(), &exchange.headers)
            })
        })
    }

    /// `tested` gives the address that an allow list tests.
    pub fn admits(&self, client: IpAddr, tested: impl Fn() -> Option<IpAddr>) -> Option<bool> {
        self.addresses.iter().find_map(|rule| match rule {
            AddressRule::Allow(ranges) => ranges.contains(client).then_some(true),
            AddressRule::Deny(ranges) => ranges.contains(client).then_some(false),
            AddressRule::AllowListed(ranges) => {
                tested().is_some_and(|address| ranges.contains(address)).then_some(true)
            }
            AddressRule::DenyAll => Some(false),
        })
    }
}
