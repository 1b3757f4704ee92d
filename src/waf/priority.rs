//! Rules run behind the proxy's workers whenever both want the CPU.

use rustix::process::{getpid, getpriority_process, setpriority_process};

/// Makes the calling thread this much nicer than the main thread. On Linux, each thread has a priority of its own.
pub fn lower(niceness: i32) {
    let main = getpriority_process(Some(getpid())).unwrap_or_default();
    // A sandbox may forbid it, and the rules must run all the same.
    let _ = setpriority_process(None, main + niceness);
}
