//! Settings that hold for every connection, before any route is known.

use std::time::Duration;

use super::client::Trust;
use super::map::Map;
use super::observe::Observation;
use super::ranges::Ranges;
use super::streams::Streams;

/// Loopback, link-local and unspecified addresses.
pub const DENIED_UPSTREAMS: &str = "127.0.0.0/8, ::1/128, 169.254.0.0/16, fe80::/10, 0.0.0.0/8, ::/128";
/// Without a cluster, backends are on loopback.
pub const DENIED_UPSTREAMS_FOR_FILES: &str = "169.254.0.0/16, fe80::/10, 0.0.0.0/8, ::/128";

#[derive(Clone, Debug, Default)]
pub struct Global {
    pub downstream: Downstream,
    pub trust: Trust,
    /// The `map` and `geo` variables.
    pub maps: std::collections::BTreeMap<std::sync::Arc<str>, Map>,
    pub geoip: Option<std::sync::Arc<crate::geoip::Databases>>,
    pub pool: PoolLimits,
    pub generate_request_id: bool,
    pub resolve_ipv6: bool,
    /// Where a tenant may not point the proxy.
    pub denied_upstreams: Ranges,
    /// Longest drain at shutdown.
    pub drain_timeout: Duration,
    pub observation: Observation,
    pub streams: Streams,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Downstream {
    pub header_timeout: Duration,
    /// How long a client may take nothing of a response.
    pub send_timeout: Duration,
    /// Zero turns keep-alive off.
    pub idle_timeout: Duration,
    pub requests_per_connection: u64,
    pub header_limits: HeaderLimits,
    pub preserve_header_case: bool,
    pub http2: bool,
    pub http2_streams: u32,
    pub drop_invalid_headers: bool,
    pub underscores_are_valid: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HeaderLimits {
    pub line: usize,
    pub total: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PoolLimits {
    /// Per worker, all backends together.
    pub idle_connections: usize,
    pub idle_timeout: Duration,
    pub lifetime: Duration,
    pub requests: u64,
}
