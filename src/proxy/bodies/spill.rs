//! A temporary file for a body that outgrew its memory. All I/O that may wait for the disk runs off the workers.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use rustix::io::{ReadWriteFlags, preadv2};
use tokio::task::spawn_blocking;

use crate::proxy::budgets::{Hold, descriptors};

/// How much is read back at a time.
pub const BLOCK: u64 = 128 << 10;
/// The same for a holder without memory to spare.
pub const SMALL_BLOCK: u64 = 16 << 10;

pub type PendingRead = Pin<Box<dyn Future<Output = io::Result<Bytes>>>>;

/// A temporary file and its length. The file has no name, so it goes when the last clone does, even after a crash.
#[derive(Clone)]
pub struct Spill {
    file: Arc<TempFile>,
    pub len: u64,
}

/// A file that is closed off the worker, since closing frees its blocks and that can take long.
struct TempFile(Option<File>);

impl Drop for TempFile {
    fn drop(&mut self) {
        if let (Some(file), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(|| drop(file));
        }
    }
}

impl TempFile {
    fn file(&self) -> io::Result<&File> {
        self.0.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }

    /// Returns whether the page cache had all the bytes. Handing such a read to another thread costs more than the read.
    fn read_without_waiting(&self, bytes: &mut [u8], start: u64) -> bool {
        let wanted = bytes.len();
        self.0.as_ref().is_some_and(|file| {
            preadv2(file, &mut [IoSliceMut::new(bytes)], start, ReadWriteFlags::NOWAIT) == Ok(wanted)
        })
    }
}

fn create(folder: &Path) -> io::Result<File> {
    let file = tempfile::tempfile_in(folder)?;
    if descriptors::is_reserved(&file) {
        return Err(io::Error::other("nearly all file descriptors are in use"));
    }
    Ok(file)
}

impl Spill {
    /// Writes the chunks to the end of `spill`, or to a new file. Returns the longer spill, and where the chunks are.
    pub async fn append(spill: Option<&Self>, folder: &Path, chunks: Vec<Bytes>) -> io::Result<(Self, Range<u64>)> {
        let (before, folder) = (spill.cloned(), folder.to_owned());
        let start = before.as_ref().map_or(0, |before| before.len);
        let write = move || {
            let file = match before {
                Some(before) => before.file,
                None => Arc::new(TempFile(Some(create(&folder)?))),
            };
            let bytes = chunks.concat();
            file.file()?.write_all_at(&bytes, start)?;
            io::Result::Ok(Self {
                file,
                len: start + bytes.len() as u64,
            })
        };
        let grown = spawn_blocking(write).await??;
        let span = start..grown.len;
        Ok((grown, span))
    }

    /// Reads the first block of `span`, and makes `hold` pay for it.
    pub fn read(&self, span: Range<u64>, hold: &mut Hold) -> PendingRead {
        let left = span.end - span.start;
        let size = if hold.try_set(left.min(BLOCK)) {
            left.min(BLOCK)
        } else {
            left.min(SMALL_BLOCK)
        };
        hold.set(size);
        let (file, mut bytes) = (self.file.clone(), vec![0; size as usize]);
        if file.read_without_waiting(&mut bytes, span.start) {
            return Box::pin(async {
                // The worker's other requests still get their turns.
                tokio::task::coop::consume_budget().await;
                Ok(bytes.into())
            });
        }
        let read = spawn_blocking(move || {
            file.file()?
                .read_exact_at(&mut bytes, span.start)
                .map(|()| bytes.into())
        });
        Box::pin(async { read.await? })
    }
}
