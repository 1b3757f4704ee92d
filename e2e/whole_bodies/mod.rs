//! Every byte of a response arrives, however its connection ends and however late its client reads.

mod clients;
mod ends;
mod pod;
mod sweep;

use std::time::Duration;

/// Longer than any timer of a closing connection, other than `sendTimeout`.
const LONG_PAUSE: Duration = Duration::from_secs(7);
