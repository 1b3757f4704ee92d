//! How a downstream handshake is conducted.

use super::attached::Attached;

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

#[derive(Clone, Debug, Default)]
pub struct TlsPolicy {
    pub versions: TlsVersions,
    pub http2: bool,
    pub server_config: Attached,
}
