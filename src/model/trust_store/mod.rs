//! Verifies a peer's certificate by OpenSSL's rules. webpki's are stricter: it refuses X.509 v1 certificates and a
//! CA that is its own leaf, both of which the usual `openssl` recipes make.

mod chain;
mod client;
mod constraints;
mod names;
mod ocsp;
mod rejection;
mod revocation;
mod signature;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;

use aws_lc_rs::digest;
use rustls::DistinguishedName;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::certificate::X509Certificate;

pub use self::client::ClientCertificate;
pub use self::ocsp::OcspQuestion;
pub use self::rejection::Rejection;
use self::revocation::RevocationList;
pub use self::signature::{signature_schemes, verify_handshake_signature};
use super::certificate::read_certificates;

/// A peer chooses what it sends, and each certificate may cost signature checks.
const MOST_CERTIFICATES_SENT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Client,
    Server,
}

pub struct TrustStore {
    /// Changes with the CAs and with the CRLs.
    pub fingerprint: [u8; 32],
    /// What a client is told to choose its certificate by.
    pub subjects: Vec<DistinguishedName>,
    by_subject: HashMap<String, Vec<CertificateDer<'static>>>,
    revocations: Vec<RevocationList>,
}

impl TrustStore {
    pub fn from_pem(ca: &[u8], crl: Option<&[u8]>) -> Result<Self, String> {
        let (mut subjects, mut by_subject) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for der in read_certificates(ca).map_err(|cause| format!("ca.crt {cause}"))? {
            let certificate = parse(&der).map_err(|_| "ca.crt holds a block that is not a certificate")?;
            let namesakes = by_subject.entry(names::comparable(certificate.subject())).or_default();
            if namesakes.is_empty() {
                subjects.push(certificate.subject().as_raw().to_vec().into());
            }
            namesakes.push(der.clone());
        }
        let revocations = crl.map_or(Ok(Vec::new()), RevocationList::from_pem)?;
        let mut fingerprint = [0; 32];
        let both = [&ca.len().to_be_bytes(), ca, crl.unwrap_or_default()].concat();
        fingerprint.copy_from_slice(digest::digest(&digest::SHA256, &both).as_ref());
        Ok(Self { fingerprint, subjects, by_subject, revocations })
    }

    /// `sent` starts with the peer's own certificate, and `depth` is the most intermediates between that and a root.
    /// The peer's name is not looked at.
    pub fn verify(
        &self,
        sent: &[CertificateDer<'_>],
        depth: usize,
        usage: Usage,
        now: UnixTime,
    ) -> Result<(), Rejection> {
        if sent.len() > MOST_CERTIFICATES_SENT {
            return Err(Rejection::ChainTooLong);
        }
        let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
        let sent = sent.iter().map(|der| parse(der)).collect::<Result<Vec<_>, _>>()?;
        let (chain, anchored) = chain::build(self, sent, depth, now)?;
        // Dates come first, as `optional_no_ca` forgives an unknown issuer but not an expired certificate.
        chain.iter().try_for_each(|certificate| chain::check_dates(certificate, now))?;
        anchored?;
        constraints::check(&chain, usage)?;
        if self.revocations.is_empty() { Ok(()) } else { revocation::check(&self.revocations, &chain, now) }
    }

    fn named(&self, subject: &str) -> impl Iterator<Item = X509Certificate<'_>> {
        self.by_subject.get(subject).into_iter().flatten().filter_map(|der| parse(der).ok())
    }
}

fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Rejection> {
    match x509_parser::parse_x509_certificate(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(Rejection::Malformed),
    }
}

impl fmt::Debug for TrustStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TrustStore({})", hex::encode(self.fingerprint))
    }
}
