//! One Ingress to model and diagnostics, the way ingress-nginx renders it. One file for each annotation family.

mod addresses;
mod annotations;
mod backend_tls;
pub mod balancing;
mod certificates;
pub mod client_certificates;
mod cors;
mod error_pages;
mod external_auth;
mod headers;
mod host_wishes;
mod limits;
mod passwords;
pub mod profile;
mod reader;
pub mod reading;
pub mod redirects;
pub mod references;
mod responses;
pub mod rewrites;
pub mod routes;
pub mod rules;
pub mod shared;
pub mod snippets;
mod streams;
mod subrequests;
mod telemetry;
mod upstream;

pub use reading::{Reading, read};

use crate::model::key::Key;

pub const DEFAULT_PREFIX: &str = "nginx.ingress.kubernetes.io";

/// The flags that bear on how an Ingress is read.
#[derive(Clone, Debug)]
pub struct Options {
    pub annotations_prefix: String,
    pub validate_annotations: bool,
    pub deep_inspect: bool,
    pub health_check_path: String,
    pub https_port: u16,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            annotations_prefix: DEFAULT_PREFIX.into(),
            validate_annotations: true,
            deep_inspect: true,
            health_check_path: "/healthz".into(),
            https_port: 443,
        }
    }
}

pub fn key_of(object: &impl kube::Resource) -> Key {
    let metadata = object.meta();
    Key::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
}
