//! Turns the objects of Gateway API into model and status, as its specification says.
//!
//! `gateways.rs` reads a Gateway with its ListenerSets, `routes.rs` reads one route, and `hosts.rs` merges the routes of
//! a hostname. What a `ProxyConfig` says of a route comes from `families`, as it does for an Ingress.

pub mod api;
pub mod attachment;
pub mod backend_tls;
mod backends;
pub mod certificates;
pub mod classes;
pub mod cluster;
pub mod defaults;
mod filters;
pub mod gateways;
pub mod hosts;
pub mod infrastructure;
pub mod listeners;
mod matches;
pub mod merge;
pub mod policy;
pub mod ports;
pub mod routes;
mod rules;
pub mod standing;
pub mod status;
mod targets;
mod timing;
