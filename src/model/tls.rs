//! How handshakes are conducted, with clients and with backends.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use rustls::SupportedCipherSuite;
use rustls::crypto::SupportedKxGroup;

use crate::base::attached::Attached;
use crate::pki::certificate::Certificate;
use crate::pki::trust_store::{Rejection, TrustStore};
use crate::script::template::Template;

/// The versions of TLS that are allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TlsVersions {
    pub tls12: bool,
    pub tls13: bool,
}

impl Default for TlsVersions {
    fn default() -> Self {
        Self {
            tls12: true,
            tls13: true,
        }
    }
}

impl TlsVersions {
    /// The allowed versions as rustls takes them, newest first.
    pub fn enabled(self) -> Vec<&'static rustls::SupportedProtocolVersion> {
        let mut versions = Vec::new();
        if self.tls13 {
            versions.push(&rustls::version::TLS13);
        }
        if self.tls12 {
            versions.push(&rustls::version::TLS12);
        }
        versions
    }
}

/// How a client's handshake is conducted. The hosts of one listener that agree in all of it share one.
#[derive(Clone, Debug, Default)]
pub struct TlsPolicy {
    pub versions: TlsVersions,
    pub http2: bool,
    /// Whether the connection is relayed and no HTTP is read from it, so that no protocol is agreed on.
    pub is_opaque: bool,
    /// The cipher suites of TLS 1.2, in order of preference.
    pub ciphers: Vec<SupportedCipherSuite>,
    pub prefer_server_ciphers: bool,
    pub groups: Vec<&'static dyn SupportedKxGroup>,
    pub sessions: Sessions,
    /// A session is resumed only under a policy of the same scope.
    pub session_scope: String,
    pub record_size: RecordSize,
    /// Whether OCSP responses are stapled.
    pub staple: bool,
    pub reject_handshake: bool,
    pub client_auth: Option<ClientAuth>,
    pub server_config: Attached,
}

/// The most bytes of a response in one TLS record.
#[derive(Clone, Copy, Debug)]
pub struct RecordSize(usize);

impl RecordSize {
    /// TLS has no larger record, and no client can ask for one under 512 bytes.
    const RANGE: RangeInclusive<u64> = 512..=16 << 10;

    /// The nearest size that is in range.
    pub fn nearest(bytes: u64) -> Self {
        Self(bytes.clamp(*Self::RANGE.start(), *Self::RANGE.end()) as usize)
    }

    pub fn bytes(self) -> usize {
        self.0
    }
}

impl Default for RecordSize {
    fn default() -> Self {
        Self::nearest(u64::MAX)
    }
}

/// The settings of TLS session resumption.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sessions {
    /// How many sessions are cached.
    pub cache: usize,
    pub tickets: bool,
    pub lifetime: Duration,
}

/// How clients' certificates are verified.
#[derive(Clone, Debug)]
pub struct ClientAuth {
    pub trust: Arc<TrustStore>,
    pub depth: usize,
    pub required: bool,
    /// Takes a certificate of an unknown issuer too, and leaves the decision to the backend.
    pub any_issuer: bool,
    pub enforcement: Enforcement,
}

/// When a client is refused for its certificate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Enforcement {
    /// With an HTTP answer, as in nginx.
    EachRequest,
    /// The handshake fails too.
    Handshake,
    /// The backend decides.
    Never,
}

impl ClientAuth {
    /// The headers that tell a backend of the client's certificate: itself, the verdict, its subject and its issuer.
    pub const HEADERS: [&str; 4] = [
        "ssl-client-cert",
        "ssl-client-verify",
        "ssl-client-subject-dn",
        "ssl-client-issuer-dn",
    ];

    /// Whether a certificate is accepted in spite of this rejection.
    pub fn forgives(&self, rejection: Rejection) -> bool {
        self.enforcement == Enforcement::Never || (self.any_issuer && rejection.is_optional())
    }
}

/// How a backend's handshake is conducted.
#[derive(Clone, Debug, Default)]
pub struct UpstreamTls {
    pub trust: Option<Arc<TrustStore>>,
    pub verify: bool,
    pub depth: usize,
    pub identity: Option<Arc<Certificate>>,
    /// The backend's name in the handshake. Without one, it is the host of a URL.
    pub name: Option<Template>,
    pub send_name: bool,
    /// If there are any, the certificate must have one of these in place of `name`.
    pub subject_names: Vec<SubjectName>,
    pub versions: TlsVersions,
    /// The cipher suites of TLS 1.2. `None` allows all.
    pub ciphers: Option<Vec<SupportedCipherSuite>>,
    pub client_config: Attached,
}

/// A subject alternative name.
#[derive(Clone, Debug)]
pub enum SubjectName {
    Host(String),
    Uri(String),
    Address(IpAddr),
}
