//! The node that this replica runs on, and its zone.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client, ResourceExt};

use super::Scope;
use super::failure_clock::{FailureClock, Probe};
use super::request::{REQUEST_TIMEOUT, request};
use crate::compile::Locality;

const LABEL: &str = "topology.kubernetes.io/zone";

/// Finds this replica's node and zone, and waits out an outage for that. Without a zone, traffic goes to every zone.
pub async fn own_locality(client: &Client, scope: &Scope) -> Locality {
    let mut node = None;
    let (probe, mut failure_clock) = (Probe::new(client, scope), FailureClock::default());
    let cause = loop {
        failure_clock.before_try(&probe).await;
        let failure = match request(look_up(client, &mut node), REQUEST_TIMEOUT).await {
            Ok(Ok(zone)) => return Locality { node, zone: Some(zone) },
            Ok(Err(cause)) => break cause,
            Err(failure) => failure,
        };
        failure_clock.note(&failure);
        if failure.status == Some(404) || failure_clock.is_lasting() {
            break failure.message;
        }
        if failure_clock.is_first_failure() {
            tracing::warn!("cannot read this replica's zone: {failure}; trying again");
        }
        tokio::time::sleep(failure_clock.pause()).await;
    };
    let effect = if node.is_some() {
        "follows no hints for zones"
    } else {
        "has no effect"
    };
    tracing::warn!("--enable-topology-aware-routing {effect}: {cause}");
    Locality { node, zone: None }
}

/// Returns the zone, or why there is none. The node's name goes into `name`, since it is of use without a zone.
async fn look_up(client: &Client, name: &mut Option<String>) -> kube::Result<Result<String, String>> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    *name = match (variable("NODE_NAME"), variable("POD_NAME")) {
        (Some(node), _) => Some(node),
        (None, Some(pod)) => {
            let namespace = variable("POD_NAMESPACE").unwrap_or_else(|| client.default_namespace().into());
            Api::<Pod>::namespaced(client.clone(), &namespace)
                .get(&pod)
                .await?
                .spec
                .and_then(|spec| spec.node_name)
        }
        (None, None) => None,
    };
    let Some(name) = name else {
        return Ok(Err("neither NODE_NAME nor POD_NAME leads to a node".into()));
    };
    let node = Api::<Node>::all(client.clone()).get_metadata(name).await?;
    Ok(node
        .labels()
        .get(LABEL)
        .cloned()
        .ok_or_else(|| format!("the node {name} has no label {LABEL}")))
}
