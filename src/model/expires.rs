//! nginx's `expires`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::{HeaderMap, header};

use super::exchange::Exchange;
use super::headers::header_value;
use super::template::Template;

/// Within the years that a date can be written for.
const LATEST: i64 = 1 << 37;

#[derive(Clone, Debug)]
pub enum Expires {
    Off,
    Epoch,
    Max,
    Seconds(i64),
    /// Seconds from `Last-Modified`.
    Modified(i64),
    /// Read for each response. A value that cannot be read changes nothing.
    Computed(Template, fn(&str) -> Result<Expires, String>),
}

impl Expires {
    pub(super) fn apply(&self, exchange: &Exchange, headers: &mut HeaderMap) {
        let seconds_of = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
        let now = seconds_of(SystemTime::now());
        let (date, max_age) = match self {
            Self::Off => return,
            Self::Epoch => (1, -1),
            Self::Max => (2_145_916_555, 315_360_000),
            Self::Seconds(seconds) => (now + seconds, *seconds),
            Self::Modified(seconds) => {
                let modified = headers.get(header::LAST_MODIFIED).and_then(|date| date.to_str().ok());
                let date =
                    modified.and_then(|date| httpdate::parse_http_date(date).ok()).map_or(now, seconds_of) + seconds;
                (date, if *seconds < 0 { -1 } else { date - now })
            }
            Self::Computed(template, parse) => {
                if let Ok(expires) = parse(&String::from_utf8_lossy(&template.render(exchange))) {
                    expires.apply(exchange, headers);
                }
                return;
            }
        };
        let date = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(date.clamp(0, LATEST) as u64));
        let control = if max_age < 0 { "no-cache".into() } else { format!("max-age={max_age}") };
        headers.insert(header::EXPIRES, header_value(date));
        headers.insert(header::CACHE_CONTROL, header_value(control));
    }
}
