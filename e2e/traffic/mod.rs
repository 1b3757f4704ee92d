//! Routing and traffic annotations, beyond what `cases/traffic` records.

mod affinity;
mod balancing;
mod canary;
mod compression;
mod cors;
mod destinations;
mod grpc;
mod mirror;
mod protocols;
mod redirects;
mod rewrites;

use std::collections::BTreeSet;
use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::support::*;

fn annotated(name: &str, annotations: &[(&str, &str)]) -> Ingress {
    annotations.iter().fold(Ingress::new(name), |ingress, (key, value)| {
        ingress.annotation(key, value)
    })
}

fn url(target: &str) -> String {
    format!("http://app.example.com{target}")
}

/// Pods that answer `from 0`, `from 1` and so on.
fn numbered<const N: usize>() -> [Backend; N] {
    std::array::from_fn(|number| Backend::named(&number.to_string()))
}

/// The different answers to a request that is sent often enough to reach each of a few pods.
fn answers(request: &Request) -> Vec<String> {
    (0..40)
        .map(|_| request.send().text())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

/// The cookie that a response sets, as a client sends it back.
#[track_caller]
fn cookie(response: &Message) -> String {
    let [cookie] = response.header_values("set-cookie")[..] else {
        panic!("not one cookie: {response:?}")
    };
    cookie.split(';').next().unwrap().to_owned()
}

/// The first EndpointSlice of `web`, for a loopback listener that is no [`Backend`].
fn slice_at(address: SocketAddr) -> Value {
    let mut slice = objects::endpoint_slice("web", 0, &Backend::dead(), json!({"ready": true}));
    slice["ports"][0]["port"] = json!(address.port());
    slice
}
