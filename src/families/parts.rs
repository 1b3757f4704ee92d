//! What an object's settings make of any of its paths. Each annotation family adds its part here.

use std::sync::Arc;

use http::header;

use super::external_auth::AuthSettings;
use super::reader::Reader;
use super::rewrites::Rewrites;

use super::snippets::Snippets;
use super::{
    backend_tls, caching, cors, external_auth, fastcgi, firewall, headers, limits, passwords, redirects, responses,
    subrequests, traces,
};

use crate::config::routes::{body_limits, replies};
use crate::config::{error_pages, routes, telemetry};
use crate::model::backend::BackendKey;
use crate::model::route::access::Password;
use crate::model::route::proxying::{Destination, Proxying};
use crate::model::route::response_headers::HeaderEdit;
use crate::model::route::steps::Step;
use crate::model::route::{Program, Route};
use crate::script::template::Template;
use crate::settings::table::auth::SATISFY;
use crate::settings::table::balancing::{AFFINITY, CONNECTION_PROXY_HEADER};
use crate::settings::table::routing::UPSTREAM_VHOST;
use crate::snippet::{Block, Group};

/// The parts that every route of an object is put together from.
#[derive(Default)]
pub struct Parts {
    /// The route that each path starts from.
    pub common: Route,
    pub password: Option<Arc<Password>>,
    pub auth: Option<Box<AuthSettings>>,
    pub snippet: Block,
    pub custom_headers: Vec<HeaderEdit>,
    pub redirect: Option<Step>,
    pub rewrites: Rewrites,
}

/// The paths that parts are for.
pub enum Paths<'a> {
    Listed(&'a [&'a str]),
    /// A policy does not know those of its routes.
    Unknown,
    /// The default backend of all hosts has none.
    Absent,
}

/// Reads every annotation family that bears on a route.
pub fn read(
    paths: Paths<'_>,
    reader: &mut Reader<'_>,
    custom_backend: Option<BackendKey>,
    snippets: Snippets,
) -> Parts {
    let settings = reader.settings;
    let profile = reader.profile;
    traces::check(reader);
    let mut common = Program {
        body: body_limits(settings),
        script: cors::steps(reader),
        https_redirect: redirects::to_https(settings, &profile.environment),
        firewall: firewall::read(reader),
        limits: limits::read(reader),
        access: profile.lists.access(settings),
        mirrors: subrequests::mirror(reader).into_iter().collect(),
        proxying: Some(proxying(reader)),
        error_pages: error_pages::pages(settings, profile, custom_backend),
        response_headers: profile.response_headers.clone(),
        filters: responses::filters(reader),
        replies: replies(settings),
        observation: telemetry::route(&settings, false),
        ..Program::default()
    };
    common.access.satisfy_any = settings.value(&SATISFY) == "any";
    let common = Route::new(Destination::default(), common);
    let auth = external_auth::read(reader, &common.script).map(|mut auth| {
        auth.request.script.extend_from_slice(snippets.auth.script());
        snippets.auth.apply(&mut auth.request, &Group::IN_TEMPLATE);
        if snippets.auth.tunes_cache {
            auth.cache = None;
        }
        Box::new(auth)
    });
    caching::check_snippets(&snippets, &common, auth.is_some(), reader);
    let mut parts = Parts {
        common,
        password: passwords::read(reader),
        auth,
        snippet: snippets.location,
        custom_headers: headers::custom(reader),
        ..Parts::default()
    };
    // ingress-nginx leaves redirects and rewrites out of the default backend for all hosts.
    parts.rewrites = match paths {
        Paths::Listed(paths) => Rewrites::read(paths, reader),
        Paths::Unknown => Rewrites::read_for_any_path(reader),
        Paths::Absent => {
            parts.common.https_redirect = None;
            return parts;
        }
    };
    parts.redirect = redirects::fixed(reader);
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
        caching: caching::read(settings),
        ..routes::proxying(settings, reader.profile)
    };
    if let Some(host) = reader.template(&UPSTREAM_VHOST) {
        proxying.headers.replace(header::HOST, host);
    }
    if let Some(value) = settings.get(&CONNECTION_PROXY_HEADER) {
        proxying.headers.replace(header::CONNECTION, Template::literal(*value));
    }
    fastcgi::adapt(proxying, reader)
}
