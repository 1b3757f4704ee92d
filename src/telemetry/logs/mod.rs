//! The logs: the controller's messages, the workers' (nginx's error log), and the access logs of requests and streams.

mod access;
mod messages;
mod outlet;

use std::time::{Duration, Instant};

pub use access::{log_request, log_stream};
pub use messages::{ANSWER_EVENT, init_logging, mark_worker_thread};

use crate::model::global::Global;
use crate::model::observe::LogDestination;
use outlet::Outlet;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static CONTROLLER: Outlet = Outlet::new("controller", LogDestination::Stderr);
static ERROR: Outlet = Outlet::new("error", LogDestination::Stderr);
static ACCESS: Outlet = Outlet::new("access", LogDestination::Stdout);
static STREAM: Outlet = Outlet::new("stream", LogDestination::Stdout);
/// The controller's is last, since the others report their failures to it.
static OUTLETS: [&Outlet; 4] = [&ACCESS, &STREAM, &ERROR, &CONTROLLER];

pub fn start_writers() -> std::io::Result<()> {
    OUTLETS.iter().try_for_each(|outlet| outlet.start())
}

pub fn configure(global: &Global) {
    let Global {
        observation, streams, ..
    } = global;
    if let Some(log) = &streams.log {
        STREAM.redirect(&log.destination);
    }
    if let Some(log) = &observation.access_log {
        ACCESS.redirect(&log.destination);
    }
    ERROR.redirect(&observation.error_log.destination);
    messages::set_worker_level(observation.error_log.level);
}

pub fn flush() {
    for outlet in OUTLETS {
        outlet.flush(Instant::now() + FLUSH_TIMEOUT);
    }
}

/// By the name of the log.
pub fn dropped_lines() -> impl Iterator<Item = (&'static str, u64)> {
    OUTLETS.iter().map(|outlet| (outlet.name, outlet.dropped()))
}
