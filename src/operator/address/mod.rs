//! Finds the addresses to publish in the status of Ingresses, and of the Gateways that share them.

mod nodes;
mod service;

use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::networking::v1::IngressLoadBalancerIngress as Address;

pub(super) use service::addresses as of_service;

use super::{AddressSource, Context};

/// Calls `found` with the addresses whenever they may have changed.
pub(super) async fn watch(context: Arc<Context>, found: impl Fn(Vec<Address>)) {
    let found = |mut addresses: Vec<Address>| {
        addresses.sort_by(|a, b| (&a.hostname, &a.ip).cmp(&(&b.hostname, &b.ip)));
        addresses.dedup();
        found(addresses);
    };
    match &context.options.address {
        None => {}
        Some(AddressSource::Fixed(addresses)) => found(addresses.iter().map(|text| parse(text)).collect()),
        Some(AddressSource::Service { namespace, name }) => {
            service::watch(&context, namespace.as_ref().unwrap_or(&context.namespace), name, found).await;
        }
        Some(AddressSource::Nodes { internal }) => nodes::watch(&context, *internal, found).await,
    }
}

/// An IP address or a name, spelled as the API server requires.
fn parse(text: &str) -> Address {
    match text.parse::<IpAddr>() {
        Ok(ip) => Address {
            ip: Some(ip.to_canonical().to_string()),
            ..Default::default()
        },
        Err(_) => Address {
            hostname: Some(text.trim_end_matches('.').to_lowercase()),
            ..Default::default()
        },
    }
}
