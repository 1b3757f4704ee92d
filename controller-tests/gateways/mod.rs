//! Gateway API: status, Services and ports, under the rights and the admission policy of the manifests.

mod crds;
mod policies;
mod services;
mod status;

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::install::Install;
use crate::support::gateways::*;
use crate::support::*;

fn start() -> Install {
    let install = Install::with_gateway_api(Some("gateway-api"));
    set_replicas(&install, &[("a", true), ("b", true)]);
    install
}

fn replica(install: &Install, name: &str) -> Launch {
    install.replica(name).flag("--gateway-api")
}

/// Writes the replicas' own slice, as Kubernetes would: each pod, and whether it is ready.
fn set_replicas(install: &Install, pods: &[(&str, bool)]) {
    let endpoint = |(name, is_ready): &(&str, bool)| {
        let address = format!("10.0.0.{}", name.as_bytes()[0]);
        json!({"addresses": [address], "conditions": {"ready": is_ready}, "nodeName": "node", "targetRef": {"kind": "Pod", "name": name}})
    };
    let slice = objects::slice_at("tidegate/tidegate", 0, ([10, 0, 0, 1], 80).into(), json!({}));
    install.apply(slice.and("endpoints", Vec::from_iter(pods.iter().map(endpoint))));
}

fn service_of(gateway: &str) -> Value {
    objects::object("v1", "Service", &format!("{gateway}-tidegate"), json!({}))
}

fn slice_of(gateway: &str) -> Value {
    objects::object(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        &format!("{gateway}-tidegate-ipv4"),
        json!({}),
    )
}

/// The replicas' port that a Gateway's slice has for its first port.
#[track_caller]
fn port_of(install: &Install, gateway: &str) -> u16 {
    wait_for("the Gateway has a slice", || {
        install.get(slice_of(gateway))["ports"][0]["port"].as_u64()
    }) as u16
}

fn at(port: u16, url: &str) -> Request {
    Request::new(SocketAddr::from(([127, 0, 0, 1], port)), url)
}

/// Waits until the conditions at a place in the status have one of the latest generation, such as
/// `Accepted=False Conflicted`. Returns its message.
#[track_caller]
fn condition(install: &Install, object: &Value, place: &str, expected: &str) -> String {
    wait_for(
        &format!(
            "{} {} has {expected} at {place:?}",
            object["kind"], object["metadata"]["name"]
        ),
        || {
            let stored = install.get(object.clone());
            let text = |each: &Value, field: &str| each[field].as_str().unwrap().to_owned();
            let is_it = |each: &&Value| {
                each["observedGeneration"] == stored["metadata"]["generation"]
                    && format!(
                        "{}={} {}",
                        text(each, "type"),
                        text(each, "status"),
                        text(each, "reason")
                    ) == expected
            };
            let conditions = stored.pointer(&format!("/status{place}/conditions"))?.as_array()?;
            conditions.iter().find(is_it).map(|each| text(each, "message"))
        },
    )
}
