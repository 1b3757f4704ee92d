//! The routes of an Ingress: what its annotations make of any path, and what is added for each one.

use std::sync::Arc;

use http::{HeaderName, header};

use super::external_auth::{self, Contract};
use super::reader::Reader;
use super::reading::Reading;
use super::rewrites::Rewrites;
use super::rules::Rules;
use super::snippets::Snippets;
use super::{
    addresses, backend_tls, cors, error_pages, fastcgi, firewall, headers, limits, passwords, redirects, responses,
    subrequests, telemetry, upstream,
};
use crate::model::access::Password;
use crate::model::backend::BackendKey;
use crate::model::diagnostic::Verdict;
use crate::model::headers::HeaderEdit;
use crate::model::proxying::{Destination, Protocol, Proxying, Security};
use crate::model::route::{Origin, Route};
use crate::model::router::Location;
use crate::model::script::Step;
use crate::model::template::Template;
use crate::model::tls::UpstreamTls;
use crate::settings::table::auth::{NO_AUTH_LOCATIONS, SATISFY};
use crate::settings::table::balancing::{AFFINITY, CONNECTION_PROXY_HEADER};
use crate::settings::table::responses::{CUSTOM_HTTP_ERRORS, NO_TLS_REDIRECT_LOCATIONS};
use crate::settings::table::routing::UPSTREAM_VHOST;
use crate::snippet::{Block, Group};

/// The parts that every route of an Ingress is put together from.
#[derive(Default)]
pub struct Parts {
    common: Route,
    password: Option<Arc<Password>>,
    auth: Option<Box<Contract>>,
    snippet: Block,
    custom_headers: Vec<HeaderEdit>,
    redirect: Option<Step>,
    pub rewrites: Rewrites,
}

/// What a host passes down to its routes.
#[derive(Default)]
pub struct Inherited<'a> {
    pub certificate_headers: &'a [(HeaderName, Template)],
    pub backend_tls: Option<&'a Arc<UpstreamTls>>,
    /// The Ingress's server snippet and the global one.
    pub server: Block,
}

pub fn parts(rules: &Rules, reader: &mut Reader<'_>, custom_backend: Option<BackendKey>, snippets: Snippets) -> Parts {
    let (settings, profile) = (reader.settings, reader.profile);
    telemetry::check(reader);
    let mut common = Route {
        body: upstream::body_limits(settings),
        script: cors::steps(reader),
        https_redirect: redirects::to_https(settings, reader.options),
        firewall: firewall::read(reader),
        limits: limits::read(settings, reader.key),
        access: addresses::access(settings, profile),
        mirrors: subrequests::mirror(reader).into_iter().collect(),
        proxying: Some(proxying(reader)),
        error_pages: error_pages::pages(settings, profile, custom_backend),
        response_headers: profile.response_headers.clone(),
        filters: responses::filters(reader),
        replies: redirects::replies(settings),
        observation: telemetry::route(&settings, false),
        ..Route::default()
    };
    common.access.satisfy_any = settings.value(&SATISFY) == "any";
    let auth = external_auth::read(reader, &common.script).map(|mut auth| {
        auth.request.script.extend_from_slice(snippets.auth.script());
        snippets.auth.apply(&mut auth.request, &Group::IN_TEMPLATE);
        Box::new(auth)
    });
    let mut parts = Parts {
        common,
        password: passwords::read(reader),
        auth,
        snippet: snippets.location,
        custom_headers: headers::custom(reader),
        ..Parts::default()
    };
    // ingress-nginx leaves redirects and rewrites out of the default backend for all hosts.
    if rules.catch_all_backend().is_some() {
        parts.common.https_redirect = None;
    } else {
        (parts.redirect, parts.rewrites) = (redirects::fixed(reader), Rewrites::read(rules, reader));
    }
    parts
}

fn proxying(reader: &mut Reader<'_>) -> Proxying {
    let settings = reader.settings;
    let (protocol, security) = backend_tls::protocol(reader);
    let mut proxying = Proxying {
        protocol,
        security,
        intercept_errors: error_pages::intercepts(settings),
        sets_affinity: settings.get(&AFFINITY).is_some(),
        rewrites: responses::rewrites(reader),
        ..upstream::proxying(settings, reader.profile)
    };
    if let Some(host) = reader.template(&UPSTREAM_VHOST) {
        proxying.headers.replace(header::HOST, host);
    }
    if let Some(value) = settings.get(&CONNECTION_PROXY_HEADER) {
        proxying.headers.replace(header::CONNECTION, Template::literal(*value));
    }
    fastcgi::adapt(proxying, reader)
}

impl Reading {
    /// The route for one path, and the locations that a snippet nests in it. Without a backend, it leads to the
    /// global default backend.
    pub fn route(&self, path: &str, backend: Option<&BackendKey>, host: &Inherited<'_>) -> (Route, Vec<Location>) {
        let (settings, parts) = (self.settings(), &*self.parts);
        let mut route = parts.common.clone();
        route.origin = Some(Arc::new(Origin {
            namespace: self.key.namespace.clone(),
            ingress: self.key.name.clone(),
            service: backend.map(|key| key.service().name).unwrap_or_default(),
            service_port: backend.and_then(BackendKey::port).unwrap_or_default().into(),
            path: path.into(),
            ..Origin::default()
        }));
        if self.verdict >= Verdict::Closed {
            return (self.closed(route), Vec::new());
        }
        if is_listed(settings.get(&NO_TLS_REDIRECT_LOCATIONS), path) {
            route.https_redirect = None;
        }
        route.access.reserved_headers = parts.auth.as_ref().map(|auth| auth.reserved_headers()).unwrap_or_default();
        if !is_listed(settings.get(&NO_AUTH_LOCATIONS), path) {
            self.add_auth(&mut route, host);
        }
        self.aim(route.proxying_mut(), backend, host);
        let own = self.own_groups(&route);
        self.profile.snippets.http.hand_down(&mut route, &own);
        host.server.hand_down(&mut route, &own);
        parts.snippet.apply(&mut route, &own);
        parts.custom_headers.iter().for_each(|edit| route.response_headers.edit(edit.clone()));
        route.script.extend(parts.snippet.script().iter().chain(&parts.redirect).cloned());
        parts.rewrites.apply(path, &mut route);
        if let Some(key) = self.custom_backend.clone() {
            let proxying = route.proxying_mut();
            let made = error_pages::standby(key, proxying);
            if let Destination::Backend { standby, .. } = &mut proxying.destination {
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
            auth.apply(route, host);
        }
        route.access.password.clone_from(&self.parts.password);
        if let Some(proxying) = route.proxying.as_mut().filter(|_| self.parts.password.is_some()) {
            proxying.headers.add(header::AUTHORIZATION, Template::default());
        }
    }

    fn aim(&self, proxying: &mut Proxying, backend: Option<&BackendKey>, host: &Inherited<'_>) {
        for (name, value) in host.certificate_headers {
            proxying.headers.add(name.clone(), value.clone());
        }
        if let Some(tls) = self.host.backend_tls.as_ref().or(host.backend_tls) {
            proxying.tls = tls.clone();
        }
        let Some(key) = backend else {
            proxying.destination =
                Destination::DefaultBackend(error_pages::global_backend(self.settings()).into_iter().collect());
            (proxying.protocol, proxying.security) = (Protocol::Http11, Security::Plain);
            return;
        };
        proxying.destination = Destination::Backend { key: key.clone(), standby: None };
    }

    /// Nothing of the Ingress runs, not even its own error pages, which may be on the guarded backend.
    fn closed(&self, route: Route) -> Route {
        let status = if matches!(self.host.client_certificates, Some(Err(_))) { 403 } else { 503 };
        let error_pages = error_pages::pages(self.profile.settings(), &self.profile, None);
        let script = vec![Step::status(status)];
        Route { script, firewall: None, proxying: None, mirrors: Vec::new(), error_pages, ..route }
    }
}

fn is_listed(prefixes: Option<&Vec<String>>, path: &str) -> bool {
    prefixes.into_iter().flatten().any(|prefix| !prefix.is_empty() && path.starts_with(prefix))
}
