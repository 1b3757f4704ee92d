//! What reading one object needs to know of the others.

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};

use super::api::policies::GrantSpec;
use super::api::references::Namespaces;
use super::api::resource;
use super::policy::parsed::Policy;
use super::standing::Fault;
use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::model::backend::BackendKey;
use crate::model::tls::UpstreamTls;
use crate::references::Resolver;
use std::sync::Arc;

/// The label that Kubernetes gives every namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The other objects, as the compiler has them.
pub trait Cluster {
    fn resolver(&self) -> &dyn Resolver;

    /// The port of a Service that a backend names. The fault is about `field`.
    fn service_port(&self, backend: &BackendKey, field: &str) -> Result<ServicePort<'_>, Fault>;

    /// The BackendTLSPolicy that holds for a port, and its settings unless it is not valid.
    fn backend_tls(&self, service: &Key, port_name: &str) -> Option<(&Key, Option<&Arc<UpstreamTls>>)>;

    fn route_policy(&self, key: &Key) -> Option<&Arc<Policy>>;

    /// The RoutePolicies that target a whole object, or else one section of it. The oldest is last.
    fn policies_on(&self, target: &ObjectRef, section: Option<&str>) -> Vec<Arc<Policy>>;

    fn grants_in<'a>(&'a self, namespace: &'a str) -> Box<dyn Iterator<Item = &'a GrantSpec> + 'a>;

    fn labels_of(&self, namespace: &str) -> BTreeMap<String, String>;
}

pub struct ServicePort<'a> {
    pub name: &'a str,
    pub app_protocol: Option<&'a str>,
}

impl dyn Cluster + '_ {
    /// Fails for a reference to another namespace that no ReferenceGrant there allows. `to` is of the core group.
    pub fn check_grant(&self, from: &ObjectRef, to: &ObjectRef, field: &str) -> Result<(), Fault> {
        let (from_kind, to_kind): (&str, &str) = (from.kind.into(), to.kind.into());
        let allows = |grant: &GrantSpec| {
            let mut sources = grant.from.iter();
            let mut targets = grant
                .to
                .iter()
                .filter(|each| each.group.is_empty() && each.kind == to_kind);
            let group = resource(from.kind).map(|each| each.group);
            sources.any(|each| {
                Some(&each.group) == group.as_ref() && each.kind == from_kind && each.namespace == from.key.namespace
            }) && targets.any(|each| each.name.as_ref().is_none_or(|name| *name == to.key.name))
        };
        if from.key.namespace == to.key.namespace || self.grants_in(&to.key.namespace).any(allows) {
            return Ok(());
        }
        let cause = format!("{to} is in another namespace, and no ReferenceGrant there allows it");
        let fix = format!(
            "create one in {} for the kind {from_kind} of {}",
            to.key.namespace, from.key.namespace
        );
        Err(Fault::new("RefNotPermitted", Code::RefNotPermitted, field, cause, fix))
    }

    /// Whether objects of `namespace` may attach to one of `home`. `usual` is the value of `from` where none is given.
    pub fn allows(&self, allowed: &Namespaces, usual: &str, home: &str, namespace: &str) -> bool {
        match allowed.from.as_deref().unwrap_or(usual) {
            "All" => true,
            "Same" => namespace == home,
            "Selector" => {
                let mut labels = self.labels_of(namespace);
                labels.insert(NAME_LABEL.into(), namespace.into());
                let selector = allowed.selector.clone().and_then(|each| Selector::try_from(each).ok());
                selector.is_some_and(|selector| selector.matches(&labels))
            }
            _ => false,
        }
    }
}
