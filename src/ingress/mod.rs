//! Turns Ingresses into model and diagnostics, the way ingress-nginx renders them.
//!
//! `parsed.rs` reads one Ingress, with one file for each annotation family. `hosts/` merges the Ingresses of a host.

pub mod annotations;
mod backend_tls;
pub mod backend_users;
mod balancing;
mod certificates;
pub mod classes;
mod client_certificates;
mod cors;
mod external_auth;
mod fastcgi;
mod findings;
mod firewall;
pub mod guards;
mod headers;
mod host_settings;
pub mod hosts;
mod inherited;
mod match_modes;
pub mod options;
pub mod parsed;
mod parts;
mod passwords;
mod path_patterns;
mod reader;
mod redirects;
mod responses;
mod rewrites;
mod route_cache;
mod routes;
pub mod rules;
mod snippets;
mod subrequests;
mod traces;
