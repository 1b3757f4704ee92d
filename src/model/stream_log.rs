//! What is known of one relayed connection or UDP session, and the variables of nginx's stream module that show it.

use std::net::SocketAddr;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::exchange::Connection;
use super::observe::LogDestination;
use super::streams::Transport;
use super::template::{Part, Template};
use super::values::{HOSTNAME, seconds};
use super::variable::Variable;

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
        (self.dialled, self.connected, self.first_byte) = (Instant::now(), None, None);
    }

    /// One value for each try. Only the last can have got anywhere.
    fn of_last_try(&self, earlier: &str, last: Option<String>) -> Option<String> {
        let failed = self.tried.len().checked_sub(1)?;
        Some(format!("{earlier}, ").repeat(failed) + last.as_deref().unwrap_or("-"))
    }
}

/// `None` is a variable that is not set.
pub type Value = fn(&Session) -> Option<String>;

fn shown(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

const VARIABLES: &[(&str, Value)] = &[
    ("bytes_received", |it| shown(it.bytes_received)),
    ("bytes_sent", |it| shown(it.bytes_sent)),
    ("connection", |it| shown(it.connection.id)),
    ("hostname", |_| shown(&*HOSTNAME)),
    ("msec", |_| UNIX_EPOCH.elapsed().ok().map(seconds)),
    ("pid", |_| shown(std::process::id())),
    ("protocol", |it| shown(it.transport.as_str())),
    ("proxy_protocol_addr", |it| shown(it.connection.proxied?.0.ip())),
    ("proxy_protocol_port", |it| shown(it.connection.proxied?.0.port())),
    ("proxy_protocol_server_addr", |it| shown(it.connection.proxied?.1.ip())),
    ("proxy_protocol_server_port", |it| shown(it.connection.proxied?.1.port())),
    ("proxy_upstream_name", |it| Some(it.upstream_name.clone()).filter(|name| !name.is_empty())),
    ("realip_remote_addr", |it| shown(it.connection.peer.ip())),
    ("realip_remote_port", |it| shown(it.connection.peer.port())),
    ("remote_addr", |it| shown(it.client.ip())),
    ("remote_port", |it| shown(it.client.port())),
    ("server_addr", |it| shown(it.connection.local.ip())),
    ("server_port", |it| shown(it.connection.local.port())),
    ("session_time", |it| Some(seconds(it.started.elapsed()))),
    // No TLS is terminated on a stream, in ingress-nginx either.
    ("ssl_cipher", |_| None),
    ("ssl_preread_server_name", |it| it.server_name.clone()),
    ("ssl_protocol", |_| None),
    ("ssl_server_name", |_| None),
    ("status", |it| shown(it.status as u16)),
    ("time_iso8601", |_| shown(jiff::Zoned::now().strftime("%Y-%m-%dT%H:%M:%S%:z"))),
    ("time_local", |_| shown(jiff::Zoned::now().strftime("%d/%b/%Y:%H:%M:%S %z"))),
    ("upstream_addr", |it| it.tried.iter().map(ToString::to_string).reduce(|all, next| all + ", " + &next)),
    ("upstream_bytes_received", |it| it.of_last_try("0", shown(it.bytes_sent))),
    ("upstream_bytes_sent", |it| it.of_last_try("0", shown(it.bytes_received))),
    ("upstream_connect_time", |it| it.of_last_try("-", it.connected.map(seconds))),
    ("upstream_first_byte_time", |it| it.of_last_try("-", it.first_byte.map(seconds))),
    ("upstream_session_time", |it| it.of_last_try("-", Some(seconds(it.dialled.elapsed())))),
];

#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    Variable(Value),
}

#[derive(Clone, Debug)]
pub struct StreamLog {
    pub format: Vec<Piece>,
    pub destination: LogDestination,
}

pub fn parse_format(text: &str) -> Result<Vec<Piece>, String> {
    let piece = |part: &Part| match part {
        Part::Text(text) => Ok(Piece::Text(text.clone())),
        Part::Variable(variable) => VARIABLES
            .iter()
            .find(|(name, _)| Variable::named(name) == *variable)
            .map(|(_, value)| Piece::Variable(*value))
            .ok_or_else(|| format!("${} is not a variable of streams", spelling(variable, text))),
    };
    Template::parse_with(text, &|_| true)?.parts().iter().map(piece).collect()
}

fn spelling<'a>(variable: &Variable, text: &'a str) -> &'a str {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.find(|word| Variable::named(word) == *variable).unwrap_or("1 to $9")
}
