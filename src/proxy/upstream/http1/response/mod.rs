//! Reading an HTTP/1 response out of a buffer, with no I/O. It takes the sloppy responses that nginx takes, and refuses
//! the doubtful framing that nginx refuses.

mod body;
mod head;
pub mod mending;
#[cfg(any(test, fuzzing))]
pub mod oracle;
#[cfg(test)]
mod tests;

pub use body::{Framing, Piece};
pub use head::{HeadReader, MAX_HEAD_SIZE, MAX_HEADERS};

/// Why a response is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error("{0}")]
    Syntax(#[from] httparse::Error),
    #[error("its header is too large")]
    TooLarge,
    #[error("its Content-Length or Transfer-Encoding is invalid, unknown or given twice")]
    Framing,
    #[error("a chunk is malformed")]
    Chunk,
    #[error("a chunk's size line, or the trailers, are too long")]
    LongChunkLine,
}
