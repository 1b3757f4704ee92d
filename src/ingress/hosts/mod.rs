//! ingress-nginx's rules for merging the Ingresses of one host.

pub mod build;
pub mod canaries;
pub mod fences;
mod host_wide;
pub mod locations;
pub mod notes;
mod passthrough;
pub mod paths;
