//! Requests to a URL that an annotation gives: the mirror, and what it shares with external auth.

use std::sync::Arc;

use http::header;

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::base::headers::without_port;
use crate::config::routes::{bare_program, nginx_proxying};
use crate::model::route::proxying::{Destination, Proxying};
use crate::model::route::request_headers::RequestHeaders;
use crate::model::route::url::UrlTemplate;
use crate::model::route::{Program, Route};
use crate::settings::table::balancing::*;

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

/// Makes the route that sends a copy of each request to `mirror-target`.
pub fn mirror(reader: &mut Reader<'_>) -> Option<Arc<Route>> {
    let Some(target) = reader.settings.get(&MIRROR_TARGET) else {
        reader.warn_unread("mirror-target is set", "mirror-");
        return None;
    };
    if let Err(cause) = UrlTemplate::check(target) {
        reader.report(
            Severity::Warning,
            Code::InvalidValue,
            &MIRROR_TARGET,
            format!("{cause}, so nothing is mirrored"),
            "write the whole URL",
        );
        return None;
    }
    let url = UrlTemplate::new(reader.template(&MIRROR_TARGET)?);
    let host = reader.parse_template(
        reader
            .settings
            .get(&MIRROR_HOST)
            .map_or(host_of(target), String::as_str),
    );
    let mut headers = RequestHeaders::default();
    headers.add(header::HOST, reader.or_refuse(&MIRROR_HOST, host)?);
    let without_body = !reader.settings.value(&MIRROR_REQUEST_BODY);
    let proxying = Proxying {
        without_body,
        ..nginx_proxying(reader.profile, headers)
    };
    let program = Program {
        proxying: Some(proxying),
        ..bare_program(reader.profile)
    };
    Some(Arc::new(Route::new(Destination::Url(url), program)))
}
