//! External auth, with the requests and headers of ingress-nginx's template, which oauth2-proxy and its kin rely on.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Method, header};

use super::headers::headers_in;
use super::reader::Reader;
use super::subrequests;
use super::surroundings::Surroundings;
use crate::base::diagnostic::{Code, Severity};

use crate::config::headers::{add_all, forwarded_for};
use crate::config::routes::{bare_program, nginx_proxying};
use crate::model::global::PoolLimits;
use crate::model::reason::Reason;
use crate::model::route::access::{AuthCache, AuthTarget, ExternalAuth};
use crate::model::route::proxying::{Destination, Proxying};
use crate::model::route::request_headers::RequestHeaders;
use crate::model::route::response_headers::AddedHeader;
use crate::model::route::steps::Step;
use crate::model::route::url::UrlTemplate;
use crate::model::route::{ErrorAnswer, ErrorHandler, ErrorPage, Program, Route};
use crate::model::tls::UpstreamTls;
use crate::references::{Contents, Reference};
use crate::script::template::Template;
use crate::script::variable::{Builtin, Variable};
use crate::settings::kinds::{Bool, Choice, List, Text, parse_header_name};
use crate::settings::table::auth::*;
use crate::settings::{Setting, Settings};

type TextSetting = &'static Setting<Text<String>>;

/// Names the settings that external auth is read from: the annotations (`OWN`) or the global fields (`GLOBAL`).
struct SettingSource {
    url: TextSetting,
    method: &'static Setting<Choice>,
    sign_in: TextSetting,
    sign_in_parameter: TextSetting,
    request_redirect: TextSetting,
    always_set_cookie: &'static Setting<Bool>,
    cache_key: TextSetting,
    cache_rules: &'static Setting<List<Text<CacheRule>>>,
}

static OWN: SettingSource = SettingSource {
    url: &AUTH_URL,
    method: &AUTH_METHOD,
    sign_in: &AUTH_SIGNIN,
    sign_in_parameter: &AUTH_SIGNIN_REDIRECT_PARAM,
    request_redirect: &AUTH_REQUEST_REDIRECT,
    always_set_cookie: &AUTH_ALWAYS_SET_COOKIE,
    cache_key: &AUTH_CACHE_KEY,
    cache_rules: &AUTH_CACHE_DURATION,
};
static GLOBAL: SettingSource = SettingSource {
    url: &GLOBAL_AUTH_URL,
    method: &GLOBAL_AUTH_METHOD,
    sign_in: &GLOBAL_AUTH_SIGNIN,
    sign_in_parameter: &GLOBAL_AUTH_SIGNIN_REDIRECT_PARAM,
    request_redirect: &GLOBAL_AUTH_REQUEST_REDIRECT,
    always_set_cookie: &GLOBAL_AUTH_ALWAYS_SET_COOKIE,
    cache_key: &GLOBAL_AUTH_CACHE_KEY,
    cache_rules: &GLOBAL_AUTH_CACHE_DURATION,
};

/// What external auth adds to a route, except one that `noAuthLocations` exempts.
pub struct AuthSettings {
    /// The route of the request to the auth server.
    pub request: Route,
    pub cache: Option<AuthCache>,
    response_headers: Vec<HeaderName>,
    always_set_cookie: bool,
    sign_in: Option<Route>,
}

/// The variable that holds the `Set-Cookie` of the auth response.
fn cookie() -> Variable {
    Variable::Custom("auth_cookie".into())
}

/// What the keys start with that say how the server of `auth-url` is asked.
pub const AUTH_URL_OPTIONS: [&str; 8] = [
    "auth-method",
    "auth-signin",
    "auth-response-",
    "auth-proxy-",
    "auth-request-",
    "auth-always-",
    "auth-cache-",
    "auth-keepalive",
];

/// Reads the Ingress's own external auth, or else the global one. `cors` are the route's CORS steps, which the redirect
/// to sign in has too.
pub fn read(reader: &mut Reader<'_>, cors: &[Step]) -> Option<AuthSettings> {
    let settings = reader.settings;
    let is_global = settings.get(&AUTH_URL).is_none();
    if is_global {
        for start in AUTH_URL_OPTIONS {
            reader.warn_unread("auth-url is set", start);
        }
    }
    let source = if is_global { &GLOBAL } else { &OWN };
    if is_global && !settings.value(&ENABLE_GLOBAL_AUTH) {
        return None;
    }
    let url = settings.get(source.url)?;
    let parsed = UrlTemplate::check(url).and_then(|()| {
        Ok((
            reader.parse_template(url)?,
            reader.parse_template(subrequests::host_of(url))?,
        ))
    });
    let (target, host) = match parsed {
        Ok(templates) => templates,
        Err(cause) => {
            reader.report(
                Severity::Closes,
                Code::InvalidValue,
                source.url,
                cause,
                "correct the URL",
            );
            return None;
        }
    };
    let mut headers = request_headers(reader, source, host);
    if !is_global {
        for (name, value) in configured_headers(reader).unwrap_or_default() {
            headers.add(name, value);
        }
    }
    let proxying = Proxying {
        method: Some(
            settings
                .get(source.method)
                .and_then(|method| method.parse().ok())
                .unwrap_or(Method::GET),
        ),
        without_body: true,
        tls: Arc::new(UpstreamTls {
            send_name: true,
            ..UpstreamTls::default()
        }),
        pool: if is_global { None } else { pool(settings) },
        ..nginx_proxying(reader.profile, headers)
    };
    let cache = reader.template(source.cache_key).map(|key| AuthCache {
        scope: format!("{} {url}", reader.scope),
        key,
        lifetimes: settings.value(source.cache_rules),
    });
    let program = Program {
        proxying: Some(proxying),
        ..bare_program(reader.profile)
    };
    Some(AuthSettings {
        request: Route::new(Destination::Url(UrlTemplate::new(target)), program),
        cache,
        response_headers: if is_global {
            settings.value(&GLOBAL_AUTH_RESPONSE_HEADERS)
        } else {
            response_headers(reader)
        },
        always_set_cookie: settings.value(source.always_set_cookie),
        sign_in: sign_in(reader, source, cors),
    })
}

fn request_headers(reader: &mut Reader<'_>, source: &SettingSource, host: Template) -> RequestHeaders {
    let original_url = Template::from(Builtin::Scheme)
        .then("://")
        .then(Variable::header(header::HOST))
        .then(Builtin::RequestUri);
    let mut headers = RequestHeaders::default();
    add_all(
        &mut headers,
        [
            ("host", host),
            ("x-forwarded-proto", Template::default()),
            ("x-request-id", Builtin::ReqId.into()),
            ("x-original-url", original_url),
            ("x-original-method", Builtin::RequestMethod.into()),
            ("x-sent-from", Template::literal("nginx-ingress-controller")),
            ("x-real-ip", Builtin::RemoteAddr.into()),
            ("x-forwarded-for", forwarded_for(reader.settings)),
            (
                "x-auth-request-redirect",
                reader
                    .template(source.request_redirect)
                    .unwrap_or(Builtin::RequestUri.into()),
            ),
        ],
    );
    if reader.settings.get(source.method).is_some() {
        add_all(
            &mut headers,
            [
                ("x-original-uri", Builtin::RequestUri.into()),
                ("x-scheme", Builtin::PassAccessScheme.into()),
            ],
        );
    }
    headers
}

/// Reads the headers of the ConfigMap that `auth-proxy-set-headers` names.
fn configured_headers(reader: &mut Reader<'_>) -> Option<Vec<(HeaderName, Template)>> {
    let name = reader.settings.get(&AUTH_PROXY_SET_HEADERS)?;
    let declared = reader.declared.clone();
    reader.fetch_named(
        &AUTH_PROXY_SET_HEADERS,
        name,
        Reference::ConfigMap,
        |contents: &Arc<Contents>| {
            // The value is left out of the error, since such maps hold tokens.
            let header = |(name, value): (&String, &Vec<u8>)| {
                let value = declared.template(&String::from_utf8_lossy(value));
                Ok((
                    parse_header_name(name)?,
                    value.map_err(|_| format!("the value of {name} has an unknown variable"))?,
                ))
            };
            Ok(headers_in(contents)?.map(header).collect::<Result<_, String>>()?)
        },
    )
}

fn response_headers(reader: &mut Reader<'_>) -> Vec<HeaderName> {
    let list = reader.settings.value(&AUTH_RESPONSE_HEADERS);
    let names = list
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(parse_header_name)
        .collect::<Result<_, _>>();
    match names {
        Ok(names) => names,
        Err(cause) => {
            reader.report(
                Severity::Closes,
                Code::InvalidValue,
                &AUTH_RESPONSE_HEADERS,
                cause,
                "put commas between the names",
            );
            Vec::new()
        }
    }
}

/// The limits of the auth server's own connection pool, if `auth-keepalive` asks for one.
fn pool(settings: Settings<'_>) -> Option<Box<PoolLimits>> {
    let idle_connections = settings.value(&AUTH_KEEPALIVE) as usize;
    if idle_connections == 0 {
        return None;
    }
    let idle_timeout = Duration::from_secs(settings.value(&AUTH_KEEPALIVE_TIMEOUT));
    Some(Box::new(PoolLimits {
        idle_connections,
        idle_timeout,
        lifetime: Duration::from_secs(3600),
        requests: settings.value(&AUTH_KEEPALIVE_REQUESTS),
    }))
}

/// Makes the route that redirects to the sign-in URL. The original URL is added, unless the parameter is already there.
fn sign_in(reader: &mut Reader<'_>, source: &SettingSource, cors: &[Step]) -> Option<Route> {
    let url = reader.settings.get(source.sign_in)?;
    let parameter = reader.settings.value(source.sign_in_parameter);
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let has_parameter = query.split('&').any(|pair| {
        pair.split_once('=')
            .is_some_and(|(name, value)| name == parameter && !value.is_empty())
    });
    let separator = if query.is_empty() { '?' } else { '&' };
    let full = format!("{url}{separator}{parameter}=$pass_access_scheme://$http_host$escaped_request_uri");
    let location = reader.parse_template(if has_parameter { url } else { &full });
    let mut route = Route::new(Destination::default(), bare_program(reader.profile));
    route.script = [
        cors,
        &[Step::Return {
            status: 302,
            reason: Reason::SignInRedirect,
            text: Some(reader.or_refuse(source.sign_in, location)?),
        }],
    ]
    .concat();
    route.response_headers.added.push(AddedHeader {
        name: header::SET_COOKIE,
        value: cookie().into(),
        always: false,
    });
    Some(route)
}

impl AuthSettings {
    /// The names that only the auth server may send upstream, on an exempt path too.
    pub fn reserved_headers(&self) -> Vec<HeaderName> {
        self.response_headers.clone()
    }

    pub fn has_sign_in(&self) -> bool {
        self.sign_in.is_some()
    }

    /// Adds the auth request to a route, with what is copied from its response and the redirect to sign in.
    pub fn apply(&self, route: &mut Route, host: &Surroundings<'_>) {
        let mut request = self.request.clone();
        if let Some(proxying) = &mut request.proxying {
            for (name, value) in host.certificate_headers {
                proxying.headers.add(name.clone(), value.clone());
            }
            // In ingress-nginx's template the auth location inherits the server's proxy_ssl directives.
            if let Some(tls) = host.backend_tls {
                proxying.tls = Arc::new(UpstreamTls {
                    send_name: true,
                    ..UpstreamTls::clone(tls)
                });
            }
        }
        route.access.external = Some(Arc::new(ExternalAuth {
            target: AuthTarget::Route(Arc::new(request)),
            cache: self.cache.clone(),
        }));
        route
            .access
            .from_auth
            .push((cookie(), Variable::named("upstream_http_set_cookie").into()));
        route.response_headers.added.push(AddedHeader {
            name: header::SET_COOKIE,
            value: cookie().into(),
            always: self.always_set_cookie,
        });
        for (index, name) in self.response_headers.iter().enumerate() {
            let variable = Variable::Custom(format!("authheader{index}").into());
            route.access.from_auth.push((
                variable.clone(),
                Variable::named(&format!("upstream_http_{name}")).into(),
            ));
            if let Some(proxying) = &mut route.proxying {
                proxying.headers.add(name.clone(), variable.into());
            }
        }
        if let Some(sign_in) = &self.sign_in {
            let handler = ErrorHandler::Route(Arc::new(sign_in.clone()));
            route.error_pages.insert(
                0,
                ErrorPage {
                    statuses: vec![401],
                    handler,
                    answer: ErrorAnswer::OfThePage,
                },
            );
        }
    }
}
