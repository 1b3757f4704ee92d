//! The webhook's HTTPS listener.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use k8s_openapi::api::networking::v1::Ingress;
use kube::core::admission::AdmissionReview;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::review;
use crate::compile::SharedCompiler;

const MAX_CONNECTIONS: usize = 128;
/// Room for an object and its old version, each at etcd's limit.
const MAX_BODY_SIZE: usize = 4 << 20;
const READ_DEADLINE: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it is never the one surprised.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);

pub async fn serve(listener: TcpListener, tls: TlsAcceptor, compiler: SharedCompiler) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let connection = serve_connection(stream, tls.clone(), compiler.clone());
                tokio::spawn(async move {
                    if let Err(error) = connection.await {
                        tracing::debug!(%peer, %error, "a connection to the webhook failed");
                    }
                    drop(slot);
                });
            }
            Err(error) => {
                tracing::warn!(%error, "the webhook cannot accept a connection");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn serve_connection(stream: TcpStream, tls: TlsAcceptor, compiler: SharedCompiler) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = timeout(READ_DEADLINE, tls.accept(stream)).await??;
    let service = service_fn(|request| async {
        let (status, content_type, body) = match respond(request, &compiler).await {
            Ok(review) => (StatusCode::OK, "application/json", review),
            Err((status, cause)) => (status, "text/plain", cause),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        Ok::<_, Infallible>(response)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_DEADLINE);
    Ok(http.serve_connection(TokioIo::new(stream), service).await?)
}

async fn respond(request: Request<Incoming>, compiler: &SharedCompiler) -> Result<String, (StatusCode, String)> {
    let received = Instant::now();
    if request.method() != Method::POST {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview".into()));
    }
    let body = Limited::new(request.into_body(), MAX_BODY_SIZE);
    let body = match timeout(READ_DEADLINE, body.collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            return Err((
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over {MAX_BODY_SIZE} bytes"),
            ));
        }
        Ok(Err(error)) => return Err(malformed(error)),
        Err(late) => return Err((StatusCode::REQUEST_TIMEOUT, late.to_string())),
    };
    let asked: AdmissionReview<Ingress> = serde_json::from_slice(&body).map_err(malformed)?;
    let asked = asked.try_into().map_err(malformed)?;
    // A review compiles the Ingress's regexes and snippets, so it runs off the listener's thread, one at a time.
    static REVIEWING: Mutex<()> = Mutex::const_new(());
    let held = (REVIEWING.lock().await, compiler.clone().read_owned().await);
    let answer = spawn_blocking(move || {
        let (_turn, compiler) = held;
        review::answer(&compiler, &asked, received)
    });
    let answer = answer.await.ok();
    let answer = answer.ok_or((
        StatusCode::INTERNAL_SERVER_ERROR,
        "the review met a bug in tidegate".to_owned(),
    ))?;
    serde_json::to_string(&answer).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

fn malformed(cause: impl std::fmt::Display) -> (StatusCode, String) {
    (
        StatusCode::BAD_REQUEST,
        format!("not an AdmissionReview of an Ingress: {cause}"),
    )
}
