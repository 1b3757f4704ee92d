//! OCSP stapling. As in ingress-nginx, a handshake never waits for the CA: it starts the fetch for later ones.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http::{Request, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::sign::CertifiedKey;
use tokio::net::TcpStream;

use crate::model::global::Global;
use crate::pki::certificate::Certificate;
use crate::pki::trust_store::OcspQuestion;
use crate::proxy::upstream::dns::Order;
use crate::proxy::upstream::resolve::Resolver;

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_SIZE: usize = 32 << 10;
const RETRY_SECONDS: i64 = 60;
const MAX_SECONDS_BETWEEN_FETCHES: i64 = 24 * 3600;

/// A certificate's OCSP response, and when to fetch the next. Times are seconds since 1970.
#[derive(Default)]
struct Staple {
    /// The certificate with its response, and until when that is good.
    held: Option<(Arc<CertifiedKey>, i64)>,
    next_fetch: i64,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// The certificate with its OCSP response, if a current one is held. Starts a fetch when one is due.
pub fn stapled(certificate: &Arc<Certificate>, global: &Arc<Global>) -> Option<Arc<CertifiedKey>> {
    let shared = certificate.staple.get_or_init(Arc::<Mutex<Staple>>::default)?;
    let (now, mut staple) = (now(), shared.lock());
    if now >= staple.next_fetch {
        staple.next_fetch = now + RETRY_SECONDS;
        tokio::task::spawn_local(refresh(shared.clone(), certificate.clone(), global.clone()));
    }
    staple
        .held
        .as_ref()
        .filter(|(_, until)| now < *until)
        .map(|(key, _)| key.clone())
}

async fn refresh(staple: Arc<Mutex<Staple>>, certificate: Arc<Certificate>, global: Arc<Global>) {
    match fetch(&certificate.key, &global).await {
        Ok(Some((response, until))) => {
            let key = CertifiedKey {
                ocsp: Some(response.into()),
                ..CertifiedKey::clone(&certificate.key)
            };
            let wait = ((until - now()) / 2).clamp(RETRY_SECONDS, MAX_SECONDS_BETWEEN_FETCHES);
            *staple.lock() = Staple {
                held: Some((Arc::new(key), until)),
                next_fetch: now() + wait,
            };
        }
        Ok(None) => staple.lock().next_fetch = i64::MAX,
        Err(error) => tracing::warn!(secret = %certificate.secret, "no OCSP response to staple: {error:#}"),
    }
}

/// Fetches a response, and tells until when it is good. `None` when the certificate names no responder.
async fn fetch(key: &CertifiedKey, global: &Global) -> anyhow::Result<Option<(Bytes, i64)>> {
    let Some(question) = OcspQuestion::about(&key.cert).map_err(anyhow::Error::msg)? else {
        return Ok(None);
    };
    let response = async { tokio::time::timeout(FETCH_TIMEOUT, ask_responder(&question, global)).await? };
    let response = response.await.with_context(|| format!("{:?}", question.responder))?;
    let until = question.good_until(&response, now()).map_err(anyhow::Error::msg)?;
    Ok(Some((response, until)))
}

async fn ask_responder(question: &OcspQuestion, global: &Global) -> anyhow::Result<Bytes> {
    let url: Uri = question.responder.parse()?;
    let (Some("http"), Some(authority)) = (url.scheme_str(), url.authority()) else {
        bail!("it is not an http URL");
    };
    // A tenant chooses the certificate, and with it the responder.
    let resolver: Resolver = Resolver::default();
    let addresses = resolver
        .resolve(
            authority.host(),
            authority.port_u16().unwrap_or(80),
            Order::AsWrittenFirst,
            global,
        )
        .await?;
    let stream = TokioIo::new(TcpStream::connect(&*addresses).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let request = Request::post(url.path_and_query().map_or("/", |target| target.as_str()))
        .header(header::HOST, authority.as_str())
        .header(header::CONTENT_TYPE, "application/ocsp-request")
        .body(Full::new(Bytes::from(question.request.clone())))?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    ensure!(head.status.is_success(), "it answered {}", head.status);
    Ok(Limited::new(body, MAX_RESPONSE_SIZE)
        .collect()
        .await
        .map_err(|error| anyhow!(error))?
        .to_bytes())
}
