//! Rate limits that hold for all replicas together.
//!
//! A replica decides alone, by its `estimate` of each key's count. It takes every request that it admits for one on
//! each replica, and so never spends more than its share of what is left. `store.rs` reports those requests in batches,
//! and the answer replaces the guess with the true count. Without a store the guess stands.

mod counters;
mod estimate;
mod store;

pub use self::counters::SharedLimits;
pub use self::store::keep_settling;
