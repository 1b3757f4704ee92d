//! The response cache. `snippets/differential/cache.rs` compares its directives with nginx's.

mod bounds;
mod safety;
mod standard;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::*;

const FRESH: &str = "max-age=600";

fn caching() -> Value {
    json!({"responseCache": true, "addHeaders": {"X-Cache": "$upstream_cache_status"}})
}

/// A pod that numbers its answers, and gives each the headers that the request names with `Reply-`.
fn counting() -> Backend {
    let count = AtomicUsize::new(1);
    Backend::replying(move |request| {
        let status = request.header("x-status").map_or(200, |status| status.parse().unwrap());
        let reply = Reply::status(status).body(count.fetch_add(1, SeqCst).to_string());
        let asked = request
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("reply-")?, value)));
        asked.fold(reply, |reply, (name, value)| reply.header(name, value))
    })
}

/// A request whose response has this `Cache-Control`.
fn asking(site: &Site, url: &str, control: &str) -> Request {
    site.request(url).header("Reply-Cache-Control", control)
}

/// What the cache did, and the body.
#[track_caller]
fn outcome(request: &Request) -> String {
    let response = request.send();
    format!("{} {}", response.header("x-cache").unwrap_or("-"), response.text())
}

#[track_caller]
fn is_hit(request: &Request) -> bool {
    request.send().header("x-cache") == Some("HIT")
}
