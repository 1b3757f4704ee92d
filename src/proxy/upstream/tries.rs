//! `proxy_next_upstream`: one try after another, each at an endpoint that the request has not tried.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, Method, StatusCode, Version, header, response};
use tokio::time::{sleep_until, timeout_at};

use super::balance::{self, Choice, Picker};
use super::client::Failure;
use super::connection::{Connection, Parts, Peer};
use super::dial::{self, Dial, Dialled};
use super::dns::Order;
use super::message::Outbound;
use super::tls::TlsClient;
use crate::base::headers::header_value;
use crate::engine::exchange::{Exchange, Try};
use crate::engine::local_reply::LocalReply;
use crate::model::backend::{Backend, Endpoints};
use crate::model::balancing::Balancing;
use crate::model::reason::Reason;
use crate::model::route::proxying::{Destination, Proxying};
use crate::model::route::request_headers::RequestHeaders;
use crate::proxy::bodies::request::RequestBody;
use crate::proxy::budgets::{Claim, Holder};
use crate::proxy::state::latency::FAILURE_PENALTY;
use crate::proxy::worker::Worker;

/// The pause before a retry doubles, until it is this many times the first.
const MAX_BACKOFF_FACTOR: u32 = 10;

pub struct UpstreamResponse {
    pub head: response::Parts,
    /// It has the body.
    pub connection: Connection,
    /// When the body must have ended.
    pub deadline: Option<Instant>,
}

/// One request on its way upstream.
pub struct UpstreamRequest<'a> {
    pub worker: &'a Rc<Worker>,
    pub claim: &'a Rc<Claim>,
    pub exchange: &'a mut Exchange,
    pub proxying: &'a Proxying,
    pub headers: &'a RequestHeaders,
    pub body: &'a RequestBody,
    /// Set when nothing will read these response headers, or the ones that are for this hop.
    pub hidden: Option<&'a [HeaderName]>,
}

/// The state of one upstream request's tries. An error page makes another, with a state of its own.
#[derive(Default)]
struct RetryState {
    /// The addresses of a name.
    resolved: Vec<SocketAddr>,
    tried: Vec<SocketAddr>,
    /// The index of the call's first try among the request's.
    first: usize,
    /// The tries at endpoints that left before they were reached, which do not count.
    uncounted: usize,
    /// A connection for the next try, which was made while the connect of this one hung.
    scouted: Option<Box<(Choice, Connection)>>,
    /// When the time for all tries ends.
    deadline: Option<Instant>,
}

impl UpstreamRequest<'_> {
    /// Tries endpoints until one gives a response that is not retried, or no try is left.
    pub async fn run(mut self) -> Result<UpstreamResponse, LocalReply> {
        let mut state = RetryState {
            resolved: self.resolve().await?,
            first: self.exchange.tries.len(),
            deadline: self.proxying.timeouts.total.map(|total| Instant::now() + total),
            ..RetryState::default()
        };
        let mut choice = self.choose(&state.resolved, &[]).ok_or(Reason::NoEndpoints)?;
        let mut connection = None;
        loop {
            let address = self.accept(choice);
            let (peer, target) = (self.peer(address)?, self.exchange.target_to_send()?);
            let of_try = self.proxying.timeouts.each_try.map(|limit| Instant::now() + limit);
            let outcome = match of_try.into_iter().chain(state.deadline).min() {
                None => self.try_at(&peer, &target, connection.take(), &mut state).await,
                Some(deadline) => {
                    Box::pin(self.try_until(deadline, &peer, &target, connection.take(), &mut state)).await
                }
            };
            if let Err(failure) = &outcome {
                if let Some(fault) = self.body.fault() {
                    return Err(fault.into());
                }
                let (host, path) = (&self.exchange.hostname, self.exchange.target.path());
                tracing::warn!(upstream = %address, host, path, error = %failure, "an upstream request failed");
            }
            if let Some(scouted) = state.scouted.take() {
                state.tried.push(address);
                (choice, connection) = (scouted.0, Some(scouted.1));
            } else if let Some(next) = self.choose_retry(address, &outcome, &mut state) {
                choice = next;
            } else {
                return outcome.map_err(|failure| failure.reason().into());
            }
            self.exchange.end_try();
            if let Some(first_pause) = self.proxying.retries.backoff.filter(|_| connection.is_none()) {
                drop(outcome);
                Box::pin(self.back_off(first_pause, &state)).await?;
            }
        }
    }

    /// Makes one try, and gives it up at the deadline.
    async fn try_until(
        &mut self,
        deadline: Instant,
        peer: &Peer,
        target: &PathAndQuery,
        fresh: Option<Connection>,
        state: &mut RetryState,
    ) -> Result<UpstreamResponse, Failure> {
        let started = Instant::now();
        let Ok(outcome) = timeout_at(deadline.into(), self.try_at(peer, target, fresh, state)).await else {
            let overdue = Err(Failure::Overdue);
            self.record_try(peer.address, started, &overdue);
            return overdue;
        };
        outcome.map(|response| UpstreamResponse {
            deadline: Some(deadline),
            ..response
        })
    }

    /// Waits before a retry, with up to half as much again by chance. It fails if the time for all tries ends first.
    async fn back_off(&self, first_pause: Duration, state: &RetryState) -> Result<(), Reason> {
        let retries = (self.exchange.tries.len() - state.first).saturating_sub(1) as u32;
        let factor = 2_u32.saturating_pow(retries).min(MAX_BACKOFF_FACTOR);
        let end = Instant::now() + (first_pause * factor).mul_f64(1.0 + fastrand::f64() / 2.0);
        let overdue = state.deadline.filter(|deadline| *deadline <= end);
        sleep_until(overdue.unwrap_or(end).into()).await;
        if overdue.is_some() {
            Err(Reason::RuleTimeout)
        } else {
            Ok(())
        }
    }

    /// Chooses the endpoint to try after `address`, if the outcome there is to be retried.
    fn choose_retry(
        &self,
        address: SocketAddr,
        outcome: &Result<UpstreamResponse, Failure>,
        state: &mut RetryState,
    ) -> Option<Choice> {
        if matches!(outcome, Err(Failure::Left)) {
            state.uncounted += 1;
        }
        if !self.may_retry(outcome, state) {
            return None;
        }
        state.tried.push(address);
        let untried = self.choose(&state.resolved, &state.tried);
        if untried.is_none() && self.proxying.retries.backoff.is_some() {
            state.tried.clear();
            return self.choose(&state.resolved, &[]);
        }
        untried
    }

    /// The addresses of a destination that a tenant names.
    async fn resolve(&self) -> Result<Vec<SocketAddr>, LocalReply> {
        let (host, port, status) = match (
            &self.exchange.url,
            self.exchange.target_backend().map(|backend| &backend.endpoints),
        ) {
            (Some(url), _) => (url.authority.host(), url.port(), 502),
            (None, Some(Endpoints::External { host, port })) => (host.as_str(), *port, 503),
            _ => return Ok(Vec::new()),
        };
        let order = match &self.exchange.route.destination {
            Destination::Url(url) if !url.is_fixed() => Order::AsWrittenFirst,
            _ => Order::ResolvConf,
        };
        let resolving = self
            .worker
            .resolver
            .resolve(host, port, order, &self.exchange.snapshot.global);
        Box::pin(resolving).await.map_err(|error| {
            tracing::warn!(name = host, %error, "an upstream name cannot be reached");
            LocalReply::page(Reason::UpstreamUnresolved, status)
        })
    }

    /// Chooses an endpoint that has not been tried.
    fn choose(&self, resolved: &[SocketAddr], tried: &[SocketAddr]) -> Option<Choice> {
        let exchange = &*self.exchange;
        let Some(mut backend) = exchange.target_backend() else {
            return balance::in_turn(resolved, fastrand::usize(..), tried)
                .map(|address| Choice { address, cookie: None });
        };
        // The request may have waited long for its body or an earlier try, and the pods may be others by now.
        let current = self.worker.shared.snapshot.load();
        if !Arc::ptr_eq(current.stub(), exchange.snapshot.shared())
            && resolved.is_empty()
            && let Some(newer) = current.backends.get(&backend.key)
            && !newer.endpoints.is_empty()
        {
            backend = newer;
        }
        let (affinity, latencies, is_retry) = (exchange.affinity(), &self.worker.latencies, !tried.is_empty());
        self.worker.shared.hanging.pass_over(&backend.key, tried, |avoided| {
            Picker {
                backend,
                affinity,
                exchange,
                resolved,
                avoided,
                is_retry,
                latencies,
            }
            .pick()
        })
    }

    /// Sets the affinity cookie for the endpoint, in place of that for an earlier one.
    fn accept(&mut self, choice: Choice) -> SocketAddr {
        let exchange = &*self.exchange;
        if self.proxying.sets_affinity
            && let Some(cookie) = choice.cookie
            && let Some(affinity) = exchange.affinity()
            && let Some(backend) = exchange.target_backend()
        {
            let line = header_value(affinity.set_cookie(&cookie, backend, exchange));
            let start = format!("{}=", affinity.name);
            let headers = &mut self.exchange.extra_headers;
            headers
                .retain(|(name, value)| name != header::SET_COOKIE || !value.as_bytes().starts_with(start.as_bytes()));
            headers.push((header::SET_COOKIE, line));
        }
        choice.address
    }

    fn peer(&self, address: SocketAddr) -> Result<Peer, LocalReply> {
        let mut secure = None;
        if self.exchange.upstream_is_tls(self.proxying) {
            secure = Some(TlsClient::new(&self.proxying.tls, self.exchange).map_err(|error| {
                tracing::warn!(
                    host = self.exchange.hostname,
                    error,
                    "the TLS settings for an upstream cannot be used"
                );
                Reason::UpstreamTlsUnusable
            })?);
        }

        Ok(Peer {
            address,
            protocol: self.proxying.protocol,
            secure,
            limits: self.proxying.pool.clone(),
        })
    }

    /// Makes one try. `fresh` is a new connection to the peer, if there is one.
    async fn try_at(
        &mut self,
        peer: &Peer,
        target: &PathAndQuery,
        mut fresh: Option<Connection>,
        state: &mut RetryState,
    ) -> Result<UpstreamResponse, Failure> {
        let (address, started) = (peer.address, Instant::now());
        let exchange = &mut *self.exchange;
        exchange.tries.push(Try::new(address, started));
        let trace = self.worker.recorder.sending(exchange);
        let limits = &exchange.snapshot.global.pool;
        let mut pooled = if fresh.is_some() {
            None
        } else {
            self.worker.pool.take(peer, limits, started)
        };
        let outcome = loop {
            let was_pooled = pooled.is_some();
            let (connection, now) = match pooled.take().or(fresh.take()) {
                Some(ready) => (ready, started),
                None => match Box::pin(self.connect(peer, state)).await {
                    Ok(connection) => (connection, Instant::now()),
                    Err(failure) => break Err(failure),
                },
            };
            let outcome = self.send(connection, target, trace.as_deref(), now).await;
            // The backend may have closed a pooled connection just then. That does not count as a try, but only a
            // repeatable request can be sent again.
            let is_stale = matches!(outcome, Err(Failure::Unsent))
                || (matches!(outcome, Err(Failure::Broken(_))) && self.is_repeatable());
            if !(was_pooled && is_stale && self.body.is_whole()) {
                break outcome;
            }
        };
        self.record_try(address, started, &outcome);
        outcome
    }

    /// Records the outcome of a try, for the logs and for balancing by latency.
    fn record_try(&mut self, address: SocketAddr, started: Instant, outcome: &Result<UpstreamResponse, Failure>) {
        if let Some(record) = self.exchange.tries.last_mut() {
            match outcome {
                Ok(answer) => {
                    record.status = answer.head.status.as_u16();
                    record.head_received = Some(answer.connection.last_active().saturating_duration_since(started));
                }
                Err(failure) => {
                    record.status = failure.reason().usual_status();
                    record.finished = Some(started.elapsed());
                }
            }
        }
        if let Some(backend) = self.exchange.target_backend()
            && matches!(backend.balancing, Balancing::Ewma)
        {
            let penalty = if outcome.is_ok() {
                Duration::ZERO
            } else {
                FAILURE_PENALTY
            };
            self.worker.latencies.note(address, started.elapsed() + penalty);
        }
    }

    /// Opens a connection to the peer. If another endpoint overtakes it, that connection is left in `state`.
    async fn connect(&self, peer: &Peer, state: &mut RetryState) -> Result<Connection, Failure> {
        let backend = self.exchange.target_backend().map(|backend| &backend.key);
        // The connections to a URL count against the object that names it.
        let accounts = match backend {
            Some(backend) => self.worker.shared.budgets.of(Holder::Backend(backend.clone())),
            None => self.claim.accounts.shared().clone(),
        };
        let (worker, like, timeout) = (self.worker.clone(), peer.clone(), self.proxying.timeouts.connect);
        let open = move |address| {
            let peer = Peer {
                address,
                ..like.clone()
            };
            Connection::open(worker.clone(), accounts.clone(), peer, timeout)
        };
        let mut cookie = None;
        let next = |seen: &[SocketAddr]| {
            let choice = self.choose(&state.resolved, &[&state.tried, seen].concat())?;
            cookie = choice.cookie;
            Some(choice.address)
        };
        let may_move = || self.may_retry(&Err(Failure::Overtaken), state);
        let dial = Dial {
            worker: self.worker,
            backend,
            open,
        };
        match dial.run(peer.address, next, may_move).await {
            Dialled::Ended(ended) => ended,
            Dialled::Overtaken(address, connection) => {
                state.scouted = Some(Box::new((Choice { address, cookie }, connection)));
                Err(Failure::Overtaken)
            }
        }
    }

    /// Sends the request on a connection, and waits for the head of the response.
    async fn send(
        &mut self,
        mut connection: Connection,
        target: &PathAndQuery,
        trace: Option<&HeaderMap>,
        now: Instant,
    ) -> Result<UpstreamResponse, Failure> {
        // In nginx, `$upstream_addr` and its kin list only the earlier tries while the headers are made. So this try's
        // record is set aside until then.
        let record = self.exchange.tries.pop();

        let upload = self.body.upload(&connection.progress);
        connection.intake.expect_head(self.claim);
        let Parts { client, peer, .. } = &mut *connection;
        let Self {
            exchange,
            proxying,
            headers,
            body,
            claim,
            ..
        } = self;
        let begun = client.begin(
            &Outbound {
                exchange,
                proxying,
                peer,
                target,
                headers,
                trace,
                body,
                claim,
            },
            upload,
        );
        if let Some(record) = record {
            exchange.tries.push(Try {
                connected: Some(now - record.started),
                ..record
            });
        }
        begun?;
        let address = connection.peer.address;
        let head = connection
            .response(&self.proxying.timeouts, self.hidden, now, || self.may_abandon(address))
            .await?;
        let asked_upgrade = || self.headers.build(self.exchange).contains_key(header::UPGRADE);
        if head.status == StatusCode::SWITCHING_PROTOCOLS && !asked_upgrade() {
            return Err(Failure::Invalid("101 to a request that asked for no upgrade".into()));
        }
        if head.status == StatusCode::SWITCHING_PROTOCOLS && self.exchange.version == Version::HTTP_2 {
            return Err(Failure::Invalid(
                "101 to a client that speaks HTTP/2, which cannot be upgraded".into(),
            ));
        }
        connection.intake.expect_body(self.claim);
        Ok(UpstreamResponse {
            head,
            connection,
            deadline: None,
        })
    }

    /// Whether a request that its endpoint has not acknowledged should go elsewhere. It may have arrived all the same.
    fn may_abandon(&self, endpoint: SocketAddr) -> bool {
        let is_avoided = |backend: &Backend| dial::is_avoided(self.worker, &backend.key, endpoint);
        !self.body.exists() && self.is_repeatable() && self.exchange.target_backend().is_some_and(is_avoided)
    }

    fn is_repeatable(&self) -> bool {
        let method = self.proxying.method.as_ref().unwrap_or(&self.exchange.method);
        self.proxying.retries.on.non_idempotent
            || !(method == Method::POST || method == Method::PATCH || method == "LOCK")
    }

    fn may_retry(&self, outcome: &Result<UpstreamResponse, Failure>, state: &RetryState) -> bool {
        let retries = &self.proxying.retries;
        let (asked_for, was_sent) = match outcome {
            Ok(answer) => (
                retries.on.statuses.contains(&answer.head.status.as_u16()),
                !retries.on.statuses_are_refusals,
            ),
            Err(Failure::Connect(_) | Failure::Unsent) => (retries.on.error, false),
            Err(Failure::ConnectTimeout | Failure::Overtaken) => (retries.on.timeout, false),
            // The request would have gone elsewhere a moment later, so this is no retry.
            Err(Failure::Left) => return self.body.is_whole() && self.has_endpoints(),
            Err(Failure::Broken(_)) => (retries.on.error, true),
            Err(Failure::Invalid(_)) => (retries.on.invalid_header, true),
            Err(Failure::Timeout | Failure::Overdue) => (retries.on.timeout, true),
            Err(Failure::OverShare) => return false,
        };
        let tries = &self.exchange.tries[state.first..];
        asked_for
            && (!was_sent || self.is_repeatable())
            && self.body.is_whole()
            && state.deadline.is_none_or(|deadline| Instant::now() < deadline)
            && (retries.tries == 0 || ((tries.len() - state.uncounted) as u64) < retries.tries)
            && (retries.deadline.is_zero()
                || tries
                    .first()
                    .is_some_and(|first| first.started.elapsed() < retries.deadline))
    }

    /// Whether the backend has any endpoint in the current snapshot.
    fn has_endpoints(&self) -> bool {
        let current = self.worker.shared.snapshot.load();
        let now = self
            .exchange
            .target_backend()
            .and_then(|backend| current.backends.get(&backend.key));
        now.is_some_and(|backend| !backend.endpoints.is_empty())
    }
}
