//! One direction of a tunnel or a stream.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use crate::proxy::budgets::{Claim, Hold};

/// The most that is read at a time, as nginx's `proxy_buffer_size` for streams.
const READ_SIZE: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error("cannot read: {0}")]
    Source(io::Error),
    /// Its peer takes no more, but what that sent before can still be read.
    #[error("cannot write: {0}")]
    Sink(io::Error),
}

/// Copies to the end of `from`. Nothing more is read until a read has been written, and `claim` pays while that waits.
pub async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    claim: &Rc<Claim>,
) -> Result<(), Broken> {
    loop {
        let bytes = read_some(&mut from).await.map_err(Broken::Source)?;
        if bytes.is_empty() {
            return Ok(());
        }
        let mut write = pin!(async {
            to.write_all(&bytes).await?;
            to.flush().await
        });
        let written = match futures::poll!(&mut write) {
            Poll::Ready(written) => written,
            Poll::Pending => {
                let mut hold = Hold::new(claim);
                hold.set(READ_SIZE as u64);
                write.await
            }
        };
        written.map_err(Broken::Sink)?;
    }
}

/// Reads through the stack, so that an idle tunnel holds no buffer.
async fn read_some(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    poll_fn(|cx| {
        let mut space = [MaybeUninit::uninit(); READ_SIZE];
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut *from).poll_read(cx, &mut buffer))?;
        Poll::Ready(Ok(buffer.filled().to_vec()))
    })
    .await
}
