//! A small write is put off until the worker's other ready tasks have had their turn.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use tokio::io::AsyncWrite;
use tokio::task::coop::unconstrained;
use tokio::task::spawn_local;
use tokio_util::task::AbortOnDropHandle;

use super::{Socket, State};

/// More than this is not worth copying.
pub(super) const MOST_PUT_OFF: usize = 6 << 10;

#[derive(Default)]
pub(super) struct Writes {
    put_off: Vec<u8>,
    /// Set while a task waits for room for what was put off.
    stuck: Option<Box<Stuck>>,
    /// Of a write that was put off.
    failure: Option<io::ErrorKind>,
}

struct Stuck {
    _task: AbortOnDropHandle<()>,
    writer: Option<Waker>,
}

/// A worker's sockets that have put off a write, and the task that sends for them.
#[derive(Default)]
struct Outbox {
    sockets: Vec<Rc<RefCell<State>>>,
    sender: Option<Waker>,
}

thread_local! {
    static OUTBOX: RefCell<Outbox> = RefCell::default();
}

/// The sender joins the back of the runtime's queue, so it runs after the tasks that are ready now.
fn enqueue(socket: Rc<RefCell<State>>) {
    OUTBOX.with_borrow_mut(|outbox| {
        if outbox.sockets.is_empty() {
            match &outbox.sender {
                Some(sender) => sender.wake_by_ref(),
                None => drop(spawn_local(unconstrained(poll_fn(send_all)))),
            }
        }
        outbox.sockets.push(socket);
    });
}

fn send_all(cx: &mut Context<'_>) -> Poll<()> {
    OUTBOX.with_borrow_mut(|outbox| {
        outbox.sender.get_or_insert_with(|| cx.waker().clone());
        let now = Instant::now();
        outbox.sockets.drain(..).for_each(|socket| socket.borrow_mut().send_now(&socket, now));
    });
    Poll::Pending
}

async fn send_when_there_is_room(socket: Weak<RefCell<State>>) {
    poll_fn(|cx| {
        let Some(socket) = socket.upgrade() else { return Poll::Ready(()) };
        let mut state = socket.borrow_mut();
        ready!(state.poll_send(cx, Instant::now()));
        state.writes.stuck.take().and_then(|stuck| stuck.writer).into_iter().for_each(Waker::wake);
        Poll::Ready(())
    })
    .await;
}

impl State {
    fn poll_send(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()> {
        while !self.writes.put_off.is_empty() {
            match ready!(self.activity.note_write(Pin::new(&mut self.tcp).poll_write(cx, &self.writes.put_off), now)) {
                Ok(count) if count < self.writes.put_off.len() => drop(self.writes.put_off.drain(..count)),
                last => (self.writes.put_off, self.writes.failure) = (Vec::new(), last.err().map(|error| error.kind())),
            }
        }
        Poll::Ready(())
    }

    fn send_now(&mut self, this: &Rc<RefCell<Self>>, now: Instant) {
        if self.writes.stuck.is_none() && self.poll_send(&mut Context::from_waker(Waker::noop()), now).is_pending() {
            let task = AbortOnDropHandle::new(spawn_local(send_when_there_is_room(Rc::downgrade(this))));
            self.writes.stuck = Some(Box::new(Stuck { _task: task, writer: None }));
        }
    }

    /// Ready once the kernel has all that was put off.
    fn poll_caught_up(&mut self, this: &Rc<RefCell<Self>>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.writes.put_off.is_empty() {
            self.send_now(this, Instant::now());
        }
        match &mut self.writes.stuck {
            Some(stuck) => {
                stuck.writer = Some(cx.waker().clone());
                Poll::Pending
            }
            None => Poll::Ready(self.writes.failure.map_or(Ok(()), |kind| Err(kind.into()))),
        }
    }

    fn may_put_off(&self) -> bool {
        self.activity.puts_off_writes.get() && self.activity.blocked.get().is_none() && self.writes.failure.is_none()
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let state = &mut *self.0.borrow_mut();
        let size = slices.iter().map(|slice| slice.len()).sum();
        if state.may_put_off() && state.writes.put_off.len() + size <= MOST_PUT_OFF {
            if state.writes.put_off.is_empty() {
                enqueue(self.0.clone());
            }
            state.writes.put_off.reserve(size);
            slices.iter().for_each(|slice| state.writes.put_off.extend_from_slice(slice));
            return Poll::Ready(Ok(size));
        }
        ready!(state.poll_caught_up(&self.0, cx))?;
        let tcp = Pin::new(&mut state.tcp);
        // `send` takes a shorter way through the kernel than `writev`.
        let written = match slices {
            [only] => tcp.poll_write(cx, only),
            _ => tcp.poll_write_vectored(cx, slices),
        };
        state.activity.note_write(written, Instant::now())
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.borrow_mut();
        if state.may_put_off() { Poll::Ready(Ok(())) } else { state.poll_caught_up(&self.0, cx) }
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.borrow_mut();
        ready!(state.poll_caught_up(&self.0, cx))?;
        Pin::new(&mut state.tcp).poll_shutdown(cx)
    }
}
