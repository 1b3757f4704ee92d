//! The Secrets and ConfigMaps that routes refer to.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::base::diagnostic::Code;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::pki::certificate::Certificate;
use crate::pki::trust_store::TrustStore;

/// The name of a Secret or ConfigMap that some object refers to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reference {
    Secret(Key),
    ConfigMap(Key),
}

impl Reference {
    pub fn key(&self) -> &Key {
        let (Self::Secret(key) | Self::ConfigMap(key)) = self;
        key
    }

    pub fn object(&self) -> ObjectRef {
        match self {
            Self::Secret(key) => ObjectRef::new(Kind::Secret, key),
            Self::ConfigMap(key) => ObjectRef::new(Kind::ConfigMap, key),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object().fmt(f)
    }
}

/// Why the data of a Secret or ConfigMap cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it has no key {0}")]
    LacksKey(&'static str),
    #[error("{0}")]
    Invalid(String),
}

impl From<String> for Unusable {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

/// The data of a Secret or ConfigMap. It has no `Debug`, so that no value can reach a log.
pub struct Contents {
    pub key: Key,
    pub data: BTreeMap<String, Vec<u8>>,
    certificate: OnceLock<Result<Arc<Certificate>, Unusable>>,
    trust_store: OnceLock<Result<Arc<TrustStore>, Unusable>>,
}

impl Contents {
    pub fn new(key: Key, data: BTreeMap<String, Vec<u8>>) -> Self {
        Self {
            key,
            data,
            certificate: OnceLock::new(),
            trust_store: OnceLock::new(),
        }
    }

    /// The value under one key of the data.
    pub fn entry(&self, name: &'static str) -> Result<&[u8], Unusable> {
        self.data.get(name).map(Vec::as_slice).ok_or(Unusable::LacksKey(name))
    }

    /// The CAs of `ca.crt`, with the revocation lists of `ca.crl`. They are parsed once.
    pub fn trust_store(&self) -> Result<Arc<TrustStore>, Unusable> {
        let revoked = self
            .data
            .get("ca.crl")
            .map(Vec::as_slice)
            .filter(|list| !list.is_empty());
        self.trust_store
            .get_or_init(|| Ok(Arc::new(TrustStore::from_pem(self.entry("ca.crt")?, revoked)?)))
            .clone()
    }

    /// The certificate of `tls.crt` and `tls.key`. It is parsed once, however many hosts use it.
    pub fn certificate(&self) -> Result<Arc<Certificate>, Unusable> {
        let parse = || {
            Ok(Certificate::from_pem(
                self.key.clone(),
                self.entry("tls.crt")?,
                self.entry("tls.key")?,
            )?)
        };
        self.certificate.get_or_init(|| parse().map(Arc::new)).clone()
    }
}

/// The result of looking up a reference.
#[derive(Clone)]
pub enum Lookup {
    Found(Arc<Contents>),
    Missing,
    /// It has not been fetched yet. Whatever needs it waits.
    Unknown,
    /// Fetching it failed, and is being tried again.
    Unreadable(String),
}

/// What to say of a reference that does not resolve.
pub struct Problem {
    pub code: Code,
    pub cause: String,
    pub fix: &'static str,
}

impl Lookup {
    /// What `read` makes of the object, or `None` while that has not been fetched.
    pub fn read<T>(
        self,
        reference: &Reference,
        read: impl FnOnce(&Arc<Contents>) -> Result<T, Unusable>,
    ) -> Result<Option<T>, Problem> {
        let (code, cause, fix) = match self {
            Self::Unknown => return Ok(None),
            Self::Missing => (Code::RefNotFound, "does not exist".into(), "create it"),
            Self::Unreadable(error) => (
                Code::RefUnreadable,
                format!("cannot be read: {error}"),
                "it is tried again; check the controller's RBAC",
            ),
            Self::Found(contents) => match read(&contents) {
                Ok(value) => return Ok(Some(value)),
                Err(fault @ Unusable::LacksKey(_)) => {
                    (Code::RefLacksKey, format!("is not usable: {fault}"), "correct it")
                }
                Err(fault) => (Code::RefUnusable, format!("is not usable: {fault}"), "correct it"),
            },
        };
        Err(Problem {
            code,
            cause: format!("{reference} {cause}"),
            fix,
        })
    }
}

/// Looks up references among the objects that have been fetched so far.
pub trait Resolver {
    fn look_up(&self, reference: &Reference) -> Lookup;
}

/// The namespace and name of any Kubernetes object.
pub fn key_of(object: &impl kube::Resource) -> Key {
    let metadata = object.meta();
    Key::new(
        metadata.namespace.as_deref().unwrap_or_default(),
        metadata.name.as_deref().unwrap_or_default(),
    )
}
