//! Closing a downstream connection without losing what was written to it.
//!
//! The kernel may hold megabytes for a slow client. It throws them away when the client sends a byte to a closed
//! socket, when a socket is closed with bytes unread, and when the pod ends. So the socket stays open, and its input is
//! discarded, until the client has acknowledged everything.

use std::future::pending;
use std::io;
use std::time::{Duration, Instant};

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use super::socket::{Activity, Socket};

/// The kernel has no event for an acknowledgement, so it is polled at intervals that grow from the first to the second.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_READING_TIME: Duration = Duration::from_secs(600);

/// How long a client that has received everything may go on sending. A reset could make it give up what it has not read.
#[derive(Clone, Copy)]
pub struct Linger {
    pub silence: Duration,
    pub total: Duration,
}

impl Linger {
    /// nginx's `lingering_timeout` and `lingering_time`.
    pub const USUAL: Self = Self {
        silence: Duration::from_secs(5),
        total: Duration::from_secs(30),
    };

    /// For a client that sends as it reads, and fails if that meets a reset. It needs the connection until it has read
    /// the last byte, which may be long after its kernel has acknowledged that.
    pub fn while_reading(send_timeout: Duration) -> Self {
        let silence = send_timeout.max(Self::USUAL.silence);
        Self {
            silence,
            total: silence.max(MAX_READING_TIME),
        }
    }
}

/// One connection's end. `send_timeout` is how long its client may take nothing.
#[derive(Clone, Copy)]
pub struct Closing<'a> {
    pub activity: &'a Activity,
    pub send_timeout: Duration,
}

impl Closing<'_> {
    /// Tells the client that there is no more, and waits until it has everything.
    pub async fn finish(self, mut stream: impl AsyncWrite + Unpin, linger: Option<Linger>) {
        self.close(stream.shutdown(), linger).await;
    }

    /// Delivers what was written, but sends no `close_notify`, so that a broken response cannot pass for a whole one.
    pub async fn break_off(self, mut stream: impl AsyncWrite + Unpin) {
        self.close(stream.flush(), None).await;
    }

    async fn close(self, last_write: impl Future<Output = io::Result<()>>, linger: Option<Linger>) {
        let Some(socket) = self.activity.socket() else { return };
        tokio::select! {
            biased;
            written = discarding(&socket, last_write) => if written.is_err() { return },
            () = self.stalled() => return,
        }
        if linger.is_some() {
            // Most clients close at once, and then the kernel is asked only once.
            let _ = timeout(MAX_POLL_INTERVAL, socket.discard_to_end()).await;
        }
        if discarding(&socket, self.delivered()).await
            && let Some(Linger { silence, total }) = linger
        {
            let _ = timeout(total, async {
                while timeout(silence, socket.discard_some()).await == Ok(true) {}
            })
            .await;
        }
    }

    /// Waits until the client has acknowledged all that was written. `false` if it took nothing for `send_timeout`.
    pub async fn delivered(self) -> bool {
        let (began, mut pause) = (Instant::now(), MIN_POLL_INTERVAL);
        while self.activity.backlog() > 0 {
            if began.max(self.activity.taken.get()).elapsed() >= self.send_timeout {
                return false;
            }
            sleep(pause).await;
            pause = (pause * 2).min(MAX_POLL_INTERVAL);
        }
        true
    }

    /// Waits until a write has been blocked for `send_timeout`.
    async fn stalled(self) {
        while self
            .activity
            .stalled_since()
            .is_none_or(|since| since.elapsed() < self.send_timeout)
        {
            sleep(MAX_POLL_INTERVAL).await;
        }
    }
}

/// Discards the client's input during `work`, since some clients read nothing until they have sent everything.
pub async fn discarding<T>(socket: &Socket, work: impl Future<Output = T>) -> T {
    let discard = async {
        socket.discard_to_end().await;
        pending().await
    };
    tokio::select! {
        biased;
        done = work => done,
        never = discard => never,
    }
}
