//! Whether `explain` says what the live proxy did with a probe of a recorded case.

use serde_json::Value;

use crate::parity::case::{Case, Probe, content, items};
use crate::parity::describe::ALL_NAMES;
use crate::support::{Cluster, tidegate};

const FROM_AUTH_SERVER: &str = "<from the auth server>";

/// `seen` is the probe's outcome, in the form of its `expect`.
pub fn disagreements(cluster: &Cluster, case: &Case, probe: &Probe, seen: &Value) -> Vec<String> {
    // These are more than a URL, a method, headers and an address can say.
    let is_beyond = probe.raw.is_some() || probe.repeat.is_some() || !probe.preamble.is_empty() || probe.chunked;
    if is_beyond || probe.send_cookies || probe.sni.is_some() || probe.client_cert.is_some() || !seen["status"].is_u64()
    {
        return Vec::new();
    }
    let mut command = tidegate();
    command
        .args(["explain", probe.url(), "--output=json", "-X", probe.method()])
        .args(&case.flags);
    command.arg("--kubeconfig").arg(cluster.kubeconfig());
    command.args(probe.from.iter().map(|address| format!("--from={address}")));
    command.args(
        probe
            .headers
            .0
            .iter()
            .map(|(name, value)| format!("--header={name}: {value}")),
    );
    let length = content(probe.size, probe.body.as_deref(), "").len();
    command.args((length > 0).then(|| format!("--header=Content-Length: {length}")));
    let output = command.output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    // The pods write down each byte as a character.
    match serde_json::from_str::<Value>(&output.stdout.iter().copied().map(char::from).collect::<String>()) {
        Ok(said) if agrees(&said, seen) => Vec::new(),
        Ok(said) => vec![format!("explain says {} {}", said["answer"], said["upstream"])],
        // What is no URL cannot be explained, and the proxy refuses it too.
        Err(_) if seen["status"] == 400 && error.contains("<URL>") => Vec::new(),
        Err(_) => vec![format!("explain failed: {error}")],
    }
}

/// Something that `explain` calls a condition may turn out otherwise. Nothing else may.
fn agrees(said: &Value, seen: &Value) -> bool {
    let (upstream, received) = (&said["upstream"], items(&seen["upstream"]));
    if upstream.is_null() {
        return is_the_answer(&said["answer"], seen) || is_excused(said, seen);
    }
    let service = upstream["backend"]
        .as_str()
        .and_then(|backend| backend.split(['/', ':']).nth(1));
    let is_service =
        |name: &str| name == "outside" || service.is_none_or(|it| name.trim_end_matches("@cluster-ip") == it);
    let mut same = received.iter().filter(|request| has_line(upstream, request));
    match same.find(|request| is_service(request["service"].as_str().unwrap())) {
        Some(request) => has_headers(upstream, request),
        None => is_excused(said, seen) || was_unreachable(seen),
    }
}

/// Whether the upstream could not be reached, which only a live request can tell. The 502 or 504 that follows may
/// have gone to a custom error backend.
fn was_unreachable(seen: &Value) -> bool {
    match items(&seen["upstream"]) {
        [] => matches!(seen["status"].as_u64(), Some(502 | 504)),
        [error_page] => matches!(error_page["headers"]["x-code"].as_str(), Some("502" | "504")),
        _ => false,
    }
}

fn is_the_answer(answer: &Value, seen: &Value) -> bool {
    let location = &seen["headers"]["location"];
    let is_location = is_masked(location) || *location == answer["location"];
    answer["status"] == seen["status"] && is_location && items(&seen["upstream"]).is_empty()
}

/// Whether the live outcome is one that a condition can lead to.
fn is_excused(said: &Value, seen: &Value) -> bool {
    let (status, received) = (seen["status"].as_u64().unwrap(), items(&seen["upstream"]));
    items(&said["dependsOn"])
        .iter()
        .any(|dependency| match dependency.as_str().unwrap() {
            "Chance" => received
                .iter()
                .any(|request| said["upstream"].is_null() || has_line(&said["upstream"], request)),
            // The server was asked and refused, or could not be asked.
            "AuthServer" => (status >= 300 && !received.is_empty()) || status == 500,
            "Cache" => seen["headers"]["x-cache"] == "HIT" && received.is_empty(),
            "DigestAuth" => status == 401,
            "Limits" => matches!(status, 429 | 503) && received.is_empty(),
            _ => false,
        })
}

fn has_line(upstream: &Value, request: &Value) -> bool {
    let line = format!(
        "{} {}",
        upstream["method"].as_str().unwrap(),
        upstream["target"].as_str().unwrap()
    );
    request["request"].as_str().unwrap().split(" HTTP/").next() == Some(&line)
}

/// Each header that `explain` shows must have arrived, and each that a recording compares must have its value.
fn has_headers(upstream: &Value, request: &Value) -> bool {
    let said = items(&upstream["headers"]);
    let is_excused = |name: &str| {
        let is_from_auth_server =
            |header: &Value| header[0] == name && header[1].to_string().contains(FROM_AUTH_SERVER);
        matches!(name, "connection" | "content-length" | "transfer-encoding") || said.iter().any(is_from_auth_server)
    };
    let has_arrived = |name: &Value| is_excused(name.as_str().unwrap()) || items(&request[ALL_NAMES]).contains(name);
    // A recording shows an absent header as null.
    let has_value = |(name, value): (&String, &Value)| {
        let lines = said
            .iter()
            .filter(|header| header[0] == **name)
            .map(|header| &header[1]);
        let received = items(value).iter().chain(Some(value).filter(|value| value.is_string()));
        is_excused(name) || is_masked(value) || lines.eq(received)
    };
    said.iter().all(|header| has_arrived(&header[0])) && request["headers"].as_object().unwrap().iter().all(has_value)
}

/// A recording marks what changes from one request to the next.
fn is_masked(value: &Value) -> bool {
    value.to_string().contains('<')
}
