//! The headers that every route sends upstream and sets on responses.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, header};

use crate::base::diagnostic::{Code, Diagnostic};
use crate::model::route::request_headers::RequestHeaders;
use crate::model::route::response_headers::{HeaderEdit, ResponseHeaders};
use crate::script::template::Template;
use crate::script::variable::{Builtin, Variable};
use crate::settings::Settings;
use crate::settings::kinds::parse_header_name;
use crate::settings::table::clients::*;
use crate::settings::table::responses::*;
use crate::settings::table::upstream::{PROXY_ADD_ORIGINAL_URI_HEADER, PROXY_SET_HEADERS};

pub fn add_all<const N: usize>(headers: &mut RequestHeaders, list: [(&'static str, Template); N]) {
    for (name, value) in list {
        headers.add(HeaderName::from_static(name), value);
    }
}

/// The value of `X-Forwarded-For` that is sent upstream.
pub fn forwarded_for(settings: Settings<'_>) -> Template {
    let full = settings.value(&USE_FORWARDED_HEADERS) && settings.value(&COMPUTE_FULL_FORWARDED_FOR);
    let variable = if full {
        Builtin::FullForwardedFor
    } else {
        Builtin::RemoteAddr
    };
    variable.into()
}

/// The request headers that every route sends upstream, as in ingress-nginx's template.
pub fn forwarding(settings: Settings<'_>) -> RequestHeaders {
    let original = |setting| {
        settings
            .get(setting)
            .cloned()
            .map(|name| Variable::header(name).into())
            .unwrap_or_default()
    };
    let mut headers = RequestHeaders::default();
    add_all(
        &mut headers,
        [
            ("host", Builtin::BestHttpHost.into()),
            ("upgrade", Variable::header(header::UPGRADE).into()),
            ("connection", Builtin::ConnectionUpgrade.into()),
            ("x-request-id", Builtin::ReqId.into()),
            ("x-real-ip", Builtin::RemoteAddr.into()),
            ("x-forwarded-for", forwarded_for(settings)),
            ("x-forwarded-host", Builtin::BestHttpHost.into()),
            ("x-forwarded-port", Builtin::PassPort.into()),
            ("x-forwarded-proto", Builtin::PassAccessScheme.into()),
            ("x-forwarded-scheme", Builtin::PassAccessScheme.into()),
            ("x-scheme", Builtin::PassAccessScheme.into()),
            ("x-original-forwarded-for", original(&FORWARDED_FOR_HEADER)),
            ("x-original-forwarded-host", original(&FORWARDED_HOST_HEADER)),
            // CGI programs would take it for HTTP_PROXY.
            ("proxy", Template::default()),
        ],
    );
    if settings.value(&PROXY_ADD_ORIGINAL_URI_HEADER) {
        add_all(&mut headers, [("x-original-uri", Builtin::RequestUri.into())]);
    }
    for (name, value) in settings.value(&PROXY_SET_HEADERS) {
        headers.add(name, value);
    }
    headers
}

/// The headers that every route sets on responses: HSTS, `Server` and those of `addHeaders`.
pub fn on_responses(settings: Settings<'_>) -> ResponseHeaders {
    let mut hsts = format!("max-age={}", settings.value(&HSTS_MAX_AGE).as_secs());
    for (setting, directive) in [
        (&HSTS_INCLUDE_SUBDOMAINS, "; includeSubDomains"),
        (&HSTS_PRELOAD, "; preload"),
    ] {
        if settings.value(setting) {
            hsts.push_str(directive);
        }
    }
    let edits = settings
        .value(&ADD_HEADERS)
        .into_iter()
        .map(|(name, value)| HeaderEdit::set(name, value));
    ResponseHeaders {
        hsts: if settings.value(&HSTS) {
            HeaderValue::try_from(hsts).ok()
        } else {
            None
        },
        name_server: settings.value(&SERVER_TOKENS),
        edits: Arc::new(edits.collect()),
        ..ResponseHeaders::default()
    }
}

/// The headers of a backend's response that are not passed on to the client.
pub fn hidden(settings: Settings<'_>) -> Arc<[HeaderName]> {
    let passes_server = settings.value(&SERVER_TOKENS) && settings.value(&ALLOW_BACKEND_SERVER_HEADER);
    let mut hidden = settings.value(&HIDE_HEADERS);
    if !passes_server {
        hidden.push(header::SERVER);
    }
    hidden.push(header::DATE);
    hidden.into()
}

/// Warns of each entry of `globalAllowedResponseHeaders` that is not a header name.
pub fn check_allowed_names(settings: Settings<'_>, warnings: &mut Vec<Diagnostic>) {
    for cause in settings
        .value(&GLOBAL_ALLOWED_RESPONSE_HEADERS)
        .iter()
        .filter_map(|name| parse_header_name(name).err())
    {
        let fix = "use letters, digits, - and _";
        warnings.push(Diagnostic::warning(
            Code::PartlyIgnored,
            "spec.globalAllowedResponseHeaders",
            format!("{cause}, so it is dropped"),
            fix,
        ));
    }
}
