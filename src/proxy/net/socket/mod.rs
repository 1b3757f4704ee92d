//! A TCP socket that notes when it last moved, and that can be reached below TLS and hyper.

mod activity;
mod backlog;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

pub use self::activity::Activity;
use crate::base::budget::Charge;

/// Two pieces up to this size together are copied into one.
const MAX_JOINED: usize = 4 << 10;
const DISCARD_BUFFER: usize = 32 << 10;
/// How much the kernel may hold that it cannot send yet. Left to itself, it takes megabytes for a peer that stalls.
/// With a quarter of this, large responses cost a quarter more CPU.
pub const MAX_UNSENT_IN_KERNEL: u32 = 512 << 10;
/// The kernel doubles it, which gives the size that a socket starts with.
const FIXED_RECEIVE_BUFFER: usize = 64 << 10;

pub struct Socket(Rc<RefCell<State>>);

struct State {
    tcp: TcpStream,
    activity: Rc<Activity>,
    /// What was written under [`Activity::takes_any_write`]. The next write, flush or shutdown sends it first.
    unsent: BytesMut,
    /// What its descriptor counts for.
    _charge: Option<Charge>,
}

impl Socket {
    pub fn new(tcp: TcpStream, activity: Rc<Activity>, charge: Option<Charge>) -> Self {
        let state = Rc::new(RefCell::new(State {
            tcp,
            activity: activity.clone(),
            unsent: BytesMut::new(),
            _charge: charge,
        }));
        activity.socket.get_or_init(|| Rc::downgrade(&state));
        Self(state)
    }

    /// Makes the close a reset, which a client cannot take for the end of a body.
    pub fn reset_on_close(&self) {
        // It fails only for a connection that has ended.
        let _ = self.0.borrow().tcp.set_zero_linger();
    }

    /// Keeps the kernel from enlarging the receive buffer.
    pub fn fix_receive_buffer(&self) {
        // It fails only for a connection that has ended.
        let _ = socket2::SockRef::from(&self.0.borrow().tcp).set_recv_buffer_size(FIXED_RECEIVE_BUFFER);
    }

    /// Throws away what comes next, and holds no buffer while it waits. `false` is the end of the input.
    pub async fn discard_some(&self) -> bool {
        let mut socket = Self(self.0.clone());
        poll_fn(|cx| {
            let mut space = [MaybeUninit::uninit(); DISCARD_BUFFER];
            let mut buffer = ReadBuf::uninit(&mut space);
            let read = ready!(Pin::new(&mut socket).poll_read(cx, &mut buffer));
            Poll::Ready(read.is_ok() && !buffer.filled().is_empty())
        })
        .await
    }

    pub async fn discard_to_end(&self) {
        while self.discard_some().await {}
    }
}

impl State {
    fn poll_send_unsent(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            let written = Pin::new(&mut self.tcp).poll_write(cx, &self.unsent);
            self.activity.note_write(&written);
            self.unsent.advance(ready!(written)?);
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for State {
    /// A message that is given up in the middle of a write is lost anyway. After an orderly close, the kernel would
    /// keep its buffers for minutes.
    fn drop(&mut self) {
        if self.activity.blocked.get().is_some() {
            let _ = self.tcp.set_zero_linger();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.borrow_mut();
        ready!(Pin::new(&mut state.tcp).poll_read(cx, buffer))?;
        state.activity.note_read(state.activity.touch());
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
        if state.activity.takes_any_write.get() {
            let before = state.unsent.len();
            for slice in slices {
                state.unsent.extend_from_slice(slice);
            }
            return Poll::Ready(Ok(state.unsent.len() - before));
        }
        ready!(state.poll_send_unsent(cx))?;
        let tcp = Pin::new(&mut state.tcp);
        // `send` takes a shorter way through the kernel than `writev`.
        let written = match slices {
            [only] => tcp.poll_write(cx, only),
            [head, body] if head.len() + body.len() <= MAX_JOINED => {
                let mut joined = SmallVec::<[u8; MAX_JOINED]>::new();
                joined.extend_from_slice(head);
                joined.extend_from_slice(body);
                tcp.poll_write(cx, &joined)
            }
            _ => tcp.poll_write_vectored(cx, slices),
        };
        state.activity.note_write(&written);
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.borrow_mut().poll_send_unsent(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.borrow_mut();
        ready!(state.poll_send_unsent(cx))?;
        Pin::new(&mut state.tcp).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpSocket;

    use super::*;

    /// With kernel buffers so small that they fill.
    async fn connected() -> (Socket, Rc<Activity>, TcpStream) {
        let (listener, tcp) = (TcpSocket::new_v4().unwrap(), TcpSocket::new_v4().unwrap());
        listener.set_recv_buffer_size(16 << 10).unwrap();
        tcp.set_send_buffer_size(16 << 10).unwrap();
        listener.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (listener, activity) = (listener.listen(1).unwrap(), Activity::new());
        let tcp = tcp.connect(listener.local_addr().unwrap()).await.unwrap();
        (
            Socket::new(tcp, activity.clone(), None),
            activity,
            listener.accept().await.unwrap().0,
        )
    }

    #[tokio::test(flavor = "local")]
    async fn what_is_taken_without_room_reaches_a_late_reader_in_order() {
        let (mut socket, activity, mut peer) = connected().await;
        let mut random = fastrand::Rng::with_seed(1);
        let sent: Vec<_> = (0..600_000).map(|_| random.u8(..)).collect();
        let (first, second) = sent.split_at(400_000);

        activity.takes_any_write.set(true);
        socket.write_all(first).now_or_never().unwrap().unwrap();
        activity.takes_any_write.set(false);
        assert_eq!(activity.backlog(), first.len());

        let write = async {
            socket.write_all(second).await.unwrap();
            socket.shutdown().await.unwrap();
        };
        let mut received = Vec::new();
        tokio::join!(write, peer.read_to_end(&mut received)).1.unwrap();
        assert!(received == sent);
    }

    #[tokio::test(flavor = "local")]
    async fn a_reset_is_not_taken_for_the_end() {
        let (mut socket, _, peer) = connected().await;
        peer.set_zero_linger().unwrap();
        drop(peer);
        assert_eq!(
            socket.read_u8().await.unwrap_err().kind(),
            io::ErrorKind::ConnectionReset
        );
    }
}
