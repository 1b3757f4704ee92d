//! A gRPC server and client, on tonic.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;
use tonic::codegen::Service;
use tonic::server::StreamingService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Identity, Server, ServerTlsConfig};
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::support::{TlsOptions, pki};

/// h2 limits the small frames that wait unread by the connection's window. These keep the peers clear of that limit.
const STREAM_WINDOW: u32 = 1 << 16;
const CONNECTION_WINDOW: u32 = 1 << 30;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Note {
    #[prost(string, tag = "1")]
    pub text: String,
    #[prost(uint32, tag = "2")]
    pub count: u32,
    #[prost(uint64, tag = "3")]
    pub pause_ms: u64,
}

impl Note {
    pub fn saying(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// `count` numbered notes with its text, each after a pause and so in a frame of its own.
    pub fn series(&self) -> impl Stream<Item = Note> + use<> {
        let pause = Duration::from_millis(self.pause_ms);
        let notes = stream::iter(1..=self.count).zip(stream::repeat(self.text.clone()));
        notes.then(move |(count, text)| async move {
            if pause.is_zero() {
                tokio::task::yield_now().await
            } else {
                tokio::time::sleep(pause).await
            }
            Note {
                text,
                count,
                pause_ms: 0,
            }
        })
    }
}

/// A function as a tower service.
#[derive(Clone)]
struct Calling<F>(F);

impl<F: FnMut(In) -> BoxFuture<'static, Result<Out, Error>>, In, Out, Error> Service<In> for Calling<F> {
    type Response = Out;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Out, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, input: In) -> Self::Future {
        self.0(input)
    }
}

#[derive(Default)]
pub struct Tally {
    /// Calls that have begun, and whose handlers have not been dropped.
    pub open: AtomicUsize,
    pub sent: AtomicUsize,
}

struct OpenCall(Arc<Tally>);

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, SeqCst);
    }
}

type Notes = BoxStream<'static, Result<Note, Status>>;

/// The methods of the service `Notes`. The request's metadata comes back with `seen-` before each name.
async fn answer(
    method: String,
    request: Request<Streaming<Note>>,
    tally: Arc<Tally>,
) -> Result<Response<Notes>, Status> {
    tally.open.fetch_add(1, SeqCst);
    let call = OpenCall(tally);
    let (metadata, _, mut incoming) = request.into_parts();
    let mut failure = Status::failed_precondition("100% not ready");
    failure.metadata_mut().insert("reason", "test".parse().unwrap());
    let notes: Notes = match &*method {
        "/Notes/Echo" => incoming.boxed(),
        "/Notes/Series" => incoming.message().await?.unwrap_or_default().series().map(Ok).boxed(),
        "/Notes/Count" => {
            let first = incoming.message().await?.unwrap_or_default();
            tokio::time::sleep(Duration::from_millis(first.pause_ms)).await;
            let mut count = 0;
            while incoming.message().await?.is_some() {
                count += 1;
            }
            stream::iter([Ok(Note {
                count,
                ..Note::default()
            })])
            .boxed()
        }
        "/Notes/Fail" => return Err(failure),
        "/Notes/FailLater" => incoming.take(1).chain(stream::iter([Err(failure)])).boxed(),
        "/Notes/Hang" => std::future::pending().await,
        _ => return Err(Status::unimplemented(method)),
    };
    let mut response = Response::new(notes.inspect(move |_| _ = call.0.sent.fetch_add(1, SeqCst)).boxed());
    let seen = metadata.into_headers();
    let seen = seen
        .iter()
        .map(|(name, value)| (format!("seen-{name}").parse().unwrap(), value.clone()));
    *response.metadata_mut() = tonic::metadata::MetadataMap::from_headers(seen.collect());
    Ok(response)
}

struct Method(String, Arc<Tally>);

impl StreamingService<Note> for Method {
    type Response = Note;
    type ResponseStream = Notes;
    type Future = BoxFuture<'static, Result<Response<Notes>, Status>>;

    fn call(&mut self, request: Request<Streaming<Note>>) -> Self::Future {
        answer(self.0.clone(), request, self.1.clone()).boxed()
    }
}

/// A server on a runtime of its own, so that dropping it is like the death of a process.
pub struct Pod {
    pub address: SocketAddr,
    pub tally: Arc<Tally>,
    runtime: Option<Runtime>,
}

impl Pod {
    pub fn start(secure: bool, shape: impl FnOnce(Server) -> Server) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let _entered = runtime.enter();
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())
            .unwrap()
            .with_nodelay(Some(true));
        let (address, tally) = (incoming.local_addr().unwrap(), Arc::<Tally>::default());
        let mut server = shape(Server::builder())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        if secure {
            let identity = pki::issue("backend", &[]);
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(identity.certificate, identity.key));
            server = server.tls_config(tls).unwrap();
        }
        let shared = tally.clone();
        let service = Calling(move |mut request: http::Request<tonic::body::Body>| {
            let (method, tally) = (request.uri().path().to_owned(), shared.clone());
            let authority = request
                .uri()
                .authority()
                .map_or("", |authority| authority.as_str())
                .parse()
                .unwrap();
            request.headers_mut().insert("authority", authority);
            let handler = Method(method, tally);
            let mut grpc = tonic::server::Grpc::new(ProstCodec::<Note, Note>::default());
            async move { Ok::<_, Infallible>(grpc.streaming(handler, request).await) }.boxed()
        });
        runtime.spawn(server.serve_with_incoming(service, incoming));
        Self {
            address,
            tally,
            runtime: Some(runtime),
        }
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

/// One TLS connection to the proxy, as `app.example.com`.
#[derive(Clone)]
pub struct Client(tonic::client::Grpc<Channel>);

impl Client {
    pub async fn connect(address: SocketAddr) -> Self {
        let dial = Calling(move |_: http::Uri| {
            let (config, name) = TlsOptions {
                alpn: vec!["h2"],
                ..TlsOptions::default()
            }
            .client("app.example.com");
            let connect = async move {
                let socket = TcpStream::connect(address).await?;
                socket.set_nodelay(true)?;
                TlsConnector::from(config).connect(name, socket).await.map(TokioIo::new)
            };
            connect.boxed()
        });
        let endpoint = Endpoint::from_static("http://app.example.com")
            .origin(http::Uri::from_static("https://app.example.com"))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        Self(tonic::client::Grpc::new(
            endpoint.connect_with_connector(dial).await.unwrap(),
        ))
    }

    pub async fn unary(&self, method: &str, request: impl tonic::IntoRequest<Note>) -> Result<Response<Note>, Status> {
        let mut grpc = self.0.clone();
        grpc.ready().await.unwrap();
        grpc.unary(
            request.into_request(),
            format!("/Notes/{method}").parse().unwrap(),
            ProstCodec::default(),
        )
        .await
    }

    pub async fn stream(
        &self,
        method: &str,
        notes: impl Stream<Item = Note> + Send + 'static,
    ) -> Result<Streaming<Note>, Status> {
        let mut grpc = self.0.clone();
        grpc.ready().await.unwrap();
        let path = format!("/Notes/{method}").parse().unwrap();
        grpc.streaming(Request::new(notes), path, ProstCodec::default())
            .await
            .map(Response::into_inner)
    }
}
