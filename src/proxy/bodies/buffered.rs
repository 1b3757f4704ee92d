//! Reading a response ahead of the client: into memory, then onto disk, then no further.

use std::cell::RefCell;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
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
use crate::proxy::budgets::{Claim, Hold, Need};
use crate::telemetry::budgets::{Remedy, Resource};

/// What a piece costs besides its bytes, so that tiny chunks cannot pile up without bound.
const OVERHEAD: usize = 256;
/// The memory that a request's base cost covers.
const FIRST_CAPACITY: usize = 16 << 10;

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
    /// It pays for the last block that was read from disk.
    block: Hold,
    /// It pays for the queue, which outlasts the task that fills it.
    _queue: Rc<RefCell<Hold>>,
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
                let block = spill.read(span.clone(), &mut self.block).await?;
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
pub fn read_ahead(download: Download, limits: ResponseBuffering, folder: PathBuf, claim: &Rc<Claim>) -> Payload {
    let (sender, pieces) = mpsc::unbounded_channel();
    let capacity = (limits.memory as usize).clamp(OVERHEAD, FIRST_CAPACITY);
    let filler = Filler {
        limits,
        folder,
        memory: Arc::new(Semaphore::new(capacity)),
        capacity,
        spill: None,
        disk_used: 0,
        hold: Rc::new(RefCell::new(Hold::new(claim))),
    };
    let mut reader = Reader {
        pieces,
        rest: None,
        block: Hold::new(claim),
        _queue: filler.hold.clone(),
        _filling: AbortOnDropHandle::new(tokio::task::spawn_local(filler.run(download, sender))),
    };
    Payload::from_fn(async move || reader.next_frame().await)
}

/// The upstream's end of the queue.
struct Filler {
    limits: ResponseBuffering,
    folder: PathBuf,
    /// The free part of `capacity`, which grows towards its limit while there is memory to spare.
    memory: Arc<Semaphore>,
    capacity: usize,
    spill: Option<Spill>,
    disk_used: u64,
    hold: Rc<RefCell<Hold>>,
}

impl Filler {
    /// Queues the frames of the download. A send fails only when the reader is gone, which also aborts this task.
    async fn run(mut self, mut download: Download, pieces: mpsc::UnboundedSender<Piece>) {
        loop {
            match download.frame().await {
                Some(Ok(frame)) => drop(pieces.send(self.store(frame).await)),
                Some(Err(error)) => return drop(pieces.send(Piece::Failed(error))),
                None => return drop(pieces.send(Piece::End)),
            }
        }
    }

    /// Keeps a frame in memory or on disk. With room in neither, it waits for the client.
    async fn store(&mut self, frame: Frame<Bytes>) -> Piece {
        let data = frame.data_ref().cloned().unwrap_or_default();
        self.grow_for(data.len() + OVERHEAD);
        let cost = (data.len() + OVERHEAD).min(self.capacity);
        if self.memory.available_permits() < cost {
            // A client that keeps up needs no disk.
            tokio::task::yield_now().await;
        }
        let needs_disk = self.memory.available_permits() < cost && !data.is_empty();
        if needs_disk && let Some(piece) = self.write_to_disk(data).await {
            return piece;
        }
        Piece::Memory(frame, self.memory.clone().acquire_many_owned(cost as u32).await.ok())
    }

    fn grow_for(&mut self, size: usize) {
        let lacking = size.saturating_sub(self.memory.available_permits());
        let larger = (self.capacity + lacking).min(self.limits.memory as usize);
        if larger > self.capacity && self.hold.borrow_mut().try_set(larger as u64) {
            self.memory.add_permits(larger - self.capacity);
            self.capacity = larger;
        }
    }

    async fn write_to_disk(&mut self, data: Bytes) -> Option<Piece> {
        // Each piece also has an entry in the queue.
        let size = data.len().max(OVERHEAD * 16) as u64;
        if self.disk_used + size > self.limits.disk {
            return None;
        }
        if !self.hold.borrow_mut().try_add_disk(size, Need::Optional) {
            self.hold
                .borrow()
                .claim
                .accounts
                .report(Resource::Disk, Remedy::Streamed);
            self.limits.disk = 0;
            return None;
        }
        self.disk_used += size;
        match Spill::append(self.spill.as_ref(), &self.folder, vec![data]).await {
            Ok((grown, span)) => {
                self.spill = Some(grown.clone());
                Some(Piece::Disk(grown, span))
            }
            Err(error) => {
                let folder = self.folder.display();
                tracing::error!(%folder, %error, "cannot write a response body to disk; the rest is streamed");
                self.limits.disk = 0;
                None
            }
        }
    }
}
