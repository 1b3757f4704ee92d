//! A host: nginx's `server`.

use std::sync::Arc;

use super::aliases::Alias;
use super::router::Router;
use crate::base::attached::Attached;
use crate::base::key::Key;
use crate::model::gateway::listener::Dialect;
use crate::model::gateway::port::GatewayHost;
use crate::model::route::Route;
use crate::model::tls::TlsPolicy;
use crate::pki::certificate::Certificate;

/// The names, TLS settings and locations of one host.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub name: Arc<str>,
    pub aliases: Box<[Alias]>,
    /// The Ingress that gives the aliases.
    pub alias_giver: Key,
    pub certificate: Option<HostCertificate>,
    /// The namespace of the Ingress that gives the certificate.
    pub certificate_namespace: Box<str>,
    pub tls: Arc<TlsPolicy>,
    /// The route that is in force until one is chosen. Its script is the server rewrite phase.
    pub base: Arc<Route>,
    pub router: Router,
    /// The named locations. Each name includes its `@`.
    pub named: Box<[(String, Arc<Route>)]>,
    /// Set for a host of a Gateway. Its `router` then has only the locations of the `ProxyConfig`.
    pub gateway: Option<Box<GatewayHost>>,
    pub wide: WideSettings,
    pub stub: Attached,
}

/// Which settings for the whole host its Ingresses or its routes give. A guard is known by a digest of its values.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WideSettings {
    pub client_certificates: Option<u32>,
    pub snippet: Option<u32>,
    /// Whether the snippet has a guard that works by being handed down to each path, such as `deny all`.
    pub is_guard_inherited: bool,
    pub app_root: bool,
    pub ciphers: bool,
    pub cipher_order: bool,
    /// When the oldest object of a host with a guard was made, in seconds.
    pub since: Option<i64>,
}

impl WideSettings {
    pub fn has_guard(&self) -> bool {
        self.has_guard_beyond(&Self::default())
    }

    pub fn has_guard_beyond(&self, other: &Self) -> bool {
        let is_beyond = |own: Option<u32>, other| own.is_some() && own != other;
        is_beyond(self.client_certificates, other.client_certificates) || is_beyond(self.snippet, other.snippet)
    }

    /// Whether it has a setting that is no guard, and that `other` lacks.
    pub fn has_others_beyond(&self, other: &Self) -> bool {
        (self.app_root && !other.app_root)
            || (self.ciphers && !other.ciphers)
            || (self.cipher_order && !other.cipher_order)
    }

    pub fn is_older_than(&self, other: &Self) -> bool {
        self.since
            .is_some_and(|own| other.since.is_none_or(|other| own < other))
    }
}

/// The certificate of a host that has TLS.
#[derive(Clone, Debug)]
pub enum HostCertificate {
    Own(Arc<Certificate>),
    /// The Ingress asks for TLS but has no usable Secret for this host.
    Default,
}

impl HostCertificate {
    pub fn own(&self) -> Option<&Arc<Certificate>> {
        match self {
            Self::Own(certificate) => Some(certificate),
            Self::Default => None,
        }
    }
}

impl Host {
    /// This host without its locations, aliases and certificate, for a request that waits and must not keep them alive.
    pub fn stub(self: &Arc<Self>) -> &Arc<Self> {
        let make = || {
            Arc::new(Self {
                name: self.name.clone(),
                tls: self.tls.clone(),
                base: self.base.clone(),
                named: self.named.clone(),
                gateway: (self.gateway.as_ref()).map(|gateway| Box::new(GatewayHost::without_rules(&gateway.listener))),
                ..Self::default()
            })
        };
        self.stub.get_or_init(make).unwrap_or(self)
    }

    /// What it has as a host of a Gateway, unless that answers as the hosts of Ingresses do.
    pub fn standard_gateway(&self) -> Option<&GatewayHost> {
        self.gateway
            .as_deref()
            .filter(|gateway| gateway.listener.dialect == Dialect::Standard)
    }

    /// The routes of its locations and of its rules. One may come several times.
    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        let matches = self.gateway.iter().flat_map(|gateway| gateway.rules.matches());
        let of_rules = matches
            .flat_map(|each| each.rule.targets.targets())
            .map(|target| &target.route);
        self.router.locations().map(|location| &location.route).chain(of_rules)
    }

    /// The namespace that gives the certificate, if the host has one.
    pub fn certificate_giver(&self) -> Option<&str> {
        self.certificate.as_ref().map(|_| &*self.certificate_namespace)
    }
}
