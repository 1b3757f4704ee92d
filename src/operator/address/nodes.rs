//! The addresses of the nodes that run a ready replica.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt};
use kube_runtime::watcher;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Address, parse};
use crate::operator::Context;
use crate::operator::api::{self, Error};
use crate::sources::cluster::{Step, Watch};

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
                let is_refused = error.code().is_some();
                sleep(if is_refused {
                    context.options.status_interval
                } else {
                    RETRY
                })
                .await;
            }
        }
    };

    let mut watch = Watch::new("the replicas' Pods", pods, siblings(&own));
    let mut replicas = Replicas::default();
    let mut looked_up = BTreeSet::new();
    // Nodes change too often to be worth a watch, and their addresses hardly ever.
    let mut refresh = Instant::now() + context.options.status_interval;
    loop {
        let step = timeout_at(refresh, watch.next()).await;
        let is_stale = step.is_err();
        if let Ok(step) = step {
            replicas.take(step);
        }
        let nodes: BTreeSet<String> = replicas.nodes.values().flatten().cloned().collect();
        if !is_stale && nodes == looked_up {
            continue;
        }
        match look_up(context, &nodes, internal).await {
            Ok(addresses) => {
                found(addresses);
                refresh = Instant::now() + context.options.status_interval;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the replicas' nodes; retrying");
                refresh = Instant::now() + RETRY;
            }
        }
        looked_up = nodes;
    }
}

/// The node of each replica's pod, by the pod's name. `None` for a pod that is not ready.
type Nodes = HashMap<String, Option<String>>;

#[derive(Default)]
struct Replicas {
    nodes: Nodes,
    /// What a list has shown so far. It replaces `nodes` when it is complete.
    listing: Option<Nodes>,
}

impl Replicas {
    fn take(&mut self, step: Step<Pod>) {
        match step {
            Step::Listing => self.listing = Some(Nodes::new()),
            Step::Seen(pod) => {
                let nodes = self.listing.as_mut().unwrap_or(&mut self.nodes);
                nodes.insert(pod.name_any(), node_if_ready(&pod));
            }
            Step::Listed => self.nodes = self.listing.take().unwrap_or_default(),
            Step::Deleted(pod) => _ = self.nodes.remove(&pod.name_any()),
            Step::Failed(_) | Step::Unavailable => {}
        }
    }
}

/// Selects the pods of this replica's workload.
fn siblings(own: &Pod) -> watcher::Config {
    let lasting = own.labels().iter().filter(|(label, _)| !is_changing(label));
    let selector: Vec<_> = lasting.map(|(label, value)| format!("{label}={value}")).collect();
    if selector.is_empty() {
        watcher::Config::default().fields(&format!("metadata.name={}", own.name_any()))
    } else {
        watcher::Config::default().labels(&selector.join(","))
    }
}

/// Whether the pods of one workload may differ in the label. Kubernetes copies a node's topology labels to its pods.
fn is_changing(label: &str) -> bool {
    CHANGING_LABELS.contains(&label) || label.starts_with("topology.kubernetes.io/")
}

fn node_if_ready(pod: &Pod) -> Option<String> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    let is_ready = conditions
        .iter()
        .any(|condition| condition.type_ == "Ready" && condition.status == "True");
    if !is_ready || pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    pod.spec.as_ref()?.node_name.clone()
}

async fn look_up(context: &Context, names: &BTreeSet<String>, internal: bool) -> Result<Vec<Address>, Error> {
    let nodes = Api::<Node>::all(context.client.clone());
    let preferred: &[&str] = if internal {
        &["InternalIP"]
    } else {
        &["ExternalIP", "InternalIP"]
    };
    let mut addresses = Vec::new();
    for name in names {
        let node = api::call(nodes.get_opt(name)).await?;
        let listed = node.and_then(|node| node.status?.addresses).unwrap_or_default();
        let best = preferred
            .iter()
            .find_map(|type_| listed.iter().find(|entry| entry.type_ == *type_));
        addresses.extend(best.map(|entry| parse(&entry.address)));
    }
    Ok(addresses)
}
