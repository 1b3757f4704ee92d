//! The key of a request, and the variant of a response that it can be given.
//!
//! Every key starts with the namespace, the zone and the host, whatever `proxy_cache_key` says.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use http::{HeaderName, Method, header};

use crate::engine::exchange::Exchange;
use crate::model::route::caching::{CacheChoice, CacheZone, Caching};
use crate::model::route::proxying::Proxying;
use crate::proxy::cache::{Cache, CacheKey, Entry, Identity};
use crate::script::template::Template;
use crate::script::variable::Builtin;

/// No zone of a snippet has an empty name.
static STANDARD_ZONE: LazyLock<Arc<CacheZone>> = LazyLock::new(|| {
    Arc::new(CacheZone {
        name: String::new(),
        inactive: Duration::from_secs(24 * 3600),
        max_size: u64::MAX,
    })
});

pub struct Query {
    pub caching: Arc<Caching>,
    pub zone: Arc<CacheZone>,
    /// The key of the first variant.
    primary: CacheKey,
    /// The key of the request's variant, where the first is another.
    secondary: Option<CacheKey>,
    first: Option<Arc<Entry>>,
}

impl Query {
    /// `None` for a request that the cache has nothing to do with.
    pub fn new(exchange: &Exchange, proxying: &Proxying, caching: &Arc<Caching>, has_body: bool) -> Option<Self> {
        let is_read = matches!(exchange.method, Method::GET | Method::HEAD);
        let zone = match &caching.choice {
            CacheChoice::Standard if is_read && !has_body && !exchange.headers.contains_key(header::UPGRADE) => {
                return Some(Self::with(caching, &STANDARD_ZONE, of_url(exchange)));
            }
            CacheChoice::Standard | CacheChoice::Off => return None,
            CacheChoice::Zone(zone) => zone,
            CacheChoice::ByVariable(name, zones) => zones.get(str::from_utf8(&name.render(exchange)).ok()?)?,
        };
        // A body that is too long to be read is empty in a variable, and all such requests would have one key.
        let is_body_lost =
            has_body && caching.key_has(Builtin::RequestBody) && exchange.builtin(Builtin::RequestBody).is_empty();
        if is_body_lost || !caching.takes(&exchange.method) {
            return None;
        }
        let mut key = of_host(exchange, zone);
        match &caching.key {
            Some(text) => append(&mut key.bytes, &text.render(exchange)),
            None => append_destination(&mut key.bytes, exchange, proxying),
        }
        Some(Self::with(caching, zone, key))
    }

    fn with(caching: &Arc<Caching>, zone: &Arc<CacheZone>, primary: CacheKey) -> Self {
        Self {
            caching: caching.clone(),
            zone: zone.clone(),
            primary,
            secondary: None,
            first: None,
        }
    }

    /// The key that the last look-up ended at.
    pub fn key(&self) -> &CacheKey {
        self.secondary.as_ref().unwrap_or(&self.primary)
    }

    pub fn look_up(
        &mut self,
        cache: &Cache,
        exchange: &Exchange,
        proxying: &Proxying,
        now: Instant,
    ) -> Option<Arc<Entry>> {
        (self.first, self.secondary) = (None, None);
        let first = cache.get(&self.primary, now)?;
        let variant = self.variant(&first.identity.vary, exchange, proxying);
        if *variant == *first.identity.variant {
            return Some(first);
        }
        let mut key = self.primary.clone();
        append(&mut key.bytes, &first.identity.family.to_le_bytes());
        append(&mut key.bytes, &variant);
        self.first = Some(first);
        cache.get(self.secondary.insert(key), now)
    }

    /// Says what a response with this `vary` is for, and under which key it goes. `before` is the entry that it replaces.
    pub fn place(
        &self,
        vary: Box<[HeaderName]>,
        before: Option<&Entry>,
        exchange: &Exchange,
        proxying: &Proxying,
    ) -> (Identity, &CacheKey) {
        let first = self
            .first
            .as_deref()
            .or(before)
            .filter(|first| first.identity.vary == vary);
        let identity = Identity {
            host: exchange.hostname.as_str().into(),
            target: exchange.target.as_str().into(),
            variant: self.variant(&vary, exchange, proxying).into(),
            family: first.map_or_else(|| fastrand::u64(..), |first| first.identity.family),
            vary,
        };
        (identity, if first.is_some() { self.key() } else { &self.primary })
    }

    fn variant(&self, vary: &[HeaderName], exchange: &Exchange, proxying: &Proxying) -> Vec<u8> {
        let mut variant = Vec::new();
        // Its key is the URL alone, so that a change of that resource finds every variant.
        if self.caching.is_standard() {
            variant.reserve(256);
            append_destination(&mut variant, exchange, proxying);
            append(
                &mut variant,
                &self
                    .caching
                    .key
                    .as_ref()
                    .map(|key| key.render(exchange))
                    .unwrap_or_default(),
            );
        }
        for name in vary {
            // The backend's answer depends on what it is sent, such as the user that an auth server has named.
            let mut value = proxying.headers.value_of(name, exchange);
            if [header::ACCEPT_CHARSET, header::ACCEPT_ENCODING, header::ACCEPT_LANGUAGE].contains(name) {
                let words = value
                    .split(|byte| matches!(byte, b' ' | b','))
                    .filter(|word| !word.is_empty());
                value = Vec::from_iter(words).join(&b',');
            }
            append(&mut variant, &value);
        }
        variant
    }
}

/// The request's key in the standard cache.
pub fn of_url(exchange: &Exchange) -> CacheKey {
    let mut key = of_host(exchange, &STANDARD_ZONE);
    append(&mut key.bytes, exchange.target.as_str().as_bytes());
    key
}

fn of_host(exchange: &Exchange, zone: &CacheZone) -> CacheKey {
    let namespace = exchange.origin.as_ref().map_or("", |origin| origin.namespace());
    let mut key = CacheKey::in_space(namespace, &zone.name);
    append(&mut key.bytes, exchange.hostname.as_bytes());
    key
}

/// Which route sends the request where, and what the backend is told of how it came.
fn append_destination(bytes: &mut Vec<u8>, exchange: &Exchange, proxying: &Proxying) {
    if let Some(origin) = &exchange.origin {
        append(bytes, origin.name().as_bytes());
        append(bytes, &origin.rule.to_le_bytes());
    }
    for host in proxying.headers.listed.iter().filter(|each| each.name == header::HOST) {
        append(bytes, &host.value.render(exchange));
    }

    let parts = [
        Builtin::PassAccessScheme,
        Builtin::BestHttpHost,
        Builtin::PassPort,
        Builtin::ProxyHost,
        Builtin::ProxyAlternativeUpstreamName,
    ];
    for part in parts {
        append(bytes, &exchange.builtin(part));
    }
    append(
        bytes,
        exchange
            .target_to_send()
            .as_ref()
            .map_or("", |target| target.as_str())
            .as_bytes(),
    );
}

/// With its length before it, no part can pass for two.
fn append(bytes: &mut Vec<u8>, part: &[u8]) {
    bytes.extend_from_slice(&(part.len() as u32).to_le_bytes());
    bytes.extend_from_slice(part);
}

/// nginx's test for `proxy_cache_bypass` and `proxy_no_cache`.
pub fn is_any_set(tests: &[Template], exchange: &Exchange) -> bool {
    tests.iter().any(|test| !matches!(&*test.render(exchange), b"" | b"0"))
}
