//! Sending a request to an endpoint, and to another when that fails.

mod balance;
pub mod connection;
mod message;
pub mod resolve;
mod tls;
pub mod tries;
