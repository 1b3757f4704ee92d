//! What outlives a request and a snapshot.

pub mod auth_cache;
pub mod hanging;
pub mod latency;
pub mod limits;
pub mod mirrors;
pub mod pool;
pub mod sessions;
