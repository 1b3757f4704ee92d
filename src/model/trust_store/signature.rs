//! Signatures are checked against the bare public key, so that webpki never parses the certificate.

use std::sync::LazyLock;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer};
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};
use webpki::RawPublicKeyEntity;
use x509_parser::certificate::X509Certificate;

use super::parse;

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| aws_lc_rs::default_provider().signature_verification_algorithms);

/// What [`verify_handshake_signature`] can check.
pub fn signature_schemes() -> Vec<SignatureScheme> {
    ALGORITHMS.supported_schemes()
}

/// Proves that the peer holds the certificate's key, whether or not the certificate is trusted.
pub fn verify_handshake_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
    tls13: bool,
) -> Result<HandshakeSignatureValid, rustls::Error> {
    let certificate = parse(certificate).map_err(|_| CertificateError::BadEncoding)?;
    if tls13 {
        return verify_tls13_signature_with_raw_key(message, &certificate.public_key().raw.into(), signed, &ALGORITHMS);
    }
    let mapped = ALGORITHMS.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
    if any_verifies(mapped.flat_map(|(_, algorithms)| *algorithms), &certificate, message, signed.signature()) {
        Ok(HandshakeSignatureValid::assertion())
    } else {
        Err(CertificateError::BadSignature.into())
    }
}

/// For what a CA signs. `oid` is the content of the algorithm's identifier.
pub(super) fn is_by(signer: &X509Certificate<'_>, oid: &[u8], message: &[u8], signature: &[u8]) -> bool {
    // An identifier starts with the OID's tag and length.
    let named = ALGORITHMS.all.iter().filter(|each| each.signature_alg_id().get(2..2 + oid.len()) == Some(oid));
    any_verifies(named, signer, message, signature)
}

fn any_verifies(
    mut algorithms: impl Iterator<Item = &'static &'static dyn SignatureVerificationAlgorithm>,
    signer: &X509Certificate<'_>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = SubjectPublicKeyInfoDer::from(signer.public_key().raw);
    RawPublicKeyEntity::try_from(&key)
        .is_ok_and(|key| algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok()))
}
