//! What the controller's own `ProxyConfig` makes of the parts that belong to no Ingress.

use std::sync::Arc;

use super::limits::statuses;
use super::profile::Profile;
use super::subrequests::nginx_proxying;
use super::{Options, addresses, error_pages, firewall, headers, redirects, streams, telemetry, upstream};
use crate::model::backend::BackendKey;
use crate::model::diagnostic::Diagnostic;
use crate::model::global::{Downstream, Global, PoolLimits};
use crate::model::headers::ResponseHeaders;
use crate::model::proxying::{Destination, Proxying};
use crate::model::route::{Origin, Route};
use crate::model::router::{Location, Matcher};
use crate::model::script::Step;
use crate::model::tls::{Sessions, TlsPolicy};
use crate::settings::table::clients::*;
use crate::settings::table::controller::WORKER_SHUTDOWN_TIMEOUT;
use crate::settings::table::extensions::USE_GEOIP2;
use crate::settings::table::tls::*;
use crate::settings::table::upstream::*;
use crate::settings::{Settings, Values};
use crate::snippet::Group;

/// What nginx reckons for one TLS session.
const SESSION_SIZE: u64 = 256;

pub struct Shared {
    pub profile: Arc<Profile>,
    pub global: Arc<Global>,
    pub tls: Arc<TlsPolicy>,
    /// What every host starts from.
    pub host_base: Arc<Route>,
    pub default_backend: Option<BackendKey>,
    /// The catch-all host's `/`, unless an Ingress takes it.
    pub default_route: Arc<Route>,
    /// For the load balancers that probe the traffic ports.
    pub health_check: Location,
    pub warnings: Vec<Diagnostic>,
}

impl Shared {
    pub fn new(fields: Values, options: &Options) -> Self {
        let profile = Arc::new(Profile::new(fields, options));
        let settings = profile.settings();
        let mut warnings = Vec::new();
        headers::check_allowed_names(settings, &mut warnings);
        warnings.extend(profile.snippets.diagnostics.iter().cloned());
        let default_backend = error_pages::global_backend(settings);
        let mut base = Route { error_pages: error_pages::pages(settings, &profile, None), ..bare_route(&profile) };
        base.firewall = firewall::global(&profile.fields, options, &mut warnings);
        // A host's base is never proxied. This is what the locations of its snippets start from.
        let mut proxying = nginx_proxying(&profile, Destination::default(), Proxying::as_nginx().headers);
        proxying.intercept_errors = error_pages::intercepts(settings);
        base.proxying = Some(proxying);
        profile.snippets.http.apply(&mut base, &[]);
        let mut default_route = Route {
            origin: Some(Arc::new(Origin { path: "/".into(), ..Origin::default() })),
            proxying: Some(Proxying {
                destination: Destination::DefaultBackend(default_backend.iter().cloned().collect()),
                intercept_errors: error_pages::intercepts(settings),
                ..upstream::proxying(settings, &profile)
            }),
            response_headers: ResponseHeaders {
                hsts: profile.response_headers.hsts.clone(),
                ..base.response_headers.clone()
            },
            observation: telemetry::route(&settings, true),
            ..base.clone()
        };
        profile.snippets.server.hand_down(&mut default_route, &Group::IN_TEMPLATE);
        profile.snippets.location.apply(&mut default_route, &Group::IN_TEMPLATE);
        default_route.script.extend_from_slice(profile.snippets.location.script());
        let mut health_check =
            Route { script: vec![Step::status(200)], firewall: None, proxying: None, ..base.clone() };
        health_check.observation.without_access_log();
        Self {
            global: Arc::new(Global {
                maps: profile.snippets.definitions.maps.clone(),
                geoip: settings.value(&USE_GEOIP2).then(|| options.geoip.clone()),
                ..global(settings, &mut warnings)
            }),
            tls: Arc::new(TlsPolicy {
                versions: settings.value(&SSL_PROTOCOLS),
                http2: settings.value(&USE_HTTP2),
                ciphers: settings.value(&SSL_CIPHERS),
                prefer_server_ciphers: true,
                staple: settings.value(&ENABLE_OCSP),
                groups: settings.value(&SSL_ECDH_CURVE),
                sessions: Sessions {
                    cache: if settings.value(&SSL_SESSION_CACHE) {
                        (settings.value(&SSL_SESSION_CACHE_SIZE) / SESSION_SIZE) as usize
                    } else {
                        0
                    },
                    tickets: settings.value(&SSL_SESSION_TICKETS),
                    lifetime: settings.value(&SSL_SESSION_TIMEOUT),
                },
                ..TlsPolicy::default()
            }),
            host_base: Arc::new(Route { script: addresses::block_agents_and_referers(settings), ..base }),
            default_route: Arc::new(default_route),
            health_check: Location::new(Matcher::Prefix(options.health_check_path.clone()), Arc::new(health_check)),
            default_backend,
            warnings,
            profile,
        }
    }

    /// Each backend that the `ProxyConfig` names, after the field that does.
    pub fn backends(&self) -> impl Iterator<Item = (&str, &BackendKey)> {
        let of_streams = self.global.streams.services.values().map(|service| (&*service.subject, &service.backend));
        self.default_backend.iter().map(|key| ("spec.defaultBackendService", key)).chain(of_streams)
    }
}

/// What nginx's `http` block gives a location that says nothing itself.
pub(super) fn bare_route(profile: &Profile) -> Route {
    let settings = profile.settings();
    Route {
        body: upstream::body_limits(settings),
        access: addresses::blocked_only(profile),
        response_headers: ResponseHeaders { hsts: None, ..profile.response_headers.clone() },
        limits: statuses(settings),
        filters: profile.compression.clone(),
        replies: redirects::replies(settings),
        observation: telemetry::route(&settings, false),
        ..Route::default()
    }
}

fn global(settings: Settings<'_>, warnings: &mut Vec<Diagnostic>) -> Global {
    Global {
        downstream: Downstream {
            header_timeout: settings.value(&CLIENT_HEADER_TIMEOUT),
            send_timeout: settings.value(&SEND_TIMEOUT),
            idle_timeout: settings.value(&KEEP_ALIVE),
            requests_per_connection: settings.value(&KEEP_ALIVE_REQUESTS),
            header_limits: settings.value(&LARGE_CLIENT_HEADER_BUFFERS),
            http2: settings.value(&USE_HTTP2),
            preserve_header_case: settings.value(&PRESERVE_HEADER_CASE),
            http2_streams: settings.value(&HTTP2_MAX_CONCURRENT_STREAMS) as u32,
            drop_invalid_headers: settings.value(&IGNORE_INVALID_HEADERS),
            underscores_are_valid: settings.value(&ENABLE_UNDERSCORES_IN_HEADERS),
        },
        maps: Default::default(),
        geoip: None,
        trust: addresses::trust(settings, warnings),
        pool: PoolLimits {
            idle_connections: settings.value(&UPSTREAM_KEEPALIVE_CONNECTIONS) as usize,
            idle_timeout: settings.value(&UPSTREAM_KEEPALIVE_TIMEOUT),
            lifetime: settings.value(&UPSTREAM_KEEPALIVE_TIME),
            requests: settings.value(&UPSTREAM_KEEPALIVE_REQUESTS),
        },
        generate_request_id: settings.value(&GENERATE_REQUEST_ID),
        resolve_ipv6: !settings.value(&DISABLE_IPV6_DNS),
        denied_upstreams: settings.value(&DENIED_UPSTREAM_CIDRS).into(),
        drain_timeout: settings.value(&WORKER_SHUTDOWN_TIMEOUT),
        observation: telemetry::global(&settings, warnings),
        streams: streams::global(settings),
    }
}
