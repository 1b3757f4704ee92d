//! Whether `explain` says what the live proxy did with a probe of a recorded case.

use serde_json::Value;

use crate::parity::case::{Case, Probe, content, items};
use crate::support::{Cluster, tidegate};

/// `seen` is the probe's outcome, in the form of its `expect`.
pub fn disagreements(cluster: &Cluster, case: &Case, probe: &Probe, seen: &Value) -> Vec<String> {
    // These are more than a URL, a method, headers and an address can say.
    let is_beyond = probe.raw.is_some() || probe.repeat.is_some() || !probe.preamble.is_empty() || probe.chunked;
    if is_beyond || probe.send_cookies || probe.sni.is_some() || probe.client_cert.is_some() || !seen["status"].is_u64()
    {
        return Vec::new();
    }
    let mut command = tidegate();
    command.args(["explain", probe.url(), "--output=json", "-X", probe.method()]).args(&case.flags);
    command.arg("--kubeconfig").arg(cluster.kubeconfig());
    command.args(probe.from.iter().map(|address| format!("--from={address}")));
    command.args(probe.headers.0.iter().map(|(name, value)| format!("--header={name}: {value}")));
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

fn agrees(said: &Value, seen: &Value) -> bool {
    let (answer, upstream, received) = (&said["answer"], &said["upstream"], items(&seen["upstream"]));
    let conditions = said["conditions"].to_string();
    let was_turned_away = conditions != "[]" && seen["status"].as_u64() >= Some(300);
    if upstream.is_null() {
        // A recording masks the parts of a header that change.
        let location = seen["headers"]["location"].as_str().unwrap_or_default();
        let is_location = location.contains('<') || location.ends_with(answer["location"].as_str().unwrap_or_default());
        return was_turned_away || (answer["status"] == seen["status"] && is_location && received.is_empty());
    }
    let line = format!("{} {}", upstream["method"].as_str().unwrap(), upstream["target"].as_str().unwrap());
    let service = upstream["backend"].as_str().and_then(|backend| backend.split(['/', ':']).nth(1));
    let is_service =
        |name: &str| name == "outside" || service.is_none_or(|it| name.trim_end_matches("@cluster-ip") == it);
    let is_it = |request: &&Value| {
        request["request"].as_str().unwrap().split(" HTTP/").next() == Some(&line)
            && is_service(request["service"].as_str().unwrap())
    };
    match received.iter().find(is_it) {
        // An auth server's answer adds headers.
        Some(request) => conditions.contains("auth server") || has_headers(upstream, request),
        None => matches!(seen["status"].as_u64(), Some(502 | 504)) || was_turned_away || conditions.contains("chance"),
    }
}

/// A recording marks what changes from one request to the next, and shows an absent header as null.
fn has_headers(upstream: &Value, request: &Value) -> bool {
    let is_of_transport = |name: &str| matches!(name, "connection" | "content-length" | "transfer-encoding");
    let mut headers = request["headers"].as_object().unwrap().iter();
    headers.all(|(name, value)| {
        let said = items(&upstream["headers"]).iter().filter(|header| header[0] == **name).map(|header| &header[1]);
        let received = items(value).iter().chain(Some(value).filter(|value| value.is_string()));
        is_of_transport(name) || value.to_string().contains('<') || said.eq(received)
    })
}
