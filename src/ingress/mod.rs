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
mod fastcgi;
mod firewall;
mod headers;
mod host_wishes;
mod limits;
pub mod match_modes;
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

use std::sync::Arc;

pub use reading::{Reading, read};

use crate::geoip;
use crate::model::key::Key;
use crate::waf;

pub const DEFAULT_PREFIX: &str = "nginx.ingress.kubernetes.io";

/// The flags that bear on how an Ingress is read.
#[derive(Clone)]
pub struct Options {
    pub annotations_prefix: String,
    pub validate_annotations: bool,
    pub deep_inspect: bool,
    pub health_check_path: String,
    pub https_port: u16,
    pub waf: Arc<waf::Loader>,
    pub geoip: Arc<geoip::Databases>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            annotations_prefix: DEFAULT_PREFIX.into(),
            validate_annotations: true,
            deep_inspect: true,
            health_check_path: "/healthz".into(),
            https_port: 443,
            waf: Arc::default(),
            geoip: Arc::default(),
        }
    }
}

pub fn key_of(object: &impl kube::Resource) -> Key {
    let metadata = object.meta();
    Key::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
}
