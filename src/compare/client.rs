//! Sends one request on a connection of its own, at a bounded rate.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{Interval, MissedTickBehavior, timeout};
use tokio_rustls::TlsConnector;

use super::Address;
use super::observation::Observation;
use crate::report::Target;

/// Only so much of a body is read and compared.
const MAX_BODY_SIZE: usize = 1 << 20;
const USUAL_HEADERS: [(&str, &str); 4] = [
    ("user-agent", concat!("tidegate-compare/", env!("CARGO_PKG_VERSION"))),
    ("accept", "*/*"),
    // Each proxy would make up its own, and pages that show it would differ.
    ("x-request-id", "tidegate-compare"),
    ("connection", "close"),
];

pub struct Client {
    tls: TlsConnector,
    headers: HeaderMap,
    turns: Mutex<Interval>,
    timeout: Duration,
}

impl Client {
    /// `rate` is of requests a second, to both proxies together. It must be called inside a runtime.
    pub fn new(
        verifier: Arc<dyn ServerCertVerifier>,
        mut headers: HeaderMap,
        rate: u32,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut tls = tls
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        // A resumed session would show the certificate of its first handshake.
        tls.resumption = Resumption::disabled();
        for (name, value) in USUAL_HEADERS {
            headers.entry(name).or_insert(HeaderValue::from_static(value));
        }
        let mut turns = tokio::time::interval(Duration::from_secs(1) / rate.max(1));
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            tls: Arc::new(tls).into(),
            headers,
            turns: turns.into(),
            timeout,
        })
    }

    pub(super) async fn observe(&self, address: &Address, target: &Target) -> Observation {
        self.turns.lock().await.tick().await;
        let mut observation = Observation::default();
        let failure = match timeout(self.timeout, self.exchange(address, target, &mut observation)).await {
            Ok(outcome) => outcome.err().map(|error| format!("{error:#}")),
            Err(_) => Some("it timed out".into()),
        };
        observation.finish(failure);
        observation
    }

    async fn exchange(&self, address: &Address, target: &Target, observation: &mut Observation) -> anyhow::Result<()> {
        let stream = TcpStream::connect(address.place(&target.url).context("it has no such port")?).await?;
        if target.url.scheme_str() != Some("https") {
            return self.ask(stream, target, observation).await;
        }
        let name = target.url.host().unwrap_or_default().trim_matches(['[', ']']);
        let stream = self.tls.connect(ServerName::try_from(name.to_owned())?, stream).await?;
        if let Some([leaf, ..]) = stream.get_ref().1.peer_certificates() {
            observation.note_certificate(leaf);
        }
        self.ask(stream, target, observation).await
    }

    async fn ask(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        target: &Target,
        observation: &mut Observation,
    ) -> anyhow::Result<()> {
        let mut request = Request::new(Empty::<Bytes>::new());
        *request.method_mut() = target.method.clone();
        *request.uri_mut() = target.url.path_and_query().map_or("/", |path| path.as_str()).parse()?;
        *request.headers_mut() = self.headers.clone();
        let host = target
            .url
            .authority()
            .and_then(|authority| authority.as_str().rsplit('@').next());
        request
            .headers_mut()
            .insert(header::HOST, host.unwrap_or_default().parse()?);

        let mut http = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = http
            .title_case_headers(true)
            .max_headers(256)
            .handshake(TokioIo::new(stream))
            .await?;
        let _connection = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection));
        let (head, mut rest) = sender.send_request(request).await?.into_parts();
        observation.note_head(&head);
        let body = &mut observation.body;
        while body.len() < MAX_BODY_SIZE
            && let Some(frame) = rest.frame().await
        {
            body.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        body.truncate(MAX_BODY_SIZE);

        Ok(())
    }
}
