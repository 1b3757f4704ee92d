//! Services and their EndpointSlices, cut down to what finding endpoints needs.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Key;
use crate::model::backend::{BackendKey, Endpoints};
use crate::model::streams::Transport;

#[derive(PartialEq)]
pub struct Service {
    pub uid: String,
    pub external_name: Option<String>,
    pub cluster_ip: Option<IpAddr>,
    ports: Box<[ServicePort]>,
    prefers_zone: bool,
}

#[derive(PartialEq)]
pub struct ServicePort {
    name: String,
    pub port: u16,
    transport: Transport,
    /// A number or a container port's name.
    target: String,
}

#[derive(PartialEq)]
struct Slice {
    ports: Box<[(String, u16, Transport)]>,
    pods: Box<[Pod]>,
}

#[derive(PartialEq)]
struct Pod {
    address: IpAddr,
    ready: bool,
    zones: Vec<String>,
}

#[derive(Default)]
pub struct Services {
    services: HashMap<Key, Service>,
    /// By Service, then by their own name.
    slices: BTreeMap<(Key, String), Slice>,
    owners: HashMap<Key, String>,
}

fn transport(protocol: Option<&str>) -> Option<Transport> {
    Transport::ALL.into_iter().find(|each| each.as_str() == protocol.unwrap_or("TCP"))
}

impl Service {
    fn new(service: core::Service) -> Self {
        let annotations = service.metadata.annotations.unwrap_or_default();
        let spec = service.spec.unwrap_or_default();
        let port = |port: core::ServicePort| {
            let target = match port.target_port {
                Some(IntOrString::String(name)) => name,
                Some(IntOrString::Int(number)) if number > 0 => number.to_string(),
                _ => port.port.to_string(),
            };
            let transport = transport(port.protocol.as_deref())?;
            Some(ServicePort {
                name: port.name.unwrap_or_default(),
                port: port.port.try_into().ok()?,
                transport,
                target,
            })
        };
        let is_auto = |name| annotations.get(name).is_some_and(|mode: &String| mode.eq_ignore_ascii_case("auto"));
        Self {
            uid: service.metadata.uid.unwrap_or_default(),
            external_name: spec.external_name.filter(|_| spec.type_.as_deref() == Some("ExternalName")),
            cluster_ip: spec.cluster_ip.and_then(|address| address.parse().ok()),
            ports: spec.ports.into_iter().flatten().filter_map(port).collect(),
            prefers_zone: ["service.kubernetes.io/topology-mode", "service.kubernetes.io/topology-aware-hints"]
                .into_iter()
                .any(is_auto)
                || matches!(spec.traffic_distribution.as_deref(), Some("PreferClose" | "PreferSameZone")),
        }
    }

    /// For an Ingress, ingress-nginx also takes a target port for the Service port that leads to it.
    pub fn port(&self, key: &BackendKey) -> Option<&ServicePort> {
        let (wanted, of_stream) = (key.port(), key.transport());
        let fits = |port: &&ServicePort| {
            wanted.is_none_or(|wanted| {
                wanted.parse() == Ok(port.port) || port.name == wanted || (of_stream.is_none() && port.target == wanted)
            })
        };
        self.ports.iter().filter(|port| port.transport == of_stream.unwrap_or(Transport::Tcp)).find(fits)
    }

    /// An ExternalName Service need not list a port that is given by number.
    pub fn external_port(&self, key: &BackendKey) -> Option<u16> {
        let listed = self.port(key).map(|port| port.target.parse().unwrap_or(port.port));
        listed.or_else(|| key.port()?.parse().ok())
    }
}

impl Slice {
    fn new(slice: EndpointSlice) -> Self {
        let ports = slice.ports.into_iter().flatten();
        let mut pods = Vec::new();
        for endpoint in slice.endpoints {
            let conditions = endpoint.conditions.unwrap_or_default();
            let ready = conditions.ready != Some(false);
            if ready || (conditions.serving == Some(true) && conditions.terminating == Some(true)) {
                let zones: Vec<_> = endpoint
                    .hints
                    .and_then(|hints| hints.for_zones)
                    .into_iter()
                    .flatten()
                    .map(|zone| zone.name)
                    .collect();
                let addresses = endpoint.addresses.iter().filter_map(|address| address.parse().ok());
                pods.extend(addresses.map(|address| Pod { address, ready, zones: zones.clone() }));
            }
        }
        Self {
            ports: ports
                .filter_map(|port| {
                    Some((
                        port.name.unwrap_or_default(),
                        port.port?.try_into().ok()?,
                        transport(port.protocol.as_deref())?,
                    ))
                })
                .collect(),
            pods: pods.into(),
        }
    }

    /// By name, else the Service's target port if that is a number (`endpointslices.go`).
    fn port_for(&self, wanted: &ServicePort) -> Option<u16> {
        let ports = || self.ports.iter().filter(|(.., transport)| *transport == wanted.transport);
        ports()
            .find(|(name, ..)| *name == wanted.name)
            .or(ports().next().filter(|_| wanted.name.is_empty()))
            .map(|(_, port, _)| *port)
            .or_else(|| wanted.target.parse().ok())
    }
}

impl Services {
    pub fn get(&self, key: &Key) -> Option<&Service> {
        self.services.get(key)
    }

    pub fn set_service(&mut self, key: &Key, service: Option<core::Service>) {
        match service {
            Some(service) => self.services.insert(key.clone(), Service::new(service)),
            None => self.services.remove(key),
        };
    }

    /// Returns the Services that the slice belonged to and belongs to.
    pub fn set_slice(&mut self, key: &Key, slice: Option<EndpointSlice>) -> Vec<Key> {
        let service = |name: &String| Key::new(&key.namespace, name);
        let mut affected: Vec<Key> = self.owners.remove(key).iter().map(service).collect();
        if let Some(before) = affected.first() {
            self.slices.remove(&(before.clone(), key.name.clone()));
        }
        let owner =
            slice.as_ref().and_then(|slice| slice.metadata.labels.as_ref()?.get("kubernetes.io/service-name").cloned());
        if let Some((slice, owner)) = slice.zip(owner) {
            affected.push(service(&owner));
            self.slices.insert((service(&owner), key.name.clone()), Slice::new(slice));
            self.owners.insert(key.clone(), owner);
        }
        affected
    }

    /// With a `zone`, a Service that asks for it keeps to the pods hinted for that zone, if every pod has a hint.
    pub fn pods(&self, key: &Key, port: &ServicePort, zone: Option<&String>) -> Endpoints {
        let slices = self.slices.range((key.clone(), String::new())..).take_while(|((service, _), _)| service == key);
        let pods: Vec<(&Pod, u16)> = slices
            .filter_map(|(_, slice)| Some((slice, slice.port_for(port)?)))
            .flat_map(|(slice, port)| slice.pods.iter().map(move |pod| (pod, port)))
            .collect();
        let ready = || pods.iter().filter(|(pod, _)| pod.ready);
        let zone = zone.filter(|zone| {
            self.get(key).is_some_and(|service| service.prefers_zone)
                && ready().all(|(pod, _)| !pod.zones.is_empty())
                && ready().any(|(pod, _)| pod.zones.contains(zone))
        });
        let addresses = |wanted: &dyn Fn(&Pod) -> bool| {
            let mut all: Vec<_> = pods
                .iter()
                .filter(|(pod, _)| wanted(pod))
                .map(|(pod, port)| SocketAddr::new(pod.address, *port))
                .collect();
            all.sort_unstable();
            all.dedup();
            all
        };
        Endpoints::Pods {
            ready: addresses(&|pod| pod.ready && zone.is_none_or(|zone| pod.zones.contains(zone))),
            draining: addresses(&|pod| !pod.ready),
        }
    }
}
