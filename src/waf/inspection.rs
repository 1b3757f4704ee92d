//! The threads that run the engine, and the bounds on what waits for them. What exceeds a bound is refused.

use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::engine::{RuleSet, Transaction};
use super::loader::LOG_FILES;
use super::message::{Denial, Finding, Step};

/// The most requests that wait for a thread: in all, and of one Ingress.
const MAX_QUEUE_LENGTH: usize = 4096;
const MAX_QUEUE_LENGTH_PER_INGRESS: usize = 256;
/// The most bytes of bodies that the engine holds: in all, of one Ingress, of one request, and of one response.
const MAX_HELD: usize = 512 << 20;
const MAX_HELD_PER_INGRESS: usize = 128 << 20;
const MAX_REQUEST_SIZE: usize = 64 << 20;
const MAX_RESPONSE_SIZE: usize = 4 << 20;
/// The most matched rules that one report lists.
const MAX_HITS: usize = 64;
/// The stack of each thread. It is large, since the engine's parsers recurse.
const STACK_SIZE: usize = 16 << 20;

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

/// The replica's threads that run the engine, with the bounds that all Ingresses share.
pub struct Inspectors {
    threads: usize,
    on_thread_start: fn(),
    /// The threads. They start with the first request, so that a replica without a firewall has none.
    runtime: OnceLock<io::Result<Runtime>>,
    /// Has a permit for each request that may wait.
    waiting: Semaphore,
    /// Has a permit for each byte of bodies that the engine may hold.
    memory: Arc<Semaphore>,
}

/// The queue and bounds of one Ingress. Only the requests at its front wait for a thread, so a flood at one Ingress
/// does not hold up another's requests.
pub struct Queue {
    waiting: Semaphore,
    /// Has a permit for each request at the front.
    running: Semaphore,
    memory: Arc<Semaphore>,
}

/// The engine's reply to a batch of steps.
struct Answer {
    denial: Option<Denial>,
    /// Whether the engine wants no more of the body.
    is_full: bool,
}

/// What an [`Inspection`] sends to the task that runs the engine for it.
enum Message {
    Steps(Vec<Step>, oneshot::Sender<Answer>),
    Refused(&'static str),
}

/// A handle on the inspection of one request and its response. Dropping it runs the logging phase and makes the report.
pub struct Inspection {
    messages: mpsc::UnboundedSender<Message>,
    /// Whether the engine takes more of the current body.
    pub wants_more: bool,
}

impl Drop for Inspectors {
    fn drop(&mut self) {
        if let Some(Ok(runtime)) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Inspectors {
    pub fn new(threads: usize, on_thread_start: fn()) -> Self {
        Self {
            threads,
            on_thread_start,
            runtime: OnceLock::new(),
            waiting: Semaphore::new(MAX_QUEUE_LENGTH),
            memory: Semaphore::new(MAX_HELD).into(),
        }
    }

    /// Makes the queue for one Ingress.
    pub fn queue(&self) -> Queue {
        Queue {
            waiting: Semaphore::new(MAX_QUEUE_LENGTH_PER_INGRESS),
            running: Semaphore::new(self.threads * 2),
            memory: Semaphore::new(MAX_HELD_PER_INGRESS).into(),
        }
    }

    fn start_runtime(&self) -> io::Result<Runtime> {
        Builder::new_multi_thread()
            .worker_threads(self.threads)
            .thread_name("waf")
            .thread_stack_size(STACK_SIZE)
            // Without this, a thread would take work from the workers only now and then.
            .global_queue_interval(1)
            .on_thread_start(self.on_thread_start)
            .build()
    }

    /// Starts to inspect a request. `report` is called once, when the inspection ends.
    pub fn begin(
        &self,
        queue: &Queue,
        rules: Arc<RuleSet>,
        id: Option<String>,
        report: impl FnOnce(Report) + Send + 'static,
    ) -> Inspection {
        let (messages, inbox) = mpsc::unbounded_channel();
        match self.runtime.get_or_init(|| self.start_runtime()) {
            Ok(runtime) => {
                let reservations = [&queue.memory, &self.memory].map(|memory| Reservation {
                    memory: memory.clone(),
                    held: None,
                });
                runtime.spawn(async move { report(inspect(&rules, id, inbox, reservations).await) });
            }
            Err(_) => report(Report {
                outcome: Outcome::Refused("its threads cannot be started"),
                hits: Vec::new(),
            }),
        }
        Inspection {
            messages,
            wants_more: true,
        }
    }

    /// Waits in the queue and then shows `steps` to the engine, or refuses with 503 if the queue is full. It is for the
    /// steps of a request, which has reached no backend yet and so can be turned away.
    pub async fn in_turn(&self, queue: &Queue, inspection: &mut Inspection, steps: Vec<Step>) -> Result<(), Denial> {
        let Ok(_waiting) = queue
            .waiting
            .try_acquire()
            .and_then(|own| Ok((own, self.waiting.try_acquire()?)))
        else {
            let _ = inspection
                .messages
                .send(Message::Refused("too many requests wait for it"));
            return Err(refusal(503));
        };
        let _running = queue.running.acquire().await;
        inspection.show(steps).await
    }
}

impl Inspection {
    /// Shows `steps` to the engine and waits for its answer.
    pub async fn show(&mut self, steps: Vec<Step>) -> Result<(), Denial> {
        let (reply, answer) = oneshot::channel();
        let _ = self.messages.send(Message::Steps(steps, reply));
        let Answer { denial, is_full } = answer.await.map_err(|_| refusal(500))?;
        self.wants_more = !is_full;
        match denial {
            Some(denial) => Err(denial),
            None => Ok(()),
        }
    }

    /// Shows `steps` to the engine without waiting for its answer.
    pub fn tell(&self, steps: Vec<Step>) {
        let _ = self.messages.send(Message::Steps(steps, oneshot::channel().0));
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
async fn inspect(
    rules: &RuleSet,
    id: Option<String>,
    mut inbox: mpsc::UnboundedReceiver<Message>,
    reservations: [Reservation; 2],
) -> Report {
    let hits = Arc::new(Mutex::new(Vec::new()));
    let noted = hits.clone();
    let note = move |line: &str| {
        let mut hits = noted.lock();
        if hits.len() < MAX_HITS {
            hits.push(line.to_owned());
        }
    };
    let Ok(transaction) = rules.begin(id.as_deref(), note) else {
        return Report {
            outcome: Outcome::Refused(FAILED),
            hits: Vec::new(),
        };
    };
    let mut inspector = Inspector {
        transaction,
        reservations,
        body: 0,
        outcome: Outcome::Passed,
        has_begun: false,
    };
    while let Some(message) = inbox.recv().await {
        match message {
            Message::Steps(..) if matches!(inspector.outcome, Outcome::Refused(_)) => {}
            Message::Steps(steps, reply) => {
                let answer = inspector.run_steps(&steps);
                let _ = reply.send(answer);
            }
            Message::Refused(cause) => inspector.outcome = Outcome::Refused(cause),
        }
    }
    if inspector.has_begun {
        inspector.run_steps(&[Step::Logging]);
    }
    let hits = std::mem::take(&mut *hits.lock());
    let is_detected = inspector.outcome == Outcome::Passed && !hits.is_empty();
    Report {
        outcome: if is_detected {
            Outcome::Detected
        } else {
            inspector.outcome
        },
        hits,
    }
}

const FAILED: &str = "the engine failed";

/// The bytes that one request has reserved of a memory bound: its Ingress's, or the replica's.
struct Reservation {
    memory: Arc<Semaphore>,
    held: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    /// Reserves more bytes. It returns false if the bound has too few left.
    fn grow(&mut self, bytes: usize) -> bool {
        let Ok(mut held) = self.memory.clone().try_acquire_many_owned(bytes as u32) else {
            return false;
        };
        if let Some(before) = self.held.take() {
            held.merge(before);
        }
        self.held = Some(held);
        true
    }
}

/// The state of one inspection on the engine's side.
struct Inspector<'a> {
    transaction: Transaction<'a>,
    reservations: [Reservation; 2],
    /// How much of the current body the engine has.
    body: usize,
    outcome: Outcome,
    has_begun: bool,
}

impl Inspector<'_> {
    /// Runs steps until one is denied or cannot be inspected.
    fn run_steps(&mut self, steps: &[Step]) -> Answer {
        let _files = LOG_FILES.read();
        self.has_begun = true;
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

    /// Runs one step and counts its body against the bounds. An error is the status and cause of a refusal.
    fn run_step(&mut self, step: &Step, is_full: &mut bool) -> Result<Option<Denial>, (u16, &'static str)> {
        let Finding { denial, kept, held } = self.transaction.take(step).map_err(|_| (500, FAILED))?;
        self.body += kept;
        match step {
            Step::RequestBody(_) if self.body > MAX_REQUEST_SIZE => return Err((413, "the body is too large for it")),
            Step::RequestBody(bytes) => *is_full = kept < bytes.len(),
            Step::ResponseBody(bytes) => *is_full = kept < bytes.len() || self.body >= MAX_RESPONSE_SIZE,
            _ => {
                self.body = 0;
                *is_full = false;
            }
        }
        if held > 0 {
            for reservation in &mut self.reservations {
                if !reservation.grow(held) {
                    return Err((503, "it holds too many bodies"));
                }
            }
        }
        Ok(denial)
    }
}
