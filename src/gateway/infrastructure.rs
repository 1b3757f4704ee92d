//! What a Gateway asks of its Service and its address.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use super::api::gateways::GatewaySpec;
use super::standing::{Fault, Standing};
use crate::base::diagnostic::Code;
use crate::settings::Settings;
use crate::settings::table::gateways::*;

/// The settings of a Gateway's own Service.
#[derive(Clone, Debug, PartialEq)]
pub struct ServicePlan {
    pub kind: &'static str,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Where its ports in the replicas are taken from.
    pub port_range: RangeInclusive<u16>,
}

/// The addresses that the Gateway must have. An entry without a value is content with any.
pub fn wanted_addresses(spec: &GatewaySpec, standing: &mut Standing) -> Vec<IpAddr> {
    let mut wanted = Vec::new();
    for (index, address) in spec.addresses.iter().enumerate() {
        let cause = match (address.kind.as_deref().unwrap_or("IPAddress"), address.value.parse()) {
            _ if !address.routability.is_empty() => "routability is experimental, and not supported".into(),
            ("IPAddress", Ok(address)) => {
                wanted.push(address);
                continue;
            }
            ("IPAddress", Err(_)) if address.value.is_empty() => continue,
            ("IPAddress", Err(_)) => format!("{:?} is not an IP address", address.value),
            (other, _) => format!("the type {other:?} is not supported"),
        };
        let field = format!("spec.addresses[{index}]");
        standing.refuse(Fault::new(
            "UnsupportedAddress",
            Code::Unsupported,
            &field,
            cause,
            "ask for a plain IPAddress",
        ));
    }
    wanted
}

/// The Service of a Gateway. `None` on the shared address, where it has none.
pub fn service(
    spec: &GatewaySpec,
    settings: Settings<'_>,
    is_shared: bool,
    standing: &mut Standing,
) -> Option<ServicePlan> {
    let asked = &spec.infrastructure;
    if asked.parameters_ref.is_some() {
        let (cause, fix) = (
            "a Gateway has no parameters of its own",
            "name a ProxyConfig in its GatewayClass",
        );
        standing.refuse(Fault::new(
            "InvalidParameters",
            Code::Unsupported,
            "spec.infrastructure.parametersRef",
            cause,
            fix,
        ));
    }
    if is_shared {
        if !asked.labels.is_empty() || !asked.annotations.is_empty() {
            let cause = "the Gateway is on the shared address, so it has no Service for these";
            standing.warn(Code::NoEffect, "spec.infrastructure", cause, "remove them");
        }
        return None;
    }
    let mut annotations = asked.annotations.clone();
    let of_class = settings.value(&GATEWAY_SERVICE_ANNOTATIONS);
    for (name, _) in asked
        .annotations
        .iter()
        .filter(|(name, value)| of_class.get(*name).is_some_and(|set| set != *value))
    {
        let cause = format!("gatewayServiceAnnotations sets {name}, and that value holds");
        standing.warn(
            Code::PartlyIgnored,
            "spec.infrastructure.annotations",
            cause,
            "remove it",
        );
    }
    annotations.extend(of_class);
    // One that is left out may be what keeps the load balancer private, so the Gateway is refused.
    if let Some(allowed) = settings.get(&GATEWAY_ALLOWED_METADATA) {
        let mut names = asked.annotations.keys().chain(asked.labels.keys());
        if let Some(name) = names.find(|name| !allowed.iter().any(|start| name.starts_with(start))) {
            let cause = format!("gatewayAllowedMetadata does not allow {name}");
            standing.refuse(Fault::new(
                "Invalid",
                Code::NotAllowed,
                "spec.infrastructure",
                cause,
                "remove it",
            ));
        }
    }
    Some(ServicePlan {
        kind: settings.value(&GATEWAY_SERVICE_TYPE),
        labels: asked.labels.clone(),
        annotations,
        port_range: settings.get(&GATEWAY_PORT_RANGE)?.clone(),
    })
}
