//! What a panic ends. One in a request, or in reading an Ingress, ends only that. One that stops a part that the
//! replica cannot do without breaks the replica, which then turns unready and exits.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use tokio_util::sync::CancellationToken;

static BROKEN: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

thread_local! {
    static IS_CONTROL_PLANE: Cell<bool> = const { Cell::new(false) };
}

/// Makes any panic on this thread break the replica. tokio would let a watch or a reconciler die alone and unnoticed.
pub fn mark_control_plane() {
    IS_CONTROL_PLANE.set(true);
}

/// Sends panics to the log.
pub fn install_hook() {
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = Backtrace::capture();
        let backtrace = match backtrace.status() {
            BacktraceStatus::Captured => Some(backtrace),
            _ => None,
        };
        tracing::error!(
            thread = std::thread::current().name(),
            place = panic.location().map(display),
            cause = panic.payload_as_str(),
            backtrace = backtrace.map(display),
            "a panic, which is a bug in tidegate"
        );
        if IS_CONTROL_PLANE.get() {
            BROKEN.cancel();
        }
    }));
}

/// Runs `work`, and returns `None` if it panics. Such a panic does not break the replica, so `work` must leave nothing
/// half changed that outlives it.
#[inline]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    let was_control_plane = IS_CONTROL_PLANE.replace(false);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CONTROL_PLANE.set(was_control_plane);
    outcome.ok()
}

/// A guard that breaks the replica if its holder panics. It is for the threads and tasks outside the control plane that
/// never end.
pub struct Vital;

impl Drop for Vital {
    fn drop(&mut self) {
        if std::thread::panicking() {
            BROKEN.cancel();
        }
    }
}

pub fn is_broken() -> bool {
    BROKEN.is_cancelled()
}

/// Waits until the replica is broken.
pub async fn broken() {
    BROKEN.cancelled().await;
}

/// Lets tests provoke a panic, by listing `place=subject` in `TIDEGATE_TRIPWIRES`. With `place=subject:hang`, the
/// thread stops there for ever instead.
#[cfg(debug_assertions)]
pub fn tripwire(place: &str, subject: impl Display) {
    static ARMED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("TIDEGATE_TRIPWIRES").ok());
    if let Some(armed) = &*ARMED {
        let wire = format!("{place}={subject}");
        assert!(!armed.split(',').any(|each| each == wire), "tripped over {wire}");
        if armed.split(',').any(|each| each.strip_suffix(":hang") == Some(&wire)) {
            tracing::warn!("hanging at {wire}");
            loop {
                std::thread::park();
            }
        }
    }
}

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn tripwire(_: &str, _: impl Display) {}
