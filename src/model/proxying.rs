//! The content phase: where a request goes, and how.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;

use super::backend::BackendKey;
use super::fastcgi::FastCgi;
use super::global::PoolLimits;
use super::request_headers::RequestHeaders;
use super::responses::ResponseRewrites;
use super::tls::UpstreamTls;
use super::url::UrlTemplate;
use super::variable::Builtin;

#[derive(Clone, Debug, Default)]
pub struct Proxying {
    pub destination: Destination,
    pub protocol: Protocol,
    pub fastcgi: Option<Arc<FastCgi>>,
    pub security: Security,
    pub tls: Arc<UpstreamTls>,
    /// Sent in place of the request's.
    pub method: Option<http::Method>,
    pub without_body: bool,
    /// In place of the global limits on pooled connections.
    pub pool: Option<Box<PoolLimits>>,
    /// The Ingress asks for affinity, so this route sets the cookie. Others on the backend only follow it.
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
}

/// However much is asked for, one request holds no more than this in memory in each direction.
pub const MOST_IN_MEMORY: u64 = 64 << 20;

impl Proxying {
    /// A snippet's `proxy_pass`, which speaks HTTP even within a FastCGI location.
    pub fn pass_to(&mut self, destination: &Destination) {
        self.destination = destination.clone();
        if self.protocol == Protocol::FastCgi {
            self.protocol = Protocol::Http11;
        }
    }

    /// How nginx proxies where nothing is said.
    pub fn as_nginx() -> Self {
        let minute = Duration::from_secs(60);
        let mut headers = RequestHeaders::default();
        headers.add(http::header::HOST, Builtin::ProxyHost.into());
        Self {
            headers,
            timeouts: Timeouts { connect: minute, read: minute, send: minute },
            retries: Retries {
                on: RetryConditions { error: true, timeout: true, ..Default::default() },
                ..Default::default()
            },
            hidden_headers: [http::header::DATE, http::header::SERVER].into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    Http10,
    #[default]
    Http11,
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

#[derive(Clone, Debug)]
pub enum Destination {
    Url(UrlTemplate),
    /// 503 when neither the backend nor its standby has endpoints.
    Backend {
        key: BackendKey,
        standby: Option<Standby>,
    },
    /// The first that has endpoints, else the built-in 404 page.
    DefaultBackend(Vec<BackendKey>),
}

impl Default for Destination {
    fn default() -> Self {
        Self::DefaultBackend(Vec::new())
    }
}

#[derive(Clone, Debug)]
pub struct Standby {
    pub key: BackendKey,
    /// Sent in place of the route's.
    pub headers: RequestHeaders,
}

/// Read and send measure silence, not total time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    pub connect: Duration,
    pub read: Duration,
    pub send: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct Retries {
    pub on: RetryConditions,
    /// Counts the first try. Zero is one for each endpoint.
    pub tries: u64,
    /// No retry starts later than this. Zero is no limit.
    pub deadline: Duration,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RetryConditions {
    pub error: bool,
    pub timeout: bool,
    pub invalid_header: bool,
    pub statuses: Vec<u16>,
    pub non_idempotent: bool,
}

impl RetryConditions {
    /// The words of nginx's `proxy_next_upstream`.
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

#[derive(Clone, Copy, Debug, Default)]
pub struct ResponseBuffering {
    /// `X-Accel-Buffering` overrules it.
    pub enabled: bool,
    pub memory: u64,
    pub disk: u64,
}
