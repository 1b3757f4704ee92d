//! Changes to a backend's redirects and cookies, and compression.

use std::sync::Arc;

use super::reader::Reader;
use crate::model::body_filters::{BodyFilters, Compression, MediaTypes};
use crate::model::diagnostic::Severity;
use crate::model::responses::{Replacement, ResponseRewrites};
use crate::settings::Entry;
use crate::settings::Settings;
use crate::settings::table::auth::{LIMIT_RATE, LIMIT_RATE_AFTER};
use crate::settings::table::routing::*;
use crate::settings::table::upstream::PROXY_BUFFERING;

pub fn rewrites(reader: &mut Reader<'_>) -> Option<Arc<ResponseRewrites>> {
    let settings = reader.settings;
    let (from, to) = (settings.value(&PROXY_REDIRECT_FROM), settings.value(&PROXY_REDIRECT_TO));
    let redirect = match (from.as_str(), to.as_str()) {
        ("off", _) => None,
        // The name of ingress-nginx's one upstream, which is what nginx's default replaces.
        ("default", _) => Some(("http://upstream_balancer/".into(), "/".into())),
        (_, "off") => {
            reader.report(Severity::Warning, &PROXY_REDIRECT_FROM, "it has no effect alone", "add proxy-redirect-to");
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
    let any =
        [&rewrites.redirects, &rewrites.cookie_domains, &rewrites.cookie_paths].iter().any(|rules| !rules.is_empty());
    any.then(|| Arc::new(rewrites))
}

pub fn gzip(settings: Settings<'_>) -> Compression {
    Compression {
        enabled: settings.value(&USE_GZIP),
        level: settings.value(&GZIP_LEVEL) as u32,
        min_length: settings.value(&GZIP_MIN_LENGTH),
        types: MediaTypes(settings.value(&GZIP_TYPES)),
        unfit_agents: settings.get(&GZIP_DISABLE).cloned(),
        vary: settings.value(&USE_GZIP),
    }
}

pub fn brotli(settings: Settings<'_>) -> Compression {
    Compression {
        enabled: settings.value(&ENABLE_BROTLI),
        level: settings.value(&BROTLI_LEVEL) as u32,
        min_length: settings.value(&BROTLI_MIN_LENGTH),
        types: MediaTypes(settings.value(&BROTLI_TYPES)),
        unfit_agents: None,
        vary: settings.value(&USE_GZIP),
    }
}

pub fn compression(settings: Settings<'_>) -> BodyFilters {
    BodyFilters {
        gzip: settings.value(&USE_GZIP).then(|| Arc::new(gzip(settings))),
        brotli: settings.value(&ENABLE_BROTLI).then(|| Arc::new(brotli(settings))),
        ..BodyFilters::default()
    }
}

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
