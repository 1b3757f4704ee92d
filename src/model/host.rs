//! A host: nginx's `server`.

use std::sync::Arc;

use super::aliases::Alias;
use super::certificate::Certificate;
use super::route::Route;
use super::router::Router;
use super::tls::TlsPolicy;

#[derive(Clone, Debug, Default)]
pub struct Host {
    pub name: Arc<str>,
    pub aliases: Vec<Alias>,
    pub certificate: Option<HostCertificate>,
    pub tls: Arc<TlsPolicy>,
    /// In force until a route is chosen. Its script is the server rewrite phase.
    pub base: Arc<Route>,
    pub router: Router,
    /// By name, with its `@`.
    pub named: Vec<(String, Arc<Route>)>,
}

#[derive(Clone, Debug)]
pub enum HostCertificate {
    Own(Arc<Certificate>),
    /// The Ingress asks for TLS but has no usable Secret for this host.
    Default,
}
