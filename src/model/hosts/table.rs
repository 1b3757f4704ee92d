//! The hosts of a listener, and which of them takes each name.

use std::collections::HashMap;
use std::sync::Arc;

use super::aliases::Aliases;
use super::fences::Fences;
use super::host::{Host, HostCertificate};
use super::owners::Owners;
use crate::base::sharded::Sharded;
use crate::model::streams::Passthrough;
use crate::pki::certificate::Certificate;

/// The name of the host that takes every request no other host does.
pub const CATCH_ALL: &str = "_";

/// Everything that is looked up by a request's or a handshake's host name.
#[derive(Clone, Debug, Default)]
pub struct HostTable {
    /// The hosts by name. The `*` of `*.example.com` stands for one label.
    pub hosts: Sharded<Arc<Host>>,
    /// The hosts that only redirect to or from www.
    pub redirects: Sharded<Arc<Host>>,
    pub aliases: Aliases,
    pub owners: Owners,
    /// The fences of the hosts that only refused Ingresses name. They hold on whichever host takes such a name's
    /// requests.
    pub fences: Sharded<Fences>,
    /// The hosts whose TLS is passed through, by their whole names.
    pub passthrough: Arc<HashMap<String, Arc<Passthrough>>>,
    pub catch_all: Arc<Host>,
    /// Whether some Ingress has a rule without a host, or is the default backend of all.
    pub is_catch_all_used: bool,
    /// The certificate for names that have none. Without one, the proxy makes its own.
    pub default_certificate: Option<Arc<Certificate>>,
}

impl HostTable {
    /// The hosts that have a name, and then the catch-all.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Host>> {
        self.hosts.iter().map(|(_, host)| host).chain([&self.catch_all])
    }

    /// The host that takes a name. `name` is in lower case, without a port or a final dot.
    pub fn host(&self, name: &str) -> &Arc<Host> {
        self.hosts.get(name).unwrap_or_else(|| self.broader_host(name))
    }

    /// Whether some Ingress serves exactly this name.
    pub fn has_name(&self, name: &str) -> bool {
        self.hosts.get(name).is_some()
            || self.redirects.get(name).is_some()
            || self.aliases.by_name(name).next().is_some()
    }

    /// The host that takes a name which has none of its own, in nginx's order.
    fn broader_host(&self, name: &str) -> &Arc<Host> {
        (self.redirects.get(name))
            .or_else(|| self.aliased_host(name))
            .or_else(|| self.wildcard_host(name))
            .or_else(|| {
                self.hosts
                    .get(self.aliases.by_regex(name, self.owners.admission(name))?)
            })
            .unwrap_or(&self.catch_all)
    }

    /// The host that has the name as an alias, or a wildcard alias for it. A wildcard alias takes neither a name that
    /// is another namespace's, nor one under another namespace's wildcard host.
    fn aliased_host(&self, name: &str) -> Option<&Arc<Host>> {
        let may_take = |namespace: &str| {
            self.owners.admits(name, namespace)
                && self
                    .wildcard_host(name)
                    .is_none_or(|wildcard| self.owners.admits(&wildcard.name, namespace))
        };
        let by_name = self.aliases.by_name(name).find_map(|host| self.hosts.get(host));
        by_name.or_else(|| {
            let mut by_wildcard = self.aliases.by_wildcard(name).filter_map(|host| self.hosts.get(host));
            by_wildcard.find(|host| may_take(&host.alias_giver.namespace))
        })
    }

    fn wildcard_host(&self, name: &str) -> Option<&Arc<Host>> {
        self.hosts.get(wildcard_above(name)?.as_str())
    }

    /// The fences of the hosts that would have taken the name in place of `serving`, had they not been refused.
    pub fn fences_of_absent_hosts(&self, name: &str, serving: &Host) -> impl Iterator<Item = &Fences> + use<'_> {
        let of_wildcard = if *serving.name != *name
            && let Some(wildcard) = wildcard_above(name)
            && let Some(fences) = self.fences.get(wildcard.as_str())
            && self.aliased_host(name).is_none()
        {
            Some(fences)
        } else {
            None
        };
        self.fences.get(name).into_iter().chain(of_wildcard)
    }

    /// The certificate for a name. A host without one borrows its wildcard's, as in ingress-nginx's `certificate.lua`,
    /// unless that is another namespace's.
    pub fn certificate(&self, name: &str) -> Option<&HostCertificate> {
        let own = self
            .hosts
            .get(name)
            .or_else(|| self.redirects.get(name))
            .and_then(|host| host.certificate.as_ref());
        let of_alias = || {
            let host = self
                .aliased_host(name)
                .filter(|host| self.lends_certificate(host, name))?;
            host.certificate
                .as_ref()
                .filter(|each| matches!(each, HostCertificate::Own(own) if own.covers(name)))
        };
        let of_wildcard = || {
            self.wildcard_host(name)
                .filter(|host| self.lends_certificate(host, name))?
                .certificate
                .as_ref()
        };
        own.or_else(of_alias).or_else(of_wildcard)
    }

    /// The same for a name that only routes have. No alias takes it then, and no wildcard of another namespace.
    pub fn certificate_for_routes(&self, name: &str) -> Option<&HostCertificate> {
        let lender = self
            .wildcard_host(name)
            .filter(|host| self.owners.admits(name, &host.certificate_namespace))?;
        lender.certificate.as_ref()
    }

    /// Whether the certificate of `lender` may be presented for `name`.
    fn lends_certificate(&self, lender: &Arc<Host>, name: &str) -> bool {
        self.owners.admits(name, &lender.certificate_namespace) || Arc::ptr_eq(self.host(name), lender)
    }
}

/// The name of the wildcard host that would stand for `name`.
pub fn wildcard_above(name: &str) -> Option<String> {
    let (label, parent) = name.split_once('.')?;
    let plain = !label.is_empty()
        && label
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
    if plain { Some(["*.", parent].concat()) } else { None }
}
