//! What a worker tells telemetry.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use http::HeaderMap;

use super::answers::WorkerAnswers;
use super::metrics::{Activity, streams};
use super::{Telemetry, cache, logs, traces};
use crate::engine::exchange::Exchange;
use crate::engine::session::Session;
use crate::model::observe::AccessLog;
use crate::model::reason::Reason;
use crate::model::route::Origin;
use crate::model::stream_log::StreamLog;
use crate::model::streams::Port;
use crate::panics;

/// One for each worker, made on the worker's own thread.
pub struct Recorder {
    telemetry: Arc<Telemetry>,
    worker: usize,
    activity: Arc<Activity>,
    answers: Arc<WorkerAnswers>,
    line: RefCell<Vec<u8>>,
}

impl Recorder {
    pub fn new(telemetry: &Arc<Telemetry>) -> Self {
        logs::mark_worker_thread();
        let (worker, activity) = telemetry.metrics.add_worker();
        Self {
            telemetry: telemetry.clone(),
            worker,
            activity,
            answers: telemetry.metrics.answers.add_worker(),
            line: RefCell::default(),
        }
    }

    pub fn connection_opened(&self) {
        self.activity.connections.open();
    }

    pub fn connection_closed(&self) {
        self.activity.connections.close();
    }

    pub fn request_started(&self) {
        self.activity.requests.open();
    }

    /// Counts an answer of hyper's own, to what it could not read as a request.
    pub fn answered_unread(&self, reason: Reason) {
        self.answers.count_unread(reason);
    }

    pub fn routed(&self, exchange: &mut Exchange) {
        panics::tripwire("routing", &exchange.target);
        if exchange.route.observation.tracing.is_some() && exchange.notes.trace.is_none() {
            traces::start_request(exchange);
        }
    }

    /// Comes before each try. Returns the headers that carry its span, if it has one.
    pub fn sending(&self, exchange: &mut Exchange) -> Option<Box<HeaderMap>> {
        panics::tripwire("sending", &exchange.target);
        if exchange.notes.trace.is_some() {
            traces::start_try(exchange)
        } else {
            None
        }
    }

    pub fn finished(&self, exchange: &mut Exchange, now: Instant) {
        self.activity.requests.close();
        // This also runs while a panic unwinds, when a second one that got out would abort the process.
        panics::contain(|| self.record(exchange, now));
    }

    fn record(&self, exchange: &mut Exchange, now: Instant) {
        panics::tripwire("logging", &exchange.target);
        self.telemetry.metrics.routes.record(self.worker, exchange, now);
        if let Some(reason) = exchange.reason {
            self.answers.record(exchange, reason, now);
        }
        if let Some(status) = exchange.cache_status {
            cache::count(status);
        }
        tracing::debug!(
            host = &*exchange.host.name,
            path = &*String::from_utf8_lossy(exchange.path()),
            ingress = exchange.origin.as_deref().map(Origin::name),
            tries = ?exchange.tries,
            status = exchange.status,
            reason = exchange.reason.map(<&str>::from),
            "a request finished"
        );
        traces::finish(exchange);
        self.log_if(exchange, |_| !exchange.route.observation.unlogged);
    }

    pub fn subrequest_started(&self, parent: &mut Exchange, child: &mut Exchange) {
        traces::start_subrequest(parent, child);
    }

    pub fn subrequest_finished(&self, child: &mut Exchange) {
        traces::finish(child);
        self.log_if(child, |log| log.subrequests);
    }

    pub fn stream_opened(&self, session: &Session) {
        streams::opened(session);
    }

    pub fn stream_closed(&self, session: &Session, log: Option<&StreamLog>) {
        streams::closed(session);
        if let Some(log) = log {
            logs::log_stream(log, session, &mut self.line.borrow_mut());
        }
    }

    pub fn datagram_dropped(&self, port: Port) {
        streams::dropped(port);
    }

    fn log_if(&self, exchange: &Exchange, wanted: impl Fn(&AccessLog) -> bool) {
        if let Some(log) = &exchange.snapshot.global.observation.access_log
            && wanted(log)
        {
            logs::log_request(log, exchange, &mut self.line.borrow_mut());
        }
    }
}
