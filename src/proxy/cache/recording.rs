//! Stores a body while its client reads it. The client's pace does not hold the cache up, and nor does its leaving.

use std::cell::RefCell;
use std::mem::{replace, take};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::body::StoredBody;
use super::entry::Entry;
use super::spaces::Medium;
use super::store::Ticket;
use crate::base::budget::Charge;
use crate::proxy::bodies::BoxError;
use crate::proxy::bodies::download::Download;
use crate::proxy::bodies::response::Payload;
use crate::proxy::bodies::spill::{SMALL_BLOCK, Spill};
use crate::proxy::budgets::{Claim, Hold};

/// A larger body goes to disk.
const MAX_IN_MEMORY: u64 = 256 << 10;
/// For how long a body is still fetched once its client has left.
const PATIENCE: Duration = Duration::from_secs(60);

/// What has come so far: all in `buffer`, or all in `file`.
struct Progress {
    buffer: Vec<u8>,
    file: Option<Spill>,
    memory: Charge,
    disk: Charge,
    end: Option<End>,
}

enum End {
    Stored(StoredBody),
    /// The rest cannot be stored, or is an error. The client reads it from the backend.
    GivenUp(Payload),
}

struct Recording {
    progress: RefCell<Progress>,
    has_grown: Notify,
}

/// Returns the body for the client. `entry` is stored once all of that has come.
pub async fn record(download: Download, entry: Entry, ticket: Ticket, folder: PathBuf, claim: &Rc<Claim>) -> Payload {
    let progress = Progress {
        buffer: Vec::new(),
        file: None,
        memory: ticket.charge(Medium::Memory),
        disk: ticket.charge(Medium::Disk),
        end: None,
    };
    let recording = Rc::new(Recording {
        progress: RefCell::new(progress),
        has_grown: Notify::new(),
    });
    let has_left = CancellationToken::new();
    let mut reader = Reader {
        recording: recording.clone(),
        position: 0,
        rest: None,
        block: Hold::new(claim),
        _presence: has_left.clone().drop_guard(),
    };
    let (writer, claim) = (
        Writer {
            recording,
            ticket,
            folder,
        },
        claim.clone(),
    );
    let mut writing = Box::pin(async move {
        tokio::select! {
            () = writer.run(download, entry) => {}
            () = async { has_left.cancelled().await; tokio::time::sleep(PATIENCE).await } => {}
        }
        drop(claim);
    });
    // A body that came with its head is stored before the client gets anything.
    if futures::poll!(&mut writing).is_pending() {
        tokio::task::spawn_local(writing);
    }
    Payload::from_fn(async move || reader.next_frame().await)
}

struct Writer {
    recording: Rc<Recording>,
    ticket: Ticket,
    folder: PathBuf,
}

impl Writer {
    async fn run(self, mut download: Download, mut entry: Entry) {
        let expected = download.size_hint().lower();
        while !download.is_end_stream()
            && let Some(frame) = download.frame().await
        {
            let data = frame.as_ref().ok().and_then(Frame::data_ref).cloned();
            let is_kept = match data {
                Some(data) => self.keep(data, expected).await,
                None => false,
            };
            if !is_kept {
                let rest = StreamBody::new(stream::iter([frame]).chain(BodyStream::new(download)));
                self.recording.end(End::GivenUp(Payload::boxed(rest)));
                return self.ticket.pass();
            }
            self.recording.has_grown.notify_one();
        }
        entry.body = self.whole_body();
        self.recording.end(End::Stored(entry.body.clone()));
        self.ticket.store(entry);
    }

    /// Returns whether there was room. `expected` is the length that was announced.
    async fn keep(&self, data: Bytes, expected: u64) -> bool {
        let (file, chunks) = {
            let progress = &mut *self.recording.progress.borrow_mut();
            let total = progress.length() + data.len() as u64;
            if total.max(expected) <= MAX_IN_MEMORY {
                let has_room = self
                    .ticket
                    .try_add(&mut progress.memory, Medium::Memory, data.len() as u64);
                if has_room {
                    progress.buffer.extend_from_slice(&data);
                }
                return has_room;
            }
            let more = total - progress.disk.amount();
            if total.max(expected) > self.ticket.largest_file()
                || !self.ticket.try_add(&mut progress.disk, Medium::Disk, more)
            {
                return false;
            }
            (
                progress.file.clone(),
                vec![Bytes::copy_from_slice(&progress.buffer), data],
            )
        };
        match Spill::append(file.as_ref(), &self.folder, chunks).await {
            Ok((file, _)) => {
                let progress = &mut *self.recording.progress.borrow_mut();
                (progress.file, progress.buffer) = (Some(file), Vec::new());
                progress.memory.set(0);
                true
            }
            Err(error) => {
                tracing::error!(folder = %self.folder.display(), %error, "cannot write a response to disk; it is not cached");
                false
            }
        }
    }

    fn whole_body(&self) -> StoredBody {
        let progress = &mut *self.recording.progress.borrow_mut();
        match progress.file.take() {
            Some(file) => StoredBody::Disk(
                file,
                Arc::new(replace(&mut progress.disk, self.ticket.charge(Medium::Disk))),
            ),
            None => StoredBody::in_memory(
                take(&mut progress.buffer),
                replace(&mut progress.memory, self.ticket.charge(Medium::Memory)),
            ),
        }
    }
}

impl Progress {
    fn length(&self) -> u64 {
        self.file.as_ref().map_or(self.buffer.len() as u64, |file| file.len)
    }
}

impl Recording {
    fn end(&self, end: End) {
        self.progress.borrow_mut().end = Some(end);
        self.has_grown.notify_one();
    }
}

struct Reader {
    recording: Rc<Recording>,
    position: u64,
    /// Once the recording has ended, what is left to read.
    rest: Option<Payload>,
    /// It pays for the last block that was read from disk.
    block: Hold,
    _presence: DropGuard,
}

impl Reader {
    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>, BoxError> {
        loop {
            if let Some(rest) = &mut self.rest {
                return rest.frame().await.transpose();
            }
            if let Some(block) = self.next_block().await? {
                self.position += block.len() as u64;
                return Ok(Some(Frame::data(block)));
            }
            let end = self.recording.progress.borrow_mut().end.take();
            match end {
                Some(End::Stored(body)) => self.rest = Some(body.read(self.position..u64::MAX, &self.block.claim)),
                Some(End::GivenUp(rest)) => self.rest = Some(rest),
                None => self.recording.has_grown.notified().await,
            }
        }
    }

    /// The next bytes that have been recorded, if there are any.
    async fn next_block(&mut self) -> std::io::Result<Option<Bytes>> {
        let reading = {
            let progress = self.recording.progress.borrow();
            let (start, end) = (self.position, progress.length());
            match &progress.file {
                _ if start >= end => return Ok(None),
                Some(file) => file.read(start..end, &mut self.block),
                None => {
                    return Ok(Some(Bytes::copy_from_slice(
                        &progress.buffer[start as usize..end.min(start + SMALL_BLOCK) as usize],
                    )));
                }
            }
        };
        reading.await.map(Some)
    }
}
