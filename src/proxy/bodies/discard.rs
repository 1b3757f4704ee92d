//! Reading a body that nobody needs, to keep its stream or connection in good order.

use std::time::Duration;

use http_body::Body;
use http_body_util::{BodyExt, Limited};

use super::BoxError;

/// A body that is larger or slower than this is not worth it.
const MAX_BYTES: usize = 256 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn discard(body: impl Body<Error: Into<BoxError>> + Unpin) {
    let mut body = Limited::new(body, MAX_BYTES);
    let read_to_end = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = tokio::time::timeout(TIMEOUT, read_to_end).await;
}
