//! One relayed connection or UDP session, and the variables of nginx's stream module that show it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::values::{Value, number, seconds, shown, text};
use crate::model::streams::Transport;
use crate::script::variable::{Builtin, Variable};

/// nginx's `$status` for a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Finished = 200,
    BadHeader = 400,
    Forbidden = 403,
    BadGateway = 502,
    Closed = 503,
}

pub struct Session {
    pub transport: Transport,
    pub connection: Connection,
    pub client: SocketAddr,
    /// Set for TLS that is passed through.
    pub server_name: Option<String>,
    pub upstream_name: String,
    pub started: Instant,
    pub tried: Vec<SocketAddr>,
    /// When the last of them was dialled. The two times below count from it.
    pub dialled: Instant,
    pub connected: Option<Duration>,
    pub first_byte: Option<Duration>,
    /// To the client, and from it.
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub status: Status,
}

impl Session {
    pub fn new(transport: Transport, connection: Connection) -> Self {
        let now = Instant::now();
        Self {
            transport,
            client: connection.peer,
            connection,
            server_name: None,
            upstream_name: String::new(),
            started: now,
            tried: Vec::new(),
            dialled: now,
            connected: None,
            first_byte: None,
            bytes_sent: 0,
            bytes_received: 0,
            status: Status::BadGateway,
        }
    }

    pub fn dial(&mut self, endpoint: SocketAddr) {
        self.tried.push(endpoint);
        self.dialled = Instant::now();
        self.connected = None;
        self.first_byte = None;
    }

    /// The value of a variable of streams, or `None` if it is not set.
    pub fn value(&self, variable: &Variable) -> Option<Value<'_>> {
        match variable {
            Variable::Builtin(builtin) => self.builtin(*builtin),
            Variable::Custom(name) => self.stream_variable(name),
            _ => None,
        }
    }

    fn builtin(&self, builtin: Builtin) -> Option<Value<'_>> {
        match builtin {
            Builtin::BytesSent => Some(number(self.bytes_sent)),
            Builtin::ProxyUpstreamName if self.upstream_name.is_empty() => None,
            Builtin::ProxyUpstreamName => Some(text(&self.upstream_name)),
            Builtin::RemoteAddr => Some(shown(self.client.ip())),
            Builtin::RemotePort => Some(number(self.client.port())),
            Builtin::Status => Some(number(self.status as u16)),
            Builtin::UpstreamAddr if self.tried.is_empty() => None,
            Builtin::UpstreamAddr => {
                let addresses: Vec<_> = self.tried.iter().map(ToString::to_string).collect();
                Some(shown(addresses.join(", ")))
            }
            Builtin::UpstreamConnectTime => self.for_each_try("-", self.connected.map(seconds)),
            // That leaves the `ssl_*` ones unset: no TLS is terminated on a stream, in ingress-nginx either.
            other => self.connection.builtin(other),
        }
    }

    fn stream_variable(&self, name: &str) -> Option<Value<'_>> {
        match name {
            "bytes_received" => Some(number(self.bytes_received)),
            "protocol" => Some(text(self.transport.as_str())),
            "session_time" => Some(seconds(self.started.elapsed())),
            "ssl_preread_server_name" => self.server_name.as_deref().map(text),
            "upstream_bytes_received" => self.for_each_try("0", Some(number(self.bytes_sent))),
            "upstream_bytes_sent" => self.for_each_try("0", Some(number(self.bytes_received))),
            "upstream_first_byte_time" => self.for_each_try("-", self.first_byte.map(seconds)),
            "upstream_session_time" => self.for_each_try("-", Some(seconds(self.dialled.elapsed()))),
            _ => None,
        }
    }

    /// A list with one value for each try. Only the last try can have got anywhere, so the others all have `earlier`.
    fn for_each_try(&self, earlier: &str, last: Option<Value<'_>>) -> Option<Value<'_>> {
        let failed = self.tried.len().checked_sub(1)?;
        let start = format!("{earlier}, ").repeat(failed);
        Some([start.as_bytes(), last.as_deref().unwrap_or(b"-")].concat().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::listener::ListenerId;
    use crate::model::stream_log::VARIABLES;

    #[test]
    fn every_variable_of_streams_has_a_value() {
        let address = SocketAddr::from(([192, 0, 2, 1], 4711));
        let mut session = Session::new(Transport::Tcp, Connection::new(1, ListenerId::Https, address, address));
        session.dial(address);
        session.connection.proxied = Some((address, address));
        session.server_name = Some("db.example.com".into());
        session.upstream_name = "tcp-app-db-5432".into();
        let unset: Vec<_> = VARIABLES
            .iter()
            .filter(|name| session.value(&Variable::named(name)).is_none())
            .collect();
        assert_eq!(unset, [&"ssl_cipher", &"ssl_protocol", &"ssl_server_name"]);
    }
}
