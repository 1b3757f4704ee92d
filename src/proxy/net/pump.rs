//! One direction of a tunnel or a stream.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error("cannot read: {0}")]
    Source(io::Error),
    /// Its peer takes no more, but what that sent before can still be read.
    #[error("cannot write: {0}")]
    Sink(io::Error),
}

/// Copies to the end of `from`. No more than `size` is read until it has been written.
pub async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    size: usize,
) -> Result<(), Broken> {
    let mut buffer = vec![0; size];
    while let count @ 1.. = from.read(&mut buffer).await.map_err(Broken::Source)? {
        to.write_all(&buffer[..count]).await.map_err(Broken::Sink)?;
        to.flush().await.map_err(Broken::Sink)?;
    }
    Ok(())
}
