//! Keys and signatures. webpki checks them against the bare public key, so that it need not parse the certificate.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer};
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};
use webpki::RawPublicKeyEntity;

use super::Rejection;
use super::algorithms::{self, Identifier, KeyKind};
use super::der::{self, Parsed, Reader};

pub(super) static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| aws_lc_rs::default_provider().signature_verification_algorithms);

const RSA_BITS: RangeInclusive<usize> = 2048..=8192;

pub(super) struct PublicKey {
    pub kind: KeyKind,
    algorithm: Identifier,
    pub bits: Vec<u8>,
    /// The whole SubjectPublicKeyInfo.
    pub encoded: Vec<u8>,
}

impl PublicKey {
    pub fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        let whole = reader.value(der::SEQUENCE)?;
        der::read_all(whole.content, |fields| {
            let algorithm = algorithms::read_identifier(fields)?;
            let bits = fields.bytes_of_bits()?.into();
            Ok(Self {
                kind: algorithm.as_key().0,
                algorithm,
                bits,
                encoded: whole.encoded.into(),
            })
        })
    }

    /// Refuses a key that webpki has no algorithm for, and an RSA key of a size outside [`RSA_BITS`].
    pub fn check_supported(&self) -> Result<(), Rejection> {
        let id = self.algorithm.encoded();
        let is_known = ALGORITHMS.all.iter().any(|each| *each.public_key_alg_id() == id);
        let is_sized = self.kind != KeyKind::Rsa || self.rsa_bits().is_ok_and(|bits| RSA_BITS.contains(&bits));
        if is_known && is_sized {
            Ok(())
        } else {
            Err(Rejection::Algorithm(self.algorithm.as_key().1))
        }
    }

    fn rsa_bits(&self) -> Parsed<usize> {
        let numbers = |fields: &mut Reader<'_>| {
            let modulus = fields.content(der::INTEGER)?;
            let _exponent = fields.content(der::INTEGER)?;
            Ok(modulus.len() * 8 - modulus.first().map_or(0, |first| first.leading_zeros() as usize))
        };
        der::read_all(&self.bits, |key| key.nested(der::SEQUENCE, numbers))
    }
}

/// A message with its signature. Certificates, revocation lists and OCSP responses all begin with one.
pub(super) struct Signed {
    message: Vec<u8>,
    pub algorithm: Identifier,
    signature: Vec<u8>,
}

impl Signed {
    /// Reads the message and its signature. It also returns the message's fields, still unparsed.
    pub fn read<'a>(reader: &mut Reader<'a>) -> Parsed<(Self, &'a [u8])> {
        let message = reader.value(der::SEQUENCE)?;
        let algorithm = algorithms::read_identifier(reader)?;
        let signature = reader.bytes_of_bits()?.into();
        Ok((
            Self {
                message: message.encoded.into(),
                algorithm,
                signature,
            },
            message.content,
        ))
    }

    /// Returns the kind of key that makes this signature.
    pub fn key_kind(&self) -> KeyKind {
        self.algorithm.as_signature().0
    }

    pub fn verify(&self, key: &PublicKey) -> Result<(), Rejection> {
        key.check_supported()?;
        let id = self.algorithm.normalised().encoded();
        let named: Vec<_> = ALGORITHMS
            .all
            .iter()
            .copied()
            .filter(|each| *each.signature_alg_id() == id)
            .collect();
        if named.is_empty() {
            Err(Rejection::Algorithm(self.algorithm.as_signature().1))
        } else if any_verifies(&named, &key.encoded, &self.message, &self.signature) {
            Ok(())
        } else {
            Err(Rejection::BadSignature)
        }
    }
}

/// Lists the schemes that [`verify_handshake_signature`] can check.
pub fn signature_schemes() -> Vec<SignatureScheme> {
    ALGORITHMS.supported_schemes()
}

/// Proves that the peer holds the certificate's key, whether or not the certificate is trusted or even well formed.
pub fn verify_handshake_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
    tls13: bool,
) -> Result<HandshakeSignatureValid, rustls::Error> {
    let key = handshake_key(certificate).ok_or(CertificateError::BadEncoding)?;
    if tls13 {
        return verify_tls13_signature_with_raw_key(message, &key.into(), signed, &ALGORITHMS);
    }
    let mut mapped = ALGORITHMS.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
    if mapped.any(|(_, algorithms)| any_verifies(algorithms, key, message, signed.signature())) {
        Ok(HandshakeSignatureValid::assertion())
    } else {
        Err(CertificateError::BadSignature.into())
    }
}

/// Tells why a handshake with this certificate cannot succeed, if its key is the reason.
pub fn refusal_of_key(certificate: &CertificateDer<'_>) -> Option<Rejection> {
    der::read_all(handshake_key(certificate)?, PublicKey::read)
        .ok()?
        .check_supported()
        .err()
}

/// Returns a certificate's SubjectPublicKeyInfo, even if the strict parser would refuse the certificate.
pub(super) fn handshake_key(certificate: &[u8]) -> Option<&[u8]> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(certificate.tbs_certificate.subject_pki.raw)
}

/// Whether the signature is valid under one of these algorithms. Only the algorithm that fits the key does any work.
fn any_verifies(
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    key: &[u8],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = SubjectPublicKeyInfoDer::from(key);
    RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
        algorithms
            .iter()
            .any(|each| key.verify_signature(*each, message, signature).is_ok())
    })
}
