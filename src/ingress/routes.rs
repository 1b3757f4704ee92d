//! The route of each path of an Ingress, from its parts and what its host passes down.

use std::sync::Arc;

use http::header;

use super::inherited::Inherited;
use super::parsed::ParsedIngress;
use crate::base::diagnostic::Verdict;
use crate::config::error_pages;
use crate::model::backend::BackendKey;
use crate::model::hosts::router::Location;
use crate::model::reason::Reason;
use crate::model::route::proxying::{Destination, Protocol, Proxying, Security};
use crate::model::route::split::Split;
use crate::model::route::steps::Step;
use crate::model::route::{Origin, Route};
use crate::script::template::Template;
use crate::settings::table::auth::{NO_AUTH_LOCATIONS, SATISFY};
use crate::settings::table::responses::{CUSTOM_HTTP_ERRORS, NO_TLS_REDIRECT_LOCATIONS};
use crate::snippet::Group;

impl ParsedIngress {
    /// The route for one path, and the locations that a snippet nests in it. Without a backend, it leads to the
    /// global default backend.
    pub fn route(&self, path: &str, backend: Option<&BackendKey>, host: &Inherited<'_>) -> (Route, Vec<Location>) {
        let settings = self.settings();
        let parts = &*self.parts;
        let mut route = parts.common.clone();
        route.origin = Some(Arc::new(Origin {
            owner: Some(self.object()),
            service: backend.map(|key| key.service.name.clone()).unwrap_or_default(),
            service_port: backend.map(BackendKey::port_text).unwrap_or_default(),
            path: path.into(),
            ..Origin::default()
        }));
        if self.verdict >= Verdict::Closed {
            return (self.closed(route), Vec::new());
        }
        if is_listed(settings.get(&NO_TLS_REDIRECT_LOCATIONS), path) {
            route.https_redirect = None;
            route.access.waives_certificate = true;
        }
        route.access.reserved_headers = parts
            .auth
            .as_ref()
            .map(|auth| auth.reserved_headers())
            .unwrap_or_default();
        if !is_listed(settings.get(&NO_AUTH_LOCATIONS), path) {
            self.add_auth(&mut route, host);
        }
        self.set_destination(route.proxying_mut(), backend, host);
        let own = self.own_groups(&route);
        self.profile.snippets.http.hand_down(&mut route, &own);
        host.server.hand_down(&mut route, &own);
        parts.snippet.apply(&mut route, &own);
        for edit in &parts.custom_headers {
            route.response_headers.edit(edit.clone());
        }
        route
            .script
            .extend(parts.snippet.script().iter().chain(&parts.redirect).cloned());
        parts.rewrites.apply(path, &mut route);
        if let Some(key) = self.custom_backend.clone() {
            let proxying = route.proxying_mut();
            let made = error_pages::standby(key, proxying);
            if let Destination::Backends { standby, .. } = &mut proxying.destination {
                *standby = Some(made);
            }
        }
        let nested = parts.snippet.locations(&route);
        parts.snippet.finish(&mut route);
        (route, nested)
    }

    /// The groups of directives that ingress-nginx's template has in this location, so that it inherits none of them.
    fn own_groups(&self, route: &Route) -> Vec<Group> {
        let access = &route.access;
        let has_pages = self.settings().annotations.get(&CUSTOM_HTTP_ERRORS).is_some()
            || (access.external.is_some() && self.parts.auth.as_ref().is_some_and(|auth| auth.has_sign_in()));
        let conditional = [
            (Group::Addresses, !access.addresses.is_empty()),
            (Group::Satisfy, self.settings().annotations.get(&SATISFY).is_some()),
            (Group::Password, access.password.is_some()),
            (Group::AuthRequest, access.external.is_some()),
            (Group::AuthVariables, access.external.is_some()),
            (Group::AddedHeaders, !route.response_headers.added.is_empty()),
            (Group::ErrorPages, has_pages),
            (Group::RequestLimits, !route.limits.requests.is_empty()),
            (Group::ConnectionLimits, !route.limits.connections.is_empty()),
        ];
        Group::IN_TEMPLATE
            .into_iter()
            .chain(conditional.into_iter().filter_map(|(group, has)| has.then_some(group)))
            .collect()
    }

    fn add_auth(&self, route: &mut Route, host: &Inherited<'_>) {
        if let Some(auth) = &self.parts.auth {
            // A location with any error page of its own inherits none.
            if auth.has_sign_in() && self.settings().annotations.get(&CUSTOM_HTTP_ERRORS).is_none() {
                route.error_pages.clear();
            }
            auth.apply(route, host, &self.key.namespace);
        }
        route.access.password.clone_from(&self.parts.password);
        if self.parts.password.is_some()
            && let Some(proxying) = &mut route.proxying
        {
            proxying.headers.add(header::AUTHORIZATION, Template::default());
        }
    }

    /// Points a route at its backend, with the host's certificate headers and TLS settings.
    fn set_destination(&self, proxying: &mut Proxying, backend: Option<&BackendKey>, host: &Inherited<'_>) {
        for (name, value) in host.certificate_headers {
            proxying.headers.add(name.clone(), value.clone());
        }
        if let Some(tls) = self
            .host
            .backend_tls
            .as_ref()
            .or(host.backend_tls.get(&*self.key.namespace))
        {
            proxying.tls = tls.clone();
        }
        let Some(key) = backend else {
            proxying.destination =
                Destination::DefaultBackend(error_pages::global_backend(self.settings()).into_iter().collect());
            proxying.protocol = Protocol::Http11;
            proxying.security = Security::Plain;
            return;
        };
        proxying.destination = Destination::Backends {
            split: Split::single(key.clone()),
            standby: None,
        };
    }

    /// The route that answers at its fences. It has no origin, since a refused Ingress has no series in the metrics.
    pub fn fence_route(&self) -> Route {
        Route {
            script: vec![Step::reply(Reason::PathFenced)],
            ..self.closed(self.parts.common.clone())
        }
    }

    /// Turns a route into one that only rejects. Nothing of the Ingress runs, not even its own error pages, which may
    /// be on the guarded backend.
    fn closed(&self, route: Route) -> Route {
        let status = if matches!(self.host.client_certificates, Some(Err(_))) {
            403
        } else {
            503
        };
        let error_pages = error_pages::pages(self.profile.settings(), &self.profile, None);
        let script = vec![Step::close(status)];
        Route {
            script,
            firewall: None,
            proxying: None,
            mirrors: Vec::new(),
            error_pages,
            ..route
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
