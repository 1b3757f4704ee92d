//! Traffic that is relayed unread: TCP and UDP services, and TLS that is passed through.

mod datagrams;
mod hello;
pub mod passthrough;
pub mod ports;
mod relay;
mod rotation;
pub mod tcp;
pub mod udp;
mod udp_session;

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::worker::Worker;
use crate::model::stream_log::Session;

/// A session that is open. Dropping it logs and counts it, however it ended.
struct Open {
    session: Session,
    worker: Rc<Worker>,
    logged: bool,
}

impl Open {
    fn new(session: Session, worker: Rc<Worker>) -> Self {
        worker.recorder.stream_opened(&session);
        Self { session, worker, logged: true }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let snapshot = self.worker.shared.snapshot.load();
        self.worker.recorder.stream_closed(&self.session, snapshot.global.streams.log.as_ref().filter(|_| self.logged));
    }
}

impl Deref for Open {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for Open {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}
