//! An Ingress as JSON, which takes a sixth of the memory of its parsed form.

use std::sync::Arc;

use k8s_openapi::api::networking::v1::Ingress;

use crate::ingress::classes::class_name;

#[derive(Clone, Default)]
pub struct PackedIngress {
    json: Arc<[u8]>,
    // These two are asked for too often to be unpacked for.
    pub class_name: Option<Box<str>>,
    pub is_being_deleted: bool,
}

impl PackedIngress {
    pub fn new(ingress: &Ingress) -> Self {
        Self {
            json: serde_json::to_vec(ingress).unwrap_or_default().into(),
            class_name: class_name(ingress).map(|name| name.as_str().into()),
            is_being_deleted: ingress.metadata.deletion_timestamp.is_some(),
        }
    }

    pub fn unpack(&self) -> Ingress {
        serde_json::from_slice(&self.json).unwrap_or_else(|error| {
            tracing::error!(%error, "an Ingress cannot be read back, and is taken as empty");
            Ingress::default()
        })
    }

    pub fn means_the_same_as(&self, other: &Self) -> bool {
        self.json == other.json || means_the_same(&self.unpack(), &other.unpack())
    }
}

/// Whether two versions are of the same object, and have the same spec and annotations.
pub fn means_the_same(a: &Ingress, b: &Ingress) -> bool {
    a.spec == b.spec && a.metadata.annotations == b.metadata.annotations && a.metadata.uid == b.metadata.uid
}
