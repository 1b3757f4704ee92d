//! The Service and the EndpointSlices of a Gateway.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde_json::{Value as Json, json};

use crate::base::key::Key;
use crate::compile::{Provision, Registry};
use crate::gateway::api::GROUP;
use crate::gateway::infrastructure::ServicePlan;
use crate::gateway::ports::{Holder, port_name, port_of_name};
use crate::model::streams::Port;
use crate::operator::text;

pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";
/// The `resourceVersion` of the replicas' own slices that a slice's endpoints were copied from.
pub const SOURCE_VERSION: &str = "tidegate.dev/source-version";
const GATEWAY: &str = "tidegate.dev/gateway";
const GATEWAY_UID: &str = "tidegate.dev/gateway-uid";
/// A digest of what was last applied, which shows that something has been taken out since.
const APPLIED: &str = "tidegate.dev/applied";
/// The admission policy lets tidegate write only the Services with this ending.
const SUFFIX: &str = "-tidegate";
const MAX_LABEL_LENGTH: usize = 63;

/// All that the objects of one Gateway are made from.
pub struct Blueprint<'a> {
    pub gateway: &'a Key,
    pub provision: &'a Provision,
    pub plan: &'a ServicePlan,
    /// Each port of the Gateway, and the replicas' port that it leads to.
    pub ports: Vec<(Port, u16)>,
    pub registry: &'a Registry,
}

impl Blueprint<'_> {
    /// `families` are those of the replicas' addresses.
    pub fn service(&self, selector: Option<&BTreeMap<String, String>>, families: &[&String]) -> Json {
        let port = |(port, target): &(Port, u16)| json!({"name": port_name(*port), "protocol": port.transport.as_str(), "port": port.number, "targetPort": target});
        let mut spec = json!({"type": self.plan.kind, "ports": Vec::from_iter(self.ports.iter().map(port))});
        if self.plan.kind != "ClusterIP" {
            // It keeps the client's address, which the address lists need.
            spec["externalTrafficPolicy"] = "Local".into();
        }
        if let Some(address) = self
            .provision
            .wanted_addresses
            .first()
            .filter(|_| self.plan.kind == "LoadBalancer")
        {
            spec["loadBalancerIP"] = json!(address);
        }
        match families {
            [] => {}
            [only] => spec["ipFamilies"] = json!([only]),
            _ => spec["ipFamilyPolicy"] = "PreferDualStack".into(),
        }
        if let Some(selector) = selector {
            spec["selector"] = json!(selector);
        }
        let metadata = self.metadata(service_name(&self.gateway.name));
        stamped(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}))
    }

    /// A slice without its endpoints. `family` is its `addressType`.
    pub fn slice(&self, family: &str) -> Json {
        let service = service_name(&self.gateway.name);
        let mut metadata = self.metadata(format!("{service}-{}", family.to_lowercase()));
        metadata["labels"][SERVICE_NAME_LABEL] = service.into();
        metadata["labels"]["endpointslice.kubernetes.io/managed-by"] = "tidegate.dev".into();
        // A slice is trusted to say whose its ports are, so no annotation comes from the Gateway.
        metadata["annotations"] = json!({GATEWAY: self.gateway.name, GATEWAY_UID: self.provision.uid});
        let port = |(port, target): &(Port, u16)| json!({"name": port_name(*port), "protocol": port.transport.as_str(), "port": target});
        stamped(json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata,
            "addressType": family, "ports": Vec::from_iter(self.ports.iter().map(port)),
        }))
    }

    fn metadata(&self, name: String) -> Json {
        let (mut labels, mut annotations) = (self.plan.labels.clone(), self.plan.annotations.clone());
        labels.extend([
            (format!("{GROUP}/gateway-name"), label_value(&self.gateway.name)),
            (
                format!("{GROUP}/gateway-class-name"),
                label_value(&self.provision.class),
            ),
            self.registry.label(),
        ]);
        annotations.insert(GATEWAY.into(), self.gateway.name.clone());
        let owner = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Gateway", "name": self.gateway.name, "uid": self.provision.uid, "controller": true});
        json!({"namespace": self.gateway.namespace, "name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner]})
    }
}

fn stamped(mut object: Json) -> Json {
    object["metadata"]["annotations"][APPLIED] = text::digest(&[&object.to_string()]).into();
    object
}

pub fn with_endpoints(mut slice: Json, endpoints: &[Endpoint], source_version: u128) -> Json {
    slice["metadata"]["annotations"][SOURCE_VERSION] = source_version.to_string().into();
    slice["endpoints"] = json!(endpoints);
    slice
}

/// Whether a live object has all that is wanted of it. The API server and others add fields of their own.
pub fn fulfils(live: &Json, wanted: &Json) -> bool {
    match (live, wanted) {
        (Json::Object(live), Json::Object(wanted)) => wanted
            .iter()
            .all(|(name, value)| live.get(name).is_some_and(|has| fulfils(has, value))),
        (Json::Array(live), Json::Array(wanted)) => wanted.iter().all(|item| live.iter().any(|has| fulfils(has, item))),
        _ => live == wanted,
    }
}

/// A Gateway's name may have dots and 253 characters, and may start with a digit. A Service's may not.
pub fn service_name(gateway: &str) -> String {
    if gateway.len() + SUFFIX.len() <= MAX_LABEL_LENGTH
        && gateway.starts_with(char::is_alphabetic)
        && !gateway.contains('.')
    {
        return format!("{gateway}{SUFFIX}");
    }
    format!("gw-{}{SUFFIX}", shortened(&gateway.replace('.', "-"), gateway, 32))
}

fn label_value(name: &str) -> String {
    if name.len() <= MAX_LABEL_LENGTH {
        name.into()
    } else {
        shortened(name, name, 46)
    }
}

/// The start of `text`, and a digest of `whole`.
fn shortened(text: &str, whole: &str, length: usize) -> String {
    format!(
        "{}-{}",
        &text[..text.floor_char_boundary(length)],
        text::digest(&[whole])
    )
}

/// The Gateway that a Service or a slice was made for.
pub fn gateway_of(object: &impl ResourceExt) -> Option<Key> {
    Some(Key::new(object.namespace()?, object.annotations().get(GATEWAY)?))
}

pub fn is_owned_by(service: &Service, uid: &str) -> bool {
    service.owner_references().iter().any(|owner| owner.uid == uid)
}

/// Each port of the replicas that a slice leads to, and whose it is.
pub fn ports_of_slice(slice: &EndpointSlice) -> impl Iterator<Item = (u16, Holder)> {
    slice.ports.iter().flatten().filter_map(|port| {
        let holder = Holder {
            namespace: slice.namespace()?,
            uid: slice.annotations().get(GATEWAY_UID)?.clone(),
            port: port_of_name(port.name.as_ref()?)?,
        };
        Some((port.port?.try_into().ok()?, holder))
    })
}

/// The same for a Service.
pub fn ports_of_service(service: &Service) -> impl Iterator<Item = (u16, Holder)> {
    service
        .spec
        .iter()
        .flat_map(|spec| &spec.ports)
        .flatten()
        .filter_map(|port| {
            let holder = Holder {
                namespace: service.namespace()?,
                uid: service.owner_references().first()?.uid.clone(),
                port: port_of_name(port.name.as_ref()?)?,
            };
            match port.target_port.as_ref()? {
                IntOrString::Int(number) => Some(((*number).try_into().ok()?, holder)),
                IntOrString::String(_) => None,
            }
        })
}

/// A merge patch that takes out the ports and the selector that a Service should not have, if it has any. Applying
/// leaves those alone where someone else has written them.
pub fn without_strays(live: &Json, wanted: &Json) -> Option<Json> {
    let (has, wants) = (&live["spec"], &wanted["spec"]);
    let ports = |spec: &Json| {
        Vec::from_iter(
            spec["ports"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|each| (each["port"].clone(), each["protocol"].clone())),
        )
    };
    let has_stray_selector = wants["selector"].is_null() && !has["selector"].is_null();
    let has_stray_port = ports(has).iter().any(|port| !ports(wants).contains(port));
    (has_stray_selector || has_stray_port)
        .then(|| json!({"spec": {"ports": wants["ports"], "selector": wants["selector"]}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_of_a_gateway_gives_a_valid_name_of_its_own() {
        let long = "a".repeat(252);
        let names = ["shop", "a.b", "a-b", "1st", &format!("{long}b"), &format!("{long}c")].map(service_name);
        let valid = regex::Regex::new("^[a-z][a-z0-9-]{0,53}-tidegate$").unwrap();
        assert_eq!(names[0], "shop-tidegate");
        assert!(names.iter().all(|name| valid.is_match(name)), "{names:?}");
        assert_eq!(std::collections::HashSet::from(names).len(), 6);
    }
}
