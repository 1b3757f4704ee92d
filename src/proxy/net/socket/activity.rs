//! What a connection's timers know of its socket.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::{Rc, Weak};
use std::task::Poll;
use std::time::Instant;

use super::{Socket, State, backlog};

/// When a socket last moved, and how it may write. Timers look at this when they fire, so that no read or write has to
/// reset one.
pub struct Activity {
    pub last: Cell<Instant>,
    /// When the first byte came since this was cleared.
    pub first_read: Cell<Option<Instant>>,
    /// Since when a write has been waiting for the peer.
    pub blocked: Cell<Option<Instant>>,

    /// While set, no write waits, whatever its size. This is for emptying a buffer that is about to be dropped.
    pub takes_any_write: Cell<bool>,
    /// When [`Self::backlog`] last found that the peer had taken something.
    pub taken: Cell<Instant>,
    last_backlog: Cell<usize>,
    pub(super) socket: OnceCell<Weak<RefCell<State>>>,
}

impl Activity {
    pub fn new() -> Rc<Self> {
        let now = Instant::now();
        Rc::new(Self {
            last: Cell::new(now),
            first_read: Cell::new(None),
            blocked: Cell::new(None),

            takes_any_write: Cell::new(false),
            taken: Cell::new(now),
            last_backlog: Cell::new(0),
            socket: OnceCell::new(),
        })
    }

    /// The socket itself, below TLS, while it is open.
    pub fn socket(&self) -> Option<Socket> {
        self.socket.get()?.upgrade().map(Socket)
    }

    /// The bytes that were written and that the peer has not acknowledged. It takes system calls.
    pub fn backlog(&self) -> usize {
        let backlog = self.socket().map_or(0, |socket| {
            let state = socket.0.borrow();
            state.unsent.len() + backlog::unacknowledged(&state.tcp)
        });
        if backlog < self.last_backlog.replace(backlog) {
            self.taken.set(Instant::now());
        }
        backlog
    }

    /// While a write waits: since when the peer has taken nothing. The kernel wakes a writer only once a third of its
    /// buffer is free, which may take a slow peer minutes, so each call looks for progress since the last.
    pub fn stalled_since(&self) -> Option<Instant> {
        let since = self.blocked.get()?;
        self.backlog();
        Some(since.max(self.taken.get()))
    }

    /// Records that the socket has moved, and returns the time.
    pub fn touch(&self) -> Instant {
        let now = Instant::now();
        self.last.set(now);
        now
    }

    /// Records that a byte has come, unless one has since `first_read` was cleared.
    pub fn note_read(&self, now: Instant) {
        if self.first_read.get().is_none() {
            self.first_read.set(Some(now));
        }
    }

    /// Records whether a write went through or has to wait.
    pub(super) fn note_write(&self, written: &Poll<io::Result<usize>>) {
        if written.is_ready() {
            self.touch();
            self.blocked.set(None);
        } else if self.blocked.get().is_none() {
            self.blocked.set(Some(Instant::now()));
        }
    }
}
