//! The spellings that flags share.

use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction};

const MAX_DURATION: Duration = Duration::from_secs(24 * 3600);

pub trait Switch {
    /// Takes `--flag`, `--flag=true` and `--flag=false`, as Go's flags do.
    fn switch(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .hide_possible_values(true)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
    }
}

/// An empty value, which charts often pass, is no value.
pub fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|value| !value.is_empty())
}

/// Without an address, it is every address of IPv4 and IPv6.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok(SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)));
    }
    let address = text
        .to_socket_addrs()
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| "write ADDRESS:PORT, such as :8080, 127.0.0.1:8080 or [::1]:8080".into())
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text));
    let duration = duration.ok().filter(|duration| *duration <= MAX_DURATION);
    duration.ok_or_else(|| "write seconds, or a time such as 500ms or 1m30s, of 24h at most".into())
}
