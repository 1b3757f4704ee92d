//! Auth responses, kept as nginx's `proxy_cache` keeps them.

use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use http::{HeaderMap, HeaderName, header};
use lru::LruCache;
use parking_lot::Mutex;

use crate::engine::exchange::Exchange;
use crate::model::route::access::AuthCache;
use crate::proxy::cache::freshness;
use crate::script::variable::Builtin;

const MAX_BYTES: usize = 32 << 20;
/// What an entry costs besides its headers' text.
const OVERHEAD: usize = 1024;
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

pub type CacheKey = [u8; 32];

#[derive(Clone)]
pub struct AuthResponse {
    pub status: u16,
    pub headers: HeaderMap,
}

struct Entry {
    answer: AuthResponse,
    expires: Instant,
    size: usize,
}

pub struct AuthResponseCache(Mutex<Entries>);

struct Entries {
    by_key: LruCache<CacheKey, Entry>,
    /// The sum of their sizes.
    size: usize,
}

impl Default for AuthResponseCache {
    fn default() -> Self {
        Self(Mutex::new(Entries {
            by_key: LruCache::unbounded(),
            size: 0,
        }))
    }
}

pub fn key(cache: &AuthCache, exchange: &Exchange) -> CacheKey {
    let place = [
        cache.scope.as_bytes(),
        exchange.host.name.as_bytes(),
        &exchange.builtin(Builtin::LocationPath),
    ]
    .join(&0);
    let mut key = CacheKey::default();
    key.copy_from_slice(digest(&SHA256, &[&place[..], &cache.key.render(exchange)].join(&0)).as_ref());
    key
}

/// How long a response may be kept, if at all. The `ignored` headers have no say in that.
fn lifetime(
    cache: &AuthCache,
    AuthResponse { status, headers }: &AuthResponse,
    ignored: &[HeaderName],
) -> Option<Duration> {
    // There is one entry for each key, and no variants.
    let is_harmless = |name: &HeaderName| name == header::ACCEPT_ENCODING || name == header::ORIGIN;
    if !ignored.contains(&header::VARY) && !freshness::vary(headers)?.iter().all(is_harmless) {
        return None;
    }
    let configured = cache
        .lifetimes
        .iter()
        .find(|(statuses, _)| statuses.contains(status))
        .map(|(_, time)| *time);
    Some(freshness::as_nginx(headers, ignored, configured).ok()??.lifetime)
}

impl AuthResponseCache {
    pub fn get(&self, key: &CacheKey) -> Option<AuthResponse> {
        let mut entries = self.0.lock();
        let entry = entries.by_key.get(key)?;
        if Instant::now() < entry.expires {
            Some(entry.answer.clone())
        } else {
            None
        }
    }

    pub fn put(&self, key: CacheKey, cache: &AuthCache, answer: &AuthResponse, ignored: &[HeaderName]) {
        let Some(lifetime) = lifetime(cache, answer, ignored).filter(|time| !time.is_zero()) else {
            return;
        };
        // Copies, since the values are slices of the buffer that the response was read into.
        let copy =
            |(name, value): (&HeaderName, &http::HeaderValue)| Some((name.clone(), value.as_bytes().try_into().ok()?));
        let headers: HeaderMap = answer.headers.iter().filter_map(copy).collect();
        let size = OVERHEAD
            + headers
                .iter()
                .map(|(name, value)| name.as_str().len() + value.len())
                .sum::<usize>();
        let entry = Entry {
            answer: AuthResponse {
                status: answer.status,
                headers,
            },
            expires: Instant::now() + lifetime.min(MAX_LIFETIME),
            size,
        };
        let mut entries = self.0.lock();
        entries.size += size;
        if let Some(replaced) = entries.by_key.put(key, entry) {
            entries.size -= replaced.size;
        }
        while entries.size > MAX_BYTES
            && let Some((_, oldest)) = entries.by_key.pop_lru()
        {
            entries.size -= oldest.size;
        }
    }
}
