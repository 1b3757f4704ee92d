//! What `e2e/`, `controller-tests/` and `benches/` run on. `docs/testing.md` shows how to use it.
#![allow(
    dead_code,
    unused_imports,
    reason = "each test binary uses its own part of this module"
)]
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is how a test fails")]

mod backend;
pub mod bulk;
mod client;
mod cluster;
pub mod dns;
pub mod frames;
mod gate;
pub mod gateways;
pub mod hogs;
mod http2;
pub mod network;
mod nginx;
pub mod objects;
pub mod pki;
mod process;
mod proxy;
mod site;
mod tls;
mod traffic;
mod valkey;
mod wait;
mod wire;

pub use backend::{Backend, Reply};
pub use client::Request;
pub use cluster::Cluster;
pub use dns::Dns;
pub use frames::Frames;
pub use gate::Gate;
pub use http2::Http2;
pub use network::in_private_network;
pub use nginx::Nginx;
pub use objects::Ingress;
pub use process::{Exit, Process, stdout_of, tidegate, tool, tools_folder};
pub use proxy::{Launch, Proxy};
pub use site::{Change, Site, SiteBuilder};
pub use tls::{Handshake, TlsOptions, backend_config};
pub use traffic::Traffic;
pub use valkey::Valkey;
pub use wait::{PATIENCE, holds_within, wait_for, wait_until};
pub use wire::{Message, Wire, head};

/// The root of the host that [`Site::serving`] serves.
pub const APP: &str = "http://app.example.com/";
pub const SECURE_APP: &str = "https://app.example.com/";
