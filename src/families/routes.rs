//! Puts the route of one path together from its parts.

use http::header;

use super::parts::Parts;
use super::surroundings::Surroundings;
use crate::config::profile::Profile;
use crate::model::hosts::router::Location;
use crate::model::route::Route;
use crate::script::template::Template;
use crate::settings::Settings;
use crate::settings::table::auth::{NO_AUTH_LOCATIONS, SATISFY};
use crate::settings::table::responses::{CUSTOM_HTTP_ERRORS, NO_TLS_REDIRECT_LOCATIONS};
use crate::snippet::Group;

/// Parts, with all else that a route is made from.
pub struct RouteMaker<'a> {
    pub parts: &'a Parts,
    pub profile: &'a Profile,
    pub settings: Settings<'a>,
    pub host: Surroundings<'a>,
}

impl RouteMaker<'_> {
    /// The route for a path. `aim` gives it its destination, before the snippets have their say.
    ///
    /// Any write copies the program, so write only where a setting asks for it.
    pub fn route(&self, path: &str, aim: impl FnOnce(&mut Route)) -> Route {
        let Self { parts, settings, .. } = self;
        let mut route = parts.common.clone();
        if is_listed(settings.get(&NO_TLS_REDIRECT_LOCATIONS), path) {
            route.https_redirect = None;
            route.access.waives_certificate = true;
        }
        if let Some(auth) = &parts.auth {
            route.access.reserved_headers = auth.reserved_headers();
        }
        if !is_listed(settings.get(&NO_AUTH_LOCATIONS), path) {
            self.add_auth(&mut route);
        }
        for (name, value) in self.host.certificate_headers {
            route.proxying_mut().headers.add(name.clone(), value.clone());
        }
        aim(&mut route);
        let own = self.own_groups(&route);
        self.profile.snippets.http.hand_down(&mut route, &own);
        self.host.server.hand_down(&mut route, &own);
        parts.snippet.apply(&mut route, &own);
        for edit in &parts.custom_headers {
            route.response_headers.edit(edit.clone());
        }
        for step in parts.snippet.script().iter().chain(&parts.redirect) {
            route.script.push(step.clone());
        }
        parts.rewrites.apply(path, &mut route);
        route
    }

    /// Completes a route that is otherwise done, and returns the locations that a snippet nests in it.
    pub fn finish(&self, route: &mut Route) -> Vec<Location> {
        let nested = self.parts.snippet.locations(route);
        self.parts.snippet.finish(route);
        nested
    }

    /// The groups of directives that ingress-nginx's template has in this location, so that it inherits none of them.
    fn own_groups(&self, route: &Route) -> Vec<Group> {
        let access = &route.access;
        let has_pages = self.settings.annotations.get(&CUSTOM_HTTP_ERRORS).is_some()
            || (access.external.is_some() && self.parts.auth.as_ref().is_some_and(|auth| auth.has_sign_in()));
        let conditional = [
            (Group::Addresses, !access.addresses.is_empty()),
            (Group::Satisfy, self.settings.annotations.get(&SATISFY).is_some()),
            (Group::Password, access.password.is_some()),
            (Group::AuthRequest, access.external.is_some()),
            (Group::AuthVariables, access.external.is_some()),
            (Group::AddedHeaders, !route.response_headers.added.is_empty()),
            (Group::ErrorPages, has_pages),
            (Group::RequestLimits, route.limits.has_rates()),
            (Group::ConnectionLimits, !route.limits.connections.is_empty()),
        ];
        Group::IN_TEMPLATE
            .into_iter()
            .chain(conditional.into_iter().filter_map(|(group, has)| has.then_some(group)))
            .collect()
    }

    fn add_auth(&self, route: &mut Route) {
        if let Some(auth) = &self.parts.auth {
            // A location with any error page of its own inherits none.
            if auth.has_sign_in() && self.settings.annotations.get(&CUSTOM_HTTP_ERRORS).is_none() {
                route.error_pages.clear();
            }
            auth.apply(route, &self.host);
        }
        if let Some(password) = &self.parts.password {
            route.access.password = Some(password.clone());
            route
                .proxying_mut()
                .headers
                .add(header::AUTHORIZATION, Template::default());
        }
    }
}

/// Whether the path starts with one of the prefixes.
fn is_listed(prefixes: Option<&Vec<String>>, path: &str) -> bool {
    prefixes
        .into_iter()
        .flatten()
        .any(|prefix| !prefix.is_empty() && path.starts_with(prefix))
}
