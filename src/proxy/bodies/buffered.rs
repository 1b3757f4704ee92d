//! Reading a response ahead of the client: into memory, then onto disk, then no further.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::BoxError;
use super::download::Download;
use super::response::Payload;
use super::spill::Spill;
use crate::model::route::proxying::ResponseBuffering;

/// What a piece costs besides its bytes, so that tiny chunks cannot pile up without bound.
const OVERHEAD: usize = 256;

/// One entry of the queue between the upstream and the client.
enum Piece {
    Memory(Frame<Bytes>, Option<OwnedSemaphorePermit>),
    Disk(Spill, Range<u64>),
    Failed(BoxError),
    End,
}

/// The client's end of the queue.
struct Reader {
    pieces: mpsc::UnboundedReceiver<Piece>,
    /// What is left of a piece on disk that is larger than one block.
    rest: Option<Piece>,
    _filling: AbortOnDropHandle<()>,
}

impl Reader {
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, BoxError> {
        let piece = match self.rest.take() {
            Some(rest) => rest,
            None => self.pieces.recv().await.ok_or("the response was lost")?,
        };
        match piece {
            Piece::Memory(frame, _permit) => Ok(Some(frame)),
            Piece::Disk(spill, span) => {
                let block = spill.read(span.clone()).await?;
                let rest = span.start + block.len() as u64..span.end;
                if !rest.is_empty() {
                    self.rest = Some(Piece::Disk(spill, rest));
                }
                Ok(Some(Frame::data(block)))
            }
            Piece::Failed(error) => Err(error),
            Piece::End => Ok(None),
        }
    }
}

/// Reads the download in a task of its own, and returns a body that gives what the task has read.
pub fn read_ahead(download: Download, limits: ResponseBuffering, folder: PathBuf) -> Payload {
    let (sender, pieces) = mpsc::unbounded_channel();
    let mut reader = Reader {
        pieces,
        rest: None,
        _filling: AbortOnDropHandle::new(tokio::task::spawn_local(fill(download, limits, folder, sender))),
    };
    Payload::from_fn(async move || reader.next_frame().await)
}

/// Queues the frames of the download. A send fails only when the reader is gone, which also aborts this task.
async fn fill(
    mut download: Download,
    mut limits: ResponseBuffering,
    folder: PathBuf,
    pieces: mpsc::UnboundedSender<Piece>,
) {
    let capacity = (limits.memory as usize).max(OVERHEAD);
    let memory = Arc::new(Semaphore::new(capacity));
    let (mut spill, mut disk_used) = (None::<Spill>, 0);
    loop {
        let frame = match download.frame().await {
            Some(Ok(frame)) => frame,
            Some(Err(error)) => return drop(pieces.send(Piece::Failed(error))),
            None => return drop(pieces.send(Piece::End)),
        };
        let data = frame.data_ref().cloned().unwrap_or_default();
        let cost = (data.len() + OVERHEAD).min(capacity) as u32;
        if memory.available_permits() < cost as usize {
            // A client that keeps up needs no disk.
            tokio::task::yield_now().await;
        }
        let needs_disk = memory.available_permits() < cost as usize && !data.is_empty();
        let on_disk = data.len().max(OVERHEAD * 16) as u64;
        if needs_disk && disk_used + on_disk <= limits.disk {
            disk_used += on_disk;
            match Spill::append(spill.as_ref(), &folder, vec![data]).await {
                Ok((grown, span)) => {
                    spill = Some(grown.clone());
                    drop(pieces.send(Piece::Disk(grown, span)));
                    continue;
                }
                Err(error) => {
                    tracing::error!(folder = %folder.display(), %error, "cannot write a response body to disk; the rest is streamed");
                    limits.disk = 0;
                }
            }
        }
        let permit = memory.clone().acquire_many_owned(cost).await.ok();
        drop(pieces.send(Piece::Memory(frame, permit)));
    }
}
