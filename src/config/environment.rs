//! What the process offers to the routes that it compiles.

use std::sync::Arc;

use crate::{geoip, waf};

/// The flags and shared resources that compiling a route needs. They do not change while the process runs.
#[derive(Clone)]
pub struct Environment {
    pub health_check_path: String,
    pub https_port: u16,
    pub waf: Arc<waf::Loader>,
    pub geoip: Arc<geoip::Databases>,
}

impl Default for Environment {
    fn default() -> Self {
        Self {
            health_check_path: "/healthz".into(),
            https_port: 443,
            waf: Arc::default(),
            geoip: Arc::default(),
        }
    }
}
