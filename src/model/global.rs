//! Settings that hold for every connection, before any route is known.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::observe::Observation;
use super::streams::Streams;
use super::trust::Trust;
use crate::base::ranges::Ranges;
use crate::geoip::Databases;
use crate::script::map::Map;

/// The default for denied upstreams: loopback, link-local and unspecified addresses.
pub const DENIED_UPSTREAMS: &str = "127.0.0.0/8, ::1/128, 169.254.0.0/16, fe80::/10, 0.0.0.0/8, ::/128";
/// The default without a cluster. It allows loopback, since the backends are there.
pub const DENIED_UPSTREAMS_FOR_FILES: &str = "169.254.0.0/16, fe80::/10, 0.0.0.0/8, ::/128";

/// The part of a snapshot that belongs to no listener, host or backend.
#[derive(Clone, Debug, Default)]
pub struct Global {
    pub downstream: Downstream,
    pub trust: Trust,
    /// The `map` and `geo` variables.
    pub maps: BTreeMap<Arc<str>, Map>,
    pub geoip: Option<Arc<Databases>>,
    pub pool: PoolLimits,
    pub budgets: BudgetSizes,
    pub generate_request_id: bool,
    pub resolve_ipv6: bool,
    /// The addresses that a tenant may not point the proxy at.
    pub denied_upstreams: Ranges,
    /// How long connections may drain at shutdown.
    pub drain_timeout: Duration,
    pub observation: Observation,
    pub streams: Streams,
}

/// The settings of clients' connections.
#[derive(Clone, Copy, Debug, Default)]
pub struct Downstream {
    pub header_timeout: Duration,
    /// How long a client may go without reading any of a response.
    pub send_timeout: Duration,
    /// The keep-alive timeout. Zero turns keep-alive off.
    pub idle_timeout: Duration,
    pub requests_per_connection: u64,
    pub header_limits: HeaderLimits,
    pub preserve_header_case: bool,
    pub http2: bool,
    pub http2_streams: u32,
    pub drop_invalid_headers: bool,
    pub underscores_are_valid: bool,
}

/// The most bytes that one line of a request's head, and the whole head, may have.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HeaderLimits {
    pub line: usize,
    pub total: usize,
}

/// The bytes that all requests together may hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct BudgetSizes {
    /// `None` follows the container's limit.
    pub memory: Option<u64>,
    pub disk: u64,
}

/// The limits on pooled upstream connections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PoolLimits {
    /// How many idle connections each worker keeps, for all backends together.
    pub idle_connections: usize,
    pub idle_timeout: Duration,
    pub lifetime: Duration,
    pub requests: u64,
}
