//! One consistent configuration. A request is routed by the snapshot that was current when it arrived.

use std::collections::HashMap;
use std::sync::Arc;

use super::aliases::Aliases;
use super::backend::Backend;
use super::certificate::Certificate;
use super::global::Global;
use super::host::{Host, HostCertificate};
use super::sharded::Sharded;
use super::streams::Passthrough;

/// The name of the host that takes every request no other host does.
pub const CATCH_ALL: &str = "_";

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub global: Arc<Global>,
    /// By name, where `*.example.com` stands for one label.
    pub hosts: Sharded<Arc<Host>>,
    /// The hosts that only redirect to or from www.
    pub redirects: Sharded<Arc<Host>>,
    pub aliases: Aliases,
    /// By the whole name.
    pub passthrough: Arc<HashMap<String, Arc<Passthrough>>>,
    pub catch_all: Arc<Host>,
    pub backends: Sharded<Arc<Backend>>,
    /// Without one, the proxy makes its own.
    pub default_certificate: Option<Arc<Certificate>>,
}

impl Snapshot {
    /// `name` is in lower case, without a port or a final dot.
    pub fn host(&self, name: &str) -> &Arc<Host> {
        self.hosts.get(name).unwrap_or_else(|| self.broader_host(name))
    }

    /// The host that takes a name which has none of its own, in nginx's order.
    pub fn broader_host(&self, name: &str) -> &Arc<Host> {
        (self.redirects.get(name))
            .or_else(|| self.hosts.get(self.aliases.by_name(name)?))
            .or_else(|| self.wildcard_host(name))
            .or_else(|| self.hosts.get(self.aliases.by_regex(name)?))
            .unwrap_or(&self.catch_all)
    }

    fn wildcard_host(&self, name: &str) -> Option<&Arc<Host>> {
        let (label, parent) = name.split_once('.')?;
        let plain = !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
        self.hosts.get(&format!("*.{parent}")).filter(|_| plain)
    }

    /// A host without a certificate borrows its wildcard's, even from another Ingress (`certificate.lua`).
    pub fn certificate(&self, name: &str) -> Option<&HostCertificate> {
        let own = self.hosts.get(name).or_else(|| self.redirects.get(name)).and_then(|host| host.certificate.as_ref());
        let of_alias = || {
            let certificate = self.hosts.get(self.aliases.by_name(name)?)?.certificate.as_ref()?;
            matches!(certificate, HostCertificate::Own(own) if own.covers(name)).then_some(certificate)
        };
        own.or_else(of_alias).or_else(|| self.wildcard_host(name)?.certificate.as_ref())
    }
}
