//! Charges for the read buffer of a connection that carries one message at a time, and decides how large it may be.
//!
//! Large reads save CPU, and are the first thing that a holder near its share does without.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::{Claim, Hold};
use crate::proxy::net::socket::Activity;
use crate::proxy::net::stream::Meter;

/// The size of a read that a claim's base pays for, and of one that any body may have.
const FIRST: usize = 8 << 10;
const NARROW: usize = 16 << 10;
const WIDEST: usize = 256 << 10;
/// One buffer is being filled, one waits, and one is being written.
const BUFFERS_IN_TRANSIT: u64 = 3;

pub struct Intake(RefCell<State>);

struct State {
    activity: Rc<Activity>,
    /// `None` while nobody reads, as in a pool.
    hold: Option<Hold>,
    read_size: usize,
    last_read: usize,
    /// The bytes of the head so far, or `None` within a body.
    head: Option<u64>,
    /// The buffer that held the longest head stays as large as that made it.
    longest_head: u64,
    reader_frees_buffer: bool,
    is_receive_buffer_fixed: bool,
}

impl Intake {
    /// `reader_frees_buffer` if the reader lets go of its buffer whenever the size of a read falls to the smallest.
    pub fn new(activity: Rc<Activity>, reader_frees_buffer: bool) -> Rc<Self> {
        Rc::new(Self(RefCell::new(State {
            activity,
            hold: None,
            read_size: FIRST,
            last_read: 0,
            head: Some(0),
            longest_head: 0,
            reader_frees_buffer,
            is_receive_buffer_fixed: false,
        })))
    }

    /// What comes next is a head, which `claim` pays for.
    pub fn expect_head(&self, claim: &Rc<Claim>) {
        self.0.borrow_mut().switch(claim, Some(0));
    }

    pub fn expect_body(&self, claim: &Rc<Claim>) {
        self.0.borrow_mut().switch(claim, None);
    }

    /// How much the next read may take. It grows while reads of a body fill it.
    pub fn read_size(&self) -> usize {
        let state = &mut *self.0.borrow_mut();
        let was_filled = state.last_read >= state.read_size - state.read_size / 8;
        if was_filled && state.head.is_none() && state.read_size < WIDEST {
            state.last_read = 0;
            state.widen();
        }
        state.read_size
    }

    /// Whether a body has made the reader's buffer larger than it began.
    pub fn has_grown(&self) -> bool {
        self.0.borrow().read_size > FIRST
    }

    /// The reader has dropped its buffer. What it has handed on stays on the claim.
    pub fn hand_over(&self) {
        let mut state = self.0.borrow_mut();
        (state.read_size, state.last_read, state.longest_head) = (FIRST, 0, 0);
        if let Some(hold) = state.hold.take() {
            hold.leave_with_claim();
        }
    }

    /// The reader has dropped its buffer, and nothing is left of it.
    pub fn release(&self) {
        let mut state = self.0.borrow_mut();
        (state.read_size, state.last_read, state.longest_head) = (FIRST, 0, 0);
        state.charge();
    }
}

impl State {
    fn switch(&mut self, claim: &Rc<Claim>, head: Option<u64>) {
        self.head = head;
        if !self.hold.as_ref().is_some_and(|hold| Rc::ptr_eq(&hold.claim, claim)) {
            self.hold = Some(Hold::new(claim));
            self.charge();
        }
    }

    fn cost(&self, read_size: usize) -> u64 {
        let of_body = if read_size > FIRST {
            BUFFERS_IN_TRANSIT * read_size as u64
        } else {
            0
        };
        // A buffer doubles as it grows.
        let of_head = if self.longest_head > FIRST as u64 {
            2 * self.longest_head
        } else {
            0
        };
        of_body.max(of_head)
    }

    fn charge(&mut self) {
        let cost = self.cost(self.read_size);
        if let Some(hold) = &mut self.hold {
            hold.set(cost);
        }
    }

    fn widen(&mut self) {
        let wider = (self.read_size.max(NARROW) * 4).min(WIDEST);
        let cost = self.cost(wider);
        let Some(hold) = &mut self.hold else { return };
        if hold.try_set(cost) {
            self.read_size = wider;
            return;
        }
        let is_plentiful = hold.claim.accounts.memory.budget().has_plenty(0);
        if !is_plentiful
            && !self.is_receive_buffer_fixed
            && let Some(socket) = self.activity.socket()
        {
            socket.fix_receive_buffer();
            self.is_receive_buffer_fixed = true;
        }
        self.read_size = self.read_size.max(NARROW);
        self.charge();
    }
}

impl Meter for Intake {
    fn poll_read_size(&self, _: &mut Context<'_>) -> Poll<usize> {
        Poll::Ready(self.read_size())
    }

    fn note_read(&self, bytes: &[u8]) {
        let state = &mut *self.0.borrow_mut();
        state.last_read = bytes.len();
        if let Some(head) = &mut state.head {
            *head += bytes.len() as u64;
            if *head > state.longest_head.max(FIRST as u64) {
                state.longest_head = *head;
                state.charge();
            }
        } else if let Some(hold) = &state.hold {
            hold.claim.note_progress();
        }
    }

    /// A body that has become a trickle, as a stream of events does, gives its buffers back.
    fn note_empty(&self) {
        let state = &mut *self.0.borrow_mut();
        let is_trickle = state.read_size == NARROW || (1..FIRST / 2).contains(&state.last_read);
        if state.reader_frees_buffer
            && state.read_size > FIRST
            && is_trickle
            && state.hold.as_ref().is_some_and(|hold| !hold.claim.has_much_unsent())
        {
            (state.read_size, state.last_read) = (FIRST, 0);
            state.charge();
        }
    }
}
