//! Files rarely hold endpoints, and without any every answer would be 503. So a Service that was not seen to lack
//! pods is given one.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::base::key::Key;
use crate::base::object::Kind;
use crate::model::backend::PortRef;
use crate::model::snapshot::Snapshot;
use crate::model::streams::Transport;
use crate::report::world::World;
use crate::sources::manifest::{Document, items};

/// Reserved for documentation, and a network's own address, so no real pod has it.
pub const ASSUMED_POD: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 0);
const SERVICE_LABEL: &str = "kubernetes.io/service-name";

#[derive(Clone, Copy, PartialEq)]
pub enum Assume {
    WhereUnseen,
    /// Even a Service that is known to be missing, or to have no pods, gets one.
    Everywhere,
}

pub fn with_pods(world: &mut World, assume: Assume) -> Option<Arc<Snapshot>> {
    let is_everywhere = assume == Assume::Everywhere;
    let snapshot = world.snapshot.clone()?;
    let mut ports = BTreeMap::<Key, Vec<Json>>::new();
    for (_, backend) in snapshot
        .backends
        .iter()
        .filter(|(_, backend)| backend.endpoints.is_empty())
    {
        let (name, number) = match &backend.key.port {
            None => ("port-".into(), 80),
            Some(PortRef::Number(number)) => (format!("port-{number}"), *number),
            Some(PortRef::Name(name)) => (name.clone(), 80),
        };
        let protocol = backend.key.transport().unwrap_or(Transport::Tcp).as_str();
        ports
            .entry(backend.key.service.clone())
            .or_default()
            .push(json!({"name": name, "port": number, "protocol": protocol}));
    }
    let owner = |slice: &Document| {
        Some(Key::new(
            slice.key().namespace.clone(),
            slice.json["metadata"]["labels"][SERVICE_LABEL].as_str()?,
        ))
    };
    let with_slices: BTreeSet<_> = world.documents(Kind::EndpointSlice).filter_map(owner).collect();

    for (key, mut ports) in ports
        .into_iter()
        .filter(|(key, _)| is_everywhere || !with_slices.contains(key))
    {
        let metadata = json!({"namespace": key.namespace, "name": key.name, "labels": {SERVICE_LABEL: key.name}});
        match world.document(Kind::Service, &key) {
            Some(service)
                if is_everywhere || world.unknown.kinds.contains(&Kind::EndpointSlice) || !service.file.is_empty() =>
            {
                let port =
                    |each: &Json| json!({"name": each["name"], "port": each["port"], "protocol": each["protocol"]});
                ports = items(&service.json["spec"]["ports"]).iter().map(port).collect();
            }
            None if is_everywhere || world.unknown.kinds.contains(&Kind::Service) => {
                let service =
                    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": ports}});
                world.add(Document::without_lines("", service));
                world.assumed_services.insert(key.clone());
            }
            _ => continue,
        }
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata,
            "addressType": "IPv4", "ports": ports, "endpoints": [{"addresses": [ASSUMED_POD]}],
        });
        world.add(Document::without_lines("", slice));
    }
    world.compiler.compile();
    world.publish();
    world.snapshot.clone()
}
