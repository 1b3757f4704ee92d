//! Downstream handshakes. The certificate is looked up in the current snapshot each time, so it rotates live.

use std::io;
use std::sync::{Arc, Weak};

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::{Acceptor, ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{CipherSuite, HandshakeKind, ProtocolVersion, ServerConfig};
use tokio_rustls::LazyConfigAcceptor;

use super::Shared;
use super::stream::Stream;
use crate::model::exchange::Handshake;
use crate::model::host::HostCertificate;
use crate::model::tls::TlsPolicy;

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

fn server_config(policy: &TlsPolicy, shared: &Arc<Shared>) -> Result<Arc<ServerConfig>, rustls::Error> {
    let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_protocol_versions(&policy.versions.enabled())?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Certificates(Arc::downgrade(shared))));
    let protocols = ["h2", "http/1.1", "http/1.0"].into_iter().skip(usize::from(!policy.http2));
    config.alpn_protocols = protocols.map(Vec::from).collect();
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
    let config = policy.server_config.get_or_init(|| server_config(&policy, shared)).ok_or(io::ErrorKind::Other)?;
    let stream = start.into_stream(config.clone().map_err(io::Error::other)?).await?;
    let session = stream.get_ref().1;
    let handshake = Handshake {
        server_name: Some(name).filter(|name| !name.is_empty()),
        protocol: if session.protocol_version() == Some(ProtocolVersion::TLSv1_3) { "TLSv1.3" } else { "TLSv1.2" },
        cipher: session.negotiated_cipher_suite().map_or("", |suite| openssl_name(suite.suite())),
        resumed: session.handshake_kind() == Some(HandshakeKind::Resumed),
    };
    let http2 = session.alpn_protocol() == Some(b"h2");
    Ok(Secured { stream: Stream::new(stream), handshake, http2 })
}

fn openssl_name(suite: CipherSuite) -> &'static str {
    match suite {
        CipherSuite::TLS13_AES_128_GCM_SHA256 => "TLS_AES_128_GCM_SHA256",
        CipherSuite::TLS13_AES_256_GCM_SHA384 => "TLS_AES_256_GCM_SHA384",
        CipherSuite::TLS13_CHACHA20_POLY1305_SHA256 => "TLS_CHACHA20_POLY1305_SHA256",
        _ => "",
    }
}
