//! A Kubernetes Ingress controller and proxy that serves ingress-nginx's Ingresses unchanged.
//!
//! The product is the `tidegate` binary. `docs/architecture.md` describes the modules.

mod base;
mod cli;
mod compare;
mod compile;
mod config;
mod engine;
mod families;
mod gateway;
mod geoip;
mod ingress;
#[cfg(test)]
mod layers;
mod live;
mod migrate;
mod model;
mod operator;
mod panics;
mod passwords;
mod pki;
mod proxy;
mod references;
mod report;
mod script;
mod settings;
mod snippet;
mod sources;
mod telemetry;
mod waf;

pub use cli::main;

/// What the targets in `fuzz/` need. No other build exports it.
#[cfg(fuzzing)]
pub mod fuzzing {
    pub use crate::base::key::Key;
    pub use crate::base::object::Kind;
    pub use crate::base::path::{escape_path, normalise};
    pub use crate::compile::{Compiler, Event, Object, Options};
    pub use crate::engine::connection::Connection;
    pub use crate::engine::exchange::Exchange;
    pub use crate::families::options::DEFAULT_PREFIX;
    pub use crate::model::listener::ListenerId;
    pub use crate::model::snapshot::Snapshot;
    pub use crate::pki::trust_store::specimens::mutation::check as check_chain;
    pub use crate::proxy::check_requests;
    pub use crate::proxy::upstream::http1::response::oracle::compare as check_response;
    pub use crate::settings::table;
    pub use crate::snippet::syntax;
}
