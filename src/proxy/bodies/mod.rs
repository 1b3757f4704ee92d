//! Request and response bodies. They stream with back-pressure unless a route asks for buffering.

pub mod buffered;
pub mod compress;
mod discard;
pub mod download;
pub mod filtered;
pub mod request;
pub mod response;
pub mod spill;
pub mod substitute;
pub mod throttled;

pub use discard::discard;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type PollFrame = std::task::Poll<Option<Result<http_body::Frame<bytes::Bytes>, BoxError>>>;
