//! A compiled snippet, and nginx's inheritance: a level that has any directive of a group inherits none of it.

use std::sync::Arc;

use http::{Method, header};

use crate::model::hosts::router::{Location, Matcher, Router};
use crate::model::route::proxying::{Destination, Proxying};
use crate::model::route::response_rewrites::Replacement;
use crate::model::route::steps::Step;
use crate::model::route::{Route, RouteEdit};
use crate::model::tls::TlsPolicy;

/// A set of directives that an inner level inherits or replaces as a whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    /// A single value, which an inner level simply overwrites.
    Value,
    /// A value that ingress-nginx's template sets in each of its locations, so these never inherit it.
    Templated,
    /// Edits of response headers. As in headers-more, an inner level's are added to the outer's.
    HeaderEdits,
    AddedHeaders,
    Addresses,
    Satisfy,
    Password,
    AuthRequest,
    AuthVariables,
    ErrorPages,
    RequestHeaders,
    HiddenHeaders,
    Redirects,
    IgnoredHeaders,
    Referers,
    CookieDomains,
    CookiePaths,
    CookieFlags,
    Substitutions,
    RequestLimits,
    ConnectionLimits,
    TrustedProxies,
    CacheLifetimes,
    CacheBypass,
    NoCache,
    StaleUse,
}

impl Group {
    /// The groups that every location of ingress-nginx's template has directives of.
    pub const IN_TEMPLATE: [Self; 5] = [
        Self::Templated,
        Self::RequestHeaders,
        Self::Redirects,
        Self::CookieDomains,
        Self::CookiePaths,
    ];

    /// Removes from `route` what it has inherited of this group.
    fn reset(self, route: &mut Route) {
        match self {
            Self::AddedHeaders => route.response_headers.added.clear(),
            Self::Addresses => route.access.addresses.clear(),
            Self::AuthVariables => route.access.from_auth.clear(),
            Self::ErrorPages => route.error_pages.clear(),
            Self::RequestHeaders => {
                let headers = &mut route.proxying_mut().headers;
                let without_clients = headers.without_clients;
                *headers = Proxying::as_nginx().headers;
                headers.without_clients = without_clients;
            }
            Self::HiddenHeaders => {
                let proxying = route.proxying_mut();
                let is_built_in = |name: &&http::HeaderName| **name == header::DATE || **name == header::SERVER;
                proxying.hidden_headers = proxying.hidden_headers.iter().filter(is_built_in).cloned().collect();
            }
            Self::IgnoredHeaders => route.proxying_mut().accel_headers_mut().ignored.clear(),
            Self::Referers => route.referers = None,
            Self::Redirects => route.rewrites_mut().redirects.clear(),
            Self::CookieDomains => route.rewrites_mut().cookie_domains.clear(),
            Self::CookiePaths => route.rewrites_mut().cookie_paths.clear(),
            Self::CookieFlags => route.rewrites_mut().cookie_flags.clear(),
            Self::Substitutions => route.substitution_mut().pairs.clear(),
            Self::RequestLimits => route.limits.clear_rates(),
            Self::ConnectionLimits => route.limits.connections.clear(),
            Self::TrustedProxies => route.real_ip.get_or_insert_default().proxies = Some(Default::default()),
            Self::CacheLifetimes => route.caching_mut().lifetimes.clear(),
            Self::CacheBypass => route.caching_mut().bypass.clear(),
            Self::NoCache => route.caching_mut().no_cache.clear(),
            Self::StaleUse => {
                let caching = route.caching_mut();
                (caching.stale_on, caching.stale_while_updating) = Default::default();
            }
            Self::Value | Self::Templated | Self::HeaderEdits | Self::Satisfy | Self::Password | Self::AuthRequest => {}
        }
    }
}

/// A change that a directive makes to a host's TLS policy.
pub type TlsEdit = Arc<dyn Fn(&mut TlsPolicy) + Send + Sync>;

/// A compiled snippet, or one block within it.
#[derive(Clone, Default)]
pub struct Block {
    /// The steps of the rewrite phase.
    pub(super) script: Vec<Step>,
    pub(super) edits: Vec<(Group, RouteEdit)>,
    pub(super) tls_edits: Vec<TlsEdit>,
    pub(super) pass: Option<Pass>,
    /// The literal of `set $proxy_upstream_name`.
    pub(super) upstream_name: Option<String>,
    pub(super) internal: bool,
    /// Whether it has a directive for a cache. None holds for an auth request, whose cache must not go on without it.
    pub tunes_cache: bool,
    /// The methods that `limit_except` lists, and its block, which is for all other methods.
    pub(super) except: Option<(Vec<Method>, Box<Block>)>,
    pub(super) locations: Vec<LocationBlock>,
    /// The `@name` locations.
    pub(super) named: Vec<(String, Block)>,
    /// For a server snippet, a digest of its text.
    pub digest: u32,
}

/// Where a block's `proxy_pass` sends requests.
#[derive(Clone)]
pub(super) enum Pass {
    /// A destination, and the rule that nginx's `proxy_redirect default` makes for it.
    To(Destination, Option<Replacement>),
    /// `upstream_balancer`: wherever the enclosing location goes.
    Balancer,
}

/// A `location` in a snippet, other than a named one.
#[derive(Clone)]
pub(super) struct LocationBlock {
    pub matcher: Matcher,
    /// Whether it has the modifier `^~`.
    pub stops_regexes: bool,
    pub block: Block,
}

impl Block {
    /// Joins two snippets that ingress-nginx writes into the same block.
    pub fn followed_by(&self, next: &Self) -> Self {
        let mut both = self.clone();
        both.script.extend_from_slice(&next.script);
        both.edits.extend_from_slice(&next.edits);
        both.tls_edits.extend_from_slice(&next.tls_edits);
        both.locations.extend_from_slice(&next.locations);
        both.named.extend_from_slice(&next.named);
        both.except = both.except.or_else(|| next.except.clone());
        both.internal |= next.internal;
        both.tunes_cache |= next.tunes_cache;
        both
    }

    /// Makes each of its locations answer 503. Named ones stay, since no client can ask for them.
    pub fn close_locations(&mut self) {
        for location in &mut self.locations {
            location.block = Self {
                script: vec![Step::close(503)],
                ..Self::default()
            };
        }
    }

    pub fn is_empty(&self) -> bool {
        self.script.is_empty() && self.edits.is_empty() && self.locations.is_empty() && self.named.is_empty()
    }

    /// Whether an inner level would inherit a guard from it.
    pub fn hands_down_guard(&self) -> bool {
        let guards = [
            Group::Addresses,
            Group::Password,
            Group::AuthRequest,
            Group::RequestLimits,
            Group::ConnectionLimits,
        ];
        self.edits.iter().any(|(group, _)| guards.contains(group))
    }

    pub fn script(&self) -> &[Step] {
        &self.script
    }

    /// Applies this block as an outer level of `route`. It skips the groups in `own`, of which the route has directives
    /// itself.
    pub fn hand_down(&self, route: &mut Route, own: &[Group]) {
        self.edit(route, |group| !own.contains(&group), &[]);
    }

    /// Applies this block as the route's own level. It adds to what the route has of the groups in `own`, and replaces
    /// what it has of any other group that it edits.
    pub fn apply(&self, route: &mut Route, own: &[Group]) {
        self.edit(route, |_| true, own);
        if self.internal {
            route.internal = true;
        }
    }

    /// Applies the edits of the `wanted` groups. A group that is not in `begun` is reset before its first edit.
    fn edit(&self, route: &mut Route, wanted: impl Fn(Group) -> bool, begun: &[Group]) {
        let mut begun = begun.to_vec();
        for (group, edit) in self.edits.iter().filter(|(group, _)| wanted(*group)) {
            if !begun.contains(group) {
                group.reset(route);
                begun.push(*group);
            }
            edit.apply(route);
        }
    }

    /// Combines all of this block's edits, and its `proxy_pass`, into one edit.
    pub(super) fn into_edit(self) -> RouteEdit {
        RouteEdit::new(move |route| {
            self.apply(route, &[]);
            if let Some(Pass::To(destination, _)) = &self.pass {
                route.pass_to(destination);
            }
        })
    }

    pub fn edit_tls(&self, policy: &mut Arc<TlsPolicy>) {
        for edit in &self.tls_edits {
            edit(Arc::make_mut(policy));
        }
    }

    /// Adds the route for the methods that `limit_except` does not list, once the rest of `route` is done.
    pub fn finish(&self, route: &mut Route) {
        if let Some((methods, block)) = &self.except {
            let mut other = route.clone();
            block.clone().into_edit().apply(&mut other);
            route.except = Some(Box::new((methods.clone(), Arc::new(other))));
        }
    }

    /// Builds the block's locations, which inherit from `outer` all but its script and its destination.
    pub fn locations(&self, outer: &Route) -> Vec<Location> {
        let location = |each: &LocationBlock| {
            let (route, nested) = each.block.as_location(outer);
            let nested = if nested.is_empty() {
                None
            } else {
                Some(Arc::new(Router::new(nested)))
            };
            Location {
                stops_regexes: each.stops_regexes,
                nested,
                ..Location::new(each.matcher.clone(), Arc::new(route))
            }
        };
        self.locations.iter().map(location).collect()
    }

    /// Builds the route of each `@name` location, which inherits from `outer` as other locations do.
    pub fn named_locations(&self, outer: &Route) -> Vec<(String, Arc<Route>)> {
        self.named
            .iter()
            .map(|(name, block)| (name.clone(), Arc::new(block.as_location(outer).0)))
            .collect()
    }

    /// Builds the route of a location that has this block as its body, and the locations nested in it.
    fn as_location(&self, outer: &Route) -> (Route, Vec<Location>) {
        let mut route = outer.clone();
        route.script.clear();
        route.except = None;
        self.apply(&mut route, &[]);
        let nested = self.locations(&route);
        match &self.pass {
            None => route.idle_proxying = route.proxying.take().map(Box::new),
            Some(Pass::Balancer) => {}
            Some(Pass::To(destination, redirect)) => {
                route.pass_to(destination);
                let has_own_redirects = self.edits.iter().any(|(group, _)| *group == Group::Redirects);
                if !has_own_redirects && route.rewrites_mut().redirects.is_empty() {
                    route.rewrites_mut().redirects.extend(redirect.clone());
                }
            }
        }
        // For the other methods nginx runs none of the location's script.
        self.finish(&mut route);
        route.script.clone_from(&self.script);
        (route, nested)
    }
}
