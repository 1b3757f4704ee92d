//! What the proxy executes. Everything in a [`Snapshot`] is immutable, and nothing here does I/O, so tools can
//! run the same router and rewrites as the proxy.

pub mod access;
pub mod aliases;
pub mod attached;
pub mod backend;
pub mod balancing;
pub mod certificate;
pub mod ciphers;
pub mod client;
pub mod diagnostic;
pub mod error_page;
pub mod exchange;
pub mod global;
pub mod headers;
pub mod host;
pub mod key;
pub mod map;
pub mod observe;
pub mod passwords;
pub mod path;
pub mod pattern;
pub mod proxying;
pub mod ranges;
pub mod responses;
pub mod rewrite;
pub mod route;
pub mod router;
pub mod routing;
pub mod script;
pub mod sharded;
pub mod snapshot;
pub mod template;
pub mod tls;
pub mod trust_store;
pub mod url;
mod values;
pub mod variable;
