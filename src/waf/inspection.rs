//! One request and its response on their way through the engine, and the memory that this takes.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::collections::Store;
use super::engine::Transaction;
use super::growth::Growth;
use super::lane::Lane;
use super::load::{LOG_FILES, Load};
use super::message::{Denial, Finding, Step};
use crate::base::budget::{Account, Charge};

/// The most bytes that the engine keeps of a request's body, and of a response's.
const MAX_REQUEST_SIZE: u64 = 64 << 20;
const MAX_RESPONSE_SIZE: u64 = 4 << 20;
/// The most matched rules that one report lists, and the most bytes of each.
const MAX_HITS: usize = 64;
const MAX_HIT_LENGTH: usize = 4096;
/// How many copies the engine makes of a body when it runs rules on it.
const BODY_COPIES: u64 = 3;
/// A request is let in only if there is room for this much. In return, no later step is refused for needing as little.
const SMALL: u64 = 64 << 10;

const FAILED: &str = "the engine failed";
const NO_MEMORY: &str = "its Ingress has used up its share of memory";
const ABANDONED: &str = "its client left while it waited";

/// How the inspection of a request ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// A rule matched, and none denied.
    Detected,
    Blocked,
    /// The request could not be inspected, for this cause.
    Refused(&'static str),
}

/// The result of a finished inspection.
pub struct Report {
    pub outcome: Outcome,
    /// The engine's line for each rule that matched.
    pub hits: Vec<String>,
}

/// What a request is inspected with, and who pays for it.
pub(super) struct Subject {
    pub load: Arc<Load>,
    pub lane: Arc<Lane>,
    pub memory: Arc<Account>,
    pub id: Option<String>,
}

/// The engine's reply to a batch of steps.
struct Answer {
    denial: Option<Denial>,
    /// Whether the engine wants no more of the body.
    is_full: bool,
}

/// What an [`Inspection`] sends to the task that runs the engine for it.
enum Message {
    Steps(Vec<Step>, Option<oneshot::Sender<Answer>>),
    Refused(&'static str),
}

/// A handle on the inspection of one request and its response. Dropping it runs the logging phase and makes the report.
pub struct Inspection {
    messages: mpsc::UnboundedSender<Message>,
    /// Whether the engine takes more of the current body.
    pub wants_more: bool,
}

impl Inspection {
    /// Returns the handle, and the task that runs the engine for it.
    pub(super) fn new(subject: Subject) -> (Self, impl Future<Output = Report> + Send) {
        let (messages, inbox) = mpsc::unbounded_channel();
        let handle = Self {
            messages,
            wants_more: true,
        };
        (handle, inspect(subject, inbox))
    }

    /// Shows `steps` to the engine and waits for its answer.
    pub async fn show(&mut self, steps: Vec<Step>) -> Result<(), Denial> {
        let (reply, answer) = oneshot::channel();
        let _ = self.messages.send(Message::Steps(steps, Some(reply)));
        let Answer { denial, is_full } = answer.await.map_err(|_| refusal(500))?;
        self.wants_more = !is_full;
        match denial {
            Some(denial) => Err(denial),
            None => Ok(()),
        }
    }

    /// Shows `steps` to the engine without waiting for its answer.
    pub fn tell(&self, steps: Vec<Step>) {
        let _ = self.messages.send(Message::Steps(steps, None));
    }

    /// Gives the inspection up, and returns the answer for the client.
    pub(super) fn refuse(&self, cause: &'static str) -> Denial {
        let _ = self.messages.send(Message::Refused(cause));
        refusal(503)
    }
}

/// Makes the denial of a request that could not be inspected.
fn refusal(status: u16) -> Denial {
    Denial {
        status,
        location: None,
        is_by_rule: false,
    }
}

/// Runs one transaction of the engine on the messages in `inbox`, until the [`Inspection`] is dropped.
async fn inspect(subject: Subject, mut inbox: mpsc::UnboundedReceiver<Message>) -> Report {
    let Subject { load, lane, memory, id } = subject;
    let hits = Arc::new(Mutex::new(Vec::new()));
    let noted = hits.clone();
    let note = move |line: &str| {
        let mut hits = noted.lock();
        if hits.len() < MAX_HITS {
            hits.push(line[..line.floor_char_boundary(MAX_HIT_LENGTH)].to_owned());
        }
    };
    let Some(rules) = load.rules() else {
        return Report {
            outcome: Outcome::Refused(FAILED),
            hits: Vec::new(),
        };
    };
    let store = load.collections.store();
    let mut inspector = Inspector {
        transaction: rules.set.begin(&store.instance, id.as_deref(), note),
        store: &store,
        growth: rules.growth,
        charge: Charge::new(memory.clone()),
        shown: 0,
        body: 0,
        outcome: Outcome::Passed,
        has_begun: false,
    };
    inspector.follow(&mut inbox, &lane).await;
    let mut outcome = inspector.outcome;
    let left_behind = if inspector.has_begun {
        lane.run(|| inspector.finish()).await
    } else {
        inspector.finish()
    };
    load.collections.settle(&store, &memory, left_behind);
    let hits = std::mem::take(&mut *hits.lock());
    if outcome == Outcome::Passed && !hits.is_empty() {
        outcome = Outcome::Detected;
    }
    Report { outcome, hits }
}

/// The state of one inspection on the engine's side.
struct Inspector<'a> {
    transaction: Transaction<'a>,
    store: &'a Store,
    growth: Growth,
    /// What the engine holds for the transaction.
    charge: Charge,
    /// How many bytes the engine has been shown: in all, and of the current body.
    shown: u64,
    body: u64,
    outcome: Outcome,
    has_begun: bool,
}

impl Inspector<'_> {
    /// Answers messages until the [`Inspection`] is dropped, or stops waiting for an answer.
    async fn follow(&mut self, inbox: &mut mpsc::UnboundedReceiver<Message>, lane: &Lane) {
        while let Some(message) = inbox.recv().await {
            match message {
                Message::Refused(cause) => self.outcome = Outcome::Refused(cause),
                Message::Steps(..) if matches!(self.outcome, Outcome::Refused(_)) => {}
                Message::Steps(steps, None) => _ = lane.run(|| self.run_steps(&steps)).await,
                // The steps of clients that have left would otherwise pile up outside every queue.
                Message::Steps(steps, Some(mut reply)) => tokio::select! {
                    biased;
                    () = reply.closed() => break,
                    answer = lane.run(|| self.run_steps(&steps)) => drop(reply.send(answer)),
                },
            }
        }
        if !self.has_begun && self.outcome == Outcome::Passed {
            self.outcome = Outcome::Refused(ABANDONED);
        }
    }

    /// Runs the logging phase, ends the transaction, and returns how much that has added to the collections.
    fn finish(mut self) -> i64 {
        if self.has_begun {
            self.run_steps(&[Step::Logging]);
        }
        self.transaction.end()
    }

    /// Runs steps until one is denied or cannot be inspected.
    fn run_steps(&mut self, steps: &[Step]) -> Answer {
        let store = self.store;
        let _locks = (store.turn(), LOG_FILES.read());
        let mut is_full = false;
        for step in steps {
            let (denial, outcome) = match self.run_step(step, &mut is_full) {
                Ok(None) => continue,
                Ok(Some(denial)) => (denial, Outcome::Blocked),
                Err((status, cause)) => (refusal(status), Outcome::Refused(cause)),
            };
            if !matches!(step, Step::Logging) && self.outcome == Outcome::Passed {
                self.outcome = outcome;
            }
            return Answer {
                denial: Some(denial),
                is_full: true,
            };
        }
        Answer { denial: None, is_full }
    }

    /// Runs one step within the Ingress's share of memory. An error is the status and cause of a refusal.
    fn run_step(&mut self, step: &Step, is_full: &mut bool) -> Result<Option<Denial>, (u16, &'static str)> {
        // A step cannot be stopped, so what it is likely to need is set aside first, and what it has kept is counted
        // after it.
        let (before, needed) = (self.charge.amount(), self.room_for(step));
        if needed > SMALL && !self.charge.try_add(needed) {
            return Err((503, NO_MEMORY));
        }
        self.has_begun = true;
        let finding = self.transaction.take(step);
        let held = self.transaction.held();
        self.charge.set(before);
        let has_room = held <= before + SMALL || self.charge.try_add(held - before);
        self.charge.set(held);

        let Finding { denial, kept } = finding.map_err(|_| (500, FAILED))?;
        self.shown += step.head_size() + kept as u64;
        self.body += kept as u64;
        match step {
            Step::RequestBody(_) if self.body > MAX_REQUEST_SIZE => return Err((413, "the body is too large for it")),
            Step::RequestBody(bytes) => *is_full = kept < bytes.len(),
            Step::ResponseBody(bytes) => *is_full = kept < bytes.len() || self.body >= MAX_RESPONSE_SIZE,
            _ => {
                self.body = 0;
                *is_full = false;
            }
        }
        if !has_room && denial.is_none() {
            return Err((503, NO_MEMORY));
        }
        Ok(denial)
    }

    /// The memory that a step may take while it runs.
    fn room_for(&self, step: &Step) -> u64 {
        let of_rules = self.growth.room_for(self.shown + step.head_size());
        match step {
            Step::RequestBody(bytes) | Step::ResponseBody(bytes) => bytes.len() as u64,
            Step::RequestHead(_) => SMALL + step.head_size() + of_rules,
            Step::EndOfRequest | Step::EndOfResponse => self.body * BODY_COPIES + of_rules,
            Step::ResponseHead(..) | Step::Logging => of_rules,
        }
    }
}
