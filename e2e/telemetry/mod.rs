//! Metrics, logs, traces and the dump.

mod access_log;
mod collector;
mod destinations;
mod dump;
mod error_log;
mod metrics;
mod monitoring;
mod traces;

use rustix::process::Signal;

use crate::support::Site;

/// Shutdown writes what is queued, so afterwards no line or span is still to come.
fn stop(site: &mut Site) {
    site.signal(Signal::INT);
    assert!(site.wait_for_exit().success());
}
