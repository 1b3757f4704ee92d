//! What an install keeps in the cluster so that all its replicas decide alike: each namespace's claims on hosts, the
//! version before each refused edit, and the ports of Gateways. Each record is a ConfigMap in the install's namespace,
//! where tenants cannot write.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::ObjectMeta;
use sha1::{Digest, Sha1};

use super::host_records::RecordedHosts;
use super::packed::PackedIngress;
use crate::base::key::Key;
use crate::gateway::ports::Ledger;

const INSTALL_LABEL: &str = "tidegate.dev/install";

const KIND_LABEL: &str = "tidegate.dev/record";

/// Says what a record is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RecordId {
    /// The claims of this namespace.
    Claims(String),
    /// The version of this Ingress before a refused edit.
    Version(Key),
    /// The ledger of the Gateways' ports.
    Ports,
}

/// Where one install keeps its records.
#[derive(Clone, Debug)]
pub struct Registry {
    pub namespace: String,
    /// The name of its election Lease, which tells two installs in one namespace apart.
    pub install: String,
}

/// A write or a deletion that brings a record in the cluster up to date.
pub enum RecordChange {
    Write(Box<ConfigMap>),
    Delete(String),
}

impl Registry {
    /// The label selector of its records.
    pub fn selector(&self) -> String {
        format!("{INSTALL_LABEL}={}", self.digest(""))
    }

    /// The label that marks an object as this install's.
    pub fn label(&self) -> (String, String) {
        (INSTALL_LABEL.into(), self.digest(""))
    }

    fn digest(&self, name: &str) -> String {
        hex::encode(&Sha1::digest([&self.install, name].join("\0"))[..8])
    }

    /// The name of a record's ConfigMap.
    pub fn name(&self, id: &RecordId) -> String {
        match id {
            RecordId::Claims(namespace) => format!("tidegate-hosts.{namespace}.{}", self.digest("")),
            RecordId::Version(key) => format!("tidegate-version.{}.{}", key.namespace, self.digest(&key.name)),
            RecordId::Ports => format!("tidegate-ports.{}", self.digest("")),
        }
    }

    pub fn config_map(&self, id: &RecordId, data: BTreeMap<String, String>) -> Box<ConfigMap> {
        let kind = match id {
            RecordId::Claims(_) => "hosts",
            RecordId::Version(_) => "version",
            RecordId::Ports => "ports",
        };
        let labels = [self.label(), (KIND_LABEL.into(), kind.into())].into();
        let metadata = ObjectMeta {
            namespace: Some(self.namespace.clone()),
            name: Some(self.name(id)),
            labels: Some(labels),
            ..ObjectMeta::default()
        };
        Box::new(ConfigMap {
            metadata,
            data: Some(data),
            ..ConfigMap::default()
        })
    }
}

/// The records that the cluster has.
#[derive(Default)]
pub struct Records {
    /// What each record is about, by the name of its ConfigMap.
    pub ids: HashMap<String, RecordId>,
    pub claims: HashMap<String, RecordedHosts>,
    pub versions: HashMap<Key, PackedIngress>,
}

impl Records {
    pub fn claims(&self, namespace: &str) -> Option<&RecordedHosts> {
        self.claims.get(namespace)
    }

    pub fn version(&self, key: &Key) -> Option<&PackedIngress> {
        self.versions.get(key)
    }
}

/// The contents of a record.
pub enum Record {
    Claims(String, RecordedHosts),
    Version(Box<Ingress>),
    Ports(Ledger),
}

impl Record {
    /// Parses a record. It returns `None` for one that is malformed, or of a kind that this version does not know.
    pub fn read(map: &ConfigMap) -> Option<Self> {
        let data = map.data.as_ref()?;
        match map.metadata.labels.as_ref()?.get(KIND_LABEL)?.as_str() {
            "hosts" => Some(Self::Claims(
                data.get("namespace")?.clone(),
                RecordedHosts::new(data.get("hosts")?),
            )),
            "version" => serde_json::from_str(data.get("ingress")?).ok().map(Self::Version),
            "ports" => Some(Self::Ports(Ledger::parse(data.get("ports")?))),
            _ => None,
        }
    }
}

/// Writes an Ingress as JSON, with only what reading it looks at.
pub fn write_version(ingress: &Ingress) -> Option<String> {
    let ObjectMeta {
        namespace,
        name,
        uid,
        resource_version,
        creation_timestamp,
        annotations,
        ..
    } = ingress.metadata.clone();
    let metadata = ObjectMeta {
        namespace,
        name,
        uid,
        resource_version,
        creation_timestamp,
        annotations,
        ..ObjectMeta::default()
    };
    serde_json::to_string(&Ingress {
        metadata,
        spec: ingress.spec.clone(),
        status: None,
    })
    .ok()
}
