//! How a backend shares out requests: between itself and a canary, and among its endpoints.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header;

use super::backend::{Backend, BackendKey};
use super::exchange::Exchange;
use super::pattern::{Pattern, TooComplex};
use super::template::Template;
use super::variable::{Builtin, Variable};

#[derive(Clone, Debug, Default)]
pub enum Balancing {
    #[default]
    RoundRobin,
    Ewma,
    /// With a subset size, the key chooses a subset and chance chooses within it.
    Hash {
        key: Template,
        subset: Option<usize>,
    },
}

#[derive(Clone, Debug)]
pub struct Affinity {
    /// Adding an endpoint moves no client.
    pub persistent: bool,
    pub change_on_failure: bool,
    pub name: String,
    pub path: Option<String>,
    pub domain: Option<String>,
    pub expires: Option<i64>,
    pub max_age: Option<i64>,
    pub secure: bool,
    pub same_site: Option<&'static str>,
    pub spare_old_browsers: bool,
}

impl Affinity {
    /// The client's cookie is `ENDPOINT|BACKEND`, and this is those two.
    pub fn cookie<'a>(&self, exchange: &'a Exchange) -> Option<(&'a [u8], &'a [u8])> {
        let mut parts = exchange.cookie(&self.name)?.split(|b| *b == b'|');
        Some((parts.next().filter(|part| !part.is_empty())?, parts.next().unwrap_or_default()))
    }

    fn binds_to(&self, backend: &Backend, exchange: &Exchange) -> bool {
        self.cookie(exchange).is_some_and(|(_, tag)| tag == backend.tag().as_bytes())
    }

    pub fn set_cookie(&self, endpoint: &str, backend: &Backend, exchange: &Exchange) -> String {
        let expires = self.expires.map(|seconds| Duration::from_secs(seconds.clamp(0, 1 << 34) as u64));
        let location = exchange.builtin(Builtin::LocationPath);
        let same_site =
            self.same_site.filter(|value| !(*value == "None" && self.spare_old_browsers && mishandles_none(exchange)));
        let attributes = [
            expires.map(|after| format!("Expires={}", httpdate::fmt_http_date(SystemTime::now() + after))),
            self.max_age.map(|seconds| format!("Max-Age={seconds}")),
            self.domain.as_ref().map(|domain| format!("Domain={domain}")),
            Some(format!("Path={}", self.path.as_deref().unwrap_or(&String::from_utf8_lossy(&location)))),
            (self.secure || exchange.connection.tls.is_some()).then(|| "Secure".into()),
            Some("HttpOnly".into()),
            same_site.map(|value| format!("SameSite={value}")),
        ];
        let attributes: Vec<_> = attributes.into_iter().flatten().map(|each| each.replace(';', "%3B")).collect();
        format!("{}={endpoint}|{}; {}", self.name, backend.tag(), attributes.join("; "))
    }
}

/// The browsers that ingress-nginx's `same_site.lua` knows to drop a cookie with `SameSite=None`.
fn mishandles_none(exchange: &Exchange) -> bool {
    let agent = exchange.headers.get(header::USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
    let has = |text: &&str| agent.contains(text);
    ["Chrome/4", "Chrome/5", "Chrome/6", "CPU iPhone OS 12", "iPad; CPU OS 12"].iter().any(has)
        || (["Macintosh", "Intel Mac OS X 10_14", "Safari"].iter().all(has) && !has(&"Chrome"))
}

/// A weighted alternative to a backend.
#[derive(Clone, Debug)]
pub struct Canary {
    pub backend: BackendKey,
    pub rule: Arc<CanaryRule>,
}

#[derive(Debug)]
pub struct CanaryRule {
    pub header: Option<(Variable, HeaderTest)>,
    pub cookie: Option<String>,
    pub weight: u64,
    pub total: u64,
    /// It shares the main backend's affinity.
    pub sticky: bool,
}

#[derive(Debug)]
pub enum HeaderTest {
    AlwaysOrNever,
    Equals(String),
    Matches(Pattern),
}

fn always_or_never(value: &[u8]) -> Option<bool> {
    [(&b"always"[..], true), (b"never", false)].into_iter().find(|(word, _)| *word == value).map(|(_, choice)| choice)
}

impl CanaryRule {
    /// An affinity cookie decides first, then the header, the cookie and the weight (`balancer.lua`).
    pub fn takes(&self, main: &Backend, canary: &Backend, exchange: &Exchange) -> Result<bool, TooComplex> {
        if let Some(affinity) = &main.affinity {
            if affinity.binds_to(main, exchange) && !main.endpoints.is_empty() {
                return Ok(false);
            }
            if self.sticky && affinity.binds_to(canary, exchange) {
                return Ok(true);
            }
        }
        let by_header = match self.header.as_ref().map(|(name, test)| (exchange.value(name), test)) {
            Some((value, _)) if value.is_empty() => None,
            Some((value, HeaderTest::AlwaysOrNever)) => always_or_never(&value),
            Some((value, HeaderTest::Equals(wanted))) => (*value == *wanted.as_bytes()).then_some(true),
            Some((value, HeaderTest::Matches(pattern))) => pattern.is_match(&value)?.then_some(true),
            None => None,
        };
        let decided = by_header.or_else(|| always_or_never(exchange.cookie(self.cookie.as_ref()?)?));
        Ok(decided.unwrap_or_else(|| fastrand::u64(..self.total) < self.weight))
    }
}
