//! Gateway API from files. A Gateway listens on its own ports there, so these tests have a network of their own.

mod addresses;
mod dialect;
mod hand_over;
mod policies;
mod requests;
mod streams;
mod tls;
mod tools;

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::support::gateways::*;
use crate::support::*;

fn at(port: u16, url: &str) -> Request {
    Request::new(SocketAddr::from(([127, 0, 0, 1], port)), url)
}

fn certificate(name: &str, hosts: &[&str]) -> Value {
    objects::tls_secret(name, &pki::issue(objects::located(name).1, hosts))
}

/// The Gateway `edge`, with HTTP on port 80 and HTTPS on 443, and the HTTPRoute `app` that leads to the pod.
fn edge(pod: &Backend) -> SiteBuilder {
    Site::builder()
        .service("web", &[pod])
        .with(certificate("edge", &["*.example.com"]))
        .with(gateway(
            "edge",
            [listener("HTTP", 80), with_certificate("HTTPS", 443, "edge")],
        ))
        .with(http_route("app", to("web")))
}

fn with_filter(kind: &str, field: &str, settings: Value) -> Value {
    to("web").and("filters", json!([{"type": kind, field: settings}]))
}
