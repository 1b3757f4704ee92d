//! Changes to a backend's redirects and cookies, and compression.

use std::sync::Arc;

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::model::route::body_filters::BodyFilters;
use crate::model::route::response_rewrites::{Replacement, ResponseRewrites};
use crate::settings::Entry;
use crate::settings::table::limits::{LIMIT_RATE, LIMIT_RATE_AFTER};
use crate::settings::table::routing::*;
use crate::settings::table::upstream::PROXY_BUFFERING;

/// Reads how a backend's redirects and cookies are rewritten. It returns `None` if they are left alone.
pub fn rewrites(reader: &mut Reader<'_>) -> Option<Arc<ResponseRewrites>> {
    let settings = reader.settings;
    let (from, to) = (settings.value(&PROXY_REDIRECT_FROM), settings.value(&PROXY_REDIRECT_TO));
    let redirect = match (from.as_str(), to.as_str()) {
        ("off", _) => None,
        // The name of ingress-nginx's one upstream, which is what nginx's default replaces.
        ("default", _) => Some(("http://upstream_balancer/".into(), "/".into())),
        (_, "off") => {
            reader.report(
                Severity::Warning,
                Code::Incomplete,
                &PROXY_REDIRECT_FROM,
                "it has no effect alone",
                "add proxy-redirect-to",
            );
            None
        }
        _ => Some((from, to)),
    };
    let mut rule = |setting: &dyn Entry, pair: Option<(String, String)>, is_domain| {
        let parsed =
            pair.map(|(from, to)| Replacement::parse(&from, &to, is_domain, &|text| reader.parse_template(text)));
        Vec::from_iter(parsed.and_then(|parsed| reader.or_refuse(setting, parsed)))
    };
    let rewrites = ResponseRewrites {
        redirects: rule(&PROXY_REDIRECT_FROM, redirect, false),
        cookie_domains: rule(&PROXY_COOKIE_DOMAIN, settings.value(&PROXY_COOKIE_DOMAIN), true),
        cookie_paths: rule(&PROXY_COOKIE_PATH, settings.value(&PROXY_COOKIE_PATH), false),
        cookie_flags: Vec::new(),
    };
    let any = [&rewrites.redirects, &rewrites.cookie_domains, &rewrites.cookie_paths]
        .iter()
        .any(|rules| !rules.is_empty());
    if any { Some(Arc::new(rewrites)) } else { None }
}

/// The profile's compression, with the Ingress's limit on the rate of a response.
pub fn filters(reader: &mut Reader<'_>) -> BodyFilters {
    let settings = reader.settings;
    if !settings.value(&PROXY_BUFFERING) && settings.value(&LIMIT_RATE) > 0 {
        reader.warn_unread("the response is buffered (proxy-buffering)", "limit-rate");
    }
    BodyFilters {
        rate: settings.value(&LIMIT_RATE) << 10,
        rate_after: settings.value(&LIMIT_RATE_AFTER) << 10,
        ..reader.profile.compression.clone()
    }
}
