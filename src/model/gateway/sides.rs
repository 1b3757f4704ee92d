//! A name on the shared address may have both Ingresses and routes. Each request then goes to the more specific path, so
//! the paths of an Ingress that is deleted fall to its routes.

use std::sync::Arc;

use super::listener::Dialect;
use super::rules::{Match, PathTest};
use crate::model::hosts::host::Host;
use crate::model::hosts::router::{Found, Matcher};
use crate::model::route::{Origin, Reach};

/// The hosts that have one name.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    /// It makes the handshake, runs its script, and has the paths that both have.
    pub leading: &'a Arc<Host>,
    pub other: Option<&'a Arc<Host>>,
}

impl<'a> Sides<'a> {
    pub fn one(host: &'a Arc<Host>) -> Self {
        Self {
            leading: host,
            other: None,
        }
    }

    pub fn both(of_ingresses: &'a Arc<Host>, of_routes: Option<&'a Arc<Host>>) -> Self {
        match of_routes {
            Some(of_routes) if do_routes_lead(of_ingresses, of_routes) => Self {
                leading: of_routes,
                other: Some(of_ingresses),
            },
            other => Self {
                leading: of_ingresses,
                other,
            },
        }
    }

    pub fn of_routes(self) -> Option<&'a Arc<Host>> {
        [self.leading]
            .into_iter()
            .chain(self.other)
            .find(|host| host.gateway.is_some())
    }
}

/// Routes lead once the Ingress that gave a setting for the whole host has gone, so that the setting goes on holding.
/// Where both sides have guards and those differ, the older side leads.
pub fn do_routes_lead(of_ingresses: &Host, of_routes: &Host) -> bool {
    let (ingresses, routes) = (&of_ingresses.wide, &of_routes.wide);
    of_routes.standard_gateway().is_none()
        && match (routes.has_guard_beyond(ingresses), ingresses.has_guard_beyond(routes)) {
            (true, true) => routes.is_older_than(ingresses),
            (false, false) => routes.has_others_beyond(ingresses) && !ingresses.has_others_beyond(routes),
            (only_routes, _) => only_routes,
        }
}

/// Whether the paths of `other` would lack a guard for the whole host: one of their own, which does not run while
/// `leading` leads, or one of `leading`, which only its own paths inherit.
pub fn loses_guard(other: &Host, leading: &Host) -> bool {
    let has_own_ca = other.standard_gateway().is_some() && other.tls.client_auth.is_some();
    let misses_inherited = leading.wide.is_guard_inherited && other.wide.snippet != leading.wide.snippet;
    has_own_ca || misses_inherited || other.wide.has_guard_beyond(&leading.wide)
}

/// Whether the location of an Ingress takes a request from one of `host`, the host of routes that leads, as in nginx.
pub fn outranks(of_ingress: &Found<'_>, other: &Found<'_>, host: &Host) -> bool {
    let location = other.location();
    match (&of_ingress.location().matcher, &location.matcher) {
        (_, Matcher::Exact(_)) => false,
        (Matcher::Exact(_), _) => true,
        _ if matches!(other, Found::AddSlash(_)) => false,
        _ if matches!(of_ingress, Found::AddSlash(_)) => true,
        (_, Matcher::Regex(_)) => false,
        (Matcher::Regex(_), Matcher::Prefix(_)) => !location.stops_regexes,
        (Matcher::Prefix(own), Matcher::Prefix(other)) => {
            own.len() > other.len() || (own.len() == other.len() && host.wide.snippet.is_none())
        }
    }
}

/// The order of ingress-nginx's locations: the longer path, then the later in the alphabet, then the exact one.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Precedence<'a> {
    length: usize,
    path: &'a [u8],
    reach: Reach,
}

impl<'a> Precedence<'a> {
    fn new(path: &'a [u8], reach: Reach) -> Self {
        Self {
            length: path.len(),
            path,
            reach,
        }
    }

    fn of_match(path: &'a PathTest) -> Self {
        match path {
            PathTest::Exact(path) => Self::new(path, Reach::Exact),
            PathTest::Prefix(path) if path.is_empty() => Self::new(b"/", Reach::Prefix),
            PathTest::Prefix(path) | PathTest::Folder(path) => Self::new(path, Reach::Prefix),
            PathTest::Regex(source, _) => Self::new(source.as_bytes(), Reach::Prefix),
            PathTest::WithoutSlash(path) => Self::new(path, Reach::Rest),
        }
    }

    fn of_ingress(found: &Found<'_>, origin: &'a Origin, rival: &Match) -> Self {
        let stands_for_it =
            |own: &Origin| own.succeeds(origin) && (own.backend.is_none() || own.service() == origin.service());
        match (found, origin.reach) {
            (Found::AddSlash(_), _) => Self::new(origin.path.trim_end_matches('/').as_bytes(), Reach::Rest),
            // An Ingress keeps its default backend for as long as it exists.
            (_, Reach::Rest) if rival.rule.origin().is_some_and(stands_for_it) => Self::new(b"/", Reach::Prefix),
            (_, Reach::Rest) => Self::default(),
            (_, reach) => Self::new(origin.path.as_bytes(), reach),
        }
    }
}

impl Match {
    /// Whether it takes a request from the location that was found for `path` too. `host` is the one that leads.
    pub fn beats(&self, found: &Found<'_>, path: &[u8], host: &Host) -> bool {
        let location = found.location();
        if let Some(origin) = location.route.origin.as_deref().filter(|origin| origin.owner.is_some()) {
            let (mut own, other) = (
                Precedence::of_match(&self.path),
                Precedence::of_ingress(found, origin, self),
            );
            // The host's paths were all regexes, which add no slash, until the Ingress that made them so was deleted.
            if matches!(found, Found::AddSlash(_))
                && self.path.pattern().is_some()
                && self.rule.origin().is_some_and(|own| own.converted_from.is_some())
            {
                return true;
            }
            // A path that this rule's Ingress had won stays lost to the other Ingresses when that has gone.
            let is_of_another = self
                .rule
                .origin()
                .is_some_and(|own| own.converted_from.is_some() && !own.succeeds(origin));
            if is_of_another && self.path.pattern().is_some() {
                own.reach = Reach::Exact;
            }
            return own > other || (own == other && (is_of_another || host.gateway.is_some()));
        }
        if host
            .gateway
            .as_ref()
            .is_some_and(|gateway| gateway.listener.dialect == Dialect::Standard)
        {
            return false;
        }
        // The location is a snippet's or the proxy's own, and ranks as in nginx.
        match (&self.path, &location.matcher) {
            (_, Matcher::Exact(_)) => false,
            (PathTest::Exact(_) | PathTest::WithoutSlash(_), _) => true,
            (PathTest::Prefix(own), _) if **own == *path => true,
            _ if matches!(found, Found::AddSlash(_)) => false,
            (_, Matcher::Regex(_)) => false,
            (PathTest::Regex(..), Matcher::Prefix(_)) => !location.stops_regexes,
            (PathTest::Prefix(own), Matcher::Prefix(other)) => own.len() + 1 >= other.len(),
            (PathTest::Folder(own), Matcher::Prefix(other)) => own.len() >= other.len(),
        }
    }
}
