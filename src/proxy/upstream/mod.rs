//! Sending a request to an endpoint, and to another when that fails.

mod balance;
mod client;
pub mod connection;
mod fastcgi;
mod http1;
mod message;
pub mod resolve;
mod through_hyper;
mod tls;
pub mod tries;

pub use http1::MOST_HEADERS;
