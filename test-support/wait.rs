//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take before a test fails. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > limit {
            return false;
        }
        sleep((began.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(PATIENCE, condition), "timed out waiting until {what}");
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let mut found = None;
    holds_within(PATIENCE, || {
        found = look();
        found.is_some()
    });
    let Some(found) = found else {
        panic!("timed out waiting for {what}")
    };
    found
}
