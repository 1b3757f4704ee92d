//! The worker threads, and what each keeps to itself.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::runtime::LocalOptions;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::budgets::{Accounts, Claim, ConnectionShare, CostlyHosts, Holder, Shedder, Turns, reserves};
use super::downstream::listener::{Accepted, ListenSocket};
use super::state::latency::Latencies;
use super::state::mirrors::Mirrors;
use super::state::pool::Pool;
use super::streams::ports::Bound;
use super::streams::{tcp, udp};
use super::upstream::resolve::Resolver;
use super::{Shared, downstream, shared_limits};
use crate::base::local;
use crate::model::listener::Listener;
use crate::panics::{self, Vital};
use crate::telemetry::Recorder;

const SWEEP_EVERY: Duration = Duration::from_millis(500);
/// For disk spill, password hashes and slow compression.
const BLOCKING_THREADS: usize = 8;
/// The memory of a client's connection that has neither TLS nor a request.
const CONNECTION_COST: u64 = 3 << 10;

pub struct Worker {
    pub shared: Arc<Shared>,
    pub recorder: Recorder,
    pub pool: Pool,
    pub resolver: Resolver,
    pub latencies: Latencies,
    pub mirrors: Rc<Mirrors>,
    pub turns: Turns,
    pub costly_hosts: CostlyHosts,
    /// What pays for connections outside their requests.
    pub clients: Arc<Accounts>,
    /// A child of the shared token, so that workers do not contend for its lock.
    pub draining: CancellationToken,
}

/// Counts a connection as open, for its worker's load and for the drain.
struct Slot {
    load: Arc<AtomicUsize>,
    _open: TaskTrackerToken,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.load.fetch_sub(1, Ordering::Relaxed);
    }
}

enum Assignment {
    Connection(Accepted),
    Datagrams(udp::Bound),
}

/// The acceptor's handle to a worker: its number of open connections, and its queue.
struct Inbox {
    load: Arc<AtomicUsize>,
    sender: mpsc::UnboundedSender<(Assignment, Slot)>,
}

/// The listening sockets, and the workers among which their connections are shared out.
struct Acceptor {
    listeners: Vec<Arc<ListenSocket>>,
    /// The sockets of ports that are opened later.
    bound: mpsc::UnboundedReceiver<Bound>,
    inboxes: Vec<Inbox>,
    /// Makes a drain wait until the accept queues are empty.
    _open: TaskTrackerToken,
}

type Assignments = mpsc::UnboundedReceiver<(Assignment, Slot)>;

/// Starts the worker threads. The first also accepts and keeps house for all of them.
pub fn start(
    count: usize,
    listeners: Vec<Arc<ListenSocket>>,
    bound: mpsc::UnboundedReceiver<Bound>,
    shared: &Arc<Shared>,
) -> io::Result<()> {
    let (mut inboxes, mut receivers) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let (sender, receiver) = mpsc::unbounded_channel();
        inboxes.push(Inbox {
            load: Arc::default(),
            sender,
        });
        receivers.push(receiver);
    }
    let mut acceptor = Some(Acceptor {
        listeners,
        bound,
        inboxes,
        _open: shared.open.token(),
    });
    for (index, assignments) in receivers.into_iter().enumerate() {
        spawn_thread(index, shared.clone(), assignments, acceptor.take())?;
    }
    Ok(())
}

/// Starts one worker, and waits until it has its runtime.
fn spawn_thread(
    index: usize,
    shared: Arc<Shared>,
    assignments: Assignments,
    acceptor: Option<Acceptor>,
) -> io::Result<()> {
    let (report_failure, failure) = std::sync::mpsc::channel();
    let run = move || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().max_blocking_threads(BLOCKING_THREADS);
        let runtime = match builder.build_local(LocalOptions::default()) {
            Ok(runtime) => runtime,
            Err(error) => return drop(report_failure.send(error)),
        };
        drop(report_failure);
        if let Some(acceptor) = acceptor {
            runtime.spawn_local(accept(acceptor, shared.clone()));
            runtime.spawn_local(keep_house(shared.clone()));
        }
        runtime.block_on(work(shared, assignments));
    };
    std::thread::Builder::new().name(format!("worker-{index}")).spawn(run)?;
    match failure.recv() {
        Ok(error) => Err(error),
        Err(_) => Ok(()),
    }
}

/// Accepts on every socket until a drain, and hands each connection to the worker that has the fewest.
async fn accept(acceptor: Acceptor, shared: Arc<Shared>) {
    let Acceptor {
        listeners,
        mut bound,
        inboxes,
        _open,
    } = acceptor;
    let _vital = Vital;
    let turn = std::cell::Cell::new(0_usize);
    let hand_over = |assignment| {
        // Starting at another worker each time shares out short connections too.
        turn.set((turn.get() + 1) % inboxes.len());
        let in_turn = inboxes
            .iter()
            .cycle()
            .skip(turn.get())
            .take(inboxes.len())
            .filter(|inbox| !inbox.sender.is_closed());
        if let Some(Inbox { load, sender }) = in_turn.min_by_key(|inbox| inbox.load.load(Ordering::Relaxed)) {
            load.fetch_add(1, Ordering::Relaxed);
            let slot = Slot {
                load: load.clone(),
                _open: shared.open.token(),
            };
            drop(sender.send((assignment, slot)));
        }
    };
    let run = async |listener: Arc<ListenSocket>, closing: CancellationToken| {
        let on_accept = |accepted| hand_over(Assignment::Connection(accepted));
        if let Err(error) = listener.run(&shared, &closing, on_accept).await {
            tracing::error!(address = %listener.address, %error, "the listener failed");
        }
    };
    let mut running: FuturesUnordered<_> = listeners
        .into_iter()
        .map(|each| run(each, shared.draining.clone()))
        .collect();
    loop {
        tokio::select! {
            Some(()) = running.next() => {}
            Some(Some(socket)) = shared.draining.run_until_cancelled(bound.recv()) => match socket {
                Bound::Tcp(listener, closing) => running.push(run(listener, closing)),
                Bound::Udp(socket) => hand_over(Assignment::Datagrams(socket)),
            },
            else => return,
        }
    }
}

/// The upkeep of what all workers share.
async fn keep_house(shared: Arc<Shared>) {
    let _vital = Vital;
    let limits = &shared.shared_limits;
    let sweep = async {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            shared.cache.sweep();
            shared.limits.sweep(std::time::Instant::now());
            limits.sweep(limits.now());
        }
    };
    tokio::join!(
        shared.ports.retry(&shared),
        shared_limits::keep_settling(limits, shared.limit_store.subscribe()),
        sweep
    );
}

/// A worker's main loop: it starts a task for each assignment, sweeps what it keeps, and sheds what is over budget.
async fn work(shared: Arc<Shared>, mut inbox: Assignments) {
    let _vital = Vital;
    let worker = Rc::new(Worker {
        recorder: Recorder::new(&shared.telemetry),
        pool: Pool::default(),
        resolver: Resolver::default(),
        latencies: Default::default(),
        mirrors: Rc::default(),
        turns: Turns::default(),
        costly_hosts: CostlyHosts::default(),
        clients: shared.budgets.of(Holder::Clients),
        draining: shared.draining.child_token(),
        shared,
    });
    let shedder = Rc::new(Shedder::default());
    let mut shedding = std::pin::pin!(shedder.run(&worker.shared.budgets));
    let mut sweeps = tokio::time::interval(SWEEP_EVERY);
    loop {
        tokio::select! {
            Some((assignment, slot)) = inbox.recv() => start_task(&worker, &shedder, assignment, slot),
            () = &mut shedding => {}
            _ = sweeps.tick() => {
                worker.pool.sweep(&worker.shared.snapshot.load().global.pool);
                reserves::release();
                local::forget_all();
            }
        }
    }
}

fn start_task(worker: &Rc<Worker>, shedder: &Rc<Shedder>, assignment: Assignment, slot: Slot) {
    let worker = worker.clone();
    match assignment {
        Assignment::Connection(accepted) => {
            panics::tripwire("working", accepted.peer.ip());
            let share = ConnectionShare::new(shedder.clone());
            let claim = Claim::new(worker.clients.clone(), &share, CONNECTION_COST);
            shedder.list(&claim);
            let task = spawn_local(async move {
                serve_connection(worker, accepted, claim).await;
                drop(slot);
            });
            share.task.get_or_init(|| task.abort_handle());
        }
        Assignment::Datagrams(socket) => {
            spawn_local(async move {
                udp::serve(worker, socket).await;
                drop(slot);
            });
        }
    }
}

/// Serves a connection as the snapshot now says that its listener does. If the listener is gone, it is closed.
async fn serve_connection(worker: Rc<Worker>, accepted: Accepted, claim: Rc<Claim>) {
    let snapshot = worker.shared.snapshot.load_full();
    match snapshot.listeners.get(&accepted.listener) {
        Some(&Listener::Http { is_tls, .. }) => {
            drop(snapshot);
            downstream::serve(worker, accepted, is_tls, claim).await;
        }
        Some(Listener::Relay(relay)) => {
            let relay = relay.clone();
            drop(snapshot);
            Box::pin(tcp::serve(worker, accepted, relay, claim)).await;
        }
        None => {}
    }
}

/// Runs hyper's HTTP/2 tasks on the worker.
#[derive(Clone, Copy)]
pub struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}
