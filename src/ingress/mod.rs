//! One Ingress to model and diagnostics, the way ingress-nginx renders it. One file for each annotation family.

mod addresses;
mod annotations;
mod certificates;
mod error_pages;
mod headers;
pub mod profile;
mod reader;
pub mod reading;
mod redirects;
pub mod references;
pub mod rules;
pub mod shared;
mod telemetry;
mod upstream;

pub use reading::{Reading, read};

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
