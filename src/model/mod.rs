//! The configuration that the proxy serves. It is plain, immutable data: `compile` makes it and `engine` runs it.

pub mod backend;
pub mod balancing;
pub mod gateway;
pub mod global;
pub mod hosts;
pub mod limit_store;
pub mod listener;
pub mod observe;
pub mod reason;
pub mod relay;
pub mod route;
pub mod snapshot;
pub mod stream_log;
pub mod streams;
pub mod tls;
pub mod trust;
