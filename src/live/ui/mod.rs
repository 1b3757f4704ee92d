//! The live page. It is served on the user's own machine, which reaches the replicas through the API server.

mod explain;
mod layout;
mod lists;
mod overview;
mod routes;
mod sample;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::Install;
use crate::base::headers::is_addressed_to_loopback;
use layout::{Query, View};
use sample::Sampler;

const STYLE: [&str; 2] = [crate::report::STYLE, include_str!("page.css")];
const SCRIPT: &str = include_str!("page.js");
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
];
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub struct Page {
    sampler: Arc<Sampler>,
    /// Every path starts with it. Others on this machine can reach the port, and may not have the user's rights.
    token: String,
}

impl Page {
    /// Fails if no replica can be reached.
    pub async fn open(install: Install) -> anyhow::Result<Self> {
        Ok(Self {
            sampler: Sampler::start(install).await?,
            token: hex::encode(rand::random::<[u8; 16]>()),
        })
    }

    pub fn url(&self, address: SocketAddr) -> String {
        format!("http://{address}/{}/", self.token)
    }

    pub async fn serve(self, listener: TcpListener) -> Infallible {
        let page = Arc::new(self);
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            let page = page.clone();
            tokio::spawn(async move {
                let service = service_fn(|request| async { Ok::<_, Infallible>(page.answer(request).await) });
                let mut server = http1::Builder::new();
                let _ = server
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            });
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<String> {
        let refusal = |status, why: &str| reply(status, "text/plain; charset=utf-8", format!("{why}\n"));
        if !is_addressed_to_loopback(request.headers()) {
            return refusal(
                StatusCode::FORBIDDEN,
                "this page answers no other host or origin than its own",
            );
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return refusal(StatusCode::METHOD_NOT_ALLOWED, "this page is read-only");
        }
        let path = request.uri().path().trim_start_matches('/').split_once('/');
        let Some((_, name)) = path.filter(|(token, _)| token.as_bytes().ct_eq(self.token.as_bytes()).into()) else {
            return refusal(StatusCode::FORBIDDEN, "open the address that tidegate ui has printed");
        };
        match (name, View::named(name)) {
            ("page.css", _) => reply(StatusCode::OK, "text/css", STYLE.concat()),
            ("page.js", _) => reply(StatusCode::OK, "text/javascript", SCRIPT.into()),
            (_, Some(view)) => {
                let page = self
                    .render(view, &Query::parse(request.uri().query().unwrap_or_default()))
                    .await;
                reply(StatusCode::OK, "text/html; charset=utf-8", page)
            }
            (_, None) => refusal(StatusCode::NOT_FOUND, "there is no such view"),
        }
    }

    async fn render(&self, view: View, query: &Query) -> String {
        let (sample, failure) = self.sampler.latest();
        let (form, content) = match view {
            View::Overview => (None, overview::render(&sample)),
            View::Routes => (Some(routes::form(query)), routes::render(&sample, query)),
            View::Certificates => (
                Some(layout::search(query, None)),
                lists::certificates(&sample.fleet, query),
            ),
            View::Answers => (Some(layout::search(query, None)), lists::answers(&sample.fleet, query)),
            View::Explain => (Some(explain::form(query)), explain::render(&sample.fleet, query).await),
        };
        let frame = layout::Frame {
            view,
            install: self.sampler.install.name(),
            sample: &sample,
            failure,
        };
        frame.around(form, content).into_string()
    }
}

fn reply(status: StatusCode, media_type: &'static str, body: String) -> Response<String> {
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    for (name, value) in HEADERS.into_iter().chain([("content-type", media_type)]) {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    reply
}
