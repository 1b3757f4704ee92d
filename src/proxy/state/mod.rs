//! What outlives a request and a snapshot.

pub mod pool;
