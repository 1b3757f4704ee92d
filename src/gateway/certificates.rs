//! The certificates and CAs that Gateways and policies name.

use std::sync::Arc;

use super::api::references::Ref;
use super::cluster::Cluster;
use super::standing::Fault;
use crate::base::diagnostic::Code;
use crate::base::object::{Kind, ObjectRef};
use crate::pki::certificate::Certificate;
use crate::pki::trust_store::TrustStore;
use crate::references::{Contents, Problem, Reference, Unusable};

/// Gateway API has no limit on a chain. This is the most that a peer may send.
pub const VERIFY_DEPTH: usize = 9;

/// The reasons for a reference to the wrong kind, and for one to an object that is missing or unusable.
#[derive(Clone, Copy)]
pub struct Reasons {
    pub wrong_kind: &'static str,
    pub unusable: &'static str,
}

/// Looks Secrets and ConfigMaps up, and remembers which.
pub struct Fetcher<'a> {
    pub cluster: &'a dyn Cluster,
    pub references: Vec<Reference>,
    /// Something has not been fetched yet, so what was read must not be served.
    pub is_waiting: bool,
}

impl<'a> Fetcher<'a> {
    pub fn new(cluster: &'a dyn Cluster) -> Self {
        Self {
            cluster,
            references: Vec::new(),
            is_waiting: false,
        }
    }

    /// The certificate and key of a Secret that `from` names.
    pub fn certificate(
        &mut self,
        from: &ObjectRef,
        named: &Ref,
        field: &str,
        reason: &'static str,
    ) -> Result<Arc<Certificate>, Fault> {
        if !named.is_core(Kind::Secret, Kind::Secret) {
            return Err(wrong_kind(reason, named, field, "name a Secret"));
        }
        let secret = Reference::Secret(named.key(&from.key.namespace));
        self.fetch(from, secret, field, reason, |contents| contents.certificate())
    }

    /// One store of the CAs of all the references that are valid, if any is. The faults of the others go to `faults`.
    pub fn trust(
        &mut self,
        from: &ObjectRef,
        all: &[Ref],
        field: &str,
        reasons: Reasons,
        faults: &mut Vec<Fault>,
    ) -> Option<Arc<TrustStore>> {
        let mut valid = Vec::new();
        for (index, named) in all.iter().enumerate() {
            match self.bundle(from, named, &format!("{field}[{index}]"), reasons) {
                Ok(contents) => valid.push(contents),
                Err(fault) => faults.push(fault),
            }
        }
        if let [only] = &valid[..] {
            return only.trust_store().ok();
        }
        let joined = |name| Vec::from_iter(valid.iter().filter_map(|each| each.entry(name).ok())).join(&b'\n');
        let lists = joined("ca.crl");
        let lists = Some(lists.as_slice()).filter(|lists| !lists.trim_ascii().is_empty());
        TrustStore::from_pem(&joined("ca.crt"), lists).ok().map(Arc::new)
    }

    /// A ConfigMap or a Secret with a usable `ca.crt`.
    fn bundle(&mut self, from: &ObjectRef, named: &Ref, field: &str, reasons: Reasons) -> Result<Arc<Contents>, Fault> {
        let key = named.key(&from.key.namespace);
        let reference = if named.is_core(Kind::ConfigMap, Kind::ConfigMap) {
            Reference::ConfigMap(key)
        } else if named.is_core(Kind::Secret, Kind::ConfigMap) {
            Reference::Secret(key)
        } else {
            return Err(wrong_kind(
                reasons.wrong_kind,
                named,
                field,
                "name a ConfigMap or a Secret",
            ));
        };
        self.fetch(from, reference, field, reasons.unusable, |contents| {
            contents.trust_store().map(|_| contents.clone())
        })
    }

    /// A reference that is not granted is never looked up.
    fn fetch<T>(
        &mut self,
        from: &ObjectRef,
        reference: Reference,
        field: &str,
        reason: &'static str,
        read: impl FnOnce(&Arc<Contents>) -> Result<T, Unusable>,
    ) -> Result<T, Fault> {
        self.cluster.check_grant(from, &reference.object(), field)?;
        self.references.push(reference.clone());
        let mut fault = match self.cluster.resolver().look_up(&reference).read(&reference, read) {
            Ok(Some(value)) => return Ok(value),
            Ok(None) => {
                self.is_waiting = true;
                Fault::new(
                    reason,
                    Code::RefUnreadable,
                    field,
                    format!("{reference} is being fetched"),
                    "",
                )
            }
            Err(Problem { code, cause, fix }) => Fault::new(reason, code, field, cause, fix),
        };
        fault.diagnostic.about = Some(reference.object());
        Err(fault)
    }
}

pub fn wrong_kind(reason: &'static str, named: &Ref, field: &str, fix: &str) -> Fault {
    let cause = format!("a {} is not supported here", named.kind_text());
    Fault::new(reason, Code::Unsupported, field, cause, fix)
}
