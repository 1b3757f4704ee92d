//! Writes down what a probe saw, leaving out what recordings leave out.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::case::{Fields, Probe};
use super::pods::Seen;
use super::probe::{Cookies, Outcome};

/// Headers on nearly every message. They are compared only where a probe names them in `watch`.
const ROUTINE: &str = "date server connection keep-alive content-length transfer-encoding content-type \
    strict-transport-security accept-encoding user-agent x-request-id x-real-ip x-scheme x-forwarded-for \
    x-forwarded-host x-forwarded-port x-forwarded-proto x-forwarded-scheme x-forwarded-server \
    x-original-forwarded-for x-original-forwarded-host x-content-type-options";
/// The key for the names of all the headers of an upstream request. No recording has it; `explain` is held to it.
pub const ALL_NAMES: &str = "allNames";
const LONGEST_BODY: usize = 399;

static VOLATILE: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
    [
        (r"\w{3}, \d\d[ -]\w{3}[ -]\d{2,4} \d\d:\d\d:\d\d GMT", "<date>"),
        (r"-----BEGIN%20CERTIFICATE-----.*", "<escaped certificate>"),
        (r"\b[0-9a-f]{32}\b", "<id>"),
    ]
    .map(|(pattern, mark)| (Regex::new(pattern).unwrap(), mark))
});

pub fn describe(probe: &Probe, outcome: &Outcome, mut seen: Vec<Seen>, cookies: &Cookies) -> Value {
    let watched: Vec<_> = probe.watch.iter().map(|name| name.to_lowercase()).collect();
    let downstream: Vec<_> = watched
        .iter()
        .map(String::as_str)
        .filter(|name| !name.starts_with('>'))
        .collect();
    let upstream: Vec<_> = watched.iter().filter_map(|name| name.strip_prefix('>')).collect();

    let mut headers = outcome.response.headers.clone();
    for (_, value) in headers.iter_mut().filter(|(name, _)| name == "set-cookie") {
        mask_own_cookie(probe, value);
    }
    let headers = significant(&headers, &downstream, &[]);

    let body = &outcome.response.body;
    let from_backend = ["from ", "xxx", "tunnel"]
        .iter()
        .any(|start| body.starts_with(start.as_bytes()));
    let shown = !headers.contains_key("content-encoding") && (from_backend || probe.watch_body);
    let text = || {
        if body.len() > LONGEST_BODY {
            format!("<{} bytes>", body.len())
        } else {
            outcome.response.text()
        }
    };

    let host = probe.url().split('/').nth(2).unwrap_or_default();
    let mut sent = vec![
        ("host".to_owned(), host.to_owned()),
        ("cookie".to_owned(), cookies.header()),
    ];
    sent.extend(
        probe
            .headers
            .0
            .iter()
            .map(|(name, value)| (name.to_lowercase(), value.clone())),
    );
    seen.sort_by(|one, other| one.service.cmp(&other.service));
    let received = |Seen { service, request, .. }: &Seen| {
        let without_version = request.line.rsplit_once(' ').map_or("", |(rest, _)| rest);
        json!({
            "service": service,
            "request": if probe.watch_version { &request.line } else { without_version },
            "headers": significant(&request.headers, &upstream, &sent),
            ALL_NAMES: request.headers.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            "body": Some(request.body.len()).filter(|&length| length > 0),
            "tls": request.tls.as_ref().map(|tls| json!({"sni": tls.sni, "client": tls.peer})),
        })
    };
    json!({
        "status": outcome.status,
        "certificate": outcome.certificate,
        "headers": headers,
        "body": shown.then(text),
        "upstream": seen.iter().map(received).collect::<Value>(),
    })
}

/// The value of a cookie that no backend sent is the proxy's own choice.
fn mask_own_cookie(probe: &Probe, cookie: &mut String) {
    let pair = |text: &str| text.split(';').next().unwrap_or_default().to_owned();
    let own = pair(cookie);
    let from_backend = probe
        .replies
        .values()
        .flat_map(|reply| &reply.headers.0)
        .any(|(_, sent)| pair(sent) == own);
    if !from_backend && let Some(equals @ 1..) = own.find('=') {
        cookie.replace_range(equals + 1..own.len(), "<value>");
    }
}

/// The headers worth comparing, less those in `unless`. A watched header that is absent is null.
fn significant(headers: &[(String, String)], watched: &[&str], unless: &[(String, String)]) -> Fields {
    let mut found: BTreeMap<&str, Vec<String>> = watched.iter().map(|&name| (name, Vec::new())).collect();
    for header @ (name, value) in headers {
        let routine = ROUTINE.split(' ').any(|routine| routine == name);
        if watched.contains(&name.as_str()) || !(routine || unless.contains(header)) {
            let mask = |value: String, (pattern, mark): &(Regex, &str)| pattern.replace_all(&value, *mark).into_owned();
            found
                .entry(name)
                .or_default()
                .push(VOLATILE.iter().fold(value.clone(), mask));
        }
    }
    let value = |values: Vec<String>| {
        if values.len() > 1 {
            json!(values)
        } else {
            json!(values.first())
        }
    };
    found
        .into_iter()
        .map(|(name, values)| (name.to_owned(), value(values)))
        .collect()
}
