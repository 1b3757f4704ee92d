//! Says on stderr what a long run is doing. A short one says nothing.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::report::printable;

const ON_A_TERMINAL: Duration = Duration::from_millis(500);
const IN_A_LOG: Duration = Duration::from_secs(5);
const CLEAR_LINE: &str = "\r\x1b[K";

/// `work` is given a function to name each of its stages with.
pub fn show<T>(work: impl FnOnce(&dyn Fn(String)) -> T) -> T {
    let (stage, began) = (&Mutex::new(String::new()), Instant::now());
    let (done, finished) = channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let is_terminal = io::stderr().is_terminal();
            let (period, start, end) = if is_terminal {
                (ON_A_TERMINAL, CLEAR_LINE, "")
            } else {
                (IN_A_LOG, "", "\n")
            };
            let mut erase = "";
            while finished.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                let _ = write!(
                    io::stderr(),
                    "{start}{:.70} ({} s){end}",
                    printable(&stage.lock()),
                    began.elapsed().as_secs()
                );
                erase = start;
            }
            let _ = write!(io::stderr(), "{erase}");
        });
        let result = work(&|name| *stage.lock() = name);
        drop(done);
        result
    })
}
