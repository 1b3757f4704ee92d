//! What the command line tells the operator.

use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;

use crate::compile::Registry;

#[derive(Debug)]
pub struct Options {
    pub pod_name: Option<String>,
    pub pod_namespace: Option<String>,
    pub election: Election,
    /// `None` leaves the status of Ingresses alone.
    pub address: Option<AddressSource>,
    pub status_interval: Duration,
    pub sync_events: bool,
    pub webhook: Option<Webhook>,
    /// `None` without `--gateway-api`.
    pub gateways: Option<Gateways>,
}

impl Options {
    /// Where the install keeps its records.
    pub fn registry(&self, client: &kube::Client) -> Registry {
        let namespace = self
            .pod_namespace
            .clone()
            .unwrap_or_else(|| client.default_namespace().to_owned());
        Registry {
            namespace,
            install: self.election.id.clone(),
        }
    }

    /// Where the ports of Gateways are recorded. They are ports of the pods behind one Service, so that names the record,
    /// which then outlasts a change of the election or of a class.
    pub fn gateway_registry(&self, client: &kube::Client) -> Option<Registry> {
        let namespace = self.registry(client).namespace;
        Some(Registry {
            install: format!("{namespace}/{}", self.gateways.as_ref()?.replicas_service),
            namespace,
        })
    }
}

#[derive(Debug)]
pub struct Gateways {
    /// The Service, in the install's namespace, whose endpoints are the replicas.
    pub replicas_service: String,
    pub watch_namespace: Option<String>,
}

#[derive(Debug)]
pub struct Election {
    pub enabled: bool,
    /// The name of the Lease.
    pub id: String,
    /// This replica's name in it.
    pub identity: String,
    pub ttl: Duration,
}

#[derive(Debug, PartialEq)]
pub enum AddressSource {
    Fixed(Vec<String>),
    /// Without a namespace, the install's own.
    Service {
        namespace: Option<String>,
        name: String,
    },
    Nodes {
        internal: bool,
    },
}

#[derive(Debug)]
pub struct Webhook {
    pub listener: TcpListener,
    pub certificate: Certificate,
}

#[derive(Clone, Debug)]
pub enum Certificate {
    Files {
        certificate: PathBuf,
        key: PathBuf,
    },
    /// Kept in this Secret, and trusted through this ValidatingWebhookConfiguration.
    Managed {
        secret: String,
        configuration: String,
    },
}
