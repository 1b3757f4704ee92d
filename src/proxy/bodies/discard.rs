//! Reading a body that nobody needs, to keep its stream or connection in good order.

use std::time::Duration;

use http_body::Body;
use http_body_util::{BodyExt, Limited};

use super::BoxError;

/// A body that is larger or slower than this is not worth it.
const MOST_BYTES: usize = 256 << 10;
const LONGEST: Duration = Duration::from_secs(5);

pub async fn discard(body: impl Body<Error: Into<BoxError>> + Unpin) {
    let mut body = Limited::new(body, MOST_BYTES);
    drop(tokio::time::timeout(LONGEST, async { while let Some(Ok(_)) = body.frame().await {} }).await);
}
