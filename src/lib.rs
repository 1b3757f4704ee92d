//! A Kubernetes Ingress controller and proxy that serves ingress-nginx's Ingresses unchanged.
//!
//! The product is the `tidegate` binary. `docs/architecture.md` describes the modules.

mod cli;
mod compile;
mod geoip;
mod ingress;
#[cfg(test)]
mod layers;
mod migrate;
mod model;
mod operator;
mod panics;
mod proxy;
mod report;
mod settings;
mod snippet;
mod sources;
mod telemetry;
mod waf;

pub use cli::main;
