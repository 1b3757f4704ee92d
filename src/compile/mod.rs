//! Object events to snapshots. It does no I/O but to load ModSecurity's rules, and its
//! result depends on the objects, not on the order of events.

mod backends;
mod canaries;
mod census;
mod classes;
mod compiler;
mod configs;
mod event;
mod fences;
mod host;
mod host_wide;
mod hosts;
mod index;
mod ingresses;
mod library;
pub mod metrics;
mod passthrough;
mod reports;
mod review;
mod seniority;
mod services;

use std::sync::Arc;

pub use census::Census;
pub use compiler::{Compiler, Options, Publication};
pub use configs::ConfigReport;
pub use event::{Change, Event, Kind, Object};
pub use library::Wants;
pub use reports::IngressReport;

pub use crate::ingress::key_of;
pub use crate::ingress::references::Reference;
pub use crate::model::diagnostic::{Diagnostic, Severity, Verdict};
pub use crate::model::key::Key;

pub type SharedCompiler = Arc<parking_lot::RwLock<Compiler>>;

#[cfg(test)]
mod tests;
