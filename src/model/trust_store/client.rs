//! What nginx's `$ssl_client_*` variables say of a certificate.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha1::{Digest, Sha1};
use x509_parser::time::ASN1Time;

use super::names::rfc2253;
use super::parse;

const URI_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug)]
pub struct ClientCertificate {
    pub subject: String,
    pub issuer: String,
    pub serial: String,
    /// SHA-1.
    pub fingerprint: String,
    pub valid_from: String,
    pub valid_until: String,
    /// `valid_until` in seconds since 1970.
    pub expires: i64,
    pub pem: String,
    pub escaped_pem: String,
}

impl ClientCertificate {
    pub fn new(der: &[u8]) -> Option<Self> {
        let certificate = parse(der).ok()?;
        let dates = certificate.validity();
        let lines: Vec<_> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
        let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"));
        Some(Self {
            subject: rfc2253(certificate.subject()),
            issuer: rfc2253(certificate.issuer()),
            serial: hex::encode_upper(certificate.serial.to_bytes_be()),
            fingerprint: hex::encode(Sha1::digest(der)),
            valid_from: date(dates.not_before),
            valid_until: date(dates.not_after),
            expires: dates.not_after.timestamp(),
            escaped_pem: utf8_percent_encode(&pem, URI_COMPONENT).to_string(),
            pem,
        })
    }
}

fn date(time: ASN1Time) -> String {
    // Certificates that never expire end on the last second of 9999, a day past what jiff's timestamps reach.
    let since = jiff::SignedDuration::from_secs(time.timestamp());
    let time = jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0).saturating_add(since);
    time.strftime("%b %e %H:%M:%S %Y GMT").to_string()
}
