//! How handshakes are conducted, with clients and with backends.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use rustls::SupportedCipherSuite;
use rustls::crypto::SupportedKxGroup;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::attached::Attached;
use super::certificate::Certificate;
use super::template::Template;
use super::trust_store::{ClientCertificate, Rejection, TrustStore, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TlsVersions {
    pub tls12: bool,
    pub tls13: bool,
}

impl Default for TlsVersions {
    fn default() -> Self {
        Self { tls12: true, tls13: true }
    }
}

impl TlsVersions {
    pub fn enabled(self) -> Vec<&'static rustls::SupportedProtocolVersion> {
        let all = [(self.tls13, &rustls::version::TLS13), (self.tls12, &rustls::version::TLS12)];
        all.into_iter().filter_map(|(enabled, version)| enabled.then_some(version)).collect()
    }
}

/// Hosts that agree in all of it share one.
#[derive(Clone, Debug, Default)]
pub struct TlsPolicy {
    pub versions: TlsVersions,
    pub http2: bool,
    /// For TLS 1.2, in order.
    pub ciphers: Vec<SupportedCipherSuite>,
    pub prefer_server_ciphers: bool,
    pub groups: Vec<&'static dyn SupportedKxGroup>,
    pub sessions: Sessions,
    /// Whether OCSP responses are stapled.
    pub staple: bool,
    pub reject_handshake: bool,
    pub client_auth: Option<ClientAuth>,
    pub server_config: Attached,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sessions {
    /// How many are remembered.
    pub cache: usize,
    pub tickets: bool,
    pub lifetime: Duration,
}

#[derive(Clone, Debug)]
pub struct ClientAuth {
    pub trust: Arc<TrustStore>,
    pub depth: usize,
    pub required: bool,
    /// Takes a certificate of an unknown issuer too, and leaves the decision to the backend.
    pub any_issuer: bool,
}

/// What a handshake showed of the client. The chain is judged against the policy in force at each request, so a
/// new CA or CRL holds for connections that are already open.
#[derive(Debug)]
pub struct Presented {
    pub chain: Vec<CertificateDer<'static>>,
    pub leaf: Option<ClientCertificate>,
    judged: RefCell<Option<Judgement>>,
}

/// The trust store's fingerprint and the depth, and what they gave.
type Judgement = (([u8; 32], usize), Result<(), Rejection>);

impl Presented {
    pub fn new(chain: Vec<CertificateDer<'static>>) -> Self {
        Self { leaf: chain.first().and_then(|leaf| ClientCertificate::new(leaf)), chain, judged: RefCell::default() }
    }

    /// `None` when the client sent no certificate.
    pub fn judge(&self, auth: &ClientAuth) -> Option<Result<(), Rejection>> {
        self.chain.first()?;
        let (policy, mut judged) = ((auth.trust.fingerprint, auth.depth), self.judged.borrow_mut());
        judged.take_if(|(before, _)| *before != policy);
        let verify = || (policy, auth.trust.verify(&self.chain, auth.depth, Usage::Client, UnixTime::now()));
        Some(judged.get_or_insert_with(verify).1)
    }
}

/// How a backend's handshake is conducted.
#[derive(Clone, Debug, Default)]
pub struct UpstreamTls {
    pub trust: Option<Arc<TrustStore>>,
    pub verify: bool,
    pub depth: usize,
    pub identity: Option<Arc<Certificate>>,
    /// Without one, it is the host of a URL.
    pub name: Option<Template>,
    pub send_name: bool,
    pub versions: TlsVersions,
    /// For TLS 1.2. Without them, all.
    pub ciphers: Option<Vec<SupportedCipherSuite>>,
    pub client_config: Attached,
}
