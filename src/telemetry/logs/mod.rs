//! The three logs: the controller's messages, the workers' messages (nginx's error log) and the access log.

mod access;
mod messages;
mod outlet;

use std::time::{Duration, Instant};

pub use access::log_request;
pub use messages::{init_logging, mark_worker_thread};

use crate::model::observe::{LogDestination, Observation};
use outlet::Outlet;

const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

static CONTROLLER: Outlet = Outlet::new("controller", LogDestination::Stderr);
static ERROR: Outlet = Outlet::new("error", LogDestination::Stderr);
static ACCESS: Outlet = Outlet::new("access", LogDestination::Stdout);
/// The controller's is last, since the others report their failures to it.
static OUTLETS: [&Outlet; 3] = [&ACCESS, &ERROR, &CONTROLLER];

pub fn start_writers() -> std::io::Result<()> {
    OUTLETS.iter().try_for_each(|outlet| outlet.start())
}

pub fn configure(observation: &Observation) {
    if let Some(log) = &observation.access_log {
        ACCESS.redirect(&log.destination);
    }
    ERROR.redirect(&observation.error_log.destination);
    messages::set_worker_level(observation.error_log.level);
}

pub fn flush() {
    for outlet in OUTLETS {
        outlet.flush(Instant::now() + FLUSH_PATIENCE);
    }
}

/// By the name of the log.
pub fn dropped_lines() -> impl Iterator<Item = (&'static str, u64)> {
    OUTLETS.iter().map(|outlet| (outlet.name, outlet.dropped()))
}
