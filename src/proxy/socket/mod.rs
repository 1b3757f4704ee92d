//! A TCP socket that notes when it last moved. A worker makes its small reads in a row, and its small writes too, so
//! that the kernel's code and the proxy's each run in long stretches and stay in the CPU's caches.

mod reads;
mod writes;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use tokio::net::TcpStream;

use self::reads::Reads;
use self::writes::Writes;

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

    fn note_write(&self, written: Poll<io::Result<usize>>, now: Instant) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.last.set(now);
        }
        self.blocked.update(|since| since.or(Some(now)).filter(|_| written.is_pending()));
        written
    }
}

pub struct Socket(Rc<RefCell<State>>);

struct State {
    tcp: TcpStream,
    activity: Rc<Activity>,
    reads: Reads,
    writes: Writes,
}

impl Socket {
    pub fn new(tcp: TcpStream, activity: Rc<Activity>) -> Self {
        Self(Rc::new(RefCell::new(State { tcp, activity, reads: Reads::default(), writes: Writes::default() })))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpSocket;
    use tokio::task::spawn_local;

    use super::writes::MOST_PUT_OFF;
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

    #[tokio::test(flavor = "local")]
    async fn small_and_large_reads_get_every_byte_in_order_and_then_the_end() {
        let (mut socket, _, mut peer) = connected().await;
        let mut random = fastrand::Rng::with_seed(1);
        let sent: Vec<_> = (0..400_000).map(|_| random.u8(..)).collect();
        let (pieces, mut sizes) = (sent.clone(), random.fork());
        spawn_local(async move {
            let mut rest = &pieces[..];
            while let Some(piece) = rest.split_off(..sizes.usize(1..12_000).min(rest.len()).max(1)) {
                peer.write_all(piece).await.unwrap();
                tokio::task::yield_now().await;
            }
        });
        let (mut received, mut buffer) = (Vec::new(), vec![0; 20_000]);
        while let count @ 1.. = socket.read(&mut buffer[..random.usize(1..20_000)]).await.unwrap() {
            received.extend_from_slice(&buffer[..count]);
        }
        assert!(received == sent);
    }

    #[tokio::test(flavor = "local")]
    async fn a_reset_is_not_taken_for_the_end() {
        let (mut socket, _, peer) = connected().await;
        peer.set_zero_linger().unwrap();
        spawn_local(async { drop(peer) });
        assert_eq!(socket.read_u8().await.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    }
}
