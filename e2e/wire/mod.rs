//! Odd clients and sloppy backends.

mod departures;
mod differential;
mod heads;
mod keys;
mod refusals;

use std::io::Read;

use serde_json::json;

use crate::support::*;

/// `app.example.com` with a configuration snippet.
fn site_with(pod: &Backend, snippet: &str) -> Site {
    let site = Site::serving(&[pod]).spec(json!({"allowSnippetAnnotations": true}));
    site.with(Ingress::new("app").annotation("configuration-snippet", snippet))
        .start()
}

/// All that comes until the connection ends, however it ends.
fn rest_of(wire: &mut Wire) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = wire.read_to_end(&mut bytes);
    bytes
}
