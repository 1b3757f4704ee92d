//! Holds a backend still until the test lets it go on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{Backend, PATIENCE, Reply, holds_within};

#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn open(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn wait(&self) {
        holds_within(2 * PATIENCE, || self.0.load(SeqCst));
    }

    /// A pod that answers `from web`: to `/held` once the gate is open, and to any other path at once.
    pub fn pod(&self) -> Backend {
        let gate = self.clone();
        Backend::replying(move |request| {
            if request.target() == "/held" {
                gate.wait();
            }
            Reply::ok("from web")
        })
    }
}
