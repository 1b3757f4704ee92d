//! The Services that a route sends traffic to, and how each is spoken to.

use std::sync::Arc;

use super::api::references::Ref;
use super::certificates::wrong_kind;
use super::cluster::{Cluster, ServicePort};
use super::gateways::Terms;
use super::policy::layers::Layers;
use super::policy::prepared::Prepared;
use super::standing::{Fault, Standing};
use crate::base::diagnostic::{Code, Severity};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::model::backend::{BackendKey, PortRef, Scope};
use crate::model::gateway::listener::Dialect;
use crate::model::route::Route;
use crate::model::route::proxying::{Protocol, Security};
use crate::model::streams::Transport;
use crate::model::tls::UpstreamTls;
use crate::settings::table::upstream::DISABLE_SVC_EXTERNAL_NAME;

/// A backend that can be used.
pub struct Resolved {
    pub key: BackendKey,
    pub tls: Option<Arc<UpstreamTls>>,
    speaks_http2: bool,
}

/// Resolves the references of one route under one Gateway, and collects what that finds.
pub struct Backends<'a> {
    pub route: &'a ObjectRef,
    pub terms: &'a Terms,
    pub cluster: &'a dyn Cluster,
    pub standing: Standing,
    /// The backends that the route depends on, whether they exist or not. One that is not granted is not among them.
    pub used: Vec<BackendKey>,
    /// The policies that its filters name, whether they exist or not.
    pub named_policies: Vec<Key>,
    /// What its policies have come to.
    pub prepared: Vec<Arc<Prepared>>,
}

impl Backends<'_> {
    /// `None` for a backend whose traffic must fail. The cause is then in `standing`.
    pub fn resolve(&mut self, named: &Ref, field: &str) -> Option<Resolved> {
        self.look_up(named, field)
            .map_err(|fault| self.standing.unresolved.push(fault))
            .ok()?
    }

    fn look_up(&mut self, named: &Ref, field: &str) -> Result<Option<Resolved>, Fault> {
        if !named.is_core(Kind::Service, Kind::Service) {
            return Err(wrong_kind("InvalidKind", named, field, "name a Service"));
        }
        let service = named.key(&self.route.key.namespace);
        self.cluster
            .check_grant(self.route, &ObjectRef::new(Kind::Service, &service), field)?;
        let number = named.port.ok_or_else(|| {
            Fault::new(
                "BackendNotFound",
                Code::Incomplete,
                field,
                "it has no port",
                "name a port of the Service",
            )
        })?;
        let scope = match self.route.kind {
            Kind::TCPRoute | Kind::TLSRoute => Scope::Stream(Transport::Tcp),
            Kind::UDPRoute => Scope::Stream(Transport::Udp),
            _ => Scope::Gateway,
        };
        let key = BackendKey::new(&service, Some(PortRef::Number(number)), scope);
        self.used.push(key.clone());
        let port = match self.cluster.service_port(&key, field) {
            Ok(port) => port,
            // As for an Ingress, a Service that is missing is one without endpoints.
            Err(fault) if scope == Scope::Gateway && self.dialect() == Dialect::Ingress => {
                if !self.is_allowed_external_name(&fault) {
                    self.standing.unresolved.push(fault.with_severity(Severity::Warning));
                }
                ServicePort {
                    name: "",
                    app_protocol: None,
                }
            }
            Err(fault) => return Err(fault),
        };
        let policy = match self.route.kind {
            Kind::TCPRoute | Kind::UDPRoute => None,
            _ => self.cluster.backend_tls(&service, port.name),
        };
        let app_protocol = port
            .app_protocol
            .filter(|_| self.dialect() == Dialect::Standard)
            .unwrap_or_default()
            .to_ascii_lowercase();
        let tls = match policy {
            Some((_, Some(tls))) => Some(self.with_identity(tls)),
            Some((name, None)) => {
                let cause =
                    format!("BackendTLSPolicy {name} is not valid, so no connection is made to Service {service}");
                self.standing
                    .warn(Code::RefUnusable, field, cause, "read the policy's conditions");
                return Ok(None);
            }
            None if scope == Scope::Gateway && matches!(&*app_protocol, "https" | "kubernetes.io/wss") => {
                let cause = format!("the appProtocol of Service {service} asks for TLS, and it is sent plain HTTP");
                self.standing
                    .warn(Code::Incomplete, field, cause, "give it a BackendTLSPolicy");
                None
            }
            None => None,
        };
        let speaks_http2 = self.route.kind == Kind::GRPCRoute || matches!(&*app_protocol, "kubernetes.io/h2c" | "grpc");
        Ok(Some(Resolved { key, tls, speaks_http2 }))
    }

    /// The parts for a rule under some policies, or `None` if those close it. The cause is then in `standing`.
    pub fn prepare(&mut self, layers: &Layers, field: &str) -> Option<Arc<Prepared>> {
        let prepared = Prepared::of(layers, &self.terms.defaults, &self.route.key, self.cluster.resolver());
        if !self.prepared.iter().any(|each| Arc::ptr_eq(each, &prepared)) {
            self.prepared.push(prepared.clone());
        }
        let here = |fault: &Fault| {
            let mut fault = fault.clone();
            fault.diagnostic.field = field.into();
            fault
        };
        for warning in &prepared.warnings {
            self.standing.warn_of(here(warning));
        }
        let fault = match self.route.kind {
            Kind::HTTPRoute | Kind::GRPCRoute => prepared
                .fault
                .clone()
                .or_else(|| self.use_default_backend(&prepared, field)),
            _ => prepared.fault_for_streams.clone(),
        };
        match fault {
            Some(fault) => {
                self.standing.unresolve(here(&fault));
                None
            }
            None => Some(prepared),
        }
    }

    /// Depends on the Service of `defaultBackend`. A missing one only warns, and one that may not be used is a fault.
    fn use_default_backend(&mut self, prepared: &Prepared, field: &str) -> Option<Fault> {
        let key = prepared.custom_backend.as_ref()?;
        self.used.push(key.clone());
        let fault = self.cluster.service_port(key, field).err()?;
        if self.is_allowed_external_name(&fault) {
            return None;
        }
        if fault.reason == "InvalidKind" && self.dialect() == Dialect::Standard {
            return Some(fault);
        }
        self.standing.warn_of(fault);
        None
    }

    pub fn dialect(&self) -> Dialect {
        self.terms.defaults.dialect
    }

    /// Whether the fault of a Service is only that it is an ExternalName, which Ingresses may use.
    fn is_allowed_external_name(&self, fault: &Fault) -> bool {
        let is_disabled = self.terms.defaults.profile.settings().value(&DISABLE_SVC_EXTERNAL_NAME);
        fault.reason == "InvalidKind" && self.dialect() == Dialect::Ingress && !is_disabled
    }

    /// Gives a backend the key under which a rule's policies balance it.
    pub fn balance(&mut self, backend: &mut Resolved, prepared: &Prepared) {
        let Some(names) = &prepared.balanced_by else { return };
        if let Some(at) = self.used.iter().rposition(|each| *each == backend.key) {
            self.used.swap_remove(at);
        }
        backend.key = backend.key.for_policies(names);
        self.used.push(backend.key.clone());
    }

    fn with_identity(&self, tls: &Arc<UpstreamTls>) -> Arc<UpstreamTls> {
        match &self.terms.identity {
            Some(identity) => Arc::new(UpstreamTls {
                identity: Some(identity.clone()),
                ..UpstreamTls::clone(tls)
            }),
            None => tls.clone(),
        }
    }
}

impl Resolved {
    /// Points a route's requests at this backend.
    pub fn aim(&self, route: &mut Route) {
        let proxying = route.proxying_mut();
        proxying.protocol = if self.speaks_http2 {
            Protocol::Grpc
        } else {
            Protocol::Http11
        };
        proxying.security = if self.tls.is_some() {
            Security::Tls
        } else {
            Security::Plain
        };
        if let Some(tls) = &self.tls {
            proxying.tls = tls.clone();
        }
        route.destination = self.key.clone().into();
    }
}
