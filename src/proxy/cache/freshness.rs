//! For how long a response may be served from a cache, by nginx's rules and by those of RFC 9111.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use http::{HeaderMap, HeaderName, header};

use crate::base::headers::{entries, media_type, number};

const X_ACCEL_EXPIRES: HeaderName = HeaderName::from_static("x-accel-expires");
/// RFC 9111's cap on a number of seconds.
const MAX_SECONDS: u64 = 1 << 31;
/// nginx stores no response with a longer `Vary`.
const MAX_VARY_LENGTH: usize = 128;

#[derive(Clone, Copy)]
pub struct Freshness {
    pub received: Instant,
    /// How old the response was then.
    age: Duration,
    pub lifetime: Duration,
    /// For how long after that it may be served while it is renewed, and when that fails.
    pub while_updating: Duration,
    pub if_error: Duration,
}

impl Freshness {
    pub fn of(lifetime: Duration) -> Self {
        Self {
            received: Instant::now(),
            age: Duration::ZERO,
            lifetime,
            while_updating: Duration::ZERO,
            if_error: Duration::ZERO,
        }
    }

    pub fn age(&self, now: Instant) -> Duration {
        self.age + now.saturating_duration_since(self.received)
    }

    /// Whether it is fresh, or has been stale for less than `grace`.
    pub fn holds(&self, now: Instant, grace: Duration) -> bool {
        self.age(now) < self.lifetime + grace
    }

    fn with_extensions(self, control: &CacheControl) -> Self {
        let grace = |name| control.seconds(name).unwrap_or_default();
        Self {
            while_updating: grace("stale-while-revalidate"),
            if_error: grace("stale-if-error"),
            ..self
        }
    }
}

/// The directives of `Cache-Control`, with their names in lower case.
#[derive(Default)]
pub struct CacheControl(Vec<(String, String)>);

impl CacheControl {
    pub fn of(headers: &HeaderMap) -> Self {
        let lines = headers.get_all(header::CACHE_CONTROL).into_iter();
        let text = Vec::from_iter(lines.map(|line| String::from_utf8_lossy(line.as_bytes()))).join(",");
        let directive = |word: &str| {
            let (name, value) = word.split_once('=').unwrap_or((word, ""));
            (
                name.trim().to_ascii_lowercase(),
                value.trim().trim_matches('"').to_owned(),
            )
        };
        Self(
            text.split([',', ';', ' '])
                .filter(|word| !word.is_empty())
                .map(directive)
                .collect(),
        )
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(each, _)| each == name)
    }

    /// A value that is no number counts as zero, which makes a response stale.
    pub fn seconds(&self, name: &str) -> Option<Duration> {
        let (_, value) = self.0.iter().find(|(each, _)| each == name)?;
        Some(seconds(value).unwrap_or_default())
    }

    fn forbids_storing(&self) -> bool {
        ["no-cache", "no-store", "private"].iter().any(|name| self.has(name))
    }

    fn lifetime(&self) -> Option<Duration> {
        self.seconds("s-maxage").or_else(|| self.seconds("max-age"))
    }
}

fn seconds(digits: &str) -> Option<Duration> {
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| Duration::from_secs(digits.parse().unwrap_or(MAX_SECONDS).min(MAX_SECONDS)))
}

pub fn date(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok()
}

/// The time from `start` until `Expires`. A date that is not valid is in the past.
fn until_expires(headers: &HeaderMap, start: SystemTime) -> Option<Duration> {
    let left = date(headers, header::EXPIRES).and_then(|end| end.duration_since(start).ok());
    headers.contains_key(header::EXPIRES).then(|| left.unwrap_or_default())
}

/// The names in `Vary`, or `None` if no request can be known to match.
pub fn vary(headers: &HeaderMap) -> Option<Box<[HeaderName]>> {
    let lines = || headers.get_all(header::VARY).into_iter();
    if lines().map(|line| line.len()).sum::<usize>() > MAX_VARY_LENGTH || lines().any(|line| line.to_str().is_err()) {
        return None;
    }
    let names = entries(headers, header::VARY).flat_map(str::split_whitespace);
    names.map(|name| name.parse().ok().filter(|_| name != "*")).collect()
}

/// The headers of a response keep it out of the cache.
pub struct Forbidden;

/// What a response says of itself to nginx, which reads none of the `ignored` headers. `configured` is the lifetime for
/// one that says nothing.
pub fn as_nginx(
    headers: &HeaderMap,
    ignored: &[HeaderName],
    configured: Option<Duration>,
) -> Result<Option<Freshness>, Forbidden> {
    let counts = |name: &HeaderName| headers.contains_key(name) && !ignored.contains(name);
    if counts(&header::SET_COOKIE) || (counts(&header::VARY) && vary(headers).is_none()) {
        return Err(Forbidden);
    }
    let control = if counts(&header::CACHE_CONTROL) {
        CacheControl::of(headers)
    } else {
        CacheControl::default()
    };
    let fresh_for = |lifetime| Freshness::of(lifetime).with_extensions(&control);
    let for_nginx = headers
        .get(X_ACCEL_EXPIRES)
        .filter(|_| counts(&X_ACCEL_EXPIRES))
        .and_then(|value| value.to_str().ok());
    // A moment in the past stores a response that is stale at once.
    if let Some(moment) = for_nginx.and_then(|text| text.strip_prefix('@')?.parse::<u32>().ok()) {
        let end = UNIX_EPOCH + Duration::from_secs(moment.into());
        return Ok(Some(fresh_for(
            end.duration_since(SystemTime::now()).unwrap_or_default(),
        )));
    }
    let lifetime = match for_nginx.and_then(seconds) {
        Some(lifetime) => Some(lifetime),
        None if control.forbids_storing() => return Err(Forbidden),
        None => control
            .lifetime()
            .or_else(|| until_expires(headers, SystemTime::now()).filter(|_| counts(&header::EXPIRES))),
    };
    match lifetime {
        Some(Duration::ZERO) => Err(Forbidden),
        said => Ok(said.or(configured).map(fresh_for)),
    }
}

/// The freshness of a response in a shared cache, if it may be stored. No lifetime is guessed. `is_personal` says that the
/// request had credentials or cookies.
pub fn as_standard(status: u16, headers: &HeaderMap, is_personal: bool) -> Option<Freshness> {
    let control = CacheControl::of(headers);
    let is_public = control.has("public") || control.has("s-maxage");
    let is_stream = media_type(headers).eq_ignore_ascii_case(b"text/event-stream");
    let is_whole = status >= 200 && !matches!(status, 206 | 304 | 412 | 416) && !is_stream;
    if !is_whole || control.forbids_storing() || headers.contains_key(header::SET_COOKIE) || (is_personal && !is_public)
    {
        return None;
    }
    let sent = date(headers, header::DATE).unwrap_or_else(SystemTime::now);
    let mut freshness = Freshness::of(control.lifetime().or_else(|| until_expires(headers, sent))?);
    freshness.age = Duration::from_secs(number(headers, &header::AGE).unwrap_or(0).min(MAX_SECONDS));
    if !control.has("must-revalidate") && !control.has("proxy-revalidate") {
        freshness = freshness.with_extensions(&control);
    }
    let grace = freshness.while_updating.max(freshness.if_error);
    freshness.holds(freshness.received, grace).then_some(freshness)
}
