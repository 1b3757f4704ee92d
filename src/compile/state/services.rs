//! Services and their EndpointSlices, cut down to what finding endpoints needs.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use crate::base::diagnostic::{Code, Diagnostic, Field};
use crate::base::index::Index;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::model::backend::{BackendKey, Endpoints, PortRef, Scope};
use crate::model::streams::Transport;

#[derive(PartialEq)]
pub struct Service {
    pub uid: Arc<str>,
    pub external_name: Option<Box<str>>,
    pub cluster_ip: Option<IpAddr>,
    ports: Box<[ServicePort]>,
    prefers_zone: bool,
    prefers_node: bool,
}

#[derive(PartialEq)]
pub struct ServicePort {
    pub name: Box<str>,
    pub port: u16,
    pub app_protocol: Option<Box<str>>,
    transport: Transport,
    /// The container's port.
    target: PortRef,
}

struct Slice {
    service: Key,
    /// Its `addressType` is FQDN. The API server lets `127.0.0.1` pass as such a name, so the slice has no pods.
    has_names: bool,
    ports: Box<[(String, u16, Transport)]>,
    pods: Box<[Pod]>,
}

struct Pod {
    address: IpAddr,
    ready: bool,
    hints: Option<Box<Hints>>,
}

/// The zones and the nodes that a pod is hinted for.
#[derive(Clone)]
struct Hints {
    zones: Box<[String]>,
    nodes: Box<[String]>,
}

impl Pod {
    fn zones(&self) -> &[String] {
        self.hints.as_ref().map_or(&[], |hints| &hints.zones)
    }

    fn nodes(&self) -> &[String] {
        self.hints.as_ref().map_or(&[], |hints| &hints.nodes)
    }
}

/// Why a backend has no endpoints, other than that no pod is ready.
#[derive(Clone, Copy, PartialEq)]
pub enum BackendProblem {
    NoService,
    NoPort,
    OnlyNames,
    ExternalNameForbidden,
}

impl BackendProblem {
    /// The warning for an object that names the backend in `field`.
    pub fn diagnostic(self, key: &BackendKey, field: Field) -> Diagnostic {
        let (code, cause, fix) = match self {
            Self::NoService => (Code::RefNotFound, "does not exist".into(), "create it"),
            Self::NoPort => {
                let transport = key.transport().unwrap_or(Transport::Tcp).as_str();
                let port = key.port.as_ref().map_or("at all".into(), ToString::to_string);
                (
                    Code::RefUnusable,
                    format!("has no {transport} port {port}"),
                    "name one of its ports",
                )
            }
            Self::OnlyNames => (
                Code::RefUnusable,
                "has only EndpointSlices of addressType FQDN".into(),
                "make it an ExternalName Service",
            ),
            Self::ExternalNameForbidden => {
                let cause = "is an ExternalName, which disableSvcExternalName forbids";
                (Code::RefUnusable, cause.into(), "use a Service with endpoints")
            }
        };
        let service = ObjectRef::new(Kind::Service, &key.service);
        Diagnostic::warning(code, field, format!("{service} {cause}"), fix).about(service)
    }
}

/// Where this replica runs, for topology-aware routing.
#[derive(Clone, Default)]
pub struct Locality {
    pub node: Option<String>,
    pub zone: Option<String>,
}

/// All Services and EndpointSlices of the cluster.
#[derive(Default)]
pub struct Services {
    services: HashMap<Key, Service>,
    slices: HashMap<Key, Slice>,
    slices_by_service: Index<Key>,
}

fn transport(protocol: Option<&str>) -> Option<Transport> {
    Transport::ALL
        .into_iter()
        .find(|each| each.as_str() == protocol.unwrap_or("TCP"))
}

impl Service {
    fn new(service: core::Service) -> Self {
        let annotations = service.metadata.annotations.unwrap_or_default();
        let spec = service.spec.unwrap_or_default();
        let port = |port: core::ServicePort| {
            let target = match port.target_port {
                Some(IntOrString::String(name)) => PortRef::parse(&name),
                Some(IntOrString::Int(number)) if number > 0 => PortRef::Number(number.try_into().ok()?),
                _ => PortRef::Number(port.port.try_into().ok()?),
            };
            let transport = transport(port.protocol.as_deref())?;
            Some(ServicePort {
                name: port.name.unwrap_or_default().into(),
                port: port.port.try_into().ok()?,
                app_protocol: port.app_protocol.map(Into::into),
                transport,
                target,
            })
        };
        let is_auto = |name| {
            annotations
                .get(name)
                .is_some_and(|mode: &String| mode.eq_ignore_ascii_case("auto"))
        };
        let is_external = spec.type_.as_deref() == Some("ExternalName");
        Self {
            uid: service.metadata.uid.unwrap_or_default().into(),
            external_name: if is_external {
                spec.external_name.map(Into::into)
            } else {
                None
            },
            cluster_ip: spec.cluster_ip.and_then(|address| address.parse().ok()),
            ports: spec.ports.into_iter().flatten().filter_map(port).collect(),
            prefers_zone: [
                "service.kubernetes.io/topology-mode",
                "service.kubernetes.io/topology-aware-hints",
            ]
            .into_iter()
            .any(is_auto)
                || matches!(
                    spec.traffic_distribution.as_deref(),
                    Some("PreferClose" | "PreferSameZone" | "PreferSameNode")
                ),
            prefers_node: spec.traffic_distribution.as_deref() == Some("PreferSameNode"),
        }
    }

    /// Finds the port that a backend names. For an Ingress, ingress-nginx also takes a target port for the Service port
    /// that leads to it.
    pub fn port(&self, key: &BackendKey) -> Option<&ServicePort> {
        let of_stream = key.transport();
        let fits = |port: &&ServicePort| {
            let Some(wanted) = &key.port else { return true };
            let is_own = match wanted {
                PortRef::Number(number) => *number == port.port,
                PortRef::Name(name) => **name == *port.name,
            };
            is_own || (of_stream.is_none() && key.scope != Scope::Gateway && port.target == *wanted)
        };
        self.ports
            .iter()
            .filter(|port| port.transport == of_stream.unwrap_or(Transport::Tcp))
            .find(fits)
    }

    pub fn has_port_named(&self, name: &str) -> bool {
        self.ports.iter().any(|port| *port.name == *name)
    }

    /// The port to connect to on an external name. An ExternalName Service need not list a port that is given by
    /// number.
    pub fn external_port(&self, key: &BackendKey) -> Option<u16> {
        let listed = self.port(key).map(|port| port.target.number().unwrap_or(port.port));
        listed.or_else(|| key.port.as_ref()?.number())
    }
}

impl Slice {
    fn new(service: Key, slice: EndpointSlice) -> Self {
        let ports = slice.ports.into_iter().flatten();
        let mut pods = Vec::new();
        let has_names = slice.address_type == "FQDN";
        let endpoints = if has_names { Vec::new() } else { slice.endpoints };
        for endpoint in endpoints {
            let conditions = endpoint.conditions.unwrap_or_default();
            let ready = conditions.ready != Some(false);
            if ready || (conditions.serving != Some(false) && conditions.terminating == Some(true)) {
                let hints = endpoint.hints.map(|hints| {
                    Box::new(Hints {
                        zones: hints.for_zones.into_iter().flatten().map(|zone| zone.name).collect(),
                        nodes: hints.for_nodes.into_iter().flatten().map(|node| node.name).collect(),
                    })
                });
                let addresses = endpoint.addresses.iter().filter_map(|address| address.parse().ok());
                pods.extend(addresses.map(|address| Pod {
                    address,
                    ready,
                    hints: hints.clone(),
                }));
            }
        }
        Self {
            service,
            has_names,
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

    /// Finds the pods' port for a Service port: by name, else the target port if that is a number
    /// (`endpointslices.go`).
    fn port_for(&self, wanted: &ServicePort) -> Option<u16> {
        let ports = || {
            self.ports
                .iter()
                .filter(|(.., transport)| *transport == wanted.transport)
        };
        let mut found = ports().find(|(name, ..)| **name == *wanted.name);
        if found.is_none() && wanted.name.is_empty() {
            found = ports().next();
        }
        found.map(|(_, port, _)| *port).or_else(|| wanted.target.number())
    }
}

impl Services {
    pub fn get(&self, key: &Key) -> Option<&Service> {
        self.services.get(key)
    }

    /// Returns whether anything that is kept of it has changed.
    pub fn set_service(&mut self, key: &Key, service: Option<core::Service>) -> bool {
        let before = match service {
            Some(service) => self.services.insert(key.clone(), Service::new(service)),
            None => self.services.remove(key),
        };
        before.as_ref() != self.services.get(key)
    }

    /// Stores or deletes a slice. Returns the Services that the slice belonged to and belongs to.
    pub fn set_slice(&mut self, key: &Key, slice: Option<EndpointSlice>) -> Vec<Key> {
        let mut affected = Vec::new();
        if let Some(before) = self.slices.remove(key) {
            self.slices_by_service.remove(&before.service, key);
            affected.push(before.service);
        }
        if let Some(slice) = slice
            && let Some(name) = slice.labels().get("kubernetes.io/service-name")
        {
            let service = Key::new(&key.namespace, name);
            self.slices_by_service.add(service.clone(), key);
            affected.push(service.clone());
            self.slices.insert(key.clone(), Slice::new(service, slice));
        }
        affected
    }

    fn slices_of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Slice> {
        self.slices_by_service
            .dependents(key)
            .filter_map(|slice| self.slices.get(slice))
    }

    /// Whether the Service has slices, and all are of `addressType` FQDN.
    pub fn has_only_names(&self, key: &Key) -> bool {
        self.slices_of(key).next().is_some() && self.slices_of(key).all(|slice| slice.has_names)
    }

    /// Finds the ready and the draining pods behind a Service port. A Service that asks for it keeps to the pods hinted
    /// for this replica's node, or else for its zone. As in kube-proxy, hints of a kind count only if every ready pod
    /// has one, and one of them is for this replica.
    pub fn pods(&self, key: &Key, port: &ServicePort, here: &Locality) -> Endpoints {
        let pods: Vec<(&Pod, u16)> = self
            .slices_of(key)
            .filter_map(|slice| Some((slice, slice.port_for(port)?)))
            .flat_map(|(slice, port)| slice.pods.iter().map(move |pod| (pod, port)))
            .collect();
        let is_hinted = |place: &String, hints: fn(&Pod) -> &[String]| {
            let ready = || pods.iter().filter(|(pod, _)| pod.ready).map(|(pod, _)| hints(pod));
            ready().all(|hints| !hints.is_empty()) && ready().any(|hints| hints.contains(place))
        };
        let service = self.get(key);
        let node = here
            .node
            .as_ref()
            .filter(|node| service.is_some_and(|service| service.prefers_node) && is_hinted(node, Pod::nodes));
        let zone = here
            .zone
            .as_ref()
            .filter(|zone| service.is_some_and(|service| service.prefers_zone) && is_hinted(zone, Pod::zones));
        let is_near = |pod: &Pod| match node {
            Some(node) => pod.nodes().contains(node),
            None => zone.is_none_or(|zone| pod.zones().contains(zone)),
        };
        let addresses = |wanted: &dyn Fn(&Pod) -> bool| {
            let mut all: Vec<_> = pods
                .iter()
                .filter(|(pod, _)| wanted(pod))
                .map(|(pod, port)| SocketAddr::new(pod.address, *port))
                .collect();
            all.sort_unstable();
            all.dedup();
            all.shrink_to_fit();
            all
        };
        Endpoints::Pods {
            ready: addresses(&|pod| pod.ready && is_near(pod)),
            draining: addresses(&|pod| !pod.ready),
        }
    }
}
