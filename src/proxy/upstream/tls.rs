//! Handshakes with backends. rustls's own verifier refuses certificates that nginx takes, so this has its own.

use std::hash::{Hash, Hasher};
use std::io;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio_rustls::TlsConnector;

use crate::model::admission::without_port;
use crate::model::certificate::{names_cover, names_of};
use crate::model::exchange::Exchange;
use crate::model::tls::UpstreamTls;
use crate::model::trust_store::{TrustStore, Usage, signature_schemes, verify_handshake_signature};
use crate::proxy::stream::Stream;
use crate::proxy::tls::provider;

/// The name of ingress-nginx's one upstream, which is what nginx verifies unless told another.
const UNNAMED: &str = "upstream_balancer";

/// A policy and a name. Two that are equal may share a connection, whichever routes they come from.
#[derive(Clone)]
pub struct Secure {
    client: Arc<Client>,
    name: ServerName<'static>,
}

struct Client {
    /// Covers the trust, the identity and every option.
    id: Vec<u8>,
    /// For HTTP/1 and for HTTP/2.
    configs: [Arc<ClientConfig>; 2],
}

impl PartialEq for Secure {
    fn eq(&self, other: &Self) -> bool {
        (&self.client.id, &self.name) == (&other.client.id, &other.name)
    }
}

impl Eq for Secure {}

impl Hash for Secure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.client.id, &self.name).hash(state);
    }
}

impl Client {
    fn new(policy: &UpstreamTls) -> Result<Arc<Self>, rustls::Error> {
        let verifier = Verifier { trust: policy.trust.clone().filter(|_| policy.verify), depth: policy.depth };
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
        let (trust, identity) =
            (policy.trust.as_ref().map(|each| each.fingerprint), policy.identity.as_ref().map(|each| &each.key.cert));
        let all = format!(
            "{:?}",
            (trust, identity, policy.verify, policy.depth, policy.send_name, policy.versions, &policy.ciphers)
        );
        Ok(Arc::new(Self {
            id: digest(&SHA256, all.as_bytes()).as_ref().into(),
            configs: [Arc::new(config), Arc::new(http2)],
        }))
    }
}

impl Secure {
    pub fn new(policy: &UpstreamTls, exchange: &Exchange) -> Result<Self, String> {
        let client = policy.client_config.get_or_init(|| Client::new(policy)).ok_or("no TLS client")?.clone();
        let name = match &policy.name {
            Some(name) => String::from_utf8_lossy(without_port(&name.render(exchange))).into_owned(),
            None => exchange.url.as_ref().map_or(UNNAMED, |url| url.authority.host()).to_owned(),
        };
        // A name that TLS cannot carry is not sent, and no certificate is good for it.
        let name = ServerName::try_from(name.trim_matches(['[', ']']).to_ascii_lowercase());
        let name = name.unwrap_or(ServerName::IpAddress(std::net::Ipv4Addr::UNSPECIFIED.into()));
        Ok(Self { client: client.map_err(|error| error.to_string())?, name })
    }

    pub async fn connect(&self, stream: Stream, http2: bool) -> io::Result<Stream> {
        let connector = TlsConnector::from(self.client.configs[usize::from(http2)].clone());
        Ok(Stream::new(connector.connect(self.name.clone(), stream).await?))
    }
}

/// Without a trust store any certificate passes, as in nginx. The backend must still hold its key.
#[derive(Debug)]
struct Verifier {
    trust: Option<Arc<TrustStore>>,
    depth: usize,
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
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let chain: Vec<_> = [leaf].into_iter().chain(intermediates).cloned().collect();
        let refusal = |cause: String| rustls::Error::General(format!("the backend's certificate is refused: {cause}"));
        trust.verify(&chain, self.depth, Usage::Server, now).map_err(|rejection| refusal(rejection.to_string()))?;
        let names = x509_parser::parse_x509_certificate(leaf).map(|(_, leaf)| names_of(&leaf)).unwrap_or_default();
        match names_cover(&names, name.to_str().trim_end_matches('.')) {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(refusal(format!("it is not for {}", name.to_str()))),
        }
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
