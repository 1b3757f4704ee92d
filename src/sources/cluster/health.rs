//! Which watches are failing, for the metric, the Events and the live page.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde::{Deserialize, Serialize};

/// A watch that resumes says nothing. One that fails is tried again well within this time.
const QUIET: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Trouble {
    Forbidden,
    Stale,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failing {
    pub watch: String,
    pub trouble: Trouble,
}

/// Failures that follow each other closely.
struct Run {
    first: Instant,
    last: Instant,
    trouble: Trouble,
}

static RUNS: Mutex<BTreeMap<&str, Run>> = Mutex::new(BTreeMap::new());
static FAILURES: LazyLock<prometheus::Result<IntCounterVec>> = LazyLock::new(|| {
    register_int_counter_vec!(
        "watch_failures_total",
        "Lists and watches that failed.",
        &["watch", "cause"]
    )
});

/// An alert sees a counter rise only if it was there before.
pub(super) fn introduce(watch: &str) {
    count(watch, Trouble::Forbidden, 0);
    count(watch, Trouble::Stale, 0);
}

pub(super) fn note_failure(watch: &'static str, status: Option<u16>) {
    let trouble = match status {
        // The kind is not installed, or the watch has to list again, which is routine.
        Some(404 | 410) => return,
        Some(401 | 403) => Trouble::Forbidden,
        _ => Trouble::Stale,
    };
    count(watch, trouble, 1);
    let (mut runs, last) = (RUNS.lock(), Instant::now());
    let going_on = runs.get(watch).filter(|run| last - run.last < QUIET);
    let first = going_on.map_or(last, |run| run.first);
    runs.insert(watch, Run { first, last, trouble });
}

fn count(watch: &str, trouble: Trouble, failures: u64) {
    if let Ok(counter) = &*FAILURES {
        counter.with_label_values(&[watch, trouble.into()]).inc_by(failures);
    }
}

/// The watches that are failing, and have been for at least this long.
pub fn failing_for(time: Duration) -> Vec<Failing> {
    let runs = RUNS.lock();
    let lasting = runs
        .iter()
        .filter(|(_, run)| run.last.elapsed() < QUIET && run.last - run.first >= time);
    lasting
        .map(|(watch, run)| Failing {
            watch: (*watch).into(),
            trouble: run.trouble,
        })
        .collect()
}
