//! How the values of variables are written, and those that requests and streams have in common.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt::Display;
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use super::connection::Connection;
use crate::script::variable::Builtin;

/// The value of a variable, borrowed where that is possible.
pub type Value<'a> = Cow<'a, [u8]>;

static HOSTNAME: LazyLock<String> = LazyLock::new(|| {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .to_ascii_lowercase()
});

impl Connection {
    /// The value of a variable that depends only on the connection, the process or the time. `None` for any other
    /// variable, and for one that is not set.
    pub(super) fn builtin(&self, builtin: Builtin) -> Option<Value<'_>> {
        Some(match builtin {
            Builtin::Connection => number(self.id),
            Builtin::ConnectionTime => seconds(self.opened.elapsed()),
            Builtin::DateGmt => shown(jiff::Timestamp::now().strftime("%A, %d-%b-%Y %H:%M:%S GMT")),
            Builtin::DateLocal => shown(jiff::Zoned::now().strftime("%A, %d-%b-%Y %H:%M:%S %Z")),
            Builtin::Hostname => text(&HOSTNAME),
            Builtin::Msec => seconds(UNIX_EPOCH.elapsed().unwrap_or_default()),
            Builtin::Pid => number(std::process::id()),
            Builtin::ProxyProtocolAddr => shown(self.proxied?.0.ip()),
            Builtin::ProxyProtocolPort => number(self.proxied?.0.port()),
            Builtin::ProxyProtocolServerAddr => shown(self.proxied?.1.ip()),
            Builtin::ProxyProtocolServerPort => number(self.proxied?.1.port()),
            Builtin::RealipRemoteAddr => self.peer_address.as_bytes().into(),
            Builtin::RealipRemotePort => number(self.peer.port()),
            Builtin::ServerAddr => shown(self.local.ip()),
            Builtin::ServerPort => self.local_port.as_bytes().into(),
            Builtin::TimeIso8601 => shown(jiff::Zoned::now().strftime("%Y-%m-%dT%H:%M:%S%:z")),
            Builtin::TimeLocal => local_time(),
            _ => return None,
        })
    }
}

pub fn text(value: &str) -> Value<'_> {
    value.as_bytes().into()
}

/// Formats a value with its `Display`.
pub fn shown<'a>(value: impl Display) -> Value<'a> {
    value.to_string().into_bytes().into()
}

pub fn number<'a>(value: impl itoa::Integer) -> Value<'a> {
    itoa::Buffer::new().format(value).as_bytes().to_vec().into()
}

/// A time in seconds with three decimals.
pub fn seconds<'a>(time: Duration) -> Value<'a> {
    let mut whole = itoa::Buffer::new();
    let mut padded = itoa::Buffer::new();
    // Adding 1000 and dropping the first digit pads with zeros.
    let millis = &padded.format(1000 + time.subsec_millis())[1..];
    [whole.format(time.as_secs()), ".", millis].concat().into_bytes().into()
}

/// `$time_local`. Every line of the access log has it, so it is worked out once a second.
fn local_time<'a>() -> Value<'a> {
    thread_local! {
        static LAST: RefCell<(i64, String)> = const { RefCell::new((i64::MIN, String::new())) };
    }
    let now = jiff::Timestamp::now();
    LAST.with_borrow_mut(|(second, text)| {
        if *second != now.as_second() {
            *second = now.as_second();
            *text = now
                .to_zoned(jiff::tz::TimeZone::system())
                .strftime("%d/%b/%Y:%H:%M:%S %z")
                .to_string();
        }
        text.as_bytes().to_vec().into()
    })
}
