//! While a small read waits, the socket's readiness goes to the worker's receiver. That reads every socket that has
//! something, before any of their tasks runs.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Instant;

use slab::Slab;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::task::coop::unconstrained;
use tokio::task::spawn_local;

use super::{Socket, State};

const MOST_AHEAD: usize = 8 << 10;
/// A reader with more room than this is moving bulk, and reads for itself.
const LARGEST_SMALL_READ: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Reads {
    ahead: Vec<u8>,
    taken: usize,
    /// The kernel tells of it only once.
    failure: Option<io::Error>,
    /// The bell is with tokio, or has rung and the receiver has yet to come.
    is_watched: bool,
    bell: Option<Bell>,
    reader: Option<Waker>,
}

/// A socket's place in the inbox, and the waker that names it. A waker must be `Send`, so it cannot hold the socket.
struct Bell {
    place: usize,
    waker: Waker,
}

struct Place(usize);

#[derive(Default)]
struct Inbox {
    sockets: Slab<Weak<RefCell<State>>>,
    rung: Vec<usize>,
    receiver: Option<Waker>,
    has_receiver: bool,
}

thread_local! {
    static INBOX: RefCell<Inbox> = RefCell::default();
}

impl Bell {
    fn new(socket: &Rc<RefCell<State>>) -> Self {
        INBOX.with_borrow_mut(|inbox| {
            if !std::mem::replace(&mut inbox.has_receiver, true) {
                spawn_local(unconstrained(poll_fn(receive_all)));
            }
            let place = inbox.sockets.insert(Rc::downgrade(socket));
            Self { place, waker: Arc::new(Place(place)).into() }
        })
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        // The thread may be ending.
        let _ = INBOX.try_with(|inbox| inbox.borrow_mut().sockets.try_remove(self.place));
    }
}

/// A worker's runtime polls its sockets on the worker's own thread.
impl Wake for Place {
    fn wake(self: Arc<Self>) {
        let _ = INBOX.try_with(|inbox| {
            let inbox = &mut *inbox.borrow_mut();
            inbox.receiver.iter().filter(|_| inbox.rung.is_empty()).for_each(Waker::wake_by_ref);
            inbox.rung.push(self.0);
        });
    }
}

fn receive_all(cx: &mut Context<'_>) -> Poll<()> {
    let now = Instant::now();
    for turn in 0.. {
        let next = INBOX.with_borrow_mut(|inbox| {
            let Some(place) = inbox.rung.get(turn) else {
                inbox.rung.clear();
                inbox.receiver.get_or_insert_with(|| cx.waker().clone());
                return None;
            };
            Some(inbox.sockets.get(*place).and_then(Weak::upgrade))
        });
        let Some(socket) = next else { break };
        socket.into_iter().for_each(|socket| socket.borrow_mut().receive(now));
    }
    Poll::Pending
}

impl State {
    fn receive(&mut self, now: Instant) {
        let Self { tcp, activity, reads, .. } = self;
        let Some(bell) = reads.bell.as_ref().filter(|_| reads.is_watched) else { return };
        reads.is_watched = false;
        if reads.ahead.is_empty() {
            let cx = &mut Context::from_waker(&bell.waker);
            let mut space = [MaybeUninit::uninit(); MOST_AHEAD];
            let mut read = ReadBuf::uninit(&mut space);
            let Poll::Ready(outcome) = Pin::new(&mut *tcp).poll_read(cx, &mut read) else {
                reads.is_watched = true;
                return;
            };
            (reads.ahead, reads.failure) = (read.filled().into(), outcome.err());
            activity.last.set(now);
            reads.is_watched = !reads.ahead.is_empty() && tcp.poll_read_ready(cx).is_pending();
        }
        reads.reader.iter().for_each(Waker::wake_by_ref);
    }
}

impl Reads {
    fn take_ahead(&mut self, buffer: &mut ReadBuf<'_>) {
        let rest = &self.ahead[self.taken..];
        let count = rest.len().min(buffer.remaining());
        buffer.put_slice(&rest[..count]);
        self.taken += count;
        if self.taken == self.ahead.len() {
            (self.ahead, self.taken) = (Vec::new(), 0);
        }
    }

    fn wait(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        self.is_watched = true;
        self.reader.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        Poll::Pending
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let State { tcp, activity, reads, .. } = &mut *self.0.borrow_mut();
        if !reads.ahead.is_empty() {
            reads.take_ahead(buffer);
        } else if let Some(failure) = reads.failure.take() {
            return Poll::Ready(Err(failure));
        } else if buffer.remaining() > LARGEST_SMALL_READ {
            reads.is_watched = false;
            ready!(Pin::new(tcp).poll_read(cx, buffer))?;
            activity.touch();
        } else if reads.is_watched {
            return reads.wait(cx);
        } else {
            let bell = reads.bell.get_or_insert_with(|| Bell::new(&self.0));
            if Pin::new(tcp).poll_read(&mut Context::from_waker(&bell.waker), buffer)?.is_pending() {
                return reads.wait(cx);
            }
            activity.touch();
        }
        activity.first_read.update(|first| first.or_else(|| Some(Instant::now())));
        Poll::Ready(Ok(()))
    }
}
