//! Downstream handshakes. The certificate is looked up in the current snapshot each time, so it rotates live.

use std::io;
use std::sync::{Arc, Weak};

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, SupportedKxGroup, aws_lc_rs};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{Acceptor, ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{
    DigitallySignedStruct, DistinguishedName, HandshakeKind, ProtocolVersion, ServerConfig, SignatureScheme,
    SupportedCipherSuite,
};
use tokio_rustls::LazyConfigAcceptor;

use super::Shared;
use super::stream::Stream;
use crate::model::ciphers::openssl_name;
use crate::model::exchange::Handshake;
use crate::model::host::HostCertificate;
use crate::model::tls::{Presented, TlsPolicy};
use crate::model::trust_store::{TrustStore, signature_schemes, verify_handshake_signature};

/// The self-signed certificate that is served when there is no other.
pub struct Fallback(Arc<CertifiedKey>);

impl Fallback {
    pub fn new() -> anyhow::Result<Self> {
        let key = rcgen::KeyPair::generate()?;
        let mut params = rcgen::CertificateParams::new(["ingress.local".to_owned()])?;
        // ingress-nginx's name, which people and their probes know as the sign of a missing Secret.
        params.distinguished_name.push(rcgen::DnType::CommonName, "Kubernetes Ingress Controller Fake Certificate");
        let chain = vec![params.self_signed(&key)?.der().clone()];
        let key = aws_lc_rs::sign::any_supported_type(&PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }
}

#[derive(Debug)]
struct Certificates(Weak<Shared>);

fn server_name<'a>(hello: &'a ClientHello<'_>) -> &'a str {
    hello.server_name().unwrap_or_default().trim_end_matches('.')
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let shared = self.0.upgrade()?;
        let snapshot = shared.snapshot.load();
        Some(match (snapshot.certificate(server_name(&hello)), &snapshot.default_certificate) {
            (Some(HostCertificate::Own(certificate)), _) | (_, Some(certificate)) => certificate.key.clone(),
            _ => shared.certificates.0.clone(),
        })
    }
}

/// `ciphers` are for TLS 1.2. For TLS 1.3 the order is OpenSSL's, which is also rustls's.
pub fn provider(
    ciphers: Option<&[SupportedCipherSuite]>,
    groups: Option<&[&'static dyn SupportedKxGroup]>,
) -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    if let Some(ciphers) = ciphers {
        provider.cipher_suites.retain(|suite| suite.tls13().is_some());
        provider.cipher_suites.extend_from_slice(ciphers);
    }
    provider.kx_groups = groups.map_or(provider.kx_groups, <[_]>::to_vec);
    Arc::new(provider)
}

/// Asks for a certificate and checks that the client holds its key. As in nginx, the chain is judged with each
/// request, so that a bad one gets an HTTP answer.
#[derive(Debug)]
struct AskForCertificate(Arc<TrustStore>);

impl ClientCertVerifier for AskForCertificate {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.0.subjects
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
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

fn server_config(policy: &TlsPolicy, shared: &Arc<Shared>) -> Result<Arc<ServerConfig>, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(provider(Some(&policy.ciphers), Some(&policy.groups)))
        .with_protocol_versions(&policy.versions.enabled())?;
    let builder = match &policy.client_auth {
        Some(auth) => builder.with_client_cert_verifier(Arc::new(AskForCertificate(auth.trust.clone()))),
        None => builder.with_no_client_auth(),
    };
    let mut config = builder.with_cert_resolver(Arc::new(Certificates(Arc::downgrade(shared))));
    let protocols = ["h2", "http/1.1", "http/1.0"].into_iter().skip(usize::from(!policy.http2));
    config.alpn_protocols = protocols.map(Vec::from).collect();
    config.ignore_client_order = policy.prefer_server_ciphers;
    let sessions = shared.sessions.under(policy);
    (config.session_storage, config.ticketer) = (sessions.clone(), sessions);
    Ok(Arc::new(config))
}

pub struct Secured {
    pub stream: Stream,
    pub handshake: Handshake,
    pub http2: bool,
}

pub async fn accept(stream: Stream, shared: &Arc<Shared>) -> io::Result<Secured> {
    let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
    let name = server_name(&start.client_hello()).to_owned();
    let policy = shared.snapshot.load().host(&name).tls.clone();
    if policy.reject_handshake {
        return Err(io::Error::other(format!("no Ingress has the name {name:?}")));
    }
    let config = policy.server_config.get_or_init(|| server_config(&policy, shared)).ok_or(io::ErrorKind::Other)?;
    let stream = start.into_stream(config.clone().map_err(io::Error::other)?).await?;
    let session = stream.get_ref().1;
    let handshake = Handshake {
        server_name: Some(name).filter(|name| !name.is_empty()),
        protocol: if session.protocol_version() == Some(ProtocolVersion::TLSv1_3) { "TLSv1.3" } else { "TLSv1.2" },
        cipher: session.negotiated_cipher_suite().map_or("", |suite| openssl_name(suite.suite())),
        resumed: session.handshake_kind() == Some(HandshakeKind::Resumed),
        client: policy
            .client_auth
            .as_ref()
            .map(|_| Presented::new(session.peer_certificates().unwrap_or_default().to_vec())),
    };
    let http2 = session.alpn_protocol() == Some(b"h2");
    Ok(Secured { stream: Stream::new(stream), handshake, http2 })
}
