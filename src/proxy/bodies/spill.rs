//! A temporary file for a body that outgrew its memory. All of its I/O runs off the workers.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use tokio::task::spawn_blocking;

/// How much is read back at a time.
pub const BLOCK: u64 = 128 << 10;

pub type Reading = Pin<Box<dyn Future<Output = io::Result<Bytes>>>>;

/// It has no name, so it goes when the last clone does, even after a crash.
#[derive(Clone)]
pub struct Spill {
    file: Arc<Closing>,
    pub len: u64,
}

/// Closing frees the file's blocks, which can take long.
struct Closing(Option<File>);

impl Drop for Closing {
    fn drop(&mut self) {
        if let (Some(file), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(|| drop(file));
        }
    }
}

impl Closing {
    fn file(&self) -> io::Result<&File> {
        self.0.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Spill {
    /// Makes the file first if there is none. Returns where the chunks now are.
    pub async fn append(spill: &mut Option<Self>, folder: &Path, chunks: Vec<Bytes>) -> io::Result<Range<u64>> {
        let (before, folder) = (spill.clone(), folder.to_owned());
        let start = before.as_ref().map_or(0, |before| before.len);
        let write = move || {
            let file = match before {
                Some(before) => before.file,
                None => Arc::new(Closing(Some(tempfile::tempfile_in(folder)?))),
            };
            let bytes = chunks.concat();
            file.file()?.write_all_at(&bytes, start)?;
            io::Result::Ok(Self { file, len: start + bytes.len() as u64 })
        };
        Ok(start..spill.insert(spawn_blocking(write).await??).len)
    }

    /// The first block of `span`.
    pub fn read(&self, span: Range<u64>) -> Reading {
        let file = self.file.clone();
        let read = spawn_blocking(move || {
            let mut bytes = vec![0; (span.end - span.start).min(BLOCK) as usize];
            file.file()?.read_exact_at(&mut bytes, span.start).map(|()| bytes.into())
        });
        Box::pin(async { read.await? })
    }
}
