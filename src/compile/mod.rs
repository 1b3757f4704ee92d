//! Turns object events into snapshots. It does no I/O but to load the global ModSecurity rules. What it remembers
//! beyond the objects is written to the cluster as records, so that every replica comes to the same result.
//!
//! It decides what has to be compiled again and in which order. What an object means is its front end's business.

mod backends;
mod claims;
mod compiler;
mod configs;
mod event;
mod gateways;
mod hosts;
mod ingresses;
mod kinds;
mod limit_store;
pub mod metrics;
mod options;
mod publication;
mod records;
mod reports;
mod review;
mod sharing;
mod state;
#[cfg(test)]
mod tests;
mod trials;
mod versions;

pub use configs::ConfigReport;
pub use event::Event;
pub use gateways::{Need, Provision};
pub use kinds::{Object, Scoped, Visitor, Watched, Watching, visit_kinds};
pub use options::{GatewayOptions, Options, PortSource};
pub use publication::{Change, Publication};
pub use reports::IngressReport;
pub use review::Review;
pub use state::Compiler;
pub use state::records::{Record, RecordChange, RecordId, Registry};
pub use state::reference_cache::FetchPlan;
pub use state::services::Locality;

/// The compiler, as its thread shares it with readers. The compiler's thread writes, and holds the lock from the first
/// event of a publication until that is served. So a reader sees only what is being served, and waits without blocking
/// its own thread.
pub type SharedCompiler = std::sync::Arc<tokio::sync::RwLock<Compiler>>;
