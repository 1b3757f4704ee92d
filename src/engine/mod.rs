//! Runs the model on one request. Nothing here does I/O, so the proxy and `explain` make the same decisions.

pub mod admission;
pub mod affinity;
pub mod backends;
pub mod client;
pub mod connection;
pub mod effects;
pub mod error_page;
pub mod exchange;
mod external_auth;
pub mod fastcgi;
pub mod fences;
pub mod guards;
pub mod local_reply;
pub mod maps;
pub mod phases;
pub mod request_headers;
pub mod response_headers;
pub mod response_rewrites;
pub mod rewrite;
pub mod routing;
pub mod session;
pub mod steps;
pub mod templates;
pub mod trail;
pub mod url;
mod values;
pub mod variables;
