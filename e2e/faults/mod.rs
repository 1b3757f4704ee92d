//! Changes, outages and bad company, while other requests flow.

mod backends;
mod changes;
mod clients;
mod cluster;
mod drill;
mod framing;
mod http2;
// A release binary has no tripwires.
#[cfg(debug_assertions)]
mod panics;
mod resources;
mod shutdown;
