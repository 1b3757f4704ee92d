//! What a route takes over from its host.

use std::sync::Arc;

use http::HeaderName;

use crate::model::tls::UpstreamTls;
use crate::script::template::Template;
use crate::snippet::Block;

/// The host-wide settings, as one route sees them.
pub struct Surroundings<'a> {
    /// The request headers that describe the client's certificate.
    pub certificate_headers: &'a [(HeaderName, Template)],
    /// The host's `proxy-ssl-*` settings.
    pub backend_tls: Option<&'a Arc<UpstreamTls>>,
    /// The server snippets.
    pub server: &'a Block,
}
