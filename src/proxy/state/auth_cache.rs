//! Auth responses, kept as nginx's `proxy_cache` keeps them.

use std::time::{Duration, Instant, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use http::{HeaderMap, header};
use lru::LruCache;
use parking_lot::Mutex;

use crate::base::headers::entries;
use crate::engine::exchange::Exchange;
use crate::model::route::access::AuthCache;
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

/// How long a response may be kept, if at all. What the response says comes before the configured times.
fn lifetime(cache: &AuthCache, AuthResponse { status, headers }: &AuthResponse) -> Option<Duration> {
    let words = |name| {
        entries(headers, name)
            .map(|word| word.trim().to_ascii_lowercase())
            .collect::<Vec<_>>()
    };
    let control = words(header::CACHE_CONTROL);
    // X-Accel-Expires overrules Cache-Control and Expires.
    let for_nginx = headers
        .get("x-accel-expires")
        .and_then(|value| value.to_str().ok()?.parse().ok());
    let is_private = for_nginx.is_none()
        && control.iter().any(|word| {
            ["no-cache", "no-store", "private"]
                .iter()
                .any(|start| word.starts_with(start))
        });
    if is_private
        || headers.contains_key(header::SET_COOKIE)
        || words(header::VARY)
            .iter()
            .any(|name| name != "accept-encoding" && name != "origin")
    {
        return None;
    }
    let seconds = |start| {
        control
            .iter()
            .find_map(|word| word.strip_prefix(start)?.parse().ok())
            .map(Duration::from_secs)
    };
    let until = |date: &http::HeaderValue| {
        httpdate::parse_http_date(date.to_str().ok()?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    (for_nginx.map(Duration::from_secs))
        .or_else(|| seconds("s-maxage="))
        .or_else(|| seconds("max-age="))
        .or_else(|| headers.get(header::EXPIRES).map(|date| until(date).unwrap_or_default()))
        .or_else(|| {
            cache
                .lifetimes
                .iter()
                .find(|(statuses, _)| statuses.contains(status))
                .map(|(_, time)| *time)
        })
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

    /// The `ignored` headers have no say in whether the response is kept.
    pub fn put(&self, key: CacheKey, cache: &AuthCache, answer: &AuthResponse, ignored: &[http::HeaderName]) {
        let mut judged = answer.clone();
        for name in ignored {
            judged.headers.remove(name);
        }
        let Some(lifetime) = lifetime(cache, &judged).filter(|time| !time.is_zero()) else {
            return;
        };
        // Copies, since the values are slices of the buffer that the response was read into.
        let copy = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
            Some((name.clone(), value.as_bytes().try_into().ok()?))
        };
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
