//! The compiler's steps for Gateway API, in their order: BackendTLSPolicies, Gateways, RoutePolicies, routes, hosts,
//! sockets and reports.

mod hosts;
mod intake;
mod parents;
mod policies;
mod reports;
mod rivals;
mod route_policies;
mod routes;
mod sockets;
mod view;

pub use sockets::{Need, Provision};
