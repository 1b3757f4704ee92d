//! Handshakes with backends. rustls's own verifier refuses certificates that nginx takes, so this has its own.

use std::hash::{Hash, Hasher};
use std::io;
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::base::headers::without_port;
use crate::engine::exchange::Exchange;
use crate::model::tls::{SubjectName, UpstreamTls};
use crate::pki::ciphers::provider;
use crate::pki::trust_store::{
    TrustStore, Usage, has_address, has_uri, is_for_host, signature_schemes, verify_handshake_signature,
};
use crate::proxy::net::stream::Stream;
use crate::script::template::{Part, Template};

/// The name of ingress-nginx's one upstream, which is what nginx verifies unless told another.
const UNNAMED: &str = "upstream_balancer";
/// The signatures that OpenSSL takes and webpki does not.
const UNCHECKED_SCHEMES: [SignatureScheme; 9] = [
    SignatureScheme::ED448,
    // Those of RSA-PSS keys.
    SignatureScheme::Unknown(0x0809),
    SignatureScheme::Unknown(0x080a),
    SignatureScheme::Unknown(0x080b),
    // Those of keys on brainpool curves.
    SignatureScheme::Unknown(0x081a),
    SignatureScheme::Unknown(0x081b),
    SignatureScheme::Unknown(0x081c),
    SignatureScheme::RSA_PKCS1_SHA1,
    SignatureScheme::ECDSA_SHA1_Legacy,
];

/// A policy and a name. Two that are equal may share a connection, whichever routes they come from.
#[derive(Clone)]
pub struct TlsClient {
    client: Arc<Client>,
    name: ServerName<'static>,
}

struct Client {
    /// Covers the trust, the identity and every option.
    id: Vec<u8>,
    /// For HTTP/1 and for HTTP/2. They hold the sessions, so none is resumed under another policy.
    configs: [Arc<ClientConfig>; 2],
}

impl PartialEq for TlsClient {
    fn eq(&self, other: &Self) -> bool {
        (&self.client.id, &self.name) == (&other.client.id, &other.name)
    }
}

impl Eq for TlsClient {}

impl Hash for TlsClient {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.client.id, &self.name).hash(state);
    }
}

impl Client {
    fn new(policy: &UpstreamTls) -> Result<Arc<Self>, rustls::Error> {
        let verifier = Verifier {
            trust: if policy.verify { policy.trust.clone() } else { None },
            depth: policy.depth,
            subject_names: policy.subject_names.clone(),
        };
        if policy.verify && verifier.trust.is_none() {
            return Err(rustls::Error::General("there is no CA to verify with".into()));
        }
        let builder = ClientConfig::builder_with_provider(provider(policy.ciphers.as_deref(), None))
            .with_protocol_versions(&policy.versions.enabled())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &policy.identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.key.clone()))),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = policy.send_name;
        let mut http2 = config.clone();
        http2.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(Self {
            id: id_of(policy),
            configs: [Arc::new(config), Arc::new(http2)],
        }))
    }
}

/// A digest of all in the policy that a handshake depends on, but for the name.
fn id_of(policy: &UpstreamTls) -> Vec<u8> {
    let UpstreamTls {
        trust,
        verify,
        depth,
        identity,
        send_name,
        versions,
        ciphers,
        subject_names,
        name: _,
        client_config: _,
    } = policy;
    let suites = ciphers
        .iter()
        .flatten()
        .flat_map(|each| u16::from(each.suite()).to_be_bytes());
    let mut parts = vec![
        [*verify, *send_name, versions.tls12, versions.tls13, ciphers.is_some()]
            .map(u8::from)
            .into(),
        depth.to_be_bytes().into(),
        suites.collect(),
        trust.as_ref().map_or(Vec::new(), |trust| trust.fingerprint.into()),
        format!("{subject_names:?}").into(),
    ];
    parts.extend(
        identity
            .iter()
            .flat_map(|identity| &identity.key.cert)
            .map(|der| der.to_vec()),
    );
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(&part.len().to_be_bytes());
        digest.update(&part);
    }
    digest.finish().as_ref().into()
}

impl TlsClient {
    pub fn new(policy: &UpstreamTls, exchange: &Exchange) -> Result<Self, String> {
        let name = match &policy.name {
            Some(name) => String::from_utf8_lossy(without_port(&name.render(exchange))).into_owned(),
            None => exchange
                .url
                .as_ref()
                .map_or(UNNAMED, |url| url.authority.host())
                .to_owned(),
        };
        Self::named(policy, &name)
    }

    /// A stream has no variables, so only a name that is plain text counts.
    pub fn for_stream(policy: &UpstreamTls) -> Result<Self, String> {
        match policy.name.as_ref().map(Template::parts) {
            Some([Part::Text(name)]) => Self::named(policy, name),
            _ => Self::named(policy, UNNAMED),
        }
    }

    pub fn named(policy: &UpstreamTls, name: &str) -> Result<Self, String> {
        let client = policy
            .client_config
            .get_or_init(|| Client::new(policy))
            .ok_or("no TLS client")?
            .clone();
        let name = ServerName::try_from(name.trim_matches(['[', ']']).to_ascii_lowercase());
        Ok(Self {
            client: client.map_err(|error| error.to_string())?,
            name: name.unwrap_or_else(|_| no_name()),
        })
    }

    pub async fn connect(&self, stream: Stream, http2: bool) -> io::Result<Stream> {
        Ok(Stream::new(self.handshake(stream, http2).await?))
    }

    pub async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        http2: bool,
    ) -> io::Result<TlsStream<S>> {
        let connector = TlsConnector::from(self.client.configs[usize::from(http2)].clone());
        connector.connect(self.name.clone(), stream).await
    }
}

/// Stands for a name that TLS cannot carry. It is not sent, and no certificate is good for it.
fn no_name() -> ServerName<'static> {
    ServerName::IpAddress(std::net::Ipv4Addr::UNSPECIFIED.into())
}

/// Without a trust store any certificate passes, as in nginx. Anyone could then present a key of their own, so its
/// signature proves nothing and is not checked. That lets in the keys that webpki cannot check.
#[derive(Debug)]
struct Verifier {
    trust: Option<Arc<TrustStore>>,
    depth: usize,
    subject_names: Vec<SubjectName>,
}

/// A verifier that lets every certificate pass.
pub fn any_certificate() -> Arc<dyn ServerCertVerifier> {
    Arc::new(Verifier {
        trust: None,
        depth: 0,
        subject_names: Vec::new(),
    })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trust) = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        let chain: Vec<_> = [leaf].into_iter().chain(intermediates).cloned().collect();
        let refusal = |cause: String| rustls::Error::General(format!("the backend's certificate is refused: {cause}"));
        trust
            .verify(&chain, self.depth, Usage::Server, now)
            .map_err(|rejection| refusal(rejection.to_string()))?;
        let has_name = |wanted: &SubjectName| match wanted {
            SubjectName::Host(host) => is_for_host(leaf, host),
            SubjectName::Uri(uri) => has_uri(leaf, uri),
            SubjectName::Address(address) => has_address(leaf, *address),
        };
        if self.subject_names.iter().any(has_name) {
            Ok(ServerCertVerified::assertion())
        } else if !self.subject_names.is_empty() {
            Err(refusal("it has none of the subjectAltNames".into()))
        } else if *name != no_name() && is_for_host(leaf, name.to_str().trim_end_matches('.')) {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(refusal(format!("it is not for {}", name.to_str())))
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.trust.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_handshake_signature(message, leaf, signed, false)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.trust.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_handshake_signature(message, leaf, signed, true)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = signature_schemes();
        if self.trust.is_none() {
            schemes.extend(UNCHECKED_SCHEMES);
        }
        schemes
    }
}
