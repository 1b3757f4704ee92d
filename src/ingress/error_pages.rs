//! Default backends and the error pages that they serve.

use std::sync::Arc;

use http::header;

use super::headers::add_all;
use super::profile::Profile;
use super::{shared, subrequests};
use crate::model::backend::BackendKey;
use crate::model::key::Key;
use crate::model::proxying::{Destination, Proxying, Standby};
use crate::model::request_headers::RequestHeaders;
use crate::model::rewrite::{Flag, Rewrite};
use crate::model::route::{ErrorAnswer, ErrorHandler, ErrorPage, Route};
use crate::model::script::Step;
use crate::model::template::Template;
use crate::model::variable::{Builtin, Variable};
use crate::settings::Settings;
use crate::settings::table::responses::*;

pub fn global_backend(settings: Settings<'_>) -> Option<BackendKey> {
    settings.get(&DEFAULT_BACKEND_SERVICE).map(BackendKey::global_default)
}

/// The Service of the `default-backend` annotation.
pub fn custom_backend(settings: Settings<'_>, namespace: &str) -> Option<BackendKey> {
    settings.get(&DEFAULT_BACKEND).map(|name| BackendKey::custom_default(&Key::new(namespace, name)))
}

/// Tells an error backend what failed.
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

/// Takes the requests of a Service that has no endpoints.
pub fn standby(key: BackendKey, proxying: &Proxying) -> Standby {
    let mut headers = proxying.headers.clone();
    describe_failure(&mut headers, Template::literal("503"));
    Standby { key, headers }
}

pub fn intercepts(settings: Settings<'_>) -> bool {
    let asks = |settings: Settings<'_>| {
        settings.get(&CUSTOM_HTTP_ERRORS).is_some_and(|list| !list.is_empty())
            && !settings.value(&DISABLE_PROXY_INTERCEPT_ERRORS)
    };
    asks(settings) || asks(Settings::global(settings.fields))
}

/// The annotation's list replaces the global one, and only that list goes to the annotation's backend.
pub fn pages(settings: Settings<'_>, profile: &Profile, custom: Option<BackendKey>) -> Vec<ErrorPage> {
    let statuses = settings.value(&CUSTOM_HTTP_ERRORS);
    if statuses.is_empty() {
        return Vec::new();
    }
    let custom = custom.filter(|_| settings.annotations.get(&CUSTOM_HTTP_ERRORS).is_some());
    let backends = custom.into_iter().chain(global_backend(settings)).collect();
    vec![ErrorPage {
        statuses,
        handler: ErrorHandler::Route(Arc::new(page_route(profile, backends))),
        answer: ErrorAnswer::OfThePage,
    }]
}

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
    let destination = Destination::DefaultBackend(backends);
    Route {
        script: to_root.into_iter().collect(),
        proxying: Some(subrequests::nginx_proxying(profile, destination, headers)),
        ..shared::bare_route(profile)
    }
}
