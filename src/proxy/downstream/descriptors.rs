//! Keeps clients from taking the last file descriptors, which upstream connections, the API server's watches and the
//! health checks need.

use std::cell::Cell;
use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use rlimit::Resource;

/// One descriptor in this many is kept back.
const RESERVE: u64 = 8;
const LOG_EVERY: Duration = Duration::from_secs(10);

/// Fails if the connection has taken one of the reserved descriptors. The kernel gives out the lowest free number, so a
/// high one shows that all below it are in use.
pub fn check_spare(connection: &impl AsRawFd) -> io::Result<()> {
    let limit = Resource::NOFILE.get_soft()?;
    if u64::from(connection.as_raw_fd().unsigned_abs()) < limit - limit / RESERVE {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "nearly all of the {limit} file descriptors are in use"
    )))
}

/// Logs that connections are turned away, without a line for each.
pub fn log_refusal(error: &io::Error) {
    thread_local! {
        static LAST: Cell<Option<Instant>> = const { Cell::new(None) };
    }
    if LAST.get().is_none_or(|last| last.elapsed() >= LOG_EVERY) {
        LAST.set(Some(Instant::now()));
        tracing::error!(%error, "cannot accept a connection");
    }
}
