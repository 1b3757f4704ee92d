//! Turns the controller's own `ProxyConfig` into the parts of the model that belong to no Ingress.

use std::sync::Arc;

use super::environment::Environment;
use super::profile::Profile;
use super::redirect_port::{self, RedirectPort};
use super::snippets::GlobalSnippets;
use super::{addresses, error_pages, firewall, headers, limits, routes, streams, telemetry};
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::model::backend::BackendKey;
use crate::model::global::{BudgetSizes, Downstream, Global, PoolLimits};
use crate::model::hosts::router::{Location, Matcher};
use crate::model::reason::Reason;
use crate::model::route::proxying::{Destination, Proxying};
use crate::model::route::response_headers::ResponseHeaders;
use crate::model::route::steps::Step;
use crate::model::route::{Origin, Program, Route};
use crate::model::streams::StreamService;
use crate::model::tls::{RecordSize, Sessions, TlsPolicy};

use crate::settings::table::clients::*;
use crate::settings::table::controller::{MEMORY_BUDGET, SPILL_BUDGET, WORKER_SHUTDOWN_TIMEOUT};
use crate::settings::table::extensions::USE_GEOIP2;
use crate::settings::table::tls::*;
use crate::settings::table::upstream::*;
use crate::settings::{Settings, Values};
use crate::snippet::Group;

/// The bytes that nginx reckons for one TLS session in its cache.
const SESSION_SIZE: u64 = 256;
/// With less, one connection's share would not hold a browser's requests.
const MIN_MEMORY_BUDGET: u64 = 16 << 20;

/// Everything that follows from the controller's own `ProxyConfig`.
pub struct ControllerConfig {
    pub profile: Arc<Profile>,
    pub global: Arc<Global>,
    pub tls: Arc<TlsPolicy>,
    pub stream_services: Vec<Arc<StreamService>>,
    pub redirect_port: Option<RedirectPort>,
    /// The base route that every host starts from.
    pub host_base: Arc<Route>,
    pub default_backend: Option<BackendKey>,
    /// The catch-all host's `/`, unless an Ingress takes it.
    pub default_route: Arc<Route>,
    /// The location that answers the load balancers which probe the traffic ports.
    pub health_check: Location,
    pub warnings: Vec<Diagnostic>,
}

impl ControllerConfig {
    pub fn new(fields: Values, environment: &Environment) -> Self {
        let profile = Arc::new(Profile::new(fields, environment));
        let settings = profile.settings();
        let mut warnings = Vec::new();
        headers::check_allowed_names(settings, &mut warnings);
        warnings.extend(profile.snippets.diagnostics.iter().cloned());
        limits::check_store(settings, &mut warnings);
        let base = base_route(&profile, &mut warnings);
        let default_backend = error_pages::global_backend(settings);
        let mut host_base = base.clone();
        host_base.script = addresses::block_agents_and_referers(settings);
        Self {
            global: Arc::new(global(&profile, &mut warnings)),
            tls: Arc::new(tls_policy(settings)),
            stream_services: streams::stream_services(settings),
            redirect_port: redirect_port::read(settings, &base),
            default_route: Arc::new(default_route(&profile, &base, default_backend.as_ref())),
            health_check: health_check(&base, &environment.health_check_path),
            host_base: Arc::new(host_base),
            default_backend,
            warnings,
            profile,
        }
    }

    /// Lists each backend that the `ProxyConfig` names, with the field that names it.
    pub fn backends(&self) -> impl Iterator<Item = (&str, &BackendKey)> {
        let of_streams = self
            .stream_services
            .iter()
            .map(|service| (&*service.subject, &service.backend));
        self.default_backend
            .iter()
            .map(|key| ("spec.defaultBackendService", key))
            .chain(of_streams)
    }
}

/// Makes the route that every host, and every route of the proxy's own, starts from.
fn base_route(profile: &Profile, warnings: &mut Vec<Diagnostic>) -> Route {
    let settings = profile.settings();
    // A host's base is never proxied. This is what the locations of its snippets start from.
    let mut proxying = routes::nginx_proxying(profile, Proxying::as_nginx().headers);
    proxying.intercept_errors = error_pages::intercepts(settings);
    let program = Program {
        error_pages: error_pages::pages(settings, profile, None),
        firewall: firewall::global(&profile.fields, &profile.environment, warnings),
        proxying: Some(proxying),
        ..routes::bare_program(profile)
    };
    let mut base = Route::new(Destination::default(), program);
    profile.snippets.http.apply(&mut base, &[]);
    base
}

/// Makes the route to the global default backend, for the requests that no Ingress takes.
fn default_route(profile: &Profile, base: &Route, backend: Option<&BackendKey>) -> Route {
    let settings = profile.settings();
    let program = Program {
        proxying: Some(Proxying {
            intercept_errors: error_pages::intercepts(settings),
            ..routes::proxying(settings, profile)
        }),
        response_headers: ResponseHeaders {
            hsts: profile.response_headers.hsts.clone(),
            ..base.response_headers.clone()
        },
        observation: telemetry::route(&settings, true),
        ..Program::clone(base)
    };
    let mut route = Route::new(
        Destination::DefaultBackend(backend.into_iter().cloned().collect()),
        program,
    );
    route.origin = Some(Arc::new(Origin {
        path: "/".into(),
        ..Origin::default()
    }));
    profile.snippets.server.hand_down(&mut route, &Group::IN_TEMPLATE);
    profile.snippets.location.apply(&mut route, &Group::IN_TEMPLATE);
    route.script.extend_from_slice(profile.snippets.location.script());
    route
}

fn health_check(base: &Route, path: &str) -> Location {
    let mut route = routes::only_answering(base, Step::reply(Reason::HealthCheck));
    route.observation.without_access_log();
    Location::new(Matcher::Prefix(path.into()), Arc::new(route))
}

fn tls_policy(settings: Settings<'_>) -> TlsPolicy {
    let cache_size = if settings.value(&SSL_SESSION_CACHE) {
        settings.value(&SSL_SESSION_CACHE_SIZE)
    } else {
        0
    };
    TlsPolicy {
        versions: settings.value(&SSL_PROTOCOLS),
        http2: settings.value(&USE_HTTP2),
        ciphers: settings.value(&SSL_CIPHERS),
        prefer_server_ciphers: true,
        staple: settings.value(&ENABLE_OCSP),
        groups: settings.value(&SSL_ECDH_CURVE),
        record_size: RecordSize::nearest(settings.value(&SSL_BUFFER_SIZE)),
        sessions: Sessions {
            cache: (cache_size / SESSION_SIZE) as usize,
            tickets: settings.value(&SSL_SESSION_TICKETS),
            lifetime: settings.value(&SSL_SESSION_TIMEOUT),
        },
        ..TlsPolicy::default()
    }
}

fn global(profile: &Profile, warnings: &mut Vec<Diagnostic>) -> Global {
    let settings = profile.settings();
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
        maps: profile.snippets.definitions.maps.clone(),
        geoip: if settings.value(&USE_GEOIP2) {
            Some(profile.environment.geoip.clone())
        } else {
            None
        },
        trust: addresses::trust(settings, warnings),
        pool: PoolLimits {
            idle_connections: settings.value(&UPSTREAM_KEEPALIVE_CONNECTIONS) as usize,
            idle_timeout: settings.value(&UPSTREAM_KEEPALIVE_TIMEOUT),
            lifetime: settings.value(&UPSTREAM_KEEPALIVE_TIME),
            requests: settings.value(&UPSTREAM_KEEPALIVE_REQUESTS),
        },
        budgets: budget_sizes(settings, warnings),
        generate_request_id: settings.value(&GENERATE_REQUEST_ID),
        resolve_ipv6: !settings.value(&DISABLE_IPV6_DNS),
        denied_upstreams: settings.value(&DENIED_UPSTREAM_CIDRS).into(),
        drain_timeout: settings.value(&WORKER_SHUTDOWN_TIMEOUT),
        observation: telemetry::global(&settings, &profile.snippets, warnings),
        streams: streams::global(settings),
    }
}

fn budget_sizes(settings: Settings<'_>, warnings: &mut Vec<Diagnostic>) -> BudgetSizes {
    let memory = settings.get(&MEMORY_BUDGET).copied();
    if memory.is_some_and(|bytes| bytes < MIN_MEMORY_BUDGET) {
        warnings.push(Diagnostic::warning(
            Code::PartlyIgnored,
            "spec.memoryBudget",
            "it is less than 16Mi, which is used in its place",
            "give a size with a unit, such as 512Mi, or remove the field",
        ));
    }
    BudgetSizes {
        memory: memory.map(|bytes| bytes.max(MIN_MEMORY_BUDGET)),
        disk: settings.value(&SPILL_BUDGET),
    }
}

/// Finds the faults that keep a spec from being accepted even though each of its fields is valid.
pub fn problems(fields: &Values, environment: &Environment) -> Vec<Diagnostic> {
    let mut findings = problems_besides_rules(fields, environment);
    firewall::global(fields, environment, &mut findings);
    findings.retain(|each| each.severity != Severity::Warning);
    findings
}

/// The same without ModSecurity's rules. Those of a `ProxyConfig` may read files, so only a stored one's are loaded.
pub fn problems_besides_rules(fields: &Values, environment: &Environment) -> Vec<Diagnostic> {
    let mut findings = GlobalSnippets::new(fields, environment).diagnostics;
    findings.extend(redirect_port::conflict(Settings::global(fields)));
    findings
        .into_iter()
        .filter(|each| each.severity != Severity::Warning)
        .collect()
}
