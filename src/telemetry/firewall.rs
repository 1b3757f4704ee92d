//! What the firewall found in a request goes to the error log and the metrics.

use super::metrics;
use crate::engine::exchange::Exchange;
use crate::waf::{Outcome, Report};

/// It is called on the firewall's thread, once the request has ended.
pub fn reporter(exchange: &Exchange) -> impl FnOnce(Report) + Send + use<> {
    let origin = exchange
        .origin
        .as_ref()
        .map(|origin| origin.shared().clone())
        .unwrap_or_default();
    let client = exchange.client.address.ip();
    let host = exchange.hostname.clone();
    let target = exchange.target.clone();
    move |Report { outcome, hits }| {
        let rules: Vec<u64> = hits.iter().filter_map(|hit| rule_of(hit)).collect();
        let word = match outcome {
            Outcome::Passed => "passed",
            Outcome::Detected => "detected",
            Outcome::Blocked => "blocked",
            Outcome::Refused(_) => "refused",
        };
        metrics::firewall::count(&origin, word, &rules);
        let (namespace, ingress, path) = (origin.namespace(), origin.name(), target.path());
        match outcome {
            Outcome::Passed => {}
            Outcome::Refused(cause) => {
                tracing::warn!(namespace, ingress, %client, host, path, cause, "ModSecurity cannot inspect a request");
            }
            Outcome::Detected | Outcome::Blocked => {
                let hits = hits.join(" | ");
                tracing::warn!(namespace, ingress, %client, host, path, ?rules, hits, "ModSecurity {word} a request");
            }
        }
    }
}

/// A line quotes the client before and after the rule's id, so a client may add one of its own. A line that seems to
/// have two counts for neither.
fn rule_of(hit: &str) -> Option<u64> {
    let mut ids = hit.split("\"] [id \"").skip(1);
    let (id, _) = ids.next()?.split_once('"')?;
    if ids.next().is_some() {
        return None;
    }
    id.parse().ok()
}
