//! Reading a response ahead of the client: into memory, then onto disk, then no further.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::BoxError;
use super::download::Download;
use super::response::Payload;
use super::spill::Spill;
use crate::model::proxying::ResponseBuffering;

/// What a piece costs besides its bytes, so that tiny chunks cannot pile up without bound.
const OVERHEAD: usize = 256;

enum Piece {
    Memory(Frame<Bytes>, Option<OwnedSemaphorePermit>),
    Disk(Spill, Range<u64>),
    Failed(BoxError),
    End,
}

pub fn read_ahead(download: Download, limits: ResponseBuffering, folder: PathBuf) -> Payload {
    let (sender, receiver) = mpsc::unbounded_channel();
    let filling = AbortOnDropHandle::new(tokio::task::spawn_local(fill(download, limits, folder, sender)));
    let frames = futures::stream::try_unfold((receiver, None, filling), async |(mut receiver, rest, filling)| {
        let piece = match rest {
            Some(rest) => rest,
            None => receiver.recv().await.ok_or("the response was lost")?,
        };
        Ok::<_, BoxError>(match piece {
            Piece::Memory(frame, _room) => Some((frame, (receiver, None, filling))),
            Piece::Disk(spill, span) => {
                let block = spill.read(span.clone()).await?;
                let rest = span.start + block.len() as u64..span.end;
                Some((Frame::data(block), (receiver, (!rest.is_empty()).then_some(Piece::Disk(spill, rest)), filling)))
            }
            Piece::Failed(error) => return Err(error),
            Piece::End => None,
        })
    });
    Payload::boxed(StreamBody::new(frames))
}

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
            match (Spill::append(&mut spill, &folder, vec![data]).await, &spill) {
                (Ok(span), Some(spill)) => {
                    drop(pieces.send(Piece::Disk(spill.clone(), span)));
                    continue;
                }
                (outcome, _) => {
                    let error = outcome.err().map(tracing::field::display);
                    tracing::error!(folder = %folder.display(), error, "cannot write a response body to disk; the rest is streamed");
                    limits.disk = 0;
                }
            }
        }
        drop(pieces.send(Piece::Memory(frame, memory.clone().acquire_many_owned(cost).await.ok())));
    }
}
