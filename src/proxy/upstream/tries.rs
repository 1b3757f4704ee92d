//! `proxy_next_upstream`: one try after another, each at an endpoint that the request has not tried.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::uri::PathAndQuery;
use http::{Extensions, HeaderMap, HeaderName, Method, StatusCode, header, response};

use super::balance::{self, Picker};
use super::client::Failure;
use super::connection::{Connection, Parts, Peer};
use super::message::Outbound;
pub use super::message::strip;
use super::tls::Secure;
use crate::model::backend::Endpoints;
use crate::model::balancing::Balancing;
use crate::model::exchange::{Exchange, Try};
use crate::model::headers::header_value;
use crate::model::proxying::{Proxying, Security};
use crate::model::request_headers::RequestHeaders;
use crate::model::script::Halt;
use crate::proxy::bodies::request::RequestBody;
use crate::proxy::state::latency::FAILURE_PENALTY;
use crate::proxy::worker::Worker;

pub struct Answer {
    pub head: response::Parts,
    /// It has the body.
    pub connection: Connection,
}

/// One request on its way upstream.
pub struct Call<'a> {
    pub worker: &'a Rc<Worker>,
    pub exchange: &'a mut Exchange,
    pub proxying: &'a Proxying,
    pub headers: &'a RequestHeaders,
    pub body: &'a RequestBody,
    /// hyper's note of the letter case of the client's header names.
    pub spelling: &'a Extensions,
    /// Set when nothing will read these response headers, or the ones that are for this hop.
    pub hidden: Option<&'a [HeaderName]>,
}

impl Call<'_> {
    pub async fn run(mut self) -> Result<Answer, Halt> {
        let resolved = self.resolve().await?;
        let mut tried = Vec::new();
        let mut address = self.pick(&resolved, &tried).ok_or(Halt::Status(503))?;
        let first = self.exchange.tries.len();
        loop {
            let outcome = self.try_at(address).await?;
            if let Some(fault) = self.body.fault().filter(|_| outcome.is_err()) {
                return Err(Halt::Status(fault));
            }
            if let Err(failure) = &outcome {
                let (host, path) = (&self.exchange.hostname, self.exchange.target.path());
                tracing::warn!(upstream = %address, host, path, error = %failure, "an upstream request failed");
            }
            let next = self.may_retry(&outcome, first).then(|| {
                tried.push(address);
                self.pick(&resolved, &tried)
            });
            match next.flatten() {
                Some(next) => address = next,
                None => return outcome.map_err(|failure| Halt::Status(status_for(&failure))),
            }
            self.exchange.end_try();
        }
    }

    /// The addresses of a destination that a tenant names.
    async fn resolve(&self) -> Result<Vec<SocketAddr>, Halt> {
        let (host, port, status) =
            match (&self.exchange.url, self.exchange.target_backend().map(|backend| &backend.endpoints)) {
                (Some(url), _) => (url.authority.host(), url.port(), 502),
                (None, Some(Endpoints::External { host, port })) => (host.as_str(), *port, 503),
                _ => return Ok(Vec::new()),
            };
        Box::pin(self.worker.resolver.resolve(host, port, &self.exchange.snapshot.global)).await.map_err(|error| {
            tracing::warn!(name = host, %error, "an upstream name cannot be reached");
            Halt::Status(status)
        })
    }

    /// Also sets the affinity cookie for the endpoint, in place of that for an earlier one.
    fn pick(&mut self, resolved: &[SocketAddr], tried: &[SocketAddr]) -> Option<SocketAddr> {
        let exchange = &*self.exchange;
        let Some(backend) = exchange.target_backend() else {
            return balance::in_turn(resolved, fastrand::usize(..), tried);
        };
        // The request may have waited long for its body or an earlier try, and the pods may be others by now.
        let current = self.worker.shared.snapshot.load();
        let newer = (!Arc::ptr_eq(&current, &exchange.snapshot)).then(|| current.backends.get(backend.key.id()));
        let backend =
            newer.flatten().filter(|newer| !newer.endpoints.is_empty() && resolved.is_empty()).unwrap_or(backend);
        let affinity = exchange.affinity();
        let choice =
            Picker { backend, affinity, exchange, resolved, tried, latencies: &self.worker.latencies }.pick()?;
        if let Some((affinity, cookie)) = affinity.zip(choice.cookie).filter(|_| self.proxying.sets_affinity) {
            let (line, start) =
                (header_value(affinity.set_cookie(&cookie, backend, exchange)), format!("{}=", affinity.name));
            let headers = &mut self.exchange.extra_headers;
            headers
                .retain(|(name, value)| name != header::SET_COOKIE || !value.as_bytes().starts_with(start.as_bytes()));
            headers.push((header::SET_COOKIE, line));
        }
        Some(choice.address)
    }

    fn peer(&self, address: SocketAddr) -> Result<Peer, Halt> {
        let is_secure = self.exchange.url.as_ref().map_or_else(
            || match self.proxying.security {
                Security::AsTheClient => self.exchange.connection.tls.is_some(),
                fixed => fixed == Security::Tls,
            },
            |url| url.secure,
        );
        let secure =
            is_secure.then(|| Secure::new(&self.proxying.tls, self.exchange)).transpose().map_err(|error| {
                tracing::warn!(host = self.exchange.hostname, error, "the TLS settings for an upstream cannot be used");
                Halt::Status(502)
            })?;
        let preserve_header_case = self.exchange.snapshot.global.downstream.preserve_header_case;
        Ok(Peer {
            address,
            preserve_header_case,
            protocol: self.proxying.protocol,
            secure,
            limits: self.proxying.pool.clone(),
        })
    }

    async fn try_at(&mut self, address: SocketAddr) -> Result<Result<Answer, Failure>, Halt> {
        let (peer, started) = (self.peer(address)?, Instant::now());
        let exchange = &mut *self.exchange;
        let target = exchange.url.as_ref().map_or_else(|| exchange.upstream_target(), |url| Some(url.target.clone()));
        let target = target.ok_or(Halt::Status(500))?;
        exchange.tries.push(Try::new(address, started));
        let trace = self.worker.recorder.sending(exchange);
        let mut pooled = self.worker.pool.take(&peer, &exchange.snapshot.global.pool, started);
        let outcome = loop {
            let was_pooled = pooled.is_some();
            let (connection, now) = match pooled.take() {
                Some(pooled) => (pooled, started),
                None => match Box::pin(Connection::open(peer.clone(), self.proxying.timeouts.connect)).await {
                    Ok(connection) => (connection, Instant::now()),
                    Err(failure) => break Err(failure),
                },
            };
            let outcome = self.send(connection, &target, trace.as_deref(), now).await;
            // The backend may have closed it just then. That is no try, but only a safe request can be sent again.
            let is_stale = matches!(outcome, Err(Failure::Unsent))
                || (matches!(outcome, Err(Failure::Broken(_))) && self.is_repeatable());
            if !(was_pooled && is_stale && self.body.is_whole()) {
                break outcome;
            }
        };
        if let Some(record) = self.exchange.tries.last_mut() {
            record.status = outcome.as_ref().map_or_else(status_for, |answer| answer.head.status.as_u16());
            record.head_received =
                outcome.as_ref().ok().map(|answer| answer.connection.last_active().saturating_duration_since(started));
            record.finished = outcome.is_err().then(|| started.elapsed());
        }
        if self.exchange.target_backend().is_some_and(|backend| matches!(backend.balancing, Balancing::Ewma)) {
            self.worker
                .latencies
                .note(address, started.elapsed() + outcome.as_ref().map_or(FAILURE_PENALTY, |_| Duration::ZERO));
        }
        Ok(outcome)
    }

    async fn send(
        &mut self,
        mut connection: Connection,
        target: &PathAndQuery,
        trace: Option<&HeaderMap>,
        now: Instant,
    ) -> Result<Answer, Failure> {
        // As in nginx, a request's headers know nothing of the try that sends them.
        let record = self.exchange.tries.pop();
        connection.put_off_writes(!self.body.exists() && self.is_repeatable());
        let upload = self.body.upload(&connection.progress);
        let Parts { client, peer, .. } = &mut *connection;
        let Self { exchange, proxying, headers, body, spelling, .. } = self;
        let begun =
            client.begin(&Outbound { exchange, proxying, peer, target, headers, trace, body, spelling }, upload);
        if let Some(record) = record {
            exchange.tries.push(Try { connected: Some(now - record.started), ..record });
        }
        begun?;
        let head = connection.response(&self.proxying.timeouts, self.hidden, now).await?;
        let asked_upgrade = || self.headers.build(self.exchange).contains_key(header::UPGRADE);
        if head.status == StatusCode::SWITCHING_PROTOCOLS && !asked_upgrade() {
            return Err(Failure::Invalid("101 to a request that asked for no upgrade".into()));
        }
        Ok(Answer { head, connection })
    }

    fn is_repeatable(&self) -> bool {
        let method = self.proxying.method.as_ref().unwrap_or(&self.exchange.method);
        self.proxying.retries.on.non_idempotent
            || !(method == Method::POST || method == Method::PATCH || method == "LOCK")
    }

    /// `first` is the index of this call's first try.
    fn may_retry(&self, outcome: &Result<Answer, Failure>, first: usize) -> bool {
        let retries = &self.proxying.retries;
        let (asked_for, was_sent) = match outcome {
            Ok(answer) => (retries.on.statuses.contains(&answer.head.status.as_u16()), true),
            Err(Failure::Connect(_) | Failure::Unsent) => (retries.on.error, false),
            Err(Failure::ConnectTimeout) => (retries.on.timeout, false),
            Err(Failure::Broken(_)) => (retries.on.error, true),
            Err(Failure::Invalid(_)) => (retries.on.invalid_header, true),
            Err(Failure::Timeout) => (retries.on.timeout, true),
        };
        let tries = &self.exchange.tries[first..];
        asked_for
            && (!was_sent || self.is_repeatable())
            && self.body.is_whole()
            && (retries.tries == 0 || (tries.len() as u64) < retries.tries)
            && (retries.deadline.is_zero()
                || tries.first().is_some_and(|first| first.started.elapsed() < retries.deadline))
    }
}

fn status_for(failure: &Failure) -> u16 {
    if matches!(failure, Failure::ConnectTimeout | Failure::Timeout) { 504 } else { 502 }
}
