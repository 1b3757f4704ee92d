//! What a host passes down to its routes.

use std::collections::HashMap;
use std::sync::Arc;

use http::HeaderName;

use super::route_cache::Sources;
use crate::model::tls::UpstreamTls;
use crate::script::template::Template;
use crate::snippet::Block;

/// The host-wide settings that each route of the host takes over.
pub struct Inherited<'a> {
    /// The request headers that describe the client's certificate.
    pub certificate_headers: &'a [(HeaderName, Template)],
    /// The `proxy-ssl-*` settings by the namespace of the route, since a client certificate stays in its own.
    pub backend_tls: HashMap<&'a str, Arc<UpstreamTls>>,
    /// The Ingress's server snippet and the global one.
    pub server: Block,
    /// What all but `backend_tls` is made from. While that is the same, so is each route.
    pub(super) sources: Sources,
}
