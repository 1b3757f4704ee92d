//! SSL passthrough, and TCP and UDP services. A service needs a fixed port, so its tests have a network of their own.

mod passthrough;
mod tcp;
mod udp;

use serde_json::{Value, json};

use crate::support::*;

fn entry(port: u16, service: &str) -> Value {
    json!({"port": port, "service": format!("app/{service}"), "servicePort": 80})
}

#[track_caller]
fn wait_for_line(site: &Site, words: &str) -> String {
    site.wait_for_stdout(&[words])
}
