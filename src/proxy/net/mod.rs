//! Sockets and byte streams, for both sides of the proxy.

pub mod closing;
pub mod frames;
pub mod proxy_protocol;
pub mod pump;
pub mod shared;
pub mod socket;
pub mod spelling;
pub mod stream;
