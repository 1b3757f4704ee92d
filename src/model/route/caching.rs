//! Whether a route's responses are cached, and by which rules.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Uri};

use super::proxying::RetryConditions;
use crate::script::template::Template;
use crate::script::variable::{Builtin, Variable};

/// Which cache a route uses.
#[derive(Clone, Debug, Default)]
pub enum CacheChoice {
    #[default]
    Off,
    /// That of `responseCache`, which follows RFC 9111.
    Standard,
    /// A zone of `proxy_cache_path`, which follows nginx.
    Zone(Arc<CacheZone>),
    /// Whichever of these zones the text names.
    ByVariable(Template, CacheZones),
}

pub type CacheZones = BTreeMap<String, Arc<CacheZone>>;

/// nginx's `proxy_cache_path`. Each namespace has a part of its own in it.
#[derive(Debug)]
pub struct CacheZone {
    pub name: String,
    /// An entry that nobody asks for in this time is dropped.
    pub inactive: Duration,
    pub max_size: u64,
}

/// The `proxy_cache_*` directives. Of these, the standard cache has only `key`, `bypass` and `no_cache`.
#[derive(Clone, Debug)]
pub struct Caching {
    pub choice: CacheChoice,
    pub key: Option<Template>,
    /// How long a response that does not say so itself is fresh, by its status. An empty list stands for any.
    pub lifetimes: Vec<(Vec<u16>, Duration)>,
    pub with_post: bool,
    pub converts_head: bool,
    pub min_uses: u32,
    /// If one of these is neither empty nor `0`, the cache is not asked.
    pub bypass: Vec<Template>,
    /// If one of these is, the response is not stored.
    pub no_cache: Vec<Template>,
    pub locks: bool,
    pub lock_age: Duration,
    pub lock_timeout: Duration,
    /// The failures for which an expired entry is served.
    pub stale_on: RetryConditions,
    pub stale_while_updating: bool,
    pub updates_in_background: bool,
    pub revalidates: bool,
    /// A request for a range that starts here or later goes upstream as it is.
    pub max_range_offset: u64,
}

impl Default for Caching {
    fn default() -> Self {
        Self {
            choice: CacheChoice::Off,
            key: None,
            lifetimes: Vec::new(),
            with_post: false,
            converts_head: true,
            min_uses: 1,
            bypass: Vec::new(),
            no_cache: Vec::new(),
            locks: false,
            lock_age: Duration::from_secs(5),
            lock_timeout: Duration::from_secs(5),
            stale_on: RetryConditions::default(),
            stale_while_updating: false,
            updates_in_background: false,
            revalidates: false,
            max_range_offset: u64::MAX,
        }
    }
}

impl Caching {
    pub fn standard() -> Self {
        Self {
            choice: CacheChoice::Standard,
            ..Self::default()
        }
    }

    pub fn is_standard(&self) -> bool {
        matches!(self.choice, CacheChoice::Standard)
    }

    /// Whether a directive asks for something that the standard cache decides by itself.
    pub fn has_rules_of_nginx(&self) -> bool {
        let uses_stale = self.stale_while_updating
            || self.stale_on.error
            || self.stale_on.timeout
            || !self.stale_on.statuses.is_empty();
        !self.lifetimes.is_empty() || self.with_post || self.min_uses > 1 || uses_stale
    }

    pub fn key_has(&self, builtin: Builtin) -> bool {
        self.key
            .iter()
            .flat_map(Template::variables)
            .any(|each| *each == Variable::Builtin(builtin))
    }

    /// Whether the cache is asked for a request with this method.
    pub fn takes(&self, method: &Method) -> bool {
        method == Method::GET || method == Method::HEAD || (self.with_post && method == Method::POST)
    }

    pub fn lifetime_of(&self, status: u16) -> Option<Duration> {
        let rule = self
            .lifetimes
            .iter()
            .find(|(statuses, _)| statuses.is_empty() || statuses.contains(&status));
        rule.map(|(_, time)| *time).filter(|time| !time.is_zero())
    }
}

/// `$upstream_cache_status`.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "UPPERCASE")]
pub enum CacheStatus {
    Miss,
    Bypass,
    Expired,
    Stale,
    Updating,
    Revalidated,
    Hit,
}

/// Which cached responses are purged: `*`, `HOST`, `HOST/PATH`, `HOST/PATH?QUERY` or `HOST/START*`.
#[derive(Debug)]
pub struct Purge {
    /// `None` stands for any.
    host: Option<String>,
    target: String,
}

impl Purge {
    /// A scheme and a port are left out, since they do not narrow it.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self {
                host: None,
                target: text.into(),
            });
        }
        if text.trim_end_matches('*').contains('*') {
            return Err(format!("{text:?} has a * before its end"));
        }
        let url = if text.contains("://") {
            Uri::try_from(text)
        } else {
            Uri::try_from(format!("http://{text}"))
        };
        let url = url.map_err(|_| format!("{text:?} is neither a host nor a URL"))?;
        let host = url.host().filter(|host| !host.is_empty() && !host.contains('*'));
        let host = host.ok_or(format!("{text:?} does not start with the name of one host"))?;
        let has_path = text
            .split_once("://")
            .map_or(text, |(_, rest)| rest)
            .contains(['/', '?']);
        let target = match url.query() {
            Some(query) => format!("{}?{query}", url.path()),
            None if has_path => url.path().into(),
            None => "*".into(),
        };
        Ok(Self {
            host: Some(host.trim_end_matches('.').to_ascii_lowercase()),
            target,
        })
    }

    /// A path without a query stands for that path with any query.
    pub fn covers(&self, host: &str, target: &str) -> bool {
        let is_target = match self.target.strip_suffix('*') {
            Some(start) => target.starts_with(start),
            None => target == self.target || target.split_once('?').is_some_and(|(path, _)| path == self.target),
        };
        is_target && self.host.as_ref().is_none_or(|own| own == host)
    }
}
