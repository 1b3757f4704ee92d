//! TLS for test clients and backends.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, CommonState, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
    SupportedProtocolVersion,
};

use super::pki::{self, Identity};

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));

/// What a client offers. It accepts any certificate, and tests look at which one it got.
#[derive(Clone, Default)]
pub struct TlsOptions {
    /// The URL's host when unset. Empty sends none.
    pub sni: Option<String>,
    pub version: Option<&'static SupportedProtocolVersion>,
    /// OpenSSL's names for TLS 1.2 suites, joined by colons.
    pub ciphers: Option<String>,
    pub identity: Option<Identity>,
    pub alpn: Vec<&'static str>,
}

/// What one side learned of the other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handshake {
    /// The name on the peer's certificate, as [`pki::common_name`] gives it.
    pub peer: Option<String>,
    pub sni: Option<String>,
    pub alpn: Option<String>,
    /// In OpenSSL's spelling for TLS 1.2.
    pub cipher: Option<String>,
}

impl Handshake {
    pub fn of(state: &CommonState, sni: Option<&str>) -> Self {
        Self {
            peer: state
                .peer_certificates()
                .and_then(<[_]>::first)
                .map(|leaf| pki::common_name(leaf)),
            sni: sni.map(str::to_owned),
            alpn: state
                .alpn_protocol()
                .map(|name| String::from_utf8_lossy(name).into_owned()),
            cipher: state.negotiated_cipher_suite().as_ref().map(openssl_name),
        }
    }
}

impl TlsOptions {
    pub fn client(&self, host: &str) -> (Arc<ClientConfig>, ServerName<'static>) {
        let mut provider = CryptoProvider::clone(&PROVIDER);
        if let Some(names) = &self.ciphers {
            let offered = |suite: &_| names.split(':').any(|name| name == openssl_name(suite));
            provider
                .cipher_suites
                .retain(|suite| suite.tls13().is_some() || offered(suite));
        }
        let versions = self
            .version
            .map_or(rustls::ALL_VERSIONS.to_vec(), |version| vec![version]);
        let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_protocol_versions(&versions);
        let builder = builder
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate));
        let mut config = match &self.identity {
            Some(identity) => builder
                .with_client_auth_cert(identity.chain(), identity.private_key())
                .unwrap(),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = self.alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
        let name = ServerName::try_from(self.sni.as_deref().unwrap_or(host).to_owned());
        // rustls sends no SNI for an address.
        (
            Arc::new(config),
            name.unwrap_or(ServerName::from(std::net::Ipv4Addr::LOCALHOST)),
        )
    }
}

/// Backends are `backend.example.com`, and take a client certificate from `ca` if there is one.
pub fn backend_config() -> Arc<ServerConfig> {
    static CONFIG: LazyLock<Arc<ServerConfig>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(pki::authority_pem("ca").as_bytes()).unwrap())
            .unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), PROVIDER.clone());
        let identity = pki::issue("backend", &["backend.example.com"]);
        let builder = ServerConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions();
        let builder = builder
            .unwrap()
            .with_client_cert_verifier(clients.allow_unauthenticated().build().unwrap());
        Arc::new(
            builder
                .with_single_cert(identity.chain(), identity.private_key())
                .unwrap(),
        )
    });
    CONFIG.clone()
}

fn openssl_name(suite: &rustls::SupportedCipherSuite) -> String {
    let name = format!("{:?}", suite.suite());
    let name = name.replace("TLS_", "").replace("WITH_", "").replace("AES_", "AES");
    name.replace("POLY1305_SHA256", "POLY1305").replace('_', "-")
}

#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &PROVIDER.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &PROVIDER.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
