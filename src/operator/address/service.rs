//! The addresses of `--publish-service`. It has a watch of its own, since it may lie outside the watched namespaces.

use futures::StreamExt;
use k8s_openapi::api::core::v1::Service;
use kube::Api;

use super::{Address, parse};
use crate::operator::{Context, api};

pub(super) async fn watch(context: &Context, namespace: &str, name: &str, found: impl Fn(Vec<Address>)) {
    let services = Api::<Service>::namespaced(context.client.clone(), namespace);
    let mut states = api::watch_named("the Service of --publish-service", &services, name);
    while let Some(state) = states.next().await {
        let addresses = state.as_ref().and_then(addresses).unwrap_or_default();
        if addresses.is_empty() {
            let fault = if state.is_some() {
                "has no address yet"
            } else {
                "does not exist"
            };
            tracing::warn!("--publish-service: {namespace}/{name} {fault}; Ingresses keep the status that they have");
        }
        found(addresses);
    }
}

pub fn addresses(service: &Service) -> Option<Vec<Address>> {
    let spec = service.spec.as_ref()?;
    let external = spec.external_ips.iter().flatten().map(|ip| parse(ip));
    Some(match spec.type_.as_deref() {
        Some("ExternalName") => vec![parse(spec.external_name.as_ref()?)],
        Some("LoadBalancer") => {
            let balancer = service.status.as_ref().and_then(|status| status.load_balancer.as_ref());
            let assigned = balancer
                .and_then(|balancer| balancer.ingress.as_deref())
                .unwrap_or_default();
            let is_new = |address: &Address| assigned.iter().all(|entry| entry.ip != address.ip);
            let assigned = assigned.iter().map(|entry| Address {
                ip: entry.ip.clone(),
                hostname: entry.hostname.clone(),
                ports: None,
            });
            assigned.chain(external.filter(is_new)).collect()
        }
        Some("NodePort") if external.clone().next().is_some() => external.collect(),
        _ => vec![parse(
            spec.cluster_ip
                .as_ref()
                .filter(|ip| !matches!(ip.as_str(), "" | "None"))?,
        )],
    })
}
