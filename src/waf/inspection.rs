//! The threads that run the engine, and the bounds on what waits for them. What finds no room is refused.

use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::engine::{RuleSet, Transaction};
use super::loader::LOG_FILES;
use super::message::{Denial, Finding, Step};

/// Requests that wait for a thread: in all, and of one Ingress.
const LONGEST_QUEUE: usize = 4096;
const LONGEST_OWN_QUEUE: usize = 256;
/// The bytes of bodies that the engine holds: in all, of one Ingress, of one request, and of one response.
const MOST_HELD: usize = 512 << 20;
const MOST_OWN_HELD: usize = 128 << 20;
const LARGEST_REQUEST: usize = 64 << 20;
const LARGEST_RESPONSE: usize = 4 << 20;
const MOST_HITS: usize = 64;
/// The engine's parsers recurse.
const STACK: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// A rule matched, and none denied.
    Detected,
    Blocked,
    /// It could not be inspected.
    Refused(&'static str),
}

pub struct Report {
    pub outcome: Outcome,
    /// The engine's line for each rule that matched.
    pub hits: Vec<String>,
}

pub struct Inspectors {
    threads: usize,
    on_thread_start: fn(),
    /// Started for the first request, so that a replica without a firewall has no such threads.
    runtime: OnceLock<io::Result<Runtime>>,
    waiting: Semaphore,
    room: Arc<Semaphore>,
}

/// Of one Ingress. Only its head waits for a thread, so a flood at one Ingress does not hold up another's requests.
pub struct Queue {
    waiting: Semaphore,
    head: Semaphore,
    room: Arc<Semaphore>,
}

struct Answer {
    denial: Option<Denial>,
    /// The engine wants no more of the body.
    is_full: bool,
}

enum Message {
    Steps(Vec<Step>, oneshot::Sender<Answer>),
    Refused(&'static str),
}

/// One request and its response. Dropping it runs the logging phase and makes the report.
pub struct Inspection {
    messages: mpsc::UnboundedSender<Message>,
    /// Whether the engine takes more of the current body.
    pub wants_more: bool,
}

impl Drop for Inspectors {
    fn drop(&mut self) {
        self.runtime.take().into_iter().flatten().for_each(Runtime::shutdown_background);
    }
}

impl Inspectors {
    pub fn new(threads: usize, on_thread_start: fn()) -> Self {
        let (waiting, room) = (Semaphore::new(LONGEST_QUEUE), Semaphore::new(MOST_HELD).into());
        Self { threads, on_thread_start, runtime: OnceLock::new(), waiting, room }
    }

    pub fn queue(&self) -> Queue {
        let (waiting, room) = (Semaphore::new(LONGEST_OWN_QUEUE), Semaphore::new(MOST_OWN_HELD).into());
        Queue { waiting, head: Semaphore::new(self.threads * 2), room }
    }

    pub fn begin(
        &self,
        queue: &Queue,
        rules: Arc<RuleSet>,
        id: Option<String>,
        report: impl FnOnce(Report) + Send + 'static,
    ) -> Inspection {
        let (messages, inbox) = mpsc::unbounded_channel();
        let runtime = self.runtime.get_or_init(|| {
            let mut builder = Builder::new_multi_thread();
            // Without the last, a thread would take work from the workers only now and then.
            builder.worker_threads(self.threads).thread_name("waf").thread_stack_size(STACK).global_queue_interval(1);
            builder.on_thread_start(self.on_thread_start).build()
        });
        match runtime {
            Ok(runtime) => {
                let shares = [&queue.room, &self.room].map(|room| Share { room: room.clone(), held: None });
                runtime.spawn(async move { report(inspect(&rules, id, inbox, shares).await) });
            }
            Err(_) => report(Report { outcome: Outcome::Refused("its threads cannot be started"), hits: Vec::new() }),
        }
        Inspection { messages, wants_more: true }
    }

    /// For the steps of a request, which has reached no backend yet and so can be turned away.
    pub async fn in_turn(&self, queue: &Queue, inspection: &mut Inspection, steps: Vec<Step>) -> Result<(), Denial> {
        let Ok(_places) = queue.waiting.try_acquire().and_then(|own| Ok((own, self.waiting.try_acquire()?))) else {
            drop(inspection.messages.send(Message::Refused("too many requests wait for it")));
            return Err(refusal(503));
        };
        let _head = queue.head.acquire().await;
        inspection.show(steps).await
    }
}

impl Inspection {
    pub async fn show(&mut self, steps: Vec<Step>) -> Result<(), Denial> {
        let (reply, answer) = oneshot::channel();
        drop(self.messages.send(Message::Steps(steps, reply)));
        let Answer { denial, is_full } = answer.await.map_err(|_| refusal(500))?;
        self.wants_more = !is_full;
        denial.map_or(Ok(()), Err)
    }

    /// The same without waiting for the answer.
    pub fn tell(&self, steps: Vec<Step>) {
        drop(self.messages.send(Message::Steps(steps, oneshot::channel().0)));
    }
}

fn refusal(status: u16) -> Denial {
    Denial { status, location: None }
}

async fn inspect(
    rules: &RuleSet,
    id: Option<String>,
    mut inbox: mpsc::UnboundedReceiver<Message>,
    shares: [Share; 2],
) -> Report {
    let hits = Arc::new(Mutex::new(Vec::new()));
    let noted = hits.clone();
    let note = move |line: &str| {
        let mut hits = noted.lock();
        if hits.len() < MOST_HITS {
            hits.push(line.to_owned());
        }
    };
    let Ok(transaction) = rules.begin(id.as_deref(), note) else {
        return Report { outcome: Outcome::Refused(FAILED), hits: Vec::new() };
    };
    let mut run = Run { transaction, shares, body: 0, outcome: Outcome::Passed, has_begun: false };
    while let Some(message) = inbox.recv().await {
        match message {
            Message::Steps(..) if matches!(run.outcome, Outcome::Refused(_)) => {}
            Message::Steps(steps, reply) => drop(reply.send(run.take_all(&steps))),
            Message::Refused(cause) => run.outcome = Outcome::Refused(cause),
        }
    }
    if run.has_begun {
        run.take_all(&[Step::Logging]);
    }
    let hits = std::mem::take(&mut *hits.lock());
    let is_detected = run.outcome == Outcome::Passed && !hits.is_empty();
    Report { outcome: if is_detected { Outcome::Detected } else { run.outcome }, hits }
}

const FAILED: &str = "the engine failed";

/// What one request has taken of the room for bodies.
struct Share {
    room: Arc<Semaphore>,
    held: Option<OwnedSemaphorePermit>,
}

impl Share {
    fn grow(&mut self, bytes: usize) -> bool {
        let Ok(mut held) = self.room.clone().try_acquire_many_owned(bytes as u32) else { return false };
        self.held.take().into_iter().for_each(|before| held.merge(before));
        self.held = Some(held);
        true
    }
}

struct Run<'a> {
    transaction: Transaction<'a>,
    shares: [Share; 2],
    /// How much of the current body the engine has.
    body: usize,
    outcome: Outcome,
    has_begun: bool,
}

impl Run<'_> {
    fn take_all(&mut self, steps: &[Step]) -> Answer {
        let _files = LOG_FILES.read();
        self.has_begun = true;
        let mut is_full = false;
        for step in steps {
            let (denial, outcome) = match self.take(step, &mut is_full) {
                Ok(None) => continue,
                Ok(Some(denial)) => (denial, Outcome::Blocked),
                Err((status, cause)) => (refusal(status), Outcome::Refused(cause)),
            };
            if !matches!(step, Step::Logging) && self.outcome == Outcome::Passed {
                self.outcome = outcome;
            }
            return Answer { denial: Some(denial), is_full: true };
        }
        Answer { denial: None, is_full }
    }

    fn take(&mut self, step: &Step, is_full: &mut bool) -> Result<Option<Denial>, (u16, &'static str)> {
        let Finding { denial, kept } = self.transaction.take(step).map_err(|_| (500, FAILED))?;
        self.body += kept;
        match step {
            Step::RequestBody(_) if self.body > LARGEST_REQUEST => return Err((413, "the body is too large for it")),
            Step::RequestBody(bytes) => *is_full = kept < bytes.len(),
            Step::ResponseBody(bytes) => *is_full = kept < bytes.len() || self.body >= LARGEST_RESPONSE,
            _ => (self.body, *is_full) = (0, false),
        }
        if kept > 0 && !self.shares.iter_mut().all(|share| share.grow(kept)) {
            return Err((503, "it holds too many bodies"));
        }
        Ok(denial)
    }
}
