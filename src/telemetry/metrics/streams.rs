//! TCP connections, UDP sessions and passed-through connections, by the port that they came to.

use std::sync::LazyLock;

use prometheus::{
    IntCounterVec, IntGauge, IntGaugeVec, register_int_counter_vec, register_int_gauge, register_int_gauge_vec,
};

use crate::engine::session::Session;
use crate::model::streams::Port;

struct Families {
    open: IntGaugeVec,
    sessions: IntCounterVec,
    bytes: IntCounterVec,
    dropped: IntCounterVec,
    unbound: IntGauge,
}

static FAMILIES: LazyLock<prometheus::Result<Families>> = LazyLock::new(|| {
    Ok(Families {
        open: register_int_gauge_vec!("stream_sessions", "Open streams.", &["protocol", "port"])?,
        sessions: register_int_counter_vec!(
            "stream_sessions_total",
            "Finished streams.",
            &["protocol", "port", "status"]
        )?,
        bytes: register_int_counter_vec!(
            "stream_bytes_total",
            "Bytes that finished streams sent to clients and received from them.",
            &["protocol", "port", "direction"]
        )?,
        dropped: register_int_counter_vec!(
            "stream_datagrams_dropped_total",
            "Datagrams that found no room.",
            &["port"]
        )?,
        unbound: register_int_gauge!(
            "stream_ports_unbound",
            "Ports of TCP and UDP services that cannot be bound."
        )?,
    })
});

fn labels(session: &Session) -> (&'static str, String) {
    (session.transport.as_str(), session.connection.local.port().to_string())
}

pub fn opened(session: &Session) {
    let Ok(families) = &*FAMILIES else { return };
    let (protocol, port) = labels(session);
    families.open.with_label_values(&[protocol, &port]).inc();
}

pub fn closed(session: &Session) {
    let Ok(families) = &*FAMILIES else { return };
    let (protocol, port) = labels(session);
    families.open.with_label_values(&[protocol, &port]).dec();
    families
        .sessions
        .with_label_values(&[protocol, &port, &(session.status as u16).to_string()])
        .inc();
    for (direction, bytes) in [("sent", session.bytes_sent), ("received", session.bytes_received)] {
        families
            .bytes
            .with_label_values(&[protocol, &port, direction])
            .inc_by(bytes);
    }
}

pub fn dropped(port: Port) {
    let Ok(families) = &*FAMILIES else { return };
    families.dropped.with_label_values(&[port.number.to_string()]).inc();
}

pub fn unbound(count: usize) {
    let Ok(families) = &*FAMILIES else { return };
    families.unbound.set(count as i64);
}
