//! One listener of a Gateway, as the proxy knows it.

use std::fmt;
use std::sync::Arc;

use crate::base::key::Key;
use crate::pki::certificate::Certificate;

#[derive(Debug)]
pub struct GatewayListener {
    pub gateway: Key,
    pub name: String,
    pub port: u16,
    /// No two listeners on one port of a Gateway have the same.
    pub hostname: String,
    pub handling: Handling,
    pub dialect: Dialect,
    pub certificates: Vec<Arc<Certificate>>,
}

/// Whose rules a Gateway follows where Gateway API and ingress-nginx disagree.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Standard,
    Ingress,
}

/// What a listener does with a connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handling {
    Http,
    /// It ends TLS, and relays what is inside.
    Terminate,
    /// It relays the connection unread.
    Relay,
}

impl GatewayListener {
    /// Whether the two are one listener, perhaps of different snapshots. They are on the same port.
    pub fn is(&self, other: &Self) -> bool {
        self.hostname == other.hostname && self.gateway == other.gateway
    }

    /// The first certificate that covers the name, or else the first, among those that the client can verify.
    pub fn certificate(&self, name: &str, is_usable: impl Fn(&Certificate) -> bool) -> Option<&Arc<Certificate>> {
        let usable = || self.certificates.iter().filter(|each| is_usable(each));
        usable().find(|each| each.covers(name)).or_else(|| usable().next())
    }
}

impl fmt::Display for GatewayListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "listener {} of Gateway {}", self.name, self.gateway)
    }
}
