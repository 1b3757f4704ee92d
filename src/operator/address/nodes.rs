//! The addresses of the nodes that run a ready replica.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt};
use kube_runtime::{reflector, watcher};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Address, parse};
use crate::operator::Context;
use crate::operator::api::{self, Error};

const RETRY: Duration = Duration::from_secs(5);
/// Labels in which the pods of one workload differ, at least during a rollout.
const CHANGING_LABELS: [&str; 7] = [
    "pod-template-hash",
    "pod-template-generation",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "app.kubernetes.io/version",
    "helm.sh/chart",
];

pub(super) async fn watch(context: &Context, internal: bool, found: impl Fn(Vec<Address>)) {
    let Some(own_name) = &context.options.pod_name else {
        tracing::info!("Ingresses get no address: set --publish-service, --publish-status-address or POD_NAME");
        return;
    };
    let pods = Api::<Pod>::namespaced(context.client.clone(), &context.namespace);
    let own = loop {
        match api::call(pods.get(own_name)).await {
            Ok(own) => break own,
            Err(error) => {
                tracing::warn!(%error, "Ingresses get no address, since this replica cannot read its pod");
                sleep(if error.code().is_some() { context.options.status_interval } else { RETRY }).await;
            }
        }
    };

    let (replicas, writer) = reflector::store();
    let mut events = api::persist::<Pod, _>(reflector(writer, watcher(pods, siblings(&own))));
    let mut looked_up = BTreeSet::new();
    // Nodes change too often to be worth a watch, and their addresses hardly ever.
    let mut refresh = Instant::now() + context.options.status_interval;
    loop {
        let is_stale = timeout_at(refresh, events.next()).await.is_err();
        let nodes: BTreeSet<String> = replicas.state().iter().filter_map(|pod| node_if_ready(pod)).collect();
        if is_stale || nodes != looked_up {
            let addresses = look_up(context, &nodes, internal).await;
            refresh = Instant::now() + if addresses.is_ok() { context.options.status_interval } else { RETRY };
            looked_up = nodes;
            addresses.map_or_else(|error| tracing::warn!(%error, "cannot read the replicas' nodes; retrying"), &found);
        }
    }
}

fn siblings(own: &Pod) -> watcher::Config {
    let lasting = own.labels().iter().filter(|(label, _)| !is_changing(label));
    let selector: Vec<_> = lasting.map(|(label, value)| format!("{label}={value}")).collect();
    if selector.is_empty() {
        watcher::Config::default().fields(&format!("metadata.name={}", own.name_any()))
    } else {
        watcher::Config::default().labels(&selector.join(","))
    }
}

/// Kubernetes copies a node's topology labels to its pods.
fn is_changing(label: &str) -> bool {
    CHANGING_LABELS.contains(&label) || label.starts_with("topology.kubernetes.io/")
}

fn node_if_ready(pod: &Pod) -> Option<String> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    let is_ready = conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status == "True");
    pod.spec.as_ref()?.node_name.clone().filter(|_| is_ready && pod.metadata.deletion_timestamp.is_none())
}

async fn look_up(context: &Context, names: &BTreeSet<String>, internal: bool) -> Result<Vec<Address>, Error> {
    let nodes = Api::<Node>::all(context.client.clone());
    let preferred: &[&str] = if internal { &["InternalIP"] } else { &["ExternalIP", "InternalIP"] };
    let mut addresses = Vec::new();
    for name in names {
        let node = api::call(nodes.get_opt(name)).await?;
        let listed = node.and_then(|node| node.status?.addresses).unwrap_or_default();
        let best = preferred.iter().find_map(|type_| listed.iter().find(|entry| entry.type_ == *type_));
        addresses.extend(best.map(|entry| parse(&entry.address)));
    }
    Ok(addresses)
}
