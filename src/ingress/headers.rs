//! The headers that are sent upstream and set on responses.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, header};

use super::reader::Reader;
use super::references::{Contents, Reference};
use crate::model::diagnostic::Diagnostic;
use crate::model::headers::{HeaderEdit, ResponseHeaders};
use crate::model::request_headers::RequestHeaders;
use crate::model::template::Template;
use crate::model::variable::{Builtin, Variable};
use crate::settings::Settings;
use crate::settings::kinds::{MOST_HEADERS, parse_header_name};
use crate::settings::table::clients::*;
use crate::settings::table::responses::*;
use crate::settings::table::upstream::{PROXY_ADD_ORIGINAL_URI_HEADER, PROXY_SET_HEADERS};

pub fn add_all<const N: usize>(headers: &mut RequestHeaders, list: [(&'static str, Template); N]) {
    for (name, value) in list {
        headers.add(HeaderName::from_static(name), value);
    }
}

pub fn forwarded_for(settings: Settings<'_>) -> Template {
    let full = settings.value(&USE_FORWARDED_HEADERS) && settings.value(&COMPUTE_FULL_FORWARDED_FOR);
    if full { Builtin::FullForwardedFor } else { Builtin::RemoteAddr }.into()
}

/// The headers of ingress-nginx's template.
pub fn forwarding(settings: Settings<'_>) -> RequestHeaders {
    let original =
        |setting| settings.get(setting).cloned().map(|name| Variable::header(name).into()).unwrap_or_default();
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

pub fn on_responses(settings: Settings<'_>) -> ResponseHeaders {
    let mut hsts = format!("max-age={}", settings.value(&HSTS_MAX_AGE).as_secs());
    for (setting, directive) in [(&HSTS_INCLUDE_SUBDOMAINS, "; includeSubDomains"), (&HSTS_PRELOAD, "; preload")] {
        hsts.push_str(if settings.value(setting) { directive } else { "" });
    }
    let edits = settings.value(&ADD_HEADERS).into_iter().map(|(name, value)| HeaderEdit::set(name, value));
    ResponseHeaders {
        hsts: HeaderValue::try_from(hsts).ok().filter(|_| settings.value(&HSTS)),
        name_server: settings.value(&SERVER_TOKENS),
        edits: Arc::new(edits.collect()),
        ..ResponseHeaders::default()
    }
}

pub fn hidden(settings: Settings<'_>) -> Arc<[HeaderName]> {
    let passes_server = settings.value(&SERVER_TOKENS) && settings.value(&ALLOW_BACKEND_SERVER_HEADER);
    let server = (!passes_server).then_some(header::SERVER);
    settings.value(&HIDE_HEADERS).into_iter().chain(server).chain([header::DATE]).collect()
}

pub fn check_allowed_names(settings: Settings<'_>, warnings: &mut Vec<Diagnostic>) {
    for cause in
        settings.value(&GLOBAL_ALLOWED_RESPONSE_HEADERS).iter().filter_map(|name| parse_header_name(name).err())
    {
        let fix = "use letters, digits, - and _";
        warnings.push(Diagnostic::warning(
            "spec.globalAllowedResponseHeaders",
            format!("{cause}, so it is dropped"),
            fix,
        ));
    }
}

/// The `custom-headers` annotation.
pub fn custom(reader: &mut Reader<'_>) -> Vec<HeaderEdit> {
    let Some(name) = reader.settings.get(&CUSTOM_HEADERS) else { return Vec::new() };
    let allowed = reader.settings.get(&GLOBAL_ALLOWED_RESPONSE_HEADERS).map_or(&[][..], Vec::as_slice);
    let read = |contents: &Arc<Contents>| {
        let edit = |(name, value): (&String, &Vec<u8>)| {
            let header = parse_header_name(name)?;
            if !allowed.contains(name) {
                return Err(format!("{name} is not in the ProxyConfig's globalAllowedResponseHeaders"));
            }
            if value.is_empty() || !value.iter().all(|b| (b' '..=b'~').contains(b)) {
                return Err(format!("the value of {name} is empty, or has more than printable ASCII"));
            }
            Ok(HeaderEdit::set(header, Template::literal(String::from_utf8_lossy(value))))
        };
        headers_in(contents)?.map(edit).collect()
    };
    reader.fetch_named(&CUSTOM_HEADERS, name, Reference::ConfigMap, read).unwrap_or_default()
}

pub fn headers_in(contents: &Contents) -> Result<impl Iterator<Item = (&String, &Vec<u8>)>, String> {
    if contents.data.len() > MOST_HEADERS {
        Err(format!("it has more than {MOST_HEADERS} headers"))
    } else {
        Ok(contents.data.iter())
    }
}
