//! The handshake's part in client certificates.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, SignatureScheme};

use crate::model::tls::{ClientAuth, Enforcement};
use crate::pki::trust_store::{Usage, refusal_of_key, signature_schemes, verify_handshake_signature};

/// Asks for a certificate and checks that the client holds its key. As in nginx, the chain is judged with each
/// request, so that a bad one gets an HTTP answer. A Gateway fails the handshake as well.
#[derive(Debug)]
pub struct AskForCertificate(pub ClientAuth);

impl ClientCertVerifier for AskForCertificate {
    fn client_auth_mandatory(&self) -> bool {
        self.0.enforcement == Enforcement::Handshake
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.0.trust.subjects
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        // The handshake is about to fail, and would not say why.
        if let Some(cause) = refusal_of_key(leaf) {
            tracing::warn!(%cause, "a client certificate is refused");
        }
        if self.0.enforcement == Enforcement::Handshake {
            let chain: Vec<_> = [leaf].into_iter().chain(intermediates).cloned().collect();
            let verdict = self.0.trust.verify(&chain, self.0.depth, Usage::Client, now);
            verdict.map_err(|cause| rustls::Error::General(format!("the client's certificate is refused: {cause}")))?;
        }
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_handshake_signature(message, leaf, signed, false)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_handshake_signature(message, leaf, signed, true)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        signature_schemes()
    }
}
