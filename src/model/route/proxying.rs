//! The content phase: where a request goes, and how.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;

use super::caching::{CacheChoice, Caching};
use super::fastcgi::FastCgi;
use super::request_headers::RequestHeaders;
use super::response_rewrites::ResponseRewrites;

use super::url::UrlTemplate;
use crate::model::backend::BackendKey;
use crate::model::global::PoolLimits;
use crate::model::tls::UpstreamTls;
use crate::script::variable::Builtin;

/// How a route sends requests upstream.
#[derive(Clone, Debug, Default)]
pub struct Proxying {
    pub protocol: Protocol,
    pub fastcgi: Option<Arc<FastCgi>>,
    pub security: Security,
    pub tls: Arc<UpstreamTls>,
    /// The method that is sent in place of the request's.
    pub method: Option<http::Method>,
    pub without_body: bool,
    /// Limits on pooled connections that replace the global ones.
    pub pool: Option<Box<PoolLimits>>,
    /// Whether this route sets the affinity cookie, as its Ingress asks. Other routes to the backend only follow it.
    pub sets_affinity: bool,
    pub rewrites: Option<Arc<ResponseRewrites>>,
    pub headers: RequestHeaders,
    pub timeouts: Timeouts,
    pub retries: Retries,
    /// Takes the whole request body before contacting upstream.
    pub buffer_request: bool,
    pub response_buffering: ResponseBuffering,
    /// Hands upstream statuses to the route's error pages.
    pub intercept_errors: bool,
    pub hidden_headers: Arc<[HeaderName]>,
    pub accel_headers: Option<Arc<AccelHeaders>>,
    /// Goes on with a request whose client has left.
    pub ignores_client_abort: bool,
    pub caching: Option<Arc<Caching>>,
}

/// The exceptions to the rule that a backend's `X-Accel-*` headers are obeyed and not passed on.
#[derive(Clone, Debug, Default)]
pub struct AccelHeaders {
    pub ignored: Vec<HeaderName>,
    pub passed: Vec<HeaderName>,
}

impl AccelHeaders {
    /// Makes them headers like any other.
    pub fn without_meaning() -> Self {
        let names = [
            "x-accel-buffering",
            "x-accel-charset",
            "x-accel-expires",
            "x-accel-limit-rate",
            "x-accel-redirect",
        ];
        let all = Vec::from(names.map(HeaderName::from_static));
        Self {
            ignored: all.clone(),
            passed: all,
        }
    }
}

/// The most bytes that one request holds in memory in each direction, whatever the settings ask for.
pub const MAX_IN_MEMORY: u64 = 64 << 20;

impl Proxying {
    /// The settings of its cache, if it has one. `proxy_cache` is not for gRPC and FastCGI.
    pub fn cache(&self) -> Option<&Arc<Caching>> {
        self.caching.as_ref().filter(|caching| match caching.choice {
            CacheChoice::Off => false,
            CacheChoice::Standard => true,
            CacheChoice::Zone(_) | CacheChoice::ByVariable(..) => {
                matches!(self.protocol, Protocol::Http10 | Protocol::Http11)
            }
        })
    }

    /// The headers of `proxy_ignore_headers`.
    pub fn ignored_headers(&self) -> &[HeaderName] {
        self.accel_headers.as_ref().map_or(&[], |each| &each.ignored)
    }

    pub fn accel_headers_mut(&mut self) -> &mut AccelHeaders {
        Arc::make_mut(self.accel_headers.get_or_insert_default())
    }

    /// nginx's default settings.
    pub fn as_nginx() -> Self {
        let minute = Duration::from_secs(60);
        let mut headers = RequestHeaders::default();
        headers.add(http::header::HOST, Builtin::ProxyHost.into());
        Self {
            headers,
            timeouts: Timeouts {
                connect: minute,
                read: minute,
                send: minute,
                ..Timeouts::default()
            },
            retries: Retries {
                on: RetryConditions {
                    error: true,
                    timeout: true,
                    ..Default::default()
                },
                ..Default::default()
            },
            hidden_headers: [http::header::DATE, http::header::SERVER].into(),
            response_buffering: ResponseBuffering {
                is_unsaid: true,
                ..ResponseBuffering::default()
            },
            ..Self::default()
        }
    }
}

/// The protocol that is spoken upstream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    Http10,
    #[default]
    Http11,
    /// HTTP/2, whatever it carries.
    Grpc,
    FastCgi,
}

/// Whether a backend is spoken to over TLS. A URL says that itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Security {
    #[default]
    Plain,
    Tls,
    AsTheClient,
}

/// Where a route's requests go.
#[derive(Clone, Debug)]
pub enum Destination {
    Url(UrlTemplate),
    /// The answer is 503 when neither it nor the standby has endpoints.
    Backend {
        key: BackendKey,
        standby: Option<Box<Standby>>,
    },
    /// The first of these backends that has endpoints, else the built-in 404 page.
    DefaultBackend(Vec<BackendKey>),
}

impl Destination {
    /// The backends, in the order that they are turned to.
    pub fn backend_keys(&self) -> Vec<&BackendKey> {
        match self {
            Self::Backend { key, standby } => [key].into_iter().chain(standby.iter().map(|each| &each.key)).collect(),
            Self::Url(_) => Vec::new(),
            Self::DefaultBackend(keys) => keys.iter().collect(),
        }
    }
}

impl From<BackendKey> for Destination {
    fn from(key: BackendKey) -> Self {
        Self::Backend { key, standby: None }
    }
}

impl Default for Destination {
    fn default() -> Self {
        Self::DefaultBackend(Vec::new())
    }
}

/// The backend that takes a request when the chosen one has no endpoints.
#[derive(Clone, Debug)]
pub struct Standby {
    pub key: BackendKey,
    /// The headers that are sent in place of the route's.
    pub headers: RequestHeaders,
}

/// The upstream timeouts. `read` and `send` limit each pause, not the total time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    pub connect: Duration,
    pub read: Duration,
    pub send: Duration,
    /// The most time for all tries, and for each, until the response has ended.
    pub total: Option<Duration>,
    pub each_try: Option<Duration>,
}

/// When a failed try is followed by another.
#[derive(Clone, Debug, Default)]
pub struct Retries {
    pub on: RetryConditions,
    /// The most tries, counting the first. Zero means one for each endpoint.
    pub tries: u64,
    /// No retry starts later than this. Zero is no limit.
    pub deadline: Duration,
    /// The first pause before a retry. With one, an endpoint is tried again once all have been.
    pub backoff: Option<Duration>,
}

/// The failures that lead to a retry.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RetryConditions {
    pub error: bool,
    pub timeout: bool,
    pub invalid_header: bool,
    pub statuses: Vec<u16>,
    pub non_idempotent: bool,
    /// Whether those statuses mean that nothing was done, so that any method may be sent again.
    pub statuses_are_refusals: bool,
}

impl RetryConditions {
    /// Parses the arguments of nginx's `proxy_next_upstream`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut conditions = Self::default();
        let mut off = false;
        for word in text.split_whitespace() {
            match word {
                "error" => conditions.error = true,
                "timeout" => conditions.timeout = true,
                "invalid_header" => conditions.invalid_header = true,
                "non_idempotent" => conditions.non_idempotent = true,
                "off" => off = true,
                _ => match word.strip_prefix("http_").and_then(|status| status.parse().ok()) {
                    Some(status @ (403 | 404 | 429 | 500 | 502..=504)) => conditions.statuses.push(status),
                    _ => return Err(format!("{word:?} is not a retry condition")),
                },
            }
        }
        Ok(if off { Self::default() } else { conditions })
    }
}

/// How many bytes of a response may be read ahead of the client, into memory and onto disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResponseBuffering {
    /// Whether responses are buffered. `X-Accel-Buffering` overrules it.
    pub enabled: bool,
    /// No `proxy_buffering` speaks of this location. nginx's own default is on, so `proxy_cache` works there.
    pub is_unsaid: bool,
    pub memory: u64,
    pub disk: u64,
}
