//! The way to the collector: OTLP over gRPC or HTTP, with or without TLS.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Runtime;

use super::pipeline::variable;
use crate::pki::certificate::{read_certificates, read_key};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

static LOST_SPANS: AtomicU64 = AtomicU64::new(0);

/// The connection to the collector must go on while the control runtime waits for the last export.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("otlp")
        .enable_all()
        .build()
});

/// How many spans were in exports that failed.
pub fn lost_spans() -> u64 {
    LOST_SPANS.load(Ordering::Relaxed)
}

/// Counts the spans of failed exports, and logs the first failure of a run.
#[derive(Debug)]
pub struct Exporter {
    /// The `host:port` that the `ProxyConfig` gives.
    collector: Option<String>,
    resource: Resource,
    runtime: &'static Runtime,
    client: Mutex<Arc<opentelemetry_otlp::SpanExporter>>,
    failing: AtomicBool,
}

impl Exporter {
    pub fn new(collector: Option<String>, resource: Resource) -> anyhow::Result<Self> {
        let runtime = RUNTIME
            .as_ref()
            .map_err(|error| anyhow!("cannot start the exporter: {error}"))?;
        Ok(Self {
            client: connect(runtime, collector.as_deref(), &resource)?.into(),
            collector,
            resource,
            runtime,
            failing: AtomicBool::new(false),
        })
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let (spans, client) = (batch.len() as u64, self.client.lock().clone());
        // This is the batch processor's own thread, which has no runtime.
        let result = self.runtime.block_on(client.export(batch));
        let was_failing = self.failing.swap(result.is_err(), Ordering::Relaxed);
        if let Err(error) = &result {
            LOST_SPANS.fetch_add(spans, Ordering::Relaxed);
            if !was_failing {
                tracing::warn!(%error, "cannot export spans to the collector");
            }
            // The certificates may have been renewed since they were read.
            if let Ok(client) = connect(self.runtime, self.collector.as_deref(), &self.resource) {
                *self.client.lock() = client;
            }
        }
        result
    }
}

/// The variable for traces, else the one for every signal.
fn otlp_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn connect(
    runtime: &Runtime,
    collector: Option<&str>,
    resource: &Resource,
) -> anyhow::Result<Arc<opentelemetry_otlp::SpanExporter>> {
    let _inside = runtime.enter();
    let protocol = otlp_variable("PROTOCOL").map(|name| name.to_ascii_lowercase());
    let mut client = match (collector, otlp_variable("ENDPOINT"), protocol.as_deref()) {
        (Some(collector), ..) => {
            let builder = opentelemetry_otlp::SpanExporter::builder()
                .with_tonic()
                .with_protocol(Protocol::Grpc);
            builder.with_endpoint(format!("http://{collector}")).build()?
        }
        (None, None, _) => bail!("neither otlpCollectorHost nor OTEL_EXPORTER_OTLP_ENDPOINT is set"),
        (None, Some(endpoint), None | Some("grpc")) => over_grpc(&endpoint)?,
        (None, Some(endpoint), Some("http/protobuf")) => over_http(&endpoint, Protocol::HttpBinary)?,
        (None, Some(endpoint), Some("http/json")) => over_http(&endpoint, Protocol::HttpJson)?,
        (None, _, Some(other)) => {
            bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}, and not grpc, http/protobuf or http/json")
        }
    };
    client.set_resource(resource);
    Ok(client.into())
}

fn over_grpc(endpoint: &str) -> anyhow::Result<opentelemetry_otlp::SpanExporter> {
    let builder = opentelemetry_otlp::SpanExporter::builder()
        .with_tonic()
        .with_protocol(Protocol::Grpc);
    if !has_tls(endpoint) {
        return Ok(builder.build()?);
    }
    let mut tls = match read_file("CERTIFICATE")? {
        Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        None => ClientTlsConfig::new().with_enabled_roots(),
    };
    if let Some([chain, key]) = identity()? {
        tls = tls.identity(Identity::from_pem(chain, key));
    }
    Ok(builder.with_tls_config(tls).build()?)
}

fn over_http(endpoint: &str, protocol: Protocol) -> anyhow::Result<opentelemetry_otlp::SpanExporter> {
    if !endpoint.contains("://") {
        bail!("over HTTP, OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://");
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut roots = RootCertStore::empty();
    let tls = match read_file("CERTIFICATE")? {
        None if has_tls(endpoint) => tls.with_native_roots()?,
        None => tls.with_root_certificates(roots),
        Some(pem) => {
            let authorities =
                read_certificates(&pem).map_err(|cause| anyhow!("OTEL_EXPORTER_OTLP_CERTIFICATE {cause}"))?;
            roots.add_parsable_certificates(authorities);
            tls.with_root_certificates(roots)
        }
    };
    let tls = match identity()? {
        Some([chain, key]) => {
            let chain =
                read_certificates(&chain).map_err(|cause| anyhow!("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE {cause}"))?;
            tls.with_client_auth_cert(
                chain,
                read_key(&key).context("OTEL_EXPORTER_OTLP_CLIENT_KEY holds no PEM key")?,
            )?
        }
        None => tls.with_no_client_auth(),
    };
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1()
        .build();
    let milliseconds = otlp_variable("TIMEOUT").and_then(|text| text.parse().ok());
    let client = HyperClient::new(
        connector,
        milliseconds.map_or(DEFAULT_TIMEOUT, Duration::from_millis),
        None,
    );
    let builder = opentelemetry_otlp::SpanExporter::builder().with_http();
    Ok(builder
        .with_protocol(protocol)
        .with_http_client(Explaining(client))
        .build()?)
}

/// Logs why a call has failed, since the exporter keeps only that it has.
#[derive(Debug)]
struct Explaining<C>(C);

#[async_trait::async_trait]
impl<C: HttpClient> HttpClient for Explaining<C> {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        static WAS_FAILING: AtomicBool = AtomicBool::new(false);
        let result = self.0.send_bytes(request).await;
        let was_failing = WAS_FAILING.swap(result.is_err(), Ordering::Relaxed);
        if let Err(error) = &result
            && !was_failing
        {
            let causes = anyhow::Chain::new(&**error).map(ToString::to_string);
            tracing::warn!(error = Vec::from_iter(causes).join(": "), "cannot reach the collector");
        }
        result
    }
}

/// An endpoint without a scheme has TLS, unless a variable says otherwise.
fn has_tls(endpoint: &str) -> bool {
    match endpoint.split_once("://") {
        Some((scheme, _)) => scheme.eq_ignore_ascii_case("https"),
        None => !otlp_variable("INSECURE").is_some_and(|value| value.eq_ignore_ascii_case("true")),
    }
}

/// The client's certificate chain and key, in PEM.
fn identity() -> anyhow::Result<Option<[Vec<u8>; 2]>> {
    match (read_file("CLIENT_CERTIFICATE")?, read_file("CLIENT_KEY")?) {
        (Some(chain), Some(key)) => Ok(Some([chain, key])),
        (None, None) => Ok(None),
        _ => bail!("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together"),
    }
}

/// Reads the file that a variable names.
fn read_file(name: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let read = |path| std::fs::read(&path).map_err(|error| anyhow!("OTEL_EXPORTER_OTLP_{name}: {path}: {error}"));
    otlp_variable(name).map(read).transpose()
}
