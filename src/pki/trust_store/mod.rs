//! Verifies a peer's certificate as nginx does with OpenSSL, and accepts nothing that OpenSSL refuses.
//!
//! `der`, `names`, `extensions`, `certificate` and `crl` read. `chain` chooses a path, and `path`, `revocation` and
//! `name_constraints` judge it. The tests hold all of that to `openssl verify`.

mod algorithms;
mod certificate;
mod chain;
mod client;
mod crl;
mod der;
mod extensions;
mod host_names;
mod name_constraints;
mod names;
mod ocsp;
mod path;
mod rejection;
mod revocation;
mod signature;
#[cfg(any(test, fuzzing))]
pub mod specimens;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;

use aws_lc_rs::digest;
use rustls::DistinguishedName;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};

use self::certificate::Certificate;
use self::chain::Chain;
pub use self::client::ClientCertificate;
use self::crl::RevocationList;
pub use self::host_names::{has_address, has_uri, is_for_host};
use self::names::Name;
pub use self::ocsp::OcspQuestion;
pub use self::rejection::Rejection;
pub use self::signature::{refusal_of_key, signature_schemes, verify_handshake_signature};
use super::certificate::read_certificates;

/// The most certificates that a peer may send, its own included.
const MAX_CERTIFICATES_SENT: usize = 10;

/// The role in which a peer presents its certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Client,
    Server,
}

/// The trusted CAs and the revocation lists of one Secret.
pub struct TrustStore {
    /// A hash that changes with the CAs and with the CRLs.
    pub fingerprint: [u8; 32],
    /// The names of the CAs, which a client is told to choose its certificate by.
    pub subjects: Vec<DistinguishedName>,
    by_subject: HashMap<Name, Vec<Certificate>>,
    revocations: Vec<RevocationList>,
}

impl TrustStore {
    /// Parses a Secret's `ca.crt` and, if it has one, its `ca.crl`.
    pub fn from_pem(ca: &[u8], crl: Option<&[u8]>) -> Result<Self, String> {
        let mut certificates = Vec::new();
        for der in read_certificates(ca).map_err(|cause| format!("ca.crt {cause}"))? {
            certificates.push(Certificate::parse(&der).map_err(|_| "ca.crt holds a block that is not a certificate")?);
        }
        let mut revocations = Vec::new();
        if let Some(crl) = crl {
            revocations = read_lists(crl)
                .filter(|lists| !lists.is_empty())
                .ok_or("ca.crl is not one or more revocation lists in PEM")?;
            // nginx loads both files into one store, but only a ca.crl turns the check on.
            revocations.extend(read_lists(ca).ok_or("ca.crt holds a malformed revocation list")?);
        }
        let both = [&ca.len().to_be_bytes(), ca, crl.unwrap_or_default()].concat();
        Ok(Self::new(certificates, revocations, &both))
    }

    /// The CAs that the system trusts, if it has any.
    pub fn of_system() -> Option<Self> {
        let found = rustls_native_certs::load_native_certs().certs;
        let certificates = Vec::from_iter(found.iter().filter_map(|der| Certificate::parse(der).ok()));
        (!certificates.is_empty()).then(|| Self::new(certificates, Vec::new(), b"system"))
    }

    /// `source` tells it from every other store.
    fn new(certificates: Vec<Certificate>, revocations: Vec<RevocationList>, source: &[u8]) -> Self {
        let mut subjects = Vec::new();
        let mut by_subject = HashMap::<_, Vec<_>>::new();
        for certificate in certificates {
            let same_subject = by_subject.entry(certificate.subject.clone()).or_default();
            if same_subject.is_empty() {
                subjects.push(certificate.subject.encoded.clone().into());
            }
            same_subject.push(certificate);
        }
        let mut fingerprint = [0; 32];
        fingerprint.copy_from_slice(digest::digest(&digest::SHA256, source).as_ref());
        Self {
            fingerprint,
            subjects,
            by_subject,
            revocations,
        }
    }

    /// Verifies the chain that a peer sent. `sent` starts with the peer's own certificate, and `depth` is the most
    /// intermediates between that and a root. The peer's name is not looked at.
    ///
    /// `optional_no_ca` forgives an unknown issuer, so that is reported only if the chain has no other fault that
    /// nginx would report in its place.
    pub fn verify(
        &self,
        sent: &[CertificateDer<'_>],
        depth: usize,
        usage: Usage,
        now: UnixTime,
    ) -> Result<(), Rejection> {
        if sent.len() > MAX_CERTIFICATES_SENT {
            return Err(Rejection::ChainTooLong);
        }
        let seconds = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
        let sent = sent
            .iter()
            .map(|der| Certificate::parse(der))
            .collect::<Result<Vec<_>, _>>()?;
        let Chain {
            certificates: chain,
            anchored,
        } = chain::build(self, &sent, depth, seconds)?;
        if chain.iter().any(|certificate| certificate.is_flawed) {
            return Err(Rejection::Malformed);
        }
        for certificate in &chain {
            certificate.check_dates(seconds)?;
        }
        if anchored == Err(Rejection::UnknownIssuer) {
            return anchored;
        }
        path::check_roles(&chain, usage)?;
        // What follows can cost more with each name in a certificate, so a chain that a peer made up stops here.
        if anchored.is_err() {
            path::check_links(&chain)?;
            return if self.revocations.is_empty() {
                anchored
            } else {
                Err(Rejection::CrlMissing)
            };
        }
        path::check_signatures(&chain, usage, now)?;
        if !self.revocations.is_empty() {
            revocation::check(&self.revocations, &chain, seconds)?;
        }
        name_constraints::check(&chain)
    }

    /// Returns the trusted certificates that have this subject.
    fn named(&self, subject: &Name) -> &[Certificate] {
        self.by_subject.get(subject).map_or(&[], Vec::as_slice)
    }
}

/// Reads the revocation lists in PEM text. It returns `None` if any is malformed.
fn read_lists(pem: &[u8]) -> Option<Vec<RevocationList>> {
    CertificateRevocationListDer::pem_slice_iter(pem)
        .map(|der| RevocationList::parse(&der.ok()?).ok())
        .collect()
}

impl fmt::Debug for TrustStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TrustStore({})", hex::encode(self.fingerprint))
    }
}
