//! The webhook's HTTPS listener.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use kube::Resource;
use kube::core::admission::{AdmissionRequest, AdmissionReview};
use serde::de::DeserializeOwned;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::review::Reviewer;
use crate::base::budget::{Budget, Charge};
use crate::base::connection_cap::{Activity, ConnectionCap};
use crate::compile::SharedCompiler;

/// Any other path is for Ingresses.
const CONFIG_PATH: &str = "/tidegate/v1/proxyconfigs";
const POLICY_PATH: &str = "/tidegate/v1/routepolicies";
/// Room for an object and its old version, each at etcd's limit.
const MAX_BODY_SIZE: usize = 4 << 20;
/// A body up to this size is always read. Larger ones share [`LARGE_BODIES`] bytes.
const SMALL_BODY_SIZE: usize = 64 << 10;
const LARGE_BODIES: u64 = 32 << 20;
/// The most that a connection buffers, which bounds a request's head.
const MAX_BUFFER_SIZE: usize = 64 << 10;
const READ_DEADLINE: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it is never the one surprised.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);

type Failure = (StatusCode, String);

struct Webhook {
    tls: TlsAcceptor,
    reviewer: Reviewer,
    bodies: Arc<Budget>,
}

pub async fn serve(listener: TcpListener, tls: TlsAcceptor, compiler: SharedCompiler) {
    let webhook = Arc::new(Webhook {
        tls,
        reviewer: Reviewer::new(compiler),
        bodies: Budget::new(LARGE_BODIES, 6),
    });
    let mut connections = ConnectionCap::default();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let webhook = webhook.clone();
                let serve = move |activity| async move {
                    if let Err(error) = serve_connection(stream, &webhook, activity).await {
                        tracing::debug!(%peer, %error, "a connection to the webhook failed");
                    }
                };
                connections.spawn(serve).await;
            }
            Err(error) => {
                tracing::warn!(%error, "the webhook cannot accept a connection");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn serve_connection(stream: TcpStream, webhook: &Webhook, activity: Activity) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = timeout(READ_DEADLINE, webhook.tls.accept(stream)).await??;
    let service = service_fn(|request| async {
        let (status, content_type, body) = match respond(request, webhook, &activity).await {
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
    http.timer(TokioTimer::new())
        .header_read_timeout(IDLE_DEADLINE)
        .max_buf_size(MAX_BUFFER_SIZE);
    Ok(http.serve_connection(TokioIo::new(stream), service).await?)
}

async fn respond(request: Request<Incoming>, webhook: &Webhook, activity: &Activity) -> Result<String, Failure> {
    let received = Instant::now();
    if request.method() != Method::POST {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview".into()));
    }
    let uri = request.uri().clone();
    let mut charge = Charge::new(Arc::new(webhook.bodies.account(None)));
    let body = timeout(READ_DEADLINE, read(request.into_body(), &mut charge)).await;
    let body = body.map_err(|late| (StatusCode::REQUEST_TIMEOUT, late.to_string()))??;
    let _busy = activity.begin();
    let answer = match uri.path() {
        CONFIG_PATH => webhook.reviewer.answer_for_config(parse(body)?).await,
        POLICY_PATH => webhook.reviewer.answer_for_policy(parse(body)?, received).await,
        _ => webhook.reviewer.answer(parse(body)?, received).await,
    };
    let answer = answer.ok_or((
        StatusCode::INTERNAL_SERVER_ERROR,
        "the review met a bug in tidegate".to_owned(),
    ))?;
    serde_json::to_string(&answer).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

fn parse<K: Resource + DeserializeOwned>(body: Vec<u8>) -> Result<AdmissionRequest<K>, Failure> {
    let review: AdmissionReview<K> = serde_json::from_slice(&body).map_err(malformed)?;
    review.try_into().map_err(malformed)
}

/// Reads a whole body, and adds a large one to `charge`.
async fn read(mut body: Incoming, charge: &mut Charge) -> Result<Vec<u8>, Failure> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(malformed)?.into_data().unwrap_or_default();
        let size = whole.len() + data.len();
        if size > MAX_BODY_SIZE {
            let cause = format!("the body is over {MAX_BODY_SIZE} bytes");
            return Err((StatusCode::PAYLOAD_TOO_LARGE, cause));
        }
        if size > SMALL_BODY_SIZE && !charge.try_add(data.len() as u64) {
            let cause = "too many large requests are being read".into();
            return Err((StatusCode::SERVICE_UNAVAILABLE, cause));
        }
        whole.extend_from_slice(&data);
    }
    Ok(whole)
}

fn malformed(cause: impl std::fmt::Display) -> Failure {
    (
        StatusCode::BAD_REQUEST,
        format!("not an AdmissionReview of this path's kind: {cause}"),
    )
}
