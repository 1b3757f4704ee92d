//! Downstream handshakes. The certificate is looked up in the current snapshot each time, so it rotates live.

mod client_auth;
mod stapling;

use std::io;
use std::sync::{Arc, Weak};

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::{Acceptor, ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{HandshakeKind, ProtocolVersion, ServerConfig};
use tokio_rustls::LazyConfigAcceptor;

use self::client_auth::AskForCertificate;
use crate::engine::connection::{ClientChain, Handshake};

use crate::model::listener::ListenerId;
use crate::model::snapshot::Snapshot;
use crate::model::tls::TlsPolicy;
use crate::pki::certificate::Certificate;
use crate::pki::ciphers::{group_name, openssl_name, provider};
use crate::proxy::Shared;
use crate::proxy::net::stream::Stream;

/// The protocols that are offered, best first.
const PROTOCOLS: [&str; 3] = ["h2", "http/1.1", "http/1.0"];
/// What rustls counts of a record besides its content.
const RECORD_HEADER: usize = 5;

/// The self-signed certificate that is served when there is no other.
pub struct Fallback(Arc<CertifiedKey>);

impl Fallback {
    pub fn new() -> anyhow::Result<Self> {
        let key = rcgen::KeyPair::generate()?;
        let mut params = rcgen::CertificateParams::new(["ingress.local".to_owned()])?;
        // ingress-nginx's name, which people and their probes know as the sign of a missing Secret.
        params.distinguished_name.push(
            rcgen::DnType::CommonName,
            "Kubernetes Ingress Controller Fake Certificate",
        );
        let chain = vec![params.self_signed(&key)?.der().clone()];
        let key = aws_lc_rs::sign::any_supported_type(&PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }
}

#[derive(Debug)]
struct Certificates {
    shared: Weak<Shared>,
    listener: ListenerId,
    staple: bool,
}

fn server_name<'a>(hello: &'a ClientHello<'_>) -> &'a str {
    hello.server_name().unwrap_or_default().trim_end_matches('.')
}

impl Certificates {
    fn new(policy: &TlsPolicy, listener: ListenerId, shared: &Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            shared: Arc::downgrade(shared),
            listener,
            staple: policy.staple,
        })
    }

    fn choose<'a>(&self, snapshot: &'a Snapshot, hello: &ClientHello<'_>) -> Option<&'a Arc<Certificate>> {
        let is_usable = |each: &Certificate| each.key.key.choose_scheme(hello.signature_schemes()).is_some();
        let own = snapshot.certificate(self.listener, server_name(hello), is_usable);
        own.or(snapshot.hosts(self.listener).default_certificate.as_ref())
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let shared = self.shared.upgrade()?;
        let snapshot = shared.snapshot.load();
        let certificate = self.choose(&snapshot, &hello);
        let Some(certificate) = certificate else {
            return Some(shared.certificates.0.clone());
        };
        if self.staple
            && let Some(stapled) = stapling::stapled(certificate, &snapshot.global)
        {
            return Some(stapled);
        }
        Some(certificate.key.clone())
    }
}

fn server_config(
    policy: &TlsPolicy,
    listener: ListenerId,
    shared: &Arc<Shared>,
) -> Result<Arc<ServerConfig>, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(provider(Some(&policy.ciphers), Some(&policy.groups)))
        .with_protocol_versions(&policy.versions.enabled())?;
    let builder = match &policy.client_auth {
        Some(auth) => builder.with_client_cert_verifier(Arc::new(AskForCertificate(auth.clone()))),
        None => builder.with_no_client_auth(),
    };
    let mut config = builder.with_cert_resolver(Certificates::new(policy, listener, shared));
    let offered = PROTOCOLS
        .into_iter()
        .filter(|name| !policy.is_opaque && (policy.http2 || *name != "h2"));
    config.alpn_protocols = offered.map(Vec::from).collect();
    config.max_fragment_size = Some(policy.record_size.bytes() + RECORD_HEADER);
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

/// Makes the handshake, under the policy of the host that the client names.
pub async fn accept(stream: Stream, listener: ListenerId, shared: &Arc<Shared>) -> io::Result<Secured> {
    let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
    let name = server_name(&start.client_hello()).to_owned();
    let (policy, is_of_gateway) = {
        let snapshot = shared.snapshot.load();
        let host = snapshot.handshake_host(listener, &name);
        (host.tls.clone(), host.gateway.is_some())
    };
    if policy.reject_handshake {
        return Err(io::Error::other(format!(
            "no Ingress or listener has the name {name:?}"
        )));
    }
    let config = policy
        .server_config
        .get_or_init(|| server_config(&policy, listener, shared))
        .ok_or(io::ErrorKind::Other)?;
    let mut config = config.clone().map_err(io::Error::other)?;
    // A Gateway's port can move to another socket, while its policy stays.
    if is_of_gateway {
        Arc::make_mut(&mut config).cert_resolver = Certificates::new(&policy, listener, shared);
    }
    let stream = start.into_stream(config).await?;
    let session = stream.get_ref().1;
    let handshake = Handshake {
        server_name: Some(name).filter(|name| !name.is_empty()),
        protocol: if session.protocol_version() == Some(ProtocolVersion::TLSv1_3) {
            "TLSv1.3"
        } else {
            "TLSv1.2"
        },
        cipher: session
            .negotiated_cipher_suite()
            .map_or("", |suite| openssl_name(suite.suite())),
        group: session
            .negotiated_key_exchange_group()
            .map_or("", |group| group_name(group.name())),
        alpn: PROTOCOLS
            .into_iter()
            .find(|name| session.alpn_protocol() == Some(name.as_bytes()))
            .unwrap_or_default(),
        id: Default::default(),
        resumed: session.handshake_kind() == Some(HandshakeKind::Resumed),
        client: policy
            .client_auth
            .as_ref()
            .map(|_| ClientChain::new(session.peer_certificates().unwrap_or_default().to_vec())),
    };
    let http2 = handshake.alpn == "h2";
    Ok(Secured {
        stream: Stream::new(stream),
        handshake,
        http2,
    })
}
