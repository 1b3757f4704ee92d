//! The response cache: the field that turns it on, and the snippets whose directives for it cannot work.

use std::sync::Arc;

use super::reader::Reader;
use super::snippets::Snippets;
use crate::base::diagnostic::{Code, Severity};
use crate::model::route::Route;
use crate::model::route::caching::Caching;
use crate::settings::table::snippets::{AUTH_SNIPPET, CONFIGURATION_SNIPPET, GLOBAL_AUTH_SNIPPET, LOCATION_SNIPPET};
use crate::settings::table::upstream::RESPONSE_CACHE;
use crate::settings::{Entry, Settings};
use crate::snippet::Group;

pub fn read(settings: Settings<'_>) -> Option<Arc<Caching>> {
    settings.value(&RESPONSE_CACHE).then(|| Arc::new(Caching::standard()))
}

/// `common` is the route that the snippets will edit.
pub fn check_snippets(snippets: &Snippets, common: &Route, has_auth: bool, reader: &mut Reader<'_>) {
    let mut warn = |own: &dyn Entry, global: &dyn Entry, cause, fix| {
        let setting = if reader.has_annotation(own) { own } else { global };
        reader.report(Severity::Warning, Code::PartlyIgnored, setting, cause, fix);
    };
    if has_auth && snippets.auth.tunes_cache {
        let cause = "its proxy_cache directives have no effect, so no answer of the auth server is cached";
        warn(
            &AUTH_SNIPPET,
            &GLOBAL_AUTH_SNIPPET,
            cause,
            "leave that to auth-cache-key and auth-cache-duration",
        );
    }
    if !snippets.location.tunes_cache {
        return;
    }
    let mut route = common.clone();
    snippets.location.apply(&mut route, &Group::IN_TEMPLATE);
    let proxying = route.proxying_mut();
    if proxying.cache().is_some_and(|caching| !caching.is_standard()) && !proxying.response_buffering.enabled {
        let cause = "proxy_cache stores nothing while buffering is off, as in nginx";
        warn(
            &CONFIGURATION_SNIPPET,
            &LOCATION_SNIPPET,
            cause,
            "set proxy-buffering to on",
        );
    } else if proxying
        .cache()
        .is_some_and(|caching| caching.is_standard() && caching.has_rules_of_nginx())
    {
        let cause = "with responseCache, only proxy_cache_key, proxy_cache_bypass and proxy_no_cache have an effect";
        warn(
            &CONFIGURATION_SNIPPET,
            &LOCATION_SNIPPET,
            cause,
            "name a zone with proxy_cache, or remove the others",
        );
    }
}
