//! An Ingress as compressed JSON, which takes a small part of the memory of its parsed form.

use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::api::networking::v1::Ingress;
use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

use crate::ingress::classes::class_name;

/// What most Ingresses have in them. One is too short to compress well without it.
const DICTIONARY: &[u8] = concat!(
    r#"{"apiVersion":"networking.k8s.io/v1","kind":"Ingress","metadata":{"annotations":{"#,
    r#""nginx.ingress.kubernetes.io/ssl-redirect":"false","nginx.ingress.kubernetes.io/proxy-body-size":"true","#,
    r#""cert-manager.io/cluster-issuer":"letsencrypt","meta.helm.sh/release-namespace":"default"},"#,
    r#""creationTimestamp":"2026-01-01T00:00:00Z","generation":1,"labels":{"app.kubernetes.io/instance":"","#,
    r#""app.kubernetes.io/managed-by":"Helm"},"name":"","namespace":"","resourceVersion":"","uid":""},"#,
    r#""spec":{"ingressClassName":"nginx","rules":[{"host":".com","http":{"paths":[{"backend":{"service":{"name":"","#,
    r#""port":{"number":80}}},"path":"/","pathType":"Prefix"}]}}],"tls":[{"hosts":[""],"secretName":""}]},"#,
    r#""status":{"loadBalancer":{"ingress":[{"ip":"ImplementationSpecific"}]}}}"#,
)
.as_bytes();

/// One version of an Ingress. Clones share it.
#[derive(Clone, Default)]
pub struct PackedIngress(Arc<Packed>);

#[derive(Default)]
pub struct Packed {
    json: Box<[u8]>,
    // These two are asked for too often to be unpacked for.
    pub class_name: Option<Box<str>>,
    pub is_being_deleted: bool,
}

impl Deref for PackedIngress {
    type Target = Packed;

    fn deref(&self) -> &Packed {
        &self.0
    }
}

impl PackedIngress {
    pub fn new(ingress: &Ingress) -> Self {
        let json = serde_json::to_vec(ingress).unwrap_or_default();
        Self(Arc::new(Packed {
            json: compress_prepend_size_with_dict(&json, DICTIONARY).as_slice().into(),
            class_name: class_name(ingress).map(|name| name.as_str().into()),
            is_being_deleted: ingress.metadata.deletion_timestamp.is_some(),
        }))
    }

    pub fn unpack(&self) -> Ingress {
        let json = decompress_size_prepended_with_dict(&self.json, DICTIONARY).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_else(|error| {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_as_it_went_in() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [0, 1, 30, 1000, 70_000] {
            let noise = String::from_iter((0..length).map(|_| random.char(..)));
            let mut ingress = Ingress::default();
            ingress.metadata.annotations = Some([("a".into(), noise), ("b".into(), "\"name\":".repeat(length))].into());
            assert!(PackedIngress::new(&ingress).unpack() == ingress, "{length}");
        }
    }
}
