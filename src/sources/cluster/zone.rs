//! The zone of the node that this replica runs on.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client, ResourceExt};

use super::watch::{describe_request, retry_delay};

const LABEL: &str = "topology.kubernetes.io/zone";

/// Waits out an outage. Without a zone, traffic goes to every zone.
pub async fn own_zone(client: &Client) -> Option<String> {
    let mut failures = 0_u32;
    let cause = loop {
        match look_up(client).await.map_err(|error| describe_request(&error)) {
            Ok(Ok(zone)) => return Some(zone),
            Ok(Err(cause)) | Err((Some(403 | 404), cause)) => break cause,
            Err((_, cause)) if failures == 0 => {
                tracing::warn!("cannot read this replica's zone: {cause}; trying again")
            }
            Err(_) => {}
        }
        tokio::time::sleep(retry_delay(failures)).await;
        failures = failures.saturating_add(1);
    };
    tracing::warn!("--enable-topology-aware-routing has no effect: {cause}");
    None
}

async fn look_up(client: &Client) -> kube::Result<Result<String, String>> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let name = match (variable("NODE_NAME"), variable("POD_NAME")) {
        (Some(node), _) => Some(node),
        (None, Some(pod)) => {
            let namespace = variable("POD_NAMESPACE").unwrap_or_else(|| client.default_namespace().into());
            Api::<Pod>::namespaced(client.clone(), &namespace).get(&pod).await?.spec.and_then(|spec| spec.node_name)
        }
        (None, None) => None,
    };
    let Some(name) = name else { return Ok(Err("neither NODE_NAME nor POD_NAME leads to a node".into())) };
    let node = Api::<Node>::all(client.clone()).get_metadata(&name).await?;
    Ok(node.labels().get(LABEL).cloned().ok_or_else(|| format!("the node {name} has no label {LABEL}")))
}
