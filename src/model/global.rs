//! Settings that hold for every connection, before any route is known.

use std::time::Duration;

use super::client::Trust;
use super::observe::Observation;

#[derive(Clone, Debug, Default)]
pub struct Global {
    pub downstream: Downstream,
    pub trust: Trust,
    pub pool: PoolLimits,
    pub generate_request_id: bool,
    pub resolve_ipv6: bool,
    /// Longest drain at shutdown.
    pub drain_timeout: Duration,
    pub observation: Observation,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Downstream {
    pub header_timeout: Duration,
    /// Zero turns keep-alive off.
    pub idle_timeout: Duration,
    pub requests_per_connection: u64,
    pub header_limits: HeaderLimits,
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

#[derive(Clone, Copy, Debug, Default)]
pub struct PoolLimits {
    /// Per worker, all backends together.
    pub idle_connections: usize,
    pub idle_timeout: Duration,
    pub lifetime: Duration,
    pub requests: u64,
}
