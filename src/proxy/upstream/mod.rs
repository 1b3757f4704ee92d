//! Sending a request to an endpoint, and to another when that fails.

pub mod acceleration;
pub mod balance;
pub mod client;
pub mod connection;
pub mod dial;
pub mod dns;
mod fastcgi;
pub mod http1;
mod http2;
mod message;
pub mod resolve;
pub mod socket;
pub mod tls;
pub mod tries;

pub use http1::MAX_HEADERS;
pub use tls::any_certificate;
