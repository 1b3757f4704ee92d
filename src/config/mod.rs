//! Turns a `ProxyConfig` into model: the global settings, and the defaults that routes start from. It knows no Ingress,
//! so every front end can build on it.

pub mod addresses;
pub mod compression;
pub mod controller;
pub mod environment;
pub mod error_pages;
pub mod firewall;
pub mod headers;
pub mod limits;
pub mod profile;
pub mod redirect_port;
pub mod routes;
pub mod snippets;
mod streams;
pub mod telemetry;
