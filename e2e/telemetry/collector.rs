//! A receiver of OTLP over gRPC.

use std::net::SocketAddr;
use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tonic::codec::CompressionEncoding;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::support::{pki, wait_for};

#[derive(Clone, Debug)]
pub struct Received {
    pub span: Span,
    pub resource: Vec<KeyValue>,
    pub authorization: Option<String>,
    pub batch_size: usize,
}

impl Received {
    /// Of the span, or else of its resource.
    pub fn attribute(&self, key: &str) -> Option<String> {
        let found = self
            .span
            .attributes
            .iter()
            .chain(&self.resource)
            .find(|each| each.key == key)?;
        match found.value.clone()?.value? {
            Any::StringValue(text) => Some(text),
            Any::IntValue(number) => Some(number.to_string()),
            _ => None,
        }
    }
}

#[derive(Clone, Default)]
struct Store(Arc<Mutex<Vec<Received>>>);

#[tonic::async_trait]
impl TraceService for Store {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        let authorization = request
            .metadata()
            .get("authorization")
            .map(|value| value.to_str().unwrap().to_owned());
        for group in request.into_inner().resource_spans {
            let resource = group.resource.unwrap().attributes;
            let spans: Vec<Span> = group.scope_spans.into_iter().flat_map(|scope| scope.spans).collect();
            let batch_size = spans.len();
            let received = |span| Received {
                span,
                resource: resource.clone(),
                authorization: authorization.clone(),
                batch_size,
            };
            self.0.lock().extend(spans.into_iter().map(received));
        }
        Ok(tonic::Response::new(ExportTraceServiceResponse::default()))
    }
}

pub struct Collector {
    pub address: SocketAddr,
    store: Store,
    _runtime: Runtime,
}

impl Collector {
    pub fn start() -> Self {
        Self::of(Server::builder())
    }

    pub fn with_tls(identity: &pki::Identity) -> Self {
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(&identity.certificate, &identity.key));
        Self::of(Server::builder().tls_config(tls).unwrap())
    }

    /// It takes only clients with a certificate from `ca`.
    pub fn with_mutual_tls(identity: &pki::Identity) -> Self {
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(&identity.certificate, &identity.key));
        let clients = tonic::transport::Certificate::from_pem(pki::authority_pem("ca"));
        Self::of(Server::builder().tls_config(tls.client_ca_root(clients)).unwrap())
    }

    fn of(server: Server) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap() });
        let (address, store) = (incoming.local_addr().unwrap(), Store::default());
        let service = TraceServiceServer::new(store.clone()).accept_compressed(CompressionEncoding::Gzip);
        runtime.spawn(server.serve_with_incoming(service, incoming));
        Self {
            address,
            store,
            _runtime: runtime,
        }
    }

    /// `spec`, and what sends spans here without delay.
    pub fn spec(&self, mut spec: Value) -> Value {
        spec["otlpCollectorHost"] = json!(self.address.ip());
        spec["otlpCollectorPort"] = json!(self.address.port());
        spec.as_object_mut()
            .unwrap()
            .entry("otelScheduleDelayMillis")
            .or_insert(json!(20));
        spec
    }

    pub fn received(&self) -> Vec<Received> {
        self.store.0.lock().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, what: &str, wanted: impl Fn(&Received) -> bool) -> Received {
        wait_for(what, || self.received().into_iter().find(&wanted))
    }

    /// The span of the request for `path`.
    #[track_caller]
    pub fn request(&self, path: &str) -> Received {
        self.wait_for(&format!("a span for {path}"), |each| {
            each.attribute("url.path").as_deref() == Some(path)
        })
    }

    /// The paths of the requests that have spans, sorted.
    pub fn paths(&self) -> Vec<String> {
        let mut paths: Vec<_> = self
            .received()
            .iter()
            .filter_map(|each| each.attribute("url.path"))
            .collect();
        paths.sort();
        paths
    }
}
