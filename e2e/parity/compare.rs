//! How what a probe saw departs from its recording.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::case::{Probe, items};
use super::describe::ALL_NAMES;

pub fn differences(probe: &Probe, got: &Value) -> Vec<String> {
    if probe.expect.is_null() {
        return vec!["nothing is recorded".to_owned()];
    }
    walk(probe, "", &probe.expect, got)
}

fn walk(probe: &Probe, place: &str, want: &Value, have: &Value) -> Vec<String> {
    let differ = |want: &Value, have: &Value| {
        if want == have {
            Vec::new()
        } else {
            vec![format!("{place}: expected {want}, got {have}")]
        }
    };
    if probe.ignore.iter().any(|ignored| ignored == place) {
        return Vec::new();
    }
    if [want, have].iter().all(|side| side.is_object() || side.is_null()) {
        let keys: BTreeSet<_> = [want, have]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|map| map.keys())
            .collect();
        let inner = |key: &String| {
            walk(
                probe,
                format!("{place}.{key}").trim_start_matches('.'),
                &want[key],
                &have[key],
            )
        };
        return keys
            .into_iter()
            .filter(|key| *key != ALL_NAMES)
            .flat_map(inner)
            .collect();
    }
    let count = |side: &Value| side.as_u64().unwrap_or(0);
    let is_count = place.starts_with("statuses.") || place.starts_with("services.");
    match place {
        "upstream" if items(want).len() == items(have).len() => items(want)
            .iter()
            .zip(items(have))
            .flat_map(|(want, have)| walk(probe, place, want, have))
            .collect(),
        "upstream" => differ(&requests(want), &requests(have)),
        "headers.set-cookie" => differ(&cookie_parts(want), &cookie_parts(have)),
        _ if is_count && count(want).abs_diff(count(have)) <= probe.tolerance => Vec::new(),
        _ => differ(want, have),
    }
}

fn requests(upstream: &Value) -> Value {
    items(upstream)
        .iter()
        .map(|each| json!([each["service"], each["request"]]))
        .collect()
}

/// Set-Cookie values, where neither the order of attributes nor the case of their names counts.
fn cookie_parts(cookies: &Value) -> Value {
    let attribute = |text: &str| {
        let (name, rest) = text.split_at(text.find('=').unwrap_or(text.len()));
        name.to_lowercase() + rest
    };
    let parts = |cookie: &str| {
        let (pair, attributes) = cookie.split_once(';').unwrap_or((cookie, ""));
        let attributes = attributes.split(';').map(str::trim).filter(|text| !text.is_empty());
        (pair.to_owned(), attributes.map(attribute).collect::<BTreeSet<_>>())
    };
    let mut all: Vec<_> = items(cookies)
        .iter()
        .chain([cookies])
        .filter_map(Value::as_str)
        .map(parts)
        .collect();
    all.sort();
    json!(all)
}

#[test]
fn every_kind_of_departure_is_found() {
    let upstream = json!([{"service": "web", "request": "GET /"}]);
    let expect = json!({"status": 200, "headers": {"set-cookie": "a=1; Path=/; Secure"}, "upstream": upstream});
    let found = |pointer: &str, value: Value| {
        let mut got = expect.clone();
        *got.pointer_mut(pointer).unwrap() = value;
        differences(
            &Probe {
                expect: expect.clone(),
                ..Probe::default()
            },
            &got,
        )
        .len()
    };
    assert_eq!(found("/headers/set-cookie", json!("a=1; secure; path=/")), 0);
    assert_eq!(found("/headers/set-cookie", json!("a=1; Path=/")), 1);
    assert_eq!(found("/status", json!("closed")), 1);
    assert_eq!(found("/headers", json!({"x-extra": "1"})), 2);
    assert_eq!(found("/upstream", json!([])), 1);
    assert_eq!(
        found(
            "/upstream/0",
            json!({"service": "web", "request": "GET /", "headers": {"x-a": "1"}})
        ),
        1
    );
}
