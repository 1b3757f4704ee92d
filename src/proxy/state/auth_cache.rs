//! Auth responses, kept as nginx's `proxy_cache` keeps them.

use std::time::{Duration, Instant, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use http::{HeaderMap, header};
use lru::LruCache;
use parking_lot::Mutex;

use crate::model::access::AuthCache;
use crate::model::exchange::Exchange;
use crate::model::headers::entries;
use crate::model::variable::Builtin;

const MOST_BYTES: usize = 32 << 20;
/// What an entry costs besides its headers' text.
const OVERHEAD: usize = 1024;
const LONGEST_LIFE: Duration = Duration::from_secs(365 * 24 * 3600);

pub type CacheKey = [u8; 32];

#[derive(Clone)]
pub struct AuthAnswer {
    pub status: u16,
    pub headers: HeaderMap,
}

struct Entry {
    answer: AuthAnswer,
    expires: Instant,
    size: usize,
}

/// The entries, and their size.
pub struct AuthAnswers(Mutex<(LruCache<CacheKey, Entry>, usize)>);

impl Default for AuthAnswers {
    fn default() -> Self {
        Self(Mutex::new((LruCache::unbounded(), 0)))
    }
}

pub fn key(cache: &AuthCache, exchange: &Exchange) -> CacheKey {
    let place =
        [cache.scope.as_bytes(), exchange.host.name.as_bytes(), &exchange.builtin(Builtin::LocationPath)].join(&0);
    let mut key = CacheKey::default();
    key.copy_from_slice(digest(&SHA256, &[&place[..], &cache.key.render(exchange)].join(&0)).as_ref());
    key
}

/// What the response says comes before the configured times.
fn lifetime(cache: &AuthCache, AuthAnswer { status, headers }: &AuthAnswer) -> Option<Duration> {
    let words = |name| entries(headers, name).map(|word| word.trim().to_ascii_lowercase()).collect::<Vec<_>>();
    let control = words(header::CACHE_CONTROL);
    // It overrules Cache-Control and Expires.
    let for_nginx = headers.get("x-accel-expires").and_then(|value| value.to_str().ok()?.parse().ok());
    let is_private = for_nginx.is_none()
        && control.iter().any(|word| ["no-cache", "no-store", "private"].iter().any(|start| word.starts_with(start)));
    if is_private
        || headers.contains_key(header::SET_COOKIE)
        || words(header::VARY).iter().any(|name| name != "accept-encoding" && name != "origin")
    {
        return None;
    }
    let seconds =
        |start| control.iter().find_map(|word| word.strip_prefix(start)?.parse().ok()).map(Duration::from_secs);
    let until = |date: &http::HeaderValue| {
        httpdate::parse_http_date(date.to_str().ok()?).ok()?.duration_since(SystemTime::now()).ok()
    };
    (for_nginx.map(Duration::from_secs))
        .or_else(|| seconds("s-maxage="))
        .or_else(|| seconds("max-age="))
        .or_else(|| headers.get(header::EXPIRES).map(|date| until(date).unwrap_or_default()))
        .or_else(|| cache.lifetimes.iter().find(|(statuses, _)| statuses.contains(status)).map(|(_, time)| *time))
}

impl AuthAnswers {
    pub fn get(&self, key: &CacheKey) -> Option<AuthAnswer> {
        self.0.lock().0.get(key).filter(|entry| Instant::now() < entry.expires).map(|entry| entry.answer.clone())
    }

    pub fn put(&self, key: CacheKey, cache: &AuthCache, answer: &AuthAnswer) {
        let Some(lifetime) = lifetime(cache, answer).filter(|time| !time.is_zero()) else { return };
        // Copies, since the values are slices of the buffer that the response was read into.
        let copy = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
            Some((name.clone(), value.as_bytes().try_into().ok()?))
        };
        let headers: HeaderMap = answer.headers.iter().filter_map(copy).collect();
        let size = OVERHEAD + headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>();
        let entry = Entry {
            answer: AuthAnswer { status: answer.status, headers },
            expires: Instant::now() + lifetime.min(LONGEST_LIFE),
            size,
        };
        let (entries, total) = &mut *self.0.lock();
        *total += size;
        *total -= entries.put(key, entry).map_or(0, |before| before.size);
        while *total > MOST_BYTES
            && let Some((_, oldest)) = entries.pop_lru()
        {
            *total -= oldest.size;
        }
    }
}
