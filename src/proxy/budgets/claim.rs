//! What one request or connection holds, charged to its holder and to its client's connection.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use tokio::task::AbortHandle;

use super::{Accounts, Shedder, reserves};
use crate::base::budget::Account;
use crate::base::local::Local;
use crate::proxy::net::socket::Activity;
use crate::telemetry::budgets::{self, Remedy, Resource};

/// One client connection may have one part in this many of a budget.
const CONNECTION_PARTS: u64 = 8;
/// Once its other requests hold this part, a request gets nothing that it can do without. That leaves room for new ones.
const CONNECTION_PARTS_FOR_OPTIONAL: u64 = 16;
/// If what it was given grows to this part of the memory, whichever of its requests grows further is broken off.
const CONNECTION_PARTS_AT_MOST: u64 = 6;
/// The part of the disk that it may have for bodies that cannot be streamed.
const CONNECTION_PARTS_FOR_WHOLE_BODIES: u64 = 2;
/// How much of a response may always wait to be written.
const MIN_UNSENT: u64 = 16 << 10;

/// How badly something is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// Without it, the request fails.
    Essential,
    /// Without it, the request is only slower, or cannot be retried.
    Optional,
}

/// One downstream connection, as the budgets see it.
pub struct ConnectionShare {
    pub activity: Rc<Activity>,
    /// The task that serves it. Ending that closes it.
    pub task: OnceCell<AbortHandle>,
    /// Its requests in flight. A relayed stream counts as one.
    pub in_flight: Cell<u32>,
    /// Whether it has had a request.
    pub was_used: Cell<bool>,
    shedder: Rc<Shedder>,
    memory: Cell<u64>,
    disk: Cell<u64>,
}

impl ConnectionShare {
    pub fn new(shedder: Rc<Shedder>) -> Rc<Self> {
        Rc::new(Self {
            activity: Activity::new(),
            task: OnceCell::new(),
            in_flight: Cell::new(0),
            was_used: Cell::new(false),
            shedder,
            memory: Cell::new(0),
            disk: Cell::new(0),
        })
    }

    pub(super) fn close(&self) {
        if let Some(task) = self.task.get() {
            task.abort();
        }
    }

    /// Closes it so that a response that is cut short cannot pass for whole, and the kernel's buffers go at once.
    fn reset(&self) {
        if let Some(socket) = self.activity.socket() {
            socket.reset_on_close();
        }
        self.close();
    }
}

/// The memory of one request, relayed stream or connection. It is given back when the last of its buffers has gone.
pub struct Claim {
    pub accounts: Local<Accounts>,
    pub connection: Rc<ConnectionShare>,
    /// The task that it has to itself, as an HTTP/2 stream does.
    pub task: OnceCell<AbortHandle>,
    /// What it costs just by being there, and what it holds for bytes in transit.
    base: Cell<u64>,
    buffers: Cell<u64>,
    /// When its bytes last moved on.
    moved: Cell<Instant>,
    /// The part of a response that hyper has yet to write, and who waits for that to shrink.
    unsent: Cell<u64>,
    sender: Cell<Option<Waker>>,
    pub(super) is_listed: Cell<bool>,
    was_shed: Cell<bool>,
}

impl Claim {
    /// Makes a claim whether or not there is room.
    pub fn new(accounts: impl Into<Local<Accounts>>, connection: &Rc<ConnectionShare>, base: u64) -> Rc<Self> {
        let claim = Rc::new(Self {
            accounts: accounts.into(),
            connection: connection.clone(),
            task: OnceCell::new(),
            base: Cell::new(0),
            buffers: Cell::new(0),
            moved: Cell::new(connection.activity.last.get()),
            unsent: Cell::new(0),
            sender: Cell::new(None),
            is_listed: Cell::new(false),
            was_shed: Cell::new(false),
        });
        claim.set_base(base);
        claim
    }

    /// Makes a claim if both the holder and the connection have room. A refusal is logged and counted.
    pub fn admit(accounts: Local<Accounts>, connection: &Rc<ConnectionShare>, base: u64) -> Option<Rc<Self>> {
        if !accounts.memory.has_room(base) {
            accounts.report(Resource::Memory, Remedy::Refused);
            return None;
        }
        if !fits(&connection.memory, base, &accounts.memory, CONNECTION_PARTS) {
            report_connection(&accounts, Remedy::Refused);
            return None;
        }
        Some(Self::new(accounts, connection, base))
    }

    pub fn set_base(&self, base: u64) {
        self.change_memory(self.base.replace(base), base);
    }

    pub fn add_to_base(&self, more: u64) {
        self.set_base(self.base.get() + more);
    }

    pub fn held(&self) -> u64 {
        self.base.get() + self.buffers.get()
    }

    pub(super) fn buffers(&self) -> u64 {
        self.buffers.get()
    }

    pub(super) fn moved(&self) -> Instant {
        self.moved.get()
    }

    pub fn was_shed(&self) -> bool {
        self.was_shed.get()
    }

    /// Notes that it has made progress, which puts it last among those that may be shed.
    pub fn touch(&self, now: Instant) {
        self.moved.set(now);
    }

    /// The same, but it reads the clock only where that can matter.
    pub fn note_progress(&self) {
        if self.buffers.get() > 0 {
            self.touch(Instant::now());
        }
    }

    /// Whether there is room for something that only makes things faster.
    pub fn has_spare_room(&self, more: u64) -> bool {
        let (account, held) = (&self.accounts.memory, &self.connection.memory);
        let of_others = held.get() - self.held();
        account.has_spare_room(more)
            && of_others <= account.budget().limit() / CONNECTION_PARTS_FOR_OPTIONAL
            && fits(held, more, account, CONNECTION_PARTS)
    }

    /// Charges for buffers that exist already, and that last as long as the claim does.
    pub fn add(self: &Rc<Self>, more: u64) {
        if more == 0 {
            return;
        }
        if self.buffers.replace(self.buffers.get() + more) == 0 {
            self.touch(Instant::now());
        }
        self.change_memory(0, more);
        self.connection.shedder.list(self);
        let account = &self.accounts.memory;
        // A burst on many connections can come faster than the shedder has its turns.
        let has_outrun_shedder = account.budget().is_down_to_last_part() && account.is_over_share();
        if has_outrun_shedder || !fits(&self.connection.memory, 0, account, CONNECTION_PARTS_AT_MOST) {
            self.shed();
        }
    }

    fn subtract(&self, less: u64) {
        self.buffers.update(|buffers| buffers - less);
        self.change_memory(less, 0);
    }

    fn change_memory(&self, before: u64, after: u64) {
        self.connection.memory.update(|held| held + after - before);
        if after > before {
            reserves::take(&self.accounts.memory, after - before);
        } else if after < before {
            reserves::give_back(&self.accounts.memory, before - after);
        }
    }

    /// Whether ending a task would free it. What an HTTP/2 stream has left behind goes only with its connection.
    pub(super) fn can_be_shed(&self) -> bool {
        let has_ended = self.task.get().is_some_and(AbortHandle::is_finished);
        !self.was_shed.get() && (!has_ended || self.connection.in_flight.get() == 0)
    }

    /// Breaks off the request or connection.
    pub(super) fn shed(&self) {
        if !self.can_be_shed() {
            return;
        }
        self.was_shed.set(true);
        self.accounts.report(Resource::Memory, Remedy::BrokenOff);
        match self.task.get() {
            Some(task) if !task.is_finished() => task.abort(),
            _ => self.connection.reset(),
        }
    }

    /// Ready while more of the response may be handed to hyper. That is in proportion to what the claim pays for.
    pub fn poll_may_send(&self, cx: &Context<'_>) -> Poll<()> {
        if self.unsent.get() < MIN_UNSENT.max(self.buffers.get() / 3) {
            return Poll::Ready(());
        }
        self.sender.set(Some(cx.waker().clone()));
        Poll::Pending
    }

    /// Whether more of the response waits to be written than any claim may have waiting.
    pub(super) fn has_much_unsent(&self) -> bool {
        self.unsent.get() > 2 * MIN_UNSENT
    }

    pub fn queued(&self, size: u64) {
        self.unsent.update(|unsent| unsent + size);
    }

    pub fn sent(&self, size: u64) {
        self.unsent.update(|unsent| unsent - size);
        self.note_progress();
        if let Some(sender) = self.sender.take() {
            sender.wake();
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.change_memory(self.held(), 0);
    }
}

/// Reports what was done because one connection is over its part, though the holder is not over its share.
fn report_connection(accounts: &Accounts, remedy: Remedy) {
    let holder = format_args!("one client connection, for {}", accounts.holder);
    budgets::report(Resource::Memory, remedy, &holder);
}

/// Whether a connection that holds `held` stays within its part of the account's budget.
fn fits(held: &Cell<u64>, more: u64, account: &Account, parts: u64) -> bool {
    held.get() + more <= account.budget().limit() / parts
}

/// Memory and disk that one buffer of a claim has, and gives back when it is dropped.
pub struct Hold {
    pub claim: Rc<Claim>,
    memory: u64,
    disk: u64,
}

impl Hold {
    /// A hold of nothing yet.
    pub fn new(claim: &Rc<Claim>) -> Self {
        Self {
            claim: claim.clone(),
            memory: 0,
            disk: 0,
        }
    }

    /// Holds this much memory, with or without room for it.
    pub fn set(&mut self, memory: u64) {
        let before = std::mem::replace(&mut self.memory, memory);
        if memory > before {
            self.claim.add(memory - before);
        } else if memory < before {
            self.claim.subtract(before - memory);
        }
    }

    /// Holds this much memory, if there is room to spare.
    #[must_use]
    pub fn try_set(&mut self, memory: u64) -> bool {
        let has_room = memory <= self.memory || self.claim.has_spare_room(memory - self.memory);
        if has_room {
            self.set(memory);
        }
        has_room
    }

    /// Leaves the memory on the claim, for buffers that have been handed on.
    pub fn leave_with_claim(mut self) {
        self.memory = 0;
    }

    #[must_use]
    pub fn try_add_disk(&mut self, more: u64, need: Need) -> bool {
        let (account, of_connection) = (&self.claim.accounts.disk, &self.claim.connection.disk);
        let has_room = match need {
            Need::Essential => {
                account.has_room(more) && fits(of_connection, more, account, CONNECTION_PARTS_FOR_WHOLE_BODIES)
            }
            Need::Optional => account.has_spare_room(more) && fits(of_connection, more, account, CONNECTION_PARTS),
        };
        if has_room {
            account.add(more);
            of_connection.update(|held| held + more);
            self.disk += more;
        }
        has_room
    }

    pub fn release_disk(&mut self) {
        let disk = std::mem::take(&mut self.disk);
        if disk > 0 {
            self.claim.accounts.disk.subtract(disk);
            self.claim.connection.disk.update(|held| held - disk);
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.set(0);
        self.release_disk();
    }
}
