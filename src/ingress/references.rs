//! The Secrets and ConfigMaps that Ingresses name.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::model::certificate::Certificate;
use crate::model::key::Key;
use crate::model::trust_store::TrustStore;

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
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(key) => write!(f, "Secret {key}"),
            Self::ConfigMap(key) => write!(f, "ConfigMap {key}"),
        }
    }
}

/// The data of a Secret or ConfigMap. It has no `Debug`, so that no value can reach a log.
pub struct Contents {
    pub key: Key,
    pub data: BTreeMap<String, Vec<u8>>,
    certificate: OnceLock<Result<Arc<Certificate>, String>>,
    trust_store: OnceLock<Result<Arc<TrustStore>, String>>,
}

impl Contents {
    pub fn new(key: Key, data: BTreeMap<String, Vec<u8>>) -> Self {
        Self { key, data, certificate: OnceLock::new(), trust_store: OnceLock::new() }
    }

    pub fn entry(&self, name: &str) -> Result<&[u8], String> {
        self.data.get(name).map(Vec::as_slice).ok_or_else(|| format!("it has no key {name}"))
    }

    pub fn trust_store(&self) -> Result<Arc<TrustStore>, String> {
        let revoked = self.data.get("ca.crl").map(Vec::as_slice).filter(|list| !list.is_empty());
        self.trust_store.get_or_init(|| TrustStore::from_pem(self.entry("ca.crt")?, revoked).map(Arc::new)).clone()
    }

    /// Parsed once, however many hosts use it.
    pub fn certificate(&self) -> Result<Arc<Certificate>, String> {
        let parse = || Certificate::from_pem(self.key.clone(), self.entry("tls.crt")?, self.entry("tls.key")?);
        self.certificate.get_or_init(|| parse().map(Arc::new)).clone()
    }
}

#[derive(Clone)]
pub enum Lookup {
    Found(Arc<Contents>),
    Missing,
    /// Not fetched yet. Whatever needs it waits.
    Unknown,
    /// Fetching it failed, and is being tried again.
    Unreadable(String),
}

pub trait Library {
    fn look_up(&self, reference: &Reference) -> Lookup;
}
