//! A TCP socket that notes when it last moved, and can put off a small write until its worker's other tasks have had
//! their turn. The kernel's send path and the proxy's own code then run in long stretches, and stay in the CPU's caches.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::coop::unconstrained;
use tokio::task::spawn_local;
use tokio_util::task::AbortOnDropHandle;

/// More than this is not worth copying.
const MOST_PUT_OFF: usize = 6 << 10;

/// Timers look at this when they fire, so that no read or write has to reset one.
pub struct Activity {
    pub last: Cell<Instant>,
    /// When the first byte came since this was cleared.
    pub first_read: Cell<Option<Instant>>,
    /// Since when a write has been waiting for the peer.
    pub blocked: Cell<Option<Instant>>,
    /// While set, a write or a flush may return before the kernel has the bytes. A shutdown never does.
    pub puts_off_writes: Cell<bool>,
}

impl Activity {
    pub fn new() -> Rc<Self> {
        let (first_read, blocked, puts_off_writes) = Default::default();
        Rc::new(Self { last: Cell::new(Instant::now()), first_read, blocked, puts_off_writes })
    }

    pub fn touch(&self) -> Instant {
        let now = Instant::now();
        self.last.set(now);
        now
    }

    fn note_write(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.touch();
            self.blocked.set(None);
        } else if self.blocked.get().is_none() {
            self.blocked.set(Some(Instant::now()));
        }
        written
    }
}

pub struct Socket(Rc<RefCell<State>>);

struct State {
    tcp: TcpStream,
    activity: Rc<Activity>,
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
        outbox.sockets.drain(..).for_each(|socket| socket.borrow_mut().send_now(&socket));
    });
    Poll::Pending
}

async fn send_when_there_is_room(socket: Weak<RefCell<State>>) {
    poll_fn(|cx| {
        let Some(socket) = socket.upgrade() else { return Poll::Ready(()) };
        let mut state = socket.borrow_mut();
        ready!(state.poll_send(cx));
        state.stuck.take().and_then(|stuck| stuck.writer).into_iter().for_each(Waker::wake);
        Poll::Ready(())
    })
    .await;
}

impl State {
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.put_off.is_empty() {
            match ready!(self.activity.note_write(Pin::new(&mut self.tcp).poll_write(cx, &self.put_off))) {
                Ok(count) if count < self.put_off.len() => drop(self.put_off.drain(..count)),
                last => (self.put_off, self.failure) = (Vec::new(), last.err().map(|error| error.kind())),
            }
        }
        Poll::Ready(())
    }

    fn send_now(&mut self, this: &Rc<RefCell<Self>>) {
        if self.stuck.is_none() && self.poll_send(&mut Context::from_waker(Waker::noop())).is_pending() {
            let task = AbortOnDropHandle::new(spawn_local(send_when_there_is_room(Rc::downgrade(this))));
            self.stuck = Some(Box::new(Stuck { _task: task, writer: None }));
        }
    }

    /// Ready once the kernel has all that was put off.
    fn poll_caught_up(&mut self, this: &Rc<RefCell<Self>>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.send_now(this);
        match &mut self.stuck {
            Some(stuck) => {
                stuck.writer = Some(cx.waker().clone());
                Poll::Pending
            }
            None => Poll::Ready(self.failure.map_or(Ok(()), |kind| Err(kind.into()))),
        }
    }

    fn may_put_off(&self) -> bool {
        self.activity.puts_off_writes.get() && self.activity.blocked.get().is_none() && self.failure.is_none()
    }
}

impl Socket {
    pub fn new(tcp: TcpStream, activity: Rc<Activity>) -> Self {
        Self(Rc::new(RefCell::new(State { tcp, activity, put_off: Vec::new(), stuck: None, failure: None })))
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let State { tcp, activity, .. } = &mut *self.0.borrow_mut();
        ready!(Pin::new(tcp).poll_read(cx, buffer))?;
        let now = activity.touch();
        activity.first_read.update(|first| first.or(Some(now)));
        Poll::Ready(Ok(()))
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
        if state.may_put_off() && state.put_off.len() + size <= MOST_PUT_OFF {
            if state.put_off.is_empty() {
                enqueue(self.0.clone());
            }
            state.put_off.reserve(size);
            slices.iter().for_each(|slice| state.put_off.extend_from_slice(slice));
            return Poll::Ready(Ok(size));
        }
        ready!(state.poll_caught_up(&self.0, cx))?;
        let tcp = Pin::new(&mut state.tcp);
        // `send` takes a shorter way through the kernel than `writev`.
        state.activity.note_write(match slices {
            [only] => tcp.poll_write(cx, only),
            _ => tcp.poll_write_vectored(cx, slices),
        })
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpSocket;

    use super::*;

    /// With kernel buffers so small that they fill.
    async fn connected() -> (Socket, Rc<Activity>, TcpStream) {
        let (listener, tcp) = (TcpSocket::new_v4().unwrap(), TcpSocket::new_v4().unwrap());
        listener.set_recv_buffer_size(16 << 10).and(tcp.set_send_buffer_size(16 << 10)).unwrap();
        listener.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (listener, activity) = (listener.listen(1).unwrap(), Activity::new());
        let tcp = tcp.connect(listener.local_addr().unwrap()).await.unwrap();
        tcp.set_nodelay(true).unwrap();
        activity.puts_off_writes.set(true);
        (Socket::new(tcp, activity.clone()), activity, listener.accept().await.unwrap().0)
    }

    async fn read_all(mut peer: TcpStream) -> Vec<u8> {
        let mut received = Vec::new();
        peer.read_to_end(&mut received).await.unwrap();
        received
    }

    #[tokio::test(flavor = "local")]
    async fn what_was_put_off_is_sent_though_the_socket_is_dropped() {
        let (mut socket, _, peer) = connected().await;
        socket.write_all(b"last words").await.unwrap();
        drop(socket);
        assert_eq!(read_all(peer).await, b"last words");
    }

    #[tokio::test(flavor = "local")]
    async fn a_peer_that_reads_late_gets_small_and_large_writes_in_order() {
        let (mut socket, activity, peer) = connected().await;
        let (mut random, mut sent) = (fastrand::Rng::with_seed(1), Vec::new());
        let mut piece = |most| {
            let piece = vec![random.u8(..); random.usize(1..most)];
            sent.extend_from_slice(&piece);
            piece
        };
        while activity.blocked.get().is_none() {
            socket.write_all(&piece(MOST_PUT_OFF)).await.unwrap();
            tokio::task::yield_now().await;
        }
        let received = spawn_local(read_all(peer));
        for _ in 0..100 {
            socket.write_all(&piece(2 * MOST_PUT_OFF)).await.unwrap();
        }
        socket.shutdown().await.unwrap();
        assert!(received.await.unwrap() == sent);
    }
}
