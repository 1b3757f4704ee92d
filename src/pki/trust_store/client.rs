//! What nginx's `$ssl_client_*` variables say of a certificate.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha1::{Digest, Sha1};
use x509_parser::num_bigint::{BigInt, Sign};

use super::certificate::Certificate;
use super::der::EPOCH;

const URI_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A client certificate's fields, formatted as nginx's variables have them.
#[derive(Clone, Debug)]
pub struct ClientCertificate {
    pub subject: String,
    pub issuer: String,
    pub serial: String,
    /// The SHA-1 hash of the certificate, in hex.
    pub fingerprint: String,
    pub valid_from: String,
    pub valid_until: String,
    /// `valid_until` in seconds since 1970.
    pub expires: i64,
    pub pem: String,
    pub escaped_pem: String,
}

impl ClientCertificate {
    /// Reads a certificate in DER. It returns `None` if that is malformed.
    pub fn new(der: &[u8]) -> Option<Self> {
        let certificate = Certificate::parse(der).ok()?;
        let (sign, digits) = BigInt::from_signed_bytes_be(&certificate.serial).to_bytes_be();
        let lines: Vec<_> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
        let pem = format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            lines.join("\n")
        );
        Some(Self {
            subject: certificate.subject.rfc2253(),
            issuer: certificate.issuer.rfc2253(),
            serial: format!(
                "{}{}",
                if sign == Sign::Minus { "-" } else { "" },
                hex::encode_upper(digits)
            ),
            fingerprint: hex::encode(Sha1::digest(der)),
            valid_from: date(certificate.not_before),
            valid_until: date(certificate.not_after),
            expires: certificate.not_after,
            escaped_pem: utf8_percent_encode(&pem, URI_COMPONENT).to_string(),
            pem,
        })
    }
}

/// Formats seconds since 1970 as OpenSSL prints a date.
fn date(seconds: i64) -> String {
    // Certificates that never expire end on the last second of 9999, a day past what jiff's timestamps reach.
    let time = EPOCH.saturating_add(jiff::SignedDuration::from_secs(seconds));
    time.strftime("%b %e %H:%M:%S %Y GMT").to_string()
}
