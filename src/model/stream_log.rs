//! The log of relayed connections and UDP sessions.

use super::observe::LogDestination;
use crate::script::template::Template;
use crate::script::variable::Variable;

/// The variables of nginx's stream module. `engine/session.rs` has their values.
#[rustfmt::skip]
pub const VARIABLES: &[&str] = &[
    "bytes_received", "bytes_sent", "connection", "hostname", "msec", "pid", "protocol", "proxy_protocol_addr",
    "proxy_protocol_port", "proxy_protocol_server_addr", "proxy_protocol_server_port", "proxy_upstream_name",
    "realip_remote_addr", "realip_remote_port", "remote_addr", "remote_port", "server_addr", "server_port",
    "session_time", "ssl_cipher", "ssl_preread_server_name", "ssl_protocol", "ssl_server_name", "status",
    "time_iso8601", "time_local", "upstream_addr", "upstream_bytes_received", "upstream_bytes_sent",
    "upstream_connect_time", "upstream_first_byte_time", "upstream_session_time",
];

/// The format and destination of that log.
#[derive(Clone, Debug)]
pub struct StreamLog {
    pub format: Template,
    pub destination: LogDestination,
}

/// Reads a log format that may have only the variables of streams.
pub fn parse_format(text: &str) -> Result<Template, String> {
    let format = Template::parse_with(text, &|_| true)?;
    for variable in format.variables() {
        if !VARIABLES.iter().any(|name| Variable::named(name) == *variable) {
            return Err(format!("${} is not a variable of streams", name_in(text, variable)));
        }
    }
    Ok(format)
}

/// The variable's name as `text` spells it.
fn name_in<'a>(text: &'a str, variable: &Variable) -> &'a str {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words
        .find(|word| Variable::named(word) == *variable)
        .unwrap_or("1 to $9")
}
