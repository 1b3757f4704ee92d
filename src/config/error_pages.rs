//! Default backends and the error pages that they serve.

use std::sync::Arc;

use http::header;

use super::headers::add_all;
use super::profile::Profile;
use super::routes::{bare_program, nginx_proxying};
use crate::base::key::Key;
use crate::model::backend::{BackendKey, Scope};
use crate::model::route::proxying::{Destination, Protocol, Proxying, Security, Standby};
use crate::model::route::request_headers::RequestHeaders;
use crate::model::route::steps::Step;
use crate::model::route::{ErrorAnswer, ErrorHandler, ErrorPage, Program, Route};
use crate::script::rewrite::{Flag, Rewrite};
use crate::script::template::Template;
use crate::script::variable::{Builtin, Variable};
use crate::settings::Settings;
use crate::settings::table::responses::*;

/// The default backend that the `ProxyConfig` names, if it names one.
pub fn global_backend(settings: Settings<'_>) -> Option<BackendKey> {
    settings
        .get(&DEFAULT_BACKEND_SERVICE)
        .map(|service| BackendKey::new(service, None, Scope::GlobalDefault))
}

/// Points a route that has no backend at the default one.
pub fn aim_at_default_backend(settings: Settings<'_>, route: &mut Route) {
    let is_plain = |proxying: &Proxying| (proxying.protocol, proxying.security) == (Protocol::Http11, Security::Plain);
    if !route.proxying.as_ref().is_some_and(is_plain) {
        let proxying = route.proxying_mut();
        proxying.protocol = Protocol::Http11;
        proxying.security = Security::Plain;
    }
    route.destination = Destination::DefaultBackend(global_backend(settings).into_iter().collect());
}

/// The Service of the `default-backend` annotation.
pub fn custom_backend(settings: Settings<'_>, namespace: &str) -> Option<BackendKey> {
    settings
        .get(&DEFAULT_BACKEND)
        .map(|name| BackendKey::new(&Key::new(namespace, name), None, Scope::CustomDefault))
}

/// Adds the headers that tell an error backend what failed.
fn describe_failure(headers: &mut RequestHeaders, code: Template) {
    add_all(
        headers,
        [
            ("x-code", code),
            ("x-format", Variable::header(header::ACCEPT).into()),
            ("x-namespace", Builtin::Namespace.into()),
            ("x-ingress-name", Builtin::IngressName.into()),
            ("x-service-name", Builtin::ServiceName.into()),
            ("x-service-port", Builtin::ServicePort.into()),
        ],
    );
}

/// Gives a route to a Service its standby backend, which takes the requests of a Service that has no endpoints.
pub fn add_standby(key: BackendKey, route: &mut Route) {
    if let Destination::Backend { standby, .. } = &mut route.destination
        && let Some(proxying) = &route.program.proxying
    {
        let mut headers = proxying.headers.clone();
        describe_failure(&mut headers, Template::literal("503"));
        *standby = Some(Box::new(Standby { key, headers }));
    }
}

/// Whether a backend's error responses are replaced by error pages. An annotation or the `ProxyConfig` can ask for it.
pub fn intercepts(settings: Settings<'_>) -> bool {
    let asks = |settings: Settings<'_>| {
        settings.get(&CUSTOM_HTTP_ERRORS).is_some_and(|list| !list.is_empty())
            && !settings.value(&DISABLE_PROXY_INTERCEPT_ERRORS)
    };
    asks(settings) || asks(Settings::global(settings.fields))
}

/// Makes the error pages of `custom-http-errors`. The annotation's list replaces the global one, and only that list
/// goes to the annotation's backend.
pub fn pages(settings: Settings<'_>, profile: &Profile, custom: Option<BackendKey>) -> Vec<ErrorPage> {
    let statuses = settings.value(&CUSTOM_HTTP_ERRORS);
    if statuses.is_empty() {
        return Vec::new();
    }
    let mut backends = Vec::new();
    if settings.annotations.get(&CUSTOM_HTTP_ERRORS).is_some() {
        backends.extend(custom);
    }
    backends.extend(global_backend(settings));
    vec![ErrorPage {
        statuses,
        handler: ErrorHandler::Route(Arc::new(page_route(profile, backends))),
        answer: ErrorAnswer::OfThePage,
    }]
}

/// Makes the route that fetches an error page from a default backend.
fn page_route(profile: &Profile, backends: Vec<BackendKey>) -> Route {
    let mut headers = RequestHeaders::default();
    add_all(
        &mut headers,
        [
            ("host", Builtin::BestHttpHost.into()),
            ("x-original-uri", Builtin::RequestUri.into()),
            ("x-request-id", Builtin::ReqId.into()),
            ("x-forwarded-for", Builtin::RemoteAddr.into()),
        ],
    );
    describe_failure(&mut headers, Builtin::ErrorStatus.into());
    let to_root =
        Rewrite::new(None, "/", Flag::Break, &Template::parse).map(|rewrite| Step::Rewrite(Box::new(rewrite)));
    let mut program = Program {
        script: to_root.into_iter().collect(),
        proxying: Some(nginx_proxying(profile, headers)),
        ..bare_program(profile)
    };
    program.access.waives_certificate = true;
    Route::new(Destination::DefaultBackend(backends), program)
}
