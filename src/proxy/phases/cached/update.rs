//! Fetches a whole response for the cache, and stores it if it may.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use http::response::Parts;
use http::{HeaderMap, HeaderName, Method, StatusCode, header};

use super::query::{Query, is_any_set};
use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::model::reason::Reason;
use crate::model::route::caching::{CacheStatus, Caching};
use crate::model::route::proxying::Proxying;
use crate::proxy::bodies::download::{Download, DownloadStats};
use crate::proxy::bodies::request::RequestBody;
use crate::proxy::bodies::response::Payload;
use crate::proxy::budgets::Claim;
use crate::proxy::cache::freshness::{self, CacheControl, Forbidden, Freshness};
use crate::proxy::cache::{self, Entry, Ticket};
use crate::proxy::downstream::request::base_cost;
use crate::proxy::phases::RequestContext;
use crate::proxy::upstream::acceleration::Acceleration;
use crate::proxy::upstream::tries::{UpstreamRequest, UpstreamResponse};
use crate::proxy::worker::Worker;
use crate::script::template::Template;
use crate::script::variable::Builtin;

pub struct Update {
    pub query: Query,
    pub ticket: Ticket,
    /// The entry that has expired.
    pub stale: Option<Arc<Entry>>,
}

pub enum Fetched {
    /// The old entry is served: it has not changed, or the backend has failed.
    Entry(CacheStatus, Arc<Entry>),
    Storing(Parts, Payload, Rc<DownloadStats>),
    /// With whether its headers forbid storing it. nginx then leaves the request's conditions and ranges unanswered.
    Unstored(UpstreamResponse, bool),
}

impl Update {
    /// Runs in a task of its own, if there is memory to spare for that.
    pub fn spawn(self, context: &RequestContext) {
        let (of_request, cost) = (&context.active.claim, base_cost(&context.active.exchange));
        if !of_request.has_spare_room(cost) {
            return;
        }
        let claim = Claim::new(of_request.accounts.clone(), &of_request.connection, cost);
        let (worker, of_task) = (context.active.downstream.worker.clone(), claim.clone());
        let body = context.body.clone();
        let mut copy = Box::new(context.active.exchange.update_request());
        let task = tokio::task::spawn_local(async move {
            drop(self.run(&worker, &of_task, &mut copy, &body).await);
        });
        claim.task.get_or_init(|| task.abort_handle());
    }

    pub async fn run(
        mut self,
        worker: &Rc<Worker>,
        claim: &Rc<Claim>,
        exchange: &mut Exchange,
        body: &RequestBody,
    ) -> Result<Fetched, LocalReply> {
        let route = exchange.route.clone();
        let proxying = route.proxying.as_ref().ok_or(Reason::NoProxyPass)?;
        let (for_whole, is_revalidating) = self.for_whole_response(exchange, proxying);
        let body = if proxying.without_body {
            &RequestBody::default()
        } else {
            body
        };
        let request = UpstreamRequest {
            worker,
            claim,
            exchange,
            proxying: &for_whole,
            headers: &for_whole.headers,
            body,
            hidden: None,
        };
        let outcome = request.run().await;
        if let Some(stale) = self.stale.clone().filter(|stale| self.stands_in(stale, &outcome)) {
            self.ticket.pass();
            exchange.end_try();
            return Ok(Fetched::Entry(CacheStatus::Stale, stale));
        }
        let answer = match outcome {
            Ok(answer) => answer,
            Err(reply) => {
                self.ticket.pass();
                return Err(reply);
            }
        };
        let download = |connection| Download::new(connection, worker.clone(), proxying.timeouts.read);
        if is_revalidating
            && answer.head.status == StatusCode::NOT_MODIFIED
            && let Some(stale) = self.stale.take()
        {
            drop(download(answer.connection));
            exchange.end_try();
            return Ok(Fetched::Entry(
                CacheStatus::Revalidated,
                self.renew(&stale, &answer.head.headers, worker, exchange, proxying),
            ));
        }
        let judged = self.judge(&answer.head, exchange, proxying);
        let is_forbidden = judged.is_err();
        let is_bodiless = for_whole.method.as_ref().unwrap_or(&exchange.method) == Method::HEAD
            && !self.query.caching.key_has(Builtin::RequestMethod);
        let freshness = judged
            .ok()
            .flatten()
            .filter(|_| !is_bodiless && self.may_store(&answer.head, exchange, proxying));
        let vary = if !self.query.caching.is_standard() && proxying.ignored_headers().contains(&header::VARY) {
            Some(Box::default())
        } else {
            freshness::vary(&answer.head.headers)
        };
        let Some((freshness, vary)) = freshness.zip(vary) else {
            // The page has been deleted or forbidden since it was stored.
            if self.query.caching.is_standard() && self.stale.is_some() && !answer.head.status.is_server_error() {
                worker.shared.cache.remove(&self.ticket.key);
            }

            self.ticket.pass();
            return Ok(Fetched::Unstored(answer, is_forbidden));
        };
        let (identity, key) = self.query.place(vary, self.stale.as_deref(), exchange, proxying);
        self.ticket.key = key.clone();
        let entry = Entry::new(identity, &answer.head, freshness);
        let download = download(answer.connection).due_by(answer.deadline);
        let stats = download.stats.clone();
        let payload = cache::record(download, entry, self.ticket, worker.shared.spill_dir.clone(), claim).await;
        Ok(Fetched::Storing(answer.head, payload, stats))
    }

    /// The route's settings without the client's conditions and ranges, and whether they ask if the old entry still holds.
    fn for_whole_response(&self, exchange: &Exchange, proxying: &Proxying) -> (Proxying, bool) {
        let (caching, mut for_whole) = (&self.query.caching, proxying.clone());
        if converts_head(exchange, proxying, caching) {
            for_whole.method = Some(Method::GET);
        }
        let old = self
            .stale
            .as_ref()
            .filter(|old| (caching.revalidates || caching.is_standard()) && matches!(old.status.as_u16(), 200 | 206));
        let validator = |name: HeaderName| old.and_then(|old| old.headers.get(name)?.to_str().ok());
        let replaced = [
            (header::IF_MODIFIED_SINCE, validator(header::LAST_MODIFIED)),
            (header::IF_NONE_MATCH, validator(header::ETAG)),
            (header::IF_UNMODIFIED_SINCE, None),
            (header::IF_MATCH, None),
            (header::RANGE, None),
            (header::IF_RANGE, None),
        ];
        let mut is_revalidating = false;
        for (name, value) in replaced.into_iter().filter(|(name, _)| !proxying.headers.lists(name)) {
            is_revalidating |= value.is_some();
            for_whole
                .headers
                .add(name, value.map(Template::literal).unwrap_or_default());
        }
        (for_whole, is_revalidating)
    }

    /// Whether the expired entry is served in place of this outcome.
    fn stands_in(&self, stale: &Entry, outcome: &Result<UpstreamResponse, LocalReply>) -> bool {
        let (caching, on) = (&self.query.caching, &self.query.caching.stale_on);
        let is_in_grace = stale.freshness.holds(Instant::now(), stale.freshness.if_error);
        match outcome {
            Ok(answer) if caching.is_standard() => {
                is_in_grace && matches!(answer.head.status.as_u16(), 500 | 502..=504)
            }
            Ok(answer) => on.statuses.contains(&answer.head.status.as_u16()),
            Err(reply) if reply.status < 500 => false,
            Err(_) if is_in_grace || caching.is_standard() => is_in_grace,
            Err(reply) if reply.reason == Reason::UpstreamInvalid => on.invalid_header,
            Err(reply) if reply.status == 504 => on.timeout,
            Err(_) => on.error,
        }
    }

    /// For how long the response would be fresh.
    fn judge(&self, head: &Parts, exchange: &Exchange, proxying: &Proxying) -> Result<Option<Freshness>, Forbidden> {
        let (caching, status) = (&self.query.caching, head.status.as_u16());
        if !caching.is_standard() {
            return freshness::as_nginx(&head.headers, proxying.ignored_headers(), caching.lifetime_of(status));
        }
        let freshness = freshness::as_standard(status, &head.headers, is_personal(exchange));
        Ok(freshness.filter(|_| !CacheControl::of(&exchange.headers).has("no-store")))
    }

    fn may_store(&self, head: &Parts, exchange: &mut Exchange, proxying: &Proxying) -> bool {
        let (caching, buffering) = (&self.query.caching, proxying.response_buffering);
        let (acceleration, _) = Acceleration::read(&head.headers, proxying);
        let is_buffered = acceleration
            .buffering
            .unwrap_or(buffering.enabled || buffering.is_unsaid || caching.is_standard());
        if !caching.no_cache.is_empty() {
            exchange.upstream_headers = Some(Box::new(head.headers.clone()));
        }
        is_buffered
            && acceleration.redirect.is_none()
            && !head.status.is_informational()
            && !is_any_set(&caching.no_cache, exchange)
    }

    /// Gives an entry that has not changed a new lifetime. `news` are the headers of the 304.
    fn renew(
        self,
        old: &Entry,
        news: &HeaderMap,
        worker: &Worker,
        exchange: &Exchange,
        proxying: &Proxying,
    ) -> Arc<Entry> {
        let mut head = old.head();
        let freshness = if self.query.caching.is_standard() {
            head.headers.remove(header::AGE);
            let mut news = news.clone();
            news.remove(header::CONTENT_LENGTH);
            head.headers.extend(news);
            self.judge(&head, exchange, proxying).ok().flatten()
        } else {
            let of_news = freshness::as_nginx(news, proxying.ignored_headers(), None)
                .ok()
                .flatten();
            of_news.or_else(|| self.judge(&head, exchange, proxying).ok().flatten())
        };
        let mut entry = Entry::new(old.identity.clone(), &head, freshness.unwrap_or(old.freshness));
        entry.body = old.body.clone();
        if freshness.is_some() {
            return self.ticket.store(entry);
        }
        if self.query.caching.is_standard() {
            worker.shared.cache.remove(&self.ticket.key);
        }
        self.ticket.pass();
        Arc::new(entry)
    }
}

/// Whether the request is a HEAD that goes upstream as a GET.
pub fn converts_head(exchange: &Exchange, proxying: &Proxying, caching: &Caching) -> bool {
    exchange.method == Method::HEAD && proxying.method.is_none() && (caching.converts_head || caching.is_standard())
}

/// Whether the backend may know who asks.
pub fn is_personal(exchange: &Exchange) -> bool {
    let access = &exchange.route.access;
    let has_credentials =
        exchange.headers.contains_key(header::AUTHORIZATION) || exchange.headers.contains_key(header::COOKIE);
    has_credentials || access.password.is_some() || access.external.is_some() || exchange.host.tls.client_auth.is_some()
}
