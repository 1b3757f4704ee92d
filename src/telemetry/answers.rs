//! The answers that the proxy makes itself: their counts, their lines in the error log, and the most recent ones.
//!
//! Each worker keeps its own, since a redirect to HTTPS is as common as a proxied request.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::logs::ANSWER_EVENT;
use super::metrics::caps::{Cap, FOLDED, Share, short};
use crate::base::budget::Charge;
use crate::base::key::Key;
use crate::engine::exchange::Exchange;
use crate::model::reason::Reason;
use crate::script::variable::Builtin;

/// The most counters, each of one worker, Ingress and reason.
const MAX_COUNTERS: u64 = 100_000;
/// How many of its logged answers a worker remembers.
const RECENT: usize = 100;
/// How often a worker logs one Ingress's errors of one reason.
const ERRORS: Pace = Pace {
    burst: 5,
    interval: Duration::from_secs(1),
};
/// The same for what is no error, such as a redirect. Every Ingress has those, so they are also limited together.
const ROUTINE: Pace = Pace {
    burst: 1,
    interval: Duration::from_secs(60),
};
const ALL_ROUTINE: Pace = Pace {
    burst: 20,
    interval: Duration::from_secs(5),
};

/// So many lines at once, and then one in each interval.
struct Pace {
    burst: u32,
    interval: Duration,
}

/// When the lines so far would have been logged, had each waited for its interval.
type LoggedUntil = Option<Instant>;

impl Pace {
    fn admits(&self, logged_until: &mut LoggedUntil, now: Instant) -> bool {
        let turn = logged_until.map_or(now, |until| until.max(now));
        let is_admitted = turn <= now + self.interval * (self.burst - 1);
        if is_admitted {
            *logged_until = Some(turn + self.interval);
        }
        is_admitted
    }
}

/// An answer that was logged. It has no query and no header, since those hold secrets.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub time: Timestamp,
    pub reason: Reason,
    pub status: u16,
    pub client: String,
    pub request_id: String,
    /// As `namespace/name`. It is empty if no Ingress has the request.
    pub ingress: String,
    pub method: String,
    pub host: String,
    pub path: String,
}

pub struct Answers {
    pub(super) cap: Arc<Cap>,
    workers: Mutex<Vec<Arc<WorkerAnswers>>>,
}

/// Only a scrape competes for the lock.
#[repr(align(64))]
pub struct WorkerAnswers {
    cap: Arc<Cap>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_ingress: HashMap<Key, (Share, Vec<Counter>)>,
    without_ingress: Vec<Counter>,
    /// Those that found no room under the cap.
    folded: Vec<Counter>,
    recent: VecDeque<Answer>,
    routine: LoggedUntil,
}

struct Counter {
    reason: Reason,
    count: u64,
    errors: LoggedUntil,
    routine: LoggedUntil,
    _place: Option<Charge>,
}

impl Default for Answers {
    fn default() -> Self {
        Self {
            cap: Cap::new("answers", MAX_COUNTERS),
            workers: Mutex::default(),
        }
    }
}

impl Answers {
    pub fn add_worker(&self) -> Arc<WorkerAnswers> {
        let worker = Arc::new(WorkerAnswers {
            cap: self.cap.clone(),
            state: Mutex::default(),
        });
        self.workers.lock().push(worker.clone());
        worker
    }

    /// Frees the counters of the Ingresses that are gone.
    pub fn sweep(&self, ingresses: &HashSet<&Key>) {
        for worker in self.workers.lock().iter() {
            worker.state.lock().by_ingress.retain(|key, _| ingresses.contains(key));
        }
    }

    /// The count for each Ingress and reason.
    pub fn totals(&self) -> BTreeMap<(Key, &'static str), u64> {
        let (nobody, others) = (Key::default(), Key::new(FOLDED, FOLDED));
        let mut totals = BTreeMap::new();
        for worker in self.workers.lock().iter() {
            // The worker waits for the lock, so only a flat copy is made under it.
            let mut counts = Vec::new();
            let state = worker.state.lock();
            let lists = state.by_ingress.iter().map(|(key, (_, counters))| (key, counters));
            for (key, counters) in lists.chain([(&nobody, &state.without_ingress), (&others, &state.folded)]) {
                counts.extend(
                    counters
                        .iter()
                        .map(|each| ((key.clone(), each.reason.into()), each.count)),
                );
            }
            drop(state);
            for (labels, count) in counts {
                *totals.entry(labels).or_default() += count;
            }
        }
        totals
    }

    /// Newest first.
    pub fn recent(&self) -> Vec<Answer> {
        let mut all = Vec::new();
        for worker in self.workers.lock().iter() {
            all.extend(worker.state.lock().recent.iter().cloned());
        }
        all.sort_by_key(|answer| std::cmp::Reverse(answer.time));
        all.truncate(RECENT);
        all
    }
}

impl WorkerAnswers {
    /// Counts an answer to what could not be read as a request. `refusals` logs those.
    pub fn count_unread(&self, reason: Reason) {
        self.state.lock().counter(None, reason, &self.cap).count += 1;
    }

    pub fn record(&self, exchange: &Exchange, reason: Reason, now: Instant) {
        let mut state = self.state.lock();
        let counter = state.counter(exchange.culprit(), reason, &self.cap);
        counter.count += 1;
        let is_logged = if exchange.status >= 400 {
            ERRORS.admits(&mut counter.errors, now)
        } else {
            ROUTINE.admits(&mut counter.routine, now) && ALL_ROUTINE.admits(&mut state.routine, now)
        };
        if !is_logged {
            return;
        }
        let answer = Answer::new(exchange, reason);
        answer.log();
        state.recent.truncate(RECENT - 1);
        state.recent.push_front(answer);
    }
}

impl State {
    fn counter(&mut self, ingress: Option<&Key>, reason: Reason, cap: &Arc<Cap>) -> &mut Counter {
        let Some(key) = ingress else {
            return find_or_add(&mut self.without_ingress, reason, None);
        };
        if !self.by_ingress.contains_key(key) {
            let share = cap.share(&key.namespace, u64::MAX);
            self.by_ingress.insert(key.clone(), (share, Vec::new()));
        }
        if let Some((share, counters)) = self.by_ingress.get_mut(key) {
            if counters.iter().any(|each| each.reason == reason) {
                return find_or_add(counters, reason, None);
            }
            match share.place() {
                Some(place) => return find_or_add(counters, reason, Some(place)),
                None => share.note_folded(&key.namespace, &key.name),
            }
        }
        find_or_add(&mut self.folded, reason, None)
    }
}

fn find_or_add(counters: &mut Vec<Counter>, reason: Reason, place: Option<Charge>) -> &mut Counter {
    let found = counters.iter().position(|each| each.reason == reason);
    let index = found.unwrap_or_else(|| {
        counters.reserve_exact(1);
        counters.push(Counter {
            reason,
            count: 0,
            errors: None,
            routine: None,
            _place: place,
        });
        counters.len() - 1
    });
    &mut counters[index]
}

impl Answer {
    fn new(exchange: &Exchange, reason: Reason) -> Self {
        Self {
            time: Timestamp::now(),
            reason,
            status: exchange.status,
            client: exchange.client.address.ip().to_string(),
            request_id: short(&String::from_utf8_lossy(&exchange.builtin(Builtin::ReqId))).into(),
            ingress: exchange.culprit().map(Key::to_string).unwrap_or_default(),
            method: short(exchange.method.as_str()).into(),
            host: short(&exchange.hostname).into(),
            path: short(exchange.target.path()).into(),
        }
    }

    fn log(&self) {
        // The level of an event has to be a constant.
        macro_rules! line {
            ($level:ident) => {
                tracing::$level!(
                    name: ANSWER_EVENT,
                    reason = <&str>::from(self.reason),
                    status = self.status,
                    client = self.client,
                    request_id = self.request_id,
                    ingress = self.ingress,
                    method = self.method,
                    host = self.host,
                    path = self.path,
                    "answered by the proxy: {}",
                    self.reason.describe()
                )
            };
        }
        match self.status {
            ..400 => line!(info),
            400..500 => line!(warn),
            500.. => line!(error),
        }
    }
}
