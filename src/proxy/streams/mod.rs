//! Traffic that is relayed unread: TCP and UDP services, and TLS that is passed through.

mod connect;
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
use crate::engine::session::Session;

/// A session that is open. Dropping it logs and counts it, however it ended.
struct OpenSession {
    session: Session,
    worker: Rc<Worker>,
    logged: bool,
}

impl OpenSession {
    fn new(session: Session, worker: Rc<Worker>) -> Self {
        worker.recorder.stream_opened(&session);
        Self {
            session,
            worker,
            logged: true,
        }
    }
}

impl Drop for OpenSession {
    fn drop(&mut self) {
        let snapshot = self.worker.shared.snapshot.load();
        let log = if self.logged {
            snapshot.global.streams.log.as_ref()
        } else {
            None
        };
        self.worker.recorder.stream_closed(&self.session, log);
    }
}

impl Deref for OpenSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for OpenSession {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}
