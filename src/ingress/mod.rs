//! Turns Ingresses into model and diagnostics, the way ingress-nginx renders them.
//!
//! `parsed.rs` reads one Ingress, and leaves its annotation families to `families`. `hosts/` merges the Ingresses of a host.

mod annotated;
pub mod annotations;
pub mod backend_users;
mod certificates;
pub mod classes;
pub mod guards;
mod host_settings;
pub mod hosts;
mod inherited;
mod match_modes;
pub mod parsed;
mod path_patterns;
mod route_cache;
mod routes;
pub mod rules;
