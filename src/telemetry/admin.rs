//! The admin server: health, readiness and metrics, and for loopback alone the dump, the live state and purges.

use std::io::{self, BufWriter, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::StreamExt;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, header};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::{Telemetry, dump};
use crate::base::connection_cap::{Activity, ConnectionCap};
use crate::base::headers::is_addressed_to_loopback;
use crate::model::route::caching::Purge;

pub const DUMP_PATH: &str = "/dump";
/// It takes DELETE, which no page in a browser can send to another site unasked.
pub const CACHE_PATH: &str = "/cache";
pub const LIVE_PREFIX: &str = "/live/";
const HEAD_TIMEOUT: Duration = Duration::from_secs(90);
/// A page is given up when its reader takes nothing for this long.
const READER_TIMEOUT: Duration = Duration::from_secs(10);
/// Scrapes and dumps beyond this many wait their turn. Health checks never do.
const MAX_CONCURRENT_PAGES: usize = 4;
/// The most that a connection buffers, which bounds a request's head.
const MAX_BUFFER_SIZE: usize = 64 << 10;
const CHUNK_SIZE: usize = 64 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// An error says why the replica is not ready.
pub type Readiness = Arc<dyn Fn() -> Result<(), String> + Send + Sync>;
/// Writes the JSON for a target under [`LIVE_PREFIX`]. It may block.
pub type LivePages = Arc<dyn Fn(&Uri, &mut dyn Write) -> io::Result<()> + Send + Sync>;
/// Drops cached responses, and returns how many.
pub type Purger = Arc<dyn Fn(&Purge) -> usize + Send + Sync>;
type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

struct Admin {
    telemetry: Arc<Telemetry>,
    readiness: Readiness,
    live: LivePages,
    purge: Purger,
    health_path: String,
    pages: Arc<Semaphore>,
}

/// Returns only if the listener is unusable.
pub async fn serve(
    listener: std::net::TcpListener,
    telemetry: Arc<Telemetry>,
    readiness: Readiness,
    live: LivePages,
    purge: Purger,
    health_path: String,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let admin = Arc::new(Admin {
        telemetry,
        readiness,
        live,
        purge,
        health_path,
        pages: Arc::new(Semaphore::new(MAX_CONCURRENT_PAGES)),
    });
    let mut connections = ConnectionCap::default();
    let mut failing = false;
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                if !failing {
                    tracing::warn!(%error, "cannot accept an admin connection");
                }
                failing = true;
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        failing = false;
        connections
            .spawn(|activity| admin.clone().serve_connection(stream, peer, activity))
            .await;
    }
}

impl Admin {
    async fn serve_connection(self: Arc<Self>, stream: TcpStream, peer: SocketAddr, activity: Activity) {
        // Without it, the last small chunk of a page only comes late.
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request| async {
            let busy = activity.begin();
            let reply = self.answer(request, peer).await;
            // The connection is busy for as long as the body lives.
            let keep_busy = move |error: io::Error| {
                let _busy = &busy;
                error
            };
            io::Result::Ok(reply.map(|body| body.map_err(keep_busy)))
        });
        let mut server = http1::Builder::new();
        server
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_BUFFER_SIZE)
            .half_close(true);
        let _ = server.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, request: Request<Incoming>, peer: SocketAddr) -> Reply {
        if request.method() == Method::DELETE && request.uri().path() == CACHE_PATH {
            return self.purge(&request, peer);
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut reply = text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n");
            reply
                .headers_mut()
                .insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
            return reply;
        }
        match request.uri().path() {
            "/readyz" => match (self.readiness)() {
                Ok(()) => text(StatusCode::OK, "ok"),
                Err(cause) => text(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
            },
            "/metrics" => {
                let telemetry = self.telemetry.clone();
                let write = move |out: &mut dyn Write| telemetry.metrics.write(|| telemetry.snapshot.load_full(), out);
                self.page(
                    accepts_gzip(&request),
                    "text/plain; version=0.0.4; charset=utf-8",
                    write,
                )
                .await
            }
            path if path == "/healthz" || path == self.health_path => text(StatusCode::OK, "ok"),
            path if (path == DUMP_PATH || path.starts_with(LIVE_PREFIX)) && !is_local(&request, peer) => text(
                StatusCode::FORBIDDEN,
                "this is for loopback only: use tidegate routes or tidegate ui\n",
            ),
            DUMP_PATH => self.dump(request).await,
            path if path.starts_with(LIVE_PREFIX) => {
                let (live, target) = (self.live.clone(), request.uri().clone());
                self.page(accepts_gzip(&request), "application/json", move |out| {
                    live(&target, out)
                })
                .await
            }
            _ => text(StatusCode::NOT_FOUND, "there are /healthz, /readyz and /metrics\n"),
        }
    }

    fn purge(&self, request: &Request<Incoming>, peer: SocketAddr) -> Reply {
        if !is_local(request, peer) {
            return text(StatusCode::FORBIDDEN, "this is for loopback only: use tidegate purge\n");
        }
        let mut given = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let Some((_, url)) = given.find(|(name, _)| name == "url") else {
            return text(StatusCode::BAD_REQUEST, "say what to purge with ?url=\n");
        };
        match Purge::parse(&url) {
            Ok(which) => {
                let count = (self.purge)(&which);
                tracing::info!(%url, count, "cached responses were purged");
                text(StatusCode::OK, format!("{count}\n"))
            }
            Err(cause) => text(StatusCode::BAD_REQUEST, format!("{cause}\n")),
        }
    }

    async fn dump(&self, request: Request<Incoming>) -> Reply {
        let Some(snapshot) = self.telemetry.snapshot.load_full() else {
            return text(
                StatusCode::SERVICE_UNAVAILABLE,
                "there is no configuration yet; /readyz says why\n",
            );
        };
        let host = request.uri().query().and_then(|query| query.strip_prefix("host="));
        let host = host.map(|host| {
            percent_decode_str(host)
                .decode_utf8_lossy()
                .trim_end_matches('.')
                .to_lowercase()
        });
        self.page(false, "application/json", move |out| {
            dump::write(&snapshot, host.as_deref(), out)
        })
        .await
    }

    /// Writes a page on a thread of its own, no faster than it is read.
    async fn page(
        &self,
        gzip: bool,
        media_type: &'static str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Reply {
        let permit = self.pages.clone().acquire_owned().await;
        let (sender, mut chunks) = mpsc::channel(2);
        let (report, outcome) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            report.send(write_page(write, gzip, ChunkWriter(sender)))
        });
        // An error breaks the connection, so that half a page is not taken for a whole one.
        let failure = futures::stream::once(outcome)
            .filter_map(async |outcome| outcome.map_err(io::Error::other).flatten().err().map(Err));
        let chunks = futures::stream::poll_fn(move |context| chunks.poll_recv(context));
        let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))).chain(failure));
        let mut reply = Response::new(body.boxed_unsync());
        reply
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        if gzip {
            reply
                .headers_mut()
                .insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        reply
    }
}

fn write_page(write: impl FnOnce(&mut dyn Write) -> io::Result<()>, gzip: bool, chunks: ChunkWriter) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(CHUNK_SIZE, chunks);
    if gzip {
        let mut encoder = GzEncoder::new(&mut out, Compression::fast());
        write(&mut encoder)?;
        encoder.finish()?;
    } else {
        write(&mut out)?;
    }
    out.flush()
}

/// Whether the request is from the pod itself or through a port-forward, and not on another's behalf.
fn is_local(request: &Request<Incoming>, peer: SocketAddr) -> bool {
    // A request that a proxy on this machine passed on comes from loopback too.
    let is_relayed = ["x-forwarded-for", "x-real-ip"]
        .iter()
        .any(|name| request.headers().contains_key(*name));
    peer.ip().to_canonical().is_loopback() && !is_relayed && is_addressed_to_loopback(request.headers())
}

fn accepts_gzip(request: &Request<Incoming>) -> bool {
    let accepted = request
        .headers()
        .get(header::ACCEPT_ENCODING)
        .and_then(|value| value.to_str().ok());
    accepted.is_some_and(|codings| codings.split(',').any(|coding| coding.trim() == "gzip"))
}

fn text(status: StatusCode, text: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(text.into()).map_err(io::Error::other).boxed_unsync());
    *reply.status_mut() = status;
    reply.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    reply
}

struct ChunkWriter(mpsc::Sender<Bytes>);

impl Write for ChunkWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(Bytes::copy_from_slice(bytes), READER_TIMEOUT));
        sent.map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
