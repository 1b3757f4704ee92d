//! Sizes and times.

use std::time::Duration;

use schemars::{Schema, json_schema};
use serde_json::Value as Json;

use super::declaration::{Kind, scalar_text};

/// The cap on every time. It is longer than anyone waits, and short enough to add to any instant.
pub const MAX_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const TIME_PATTERN: &str = "^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$";

/// Returns the schema of a field that is a whole number, or a string that matches `pattern`.
pub fn int_or_string(pattern: &str) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "pattern": pattern, "minLength": 1, "maxLength": 32, "minimum": 0})
}

/// Converts text to a JSON number if it is one, and otherwise to a JSON string.
fn number_or_text(text: &str) -> Json {
    text.trim()
        .parse::<u64>()
        .map_or_else(|_| text.trim().into(), Json::from)
}

/// Splits text into its leading number and the rest.
fn split_number(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}

/// Parses one of nginx's sizes into bytes: `512`, `8k`, `1M`, `2g`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let bytes = split_number(text).and_then(|(number, unit)| {
        let shift = ["", "k", "m", "g"]
            .iter()
            .position(|known| known.eq_ignore_ascii_case(unit))?
            * 10;
        number
            .checked_mul(1 << shift)
            .filter(|bytes| i64::try_from(*bytes).is_ok())
    });
    bytes.ok_or_else(|| format!("{text:?} is not a size"))
}

/// Parses one of nginx's times: `30`, `500ms`, `1h30m`. A bare number is seconds.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    const DAY: u64 = 86_400_000;
    const UNITS: [(&str, u64); 9] = [
        ("ms", 1),
        ("s", 1000),
        ("m", 60_000),
        ("h", 3_600_000),
        ("d", DAY),
        ("w", 7 * DAY),
        ("M", 30 * DAY),
        ("y", 365 * DAY),
        ("", 1000),
    ];
    let mut rest = text.trim();
    let mut total = 0_u64;
    loop {
        let (number, after) = split_number(rest).ok_or_else(|| format!("{text:?} is not a time"))?;
        let (unit, millis) = UNITS
            .into_iter()
            .find(|(unit, _)| after.starts_with(unit))
            .unwrap_or_default();
        total = total.saturating_add(number.saturating_mul(millis));
        rest = after[unit.len()..].trim_start();
        if rest.is_empty() {
            return Ok(Duration::from_millis(total).min(MAX_TIME));
        }
    }
}

/// A size in bytes.
pub struct Size;

impl Kind for Size {
    type Value = u64;

    fn expects(&self) -> String {
        "digits with an optional k, m or g, such as 8m".into()
    }

    fn parse(&self, text: &str) -> Result<u64, String> {
        parse_size(text.trim_matches(' '))
    }

    fn schema(&self) -> Schema {
        int_or_string("^[0-9]+([kKmMgG]|[KMG]i)?$")
    }

    fn parse_field(&self, json: &Json) -> Result<u64, String> {
        let text = scalar_text(json)?;
        // Kubernetes writes `8Mi` for nginx's `8M`.
        match text.strip_suffix('i') {
            Some(size) if size.ends_with(['K', 'M', 'G']) => parse_size(size),
            _ => parse_size(&text),
        }
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text.trim()).map(|_| number_or_text(text))
    }
}

/// A time that ingress-nginx takes as whole seconds only. As a field it may have a unit.
pub struct Seconds;

impl Kind for Seconds {
    type Value = Duration;

    fn expects(&self) -> String {
        "whole seconds without a unit, such as 60".into()
    }

    fn field_expects(&self) -> String {
        Time.expects()
    }

    fn parse(&self, text: &str) -> Result<Duration, String> {
        let seconds = text
            .parse()
            .map_err(|_| format!("{text:?} is not a number of seconds"))?;
        Ok(Duration::from_secs(seconds).min(MAX_TIME))
    }

    fn schema(&self) -> Schema {
        int_or_string(TIME_PATTERN)
    }

    fn parse_field(&self, json: &Json) -> Result<Duration, String> {
        Time.parse_field(json)
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(|time| time.as_secs().into())
    }
}

/// A time in nginx's spelling.
pub struct Time;

impl Kind for Time {
    type Value = Duration;

    fn expects(&self) -> String {
        "seconds, or a time such as 1500ms or 1h30m".into()
    }

    fn parse(&self, text: &str) -> Result<Duration, String> {
        parse_time(text)
    }

    fn schema(&self) -> Schema {
        int_or_string(TIME_PATTERN)
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(|_| number_or_text(text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_size_field_takes_each_ordinary_spelling() {
        for spelling in [
            json!("8m"),
            json!("8M"),
            json!("8Mi"),
            json!(8_388_608),
            json!("8388608"),
            json!("8192k"),
        ] {
            assert_eq!(Size.parse_field(&spelling), Ok(8 << 20), "{spelling}");
        }
        for bad in [
            json!("8 megs"),
            json!(-1),
            json!(1.5),
            json!("8i"),
            json!(""),
            json!("99999999999999g"),
        ] {
            assert!(Size.parse_field(&bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn units_of_time_are_for_fields_only() {
        assert_eq!(Seconds.parse_field(&json!("1500ms")), Ok(Duration::from_millis(1500)));
        assert_eq!(Seconds.parse_field(&json!("1h 30m5")), Ok(Duration::from_secs(5405)));
        assert_eq!(Seconds.parse("60"), Ok(Duration::from_secs(60)));
        for bad in ["60s", " 60", "1.5", "-1"] {
            assert!(Seconds.parse(bad).is_err(), "{bad}");
        }
        assert!(parse_time("5 minutes").is_err());
    }
}
