//! Routes that lead to a URL, and the mirror, which is one.

use std::sync::Arc;

use http::header;

use super::profile::Profile;
use super::reader::Reader;
use super::{shared, upstream};
use crate::model::admission::without_port;
use crate::model::diagnostic::Severity;
use crate::model::proxying::{Destination, Proxying};
use crate::model::request_headers::RequestHeaders;
use crate::model::route::Route;
use crate::model::url::UrlTemplate;
use crate::settings::table::balancing::*;

/// How nginx proxies where ingress-nginx's template says nothing, whatever the global settings are.
pub fn nginx_proxying(profile: &Profile, destination: Destination, headers: RequestHeaders) -> Proxying {
    let Proxying { timeouts, retries, .. } = Proxying::as_nginx();
    Proxying { destination, headers, timeouts, retries, ..upstream::proxying(profile.settings(), profile) }
}

/// The host of a URL that may have variables, without its port.
pub fn host_of(url: &str) -> &str {
    let authority = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = authority.split(['/', '?']).next().unwrap_or_default();
    // A variable after a name is the start of the path, as in `example.com$request_uri`.
    let end = authority
        .char_indices()
        .skip(1)
        .find(|(at, c)| *c == '$' && !authority[..*at].ends_with(['.', '-']))
        .map(|(at, _)| at);
    let host = &authority[..end.unwrap_or(authority.len())];
    &host[..without_port(host.as_bytes()).len()]
}

pub fn mirror(reader: &mut Reader<'_>) -> Option<Arc<Route>> {
    let Some(target) = reader.settings.get(&MIRROR_TARGET) else {
        reader.warn_unread("mirror-target is set", "mirror-");
        return None;
    };
    if let Err(cause) = UrlTemplate::check(target) {
        reader.report(
            Severity::Warning,
            &MIRROR_TARGET,
            format!("{cause}, so nothing is mirrored"),
            "write the whole URL",
        );
        return None;
    }
    let url = UrlTemplate::new(reader.template(&MIRROR_TARGET)?);
    let host = reader.parse_template(reader.settings.get(&MIRROR_HOST).map_or(host_of(target), String::as_str));
    let mut headers = RequestHeaders::default();
    headers.add(header::HOST, reader.or_refuse(&MIRROR_HOST, host)?);
    let without_body = !reader.settings.value(&MIRROR_REQUEST_BODY);
    let proxying = Proxying { without_body, ..nginx_proxying(reader.profile, Destination::Url(url), headers) };
    Some(Arc::new(Route { proxying: Some(proxying), ..shared::bare_route(reader.profile) }))
}
