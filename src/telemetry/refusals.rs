//! The metric and the log line for what is refused before it is routed. Most of that has no line in the access log.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::LazyLock;

use prometheus::{IntCounterVec, register_int_counter_vec};

/// The causes that have no answer, and so no `Reason`.
#[derive(Clone, Copy, strum::IntoStaticStr)]
pub enum Refusal {
    ProxyHeaderInvalid,
    HandshakeFailed,
    HeadTimeout,
    TooManyStreams,
}

static REFUSED: LazyLock<prometheus::Result<IntCounterVec>> = LazyLock::new(|| {
    register_int_counter_vec!(
        "refused_before_routing_total",
        "The requests and handshakes that were refused before a route was chosen.",
        &["reason"]
    )
});

/// `reason` is a `Reason` or a [`Refusal`].
pub fn report(reason: impl Into<&'static str>, client: IpAddr, cause: &dyn Display) {
    let reason = reason.into();
    if let Ok(counter) = &*REFUSED {
        counter.with_label_values(&[reason]).inc();
    }
    tracing::warn!(%client, reason, %cause, "refused before routing");
}
