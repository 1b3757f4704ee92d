//! Listeners: what is served on each port.

use std::sync::Arc;

use super::hosts::table::HostTable;
use super::streams::{Port, StreamService};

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
    Http { hosts: Arc<HostTable>, is_tls: bool },
    /// Passes bytes or datagrams on unread.
    Relay(Arc<StreamService>),
}

impl Listener {
    pub fn stream_service(&self) -> Option<&Arc<StreamService>> {
        match self {
            Self::Relay(service) => Some(service),
            Self::Http { .. } => None,
        }
    }
}
