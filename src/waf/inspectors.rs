//! The threads that run the engine, and how namespaces share them. What exceeds a bound is refused.
//!
//! A step of the engine cannot be interrupted, and a tenant's rules decide how long it takes. So no namespace waits for
//! another's step: each can always run one on a thread of its own, and the kernel shares the CPU among those.

use std::io;
use std::sync::{Arc, OnceLock};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use super::inspection::{Inspection, Outcome, Report, Subject};
use super::lane::Lane;
use super::load::Load;
use super::message::{Denial, Step};
use super::priority;
use crate::base::budget::{Account, Budget, Charge, Registry};

/// The most requests that wait for a thread: in all, and of one Ingress. A namespace has its share of the former.
const MAX_QUEUE_LENGTH: u64 = 4096;
const MAX_QUEUE_LENGTH_PER_INGRESS: usize = 256;
const PLENTIFUL_EIGHTHS: u64 = 2;
/// For each worker, the threads that namespaces may have besides their first.
const SPARE_THREADS: usize = 4;
/// The most namespaces that are inspected at once. Others wait in the order in which they came.
const MAX_NAMESPACES: usize = 64;
/// The stack of each thread. It is large, since the engine's parsers recurse.
const STACK_SIZE: usize = 16 << 20;
/// With this, a worker gets about nine times the CPU of an inspecting thread when both want it.
const NICENESS: i32 = 10;

/// The replica's threads that run the engine, with the bounds that all Ingresses share.
pub struct Inspectors {
    workers: usize,
    on_thread_start: fn(),
    /// The threads. They start with the first request, so that a replica without a firewall has none.
    runtime: OnceLock<io::Result<Runtime>>,
    /// Counts the requests that wait.
    waiting: Arc<Budget>,
    spare_threads: Arc<Semaphore>,
    lanes: Registry<String, Lane>,
}

/// The queue of one Ingress. Only the requests at its front wait in its namespace's lane, so a flood at one Ingress does
/// not hold up another's requests.
pub struct Queue {
    waiting: Semaphore,
    /// Has a permit for each request at the front.
    front: Semaphore,
    lane: Arc<Lane>,
}

impl Drop for Inspectors {
    fn drop(&mut self) {
        if let Some(Ok(runtime)) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Inspectors {
    pub fn new(workers: usize, on_thread_start: fn()) -> Self {
        Self {
            workers,
            on_thread_start,
            runtime: OnceLock::new(),
            waiting: Budget::new(MAX_QUEUE_LENGTH, PLENTIFUL_EIGHTHS),
            spare_threads: Semaphore::new(workers * SPARE_THREADS).into(),
            lanes: Registry::default(),
        }
    }

    /// Makes the queue for one Ingress of this namespace.
    pub fn queue(&self, namespace: &str) -> Queue {
        let lane = || Lane::new(self.workers, self.spare_threads.clone(), self.waiting.account(None));
        Queue {
            waiting: Semaphore::new(MAX_QUEUE_LENGTH_PER_INGRESS),
            front: Semaphore::new(self.workers * 2),
            lane: self.lanes.get(&namespace.to_owned(), lane),
        }
    }

    fn start_runtime(&self) -> io::Result<Runtime> {
        let on_thread_start = self.on_thread_start;
        Builder::new_multi_thread()
            .worker_threads(self.workers)
            .max_blocking_threads(self.workers * SPARE_THREADS + MAX_NAMESPACES)
            .thread_name("waf")
            .thread_stack_size(STACK_SIZE)
            // Without this, a thread would take work from the workers only now and then.
            .global_queue_interval(1)
            .on_thread_start(move || {
                priority::lower(NICENESS);
                on_thread_start();
            })
            .build()
    }

    /// Starts to inspect a request. All that the engine holds for it is charged to `memory`. `report` is called once,
    /// when the inspection ends.
    pub fn begin(
        &self,
        queue: &Queue,
        load: Arc<Load>,
        memory: Arc<Account>,
        id: Option<String>,
        report: impl FnOnce(Report) + Send + 'static,
    ) -> Inspection {
        let (inspection, task) = Inspection::new(Subject {
            load,
            lane: queue.lane.clone(),
            memory,
            id,
        });
        match self.runtime.get_or_init(|| self.start_runtime()) {
            Ok(runtime) => _ = runtime.spawn(async move { report(task.await) }),
            Err(_) => report(Report {
                outcome: Outcome::Refused("its threads cannot be started"),
                hits: Vec::new(),
            }),
        }
        inspection
    }
}

impl Queue {
    /// Waits in the queue and then shows `steps` to the engine, or refuses with 503 if the queue is full. It is for the
    /// steps of a request, which has reached no backend yet and so can be turned away.
    pub async fn in_turn(&self, inspection: &mut Inspection, steps: Vec<Step>) -> Result<(), Denial> {
        let of_ingress = self.waiting.try_acquire();
        let mut of_namespace = Charge::new(self.lane.waiting.clone());
        if of_ingress.is_err() || !of_namespace.try_add(1) {
            return Err(inspection.refuse("too many requests wait for it"));
        }
        let _front = self.front.acquire().await;
        inspection.show(steps).await
    }
}
