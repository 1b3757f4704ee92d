//! Listeners: what is served on each port.

use std::sync::Arc;

use super::gateway::port::GatewayPort;
use super::hosts::table::HostTable;
use super::relay::Relay;
use super::streams::Port;

/// The name of a listener. A connection carries it, and each request looks it up in the current snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ListenerId {
    /// The addresses of `--http-listen`, which are bound at start.
    Http,
    /// The addresses of `--https-listen`, which are bound at start.
    Https,
    /// A port that is bound for as long as the snapshot has it.
    Port(Port),
}

/// What a listener does with its connections.
#[derive(Clone, Debug)]
pub enum Listener {
    /// Reads requests, and routes them by host and path.
    Http {
        hosts: Arc<HostTable>,
        /// The hosts that Gateways have beside those.
        gateway: Option<Arc<GatewayPort>>,
        is_tls: bool,
    },
    /// Passes bytes or datagrams on unread.
    Relay(Arc<Relay>),
}
