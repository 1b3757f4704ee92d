//! Changes, outages and bad company, while other requests flow.

mod admin_port;
mod backends;
mod changes;
mod clients;
mod cluster;
mod connections;
mod crowded_hosts;
pub mod drill;
mod framing;
mod header_lines;
mod headroom;
mod http2;
mod long_requests;
mod long_work;
mod memory;
// A release binary has no tripwires.
#[cfg(debug_assertions)]
mod panics;
mod regexes;
mod resources;
mod series;
mod shutdown;
mod spill;
