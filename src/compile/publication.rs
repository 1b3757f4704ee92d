//! What comes out of the compiler.

use std::sync::Arc;

use k8s_openapi::api::networking::v1::Ingress;

use super::state::records::RecordId;
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::model::snapshot::Snapshot;

/// Something whose report may be different now.
#[derive(Clone, Debug)]
pub enum Change {
    Ingress(Key),
    /// It still exists, but is no longer of our class.
    IngressLeft(Arc<Ingress>),
    /// An object of Gateway API.
    GatewayApi(ObjectRef),
    Config(String),
    /// The cluster's record may no longer say what the compiler knows.
    Record(RecordId),
}

/// What has changed since the last publication.
#[derive(Default)]
pub struct Publication {
    /// The configuration to serve. It is `None` when nothing that is served changed, or there is nothing to serve yet.
    pub snapshot: Option<Arc<Snapshot>>,
    pub changes: Vec<Change>,
    pub changed_hosts: Vec<String>,
    pub changed_backends: Vec<String>,
}
