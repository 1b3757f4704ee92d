//! What a move changes on the wire, as far as the settings show it.

use serde_json::Value as Json;

use crate::migrate::{Loss, Migration};
use crate::pki::ciphers::unoffered_suites;

const HEADER_CASE: &str = "it is on, since nginx kept the spelling of header names; that costs a little more CPU for \
    each HTTP/1 request";

pub fn note_differences(migration: &mut Migration) {
    migration.note(Loss::Nuance, "preserveHeaderCase", HEADER_CASE);

    let field = |name| migration.spec.get(name).and_then(Json::as_str).unwrap_or_default();
    let suites = unoffered_suites(field("sslCiphers")).join(", ");
    let has_old_version = field("sslProtocols")
        .split_whitespace()
        .any(|version| !matches!(version, "TLSv1.2" | "TLSv1.3"));
    if !suites.is_empty() {
        let reason = format!(
            "CBC, DHE and RSA key exchange are not offered, so a client that has only these cannot connect: {suites}"
        );
        migration.note(Loss::Nuance, "ssl-ciphers", reason);
    }
    if has_old_version {
        migration.note(
            Loss::Nuance,
            "ssl-protocols",
            "a client that lacks TLS 1.2 cannot connect",
        );
    }
}
