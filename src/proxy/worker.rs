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

use super::listener::{Accepted, Listener, Purpose};
use super::state::latency::Latencies;
use super::state::mirrors::Mirrors;
use super::state::pool::Pool;
use super::streams::ports::Bound;
use super::streams::{tcp, udp};
use super::upstream::resolve::Resolver;
use super::{Shared, downstream};
use crate::panics::{self, Vital};
use crate::telemetry::Recorder;

const SWEEP_EVERY: Duration = Duration::from_millis(500);
/// For disk spill and password hashes.
const BLOCKING_THREADS: usize = 8;

pub struct Worker {
    pub shared: Arc<Shared>,
    pub recorder: Recorder,
    pub pool: Pool,
    pub resolver: Resolver,
    pub latencies: Latencies,
    pub mirrors: Rc<Mirrors>,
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

enum Job {
    Connection(Accepted),
    Datagrams(udp::Bound),
}

struct Inbox {
    load: Arc<AtomicUsize>,
    sender: mpsc::UnboundedSender<(Job, Slot)>,
}

/// The first worker also accepts.
pub fn start(
    count: usize,
    listeners: Vec<Arc<Listener>>,
    bound: mpsc::UnboundedReceiver<Bound>,
    shared: &Arc<Shared>,
) -> io::Result<()> {
    let channels = (0..count).map(|_| mpsc::unbounded_channel());
    let (inboxes, receivers): (Vec<_>, Vec<_>) =
        channels.map(|(sender, receiver)| (Inbox { load: Arc::default(), sender }, receiver)).unzip();
    let mut accepting = Some((listeners, bound, inboxes, shared.open.token()));
    for (index, receiver) in receivers.into_iter().enumerate() {
        let (shared, accepting) = (shared.clone(), accepting.take());
        let (started, outcome) = std::sync::mpsc::channel();
        std::thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            match builder.enable_all().max_blocking_threads(BLOCKING_THREADS).build_local(LocalOptions::default()) {
                Err(error) => drop(started.send(error)),
                Ok(runtime) => {
                    drop(started);
                    if let Some((listeners, bound, inboxes, open)) = accepting {
                        runtime.spawn_local(accept(listeners, bound, inboxes, shared.clone(), open));
                        let shared = shared.clone();
                        runtime.spawn_local(async move { shared.ports.retry(&shared).await });
                    }
                    runtime.block_on(work(shared, receiver));
                }
            }
        })?;
        outcome.recv().map_or(Ok(()), Err)?;
    }
    Ok(())
}

async fn accept(
    listeners: Vec<Arc<Listener>>,
    mut bound: mpsc::UnboundedReceiver<Bound>,
    inboxes: Vec<Inbox>,
    shared: Arc<Shared>,
    _open: TaskTrackerToken,
) {
    let _vital = Vital;
    let turn = std::cell::Cell::new(0_usize);
    let hand_over = |job| {
        // Starting at another worker each time shares out short connections too.
        turn.set((turn.get() + 1) % inboxes.len());
        let in_turn =
            inboxes.iter().cycle().skip(turn.get()).take(inboxes.len()).filter(|inbox| !inbox.sender.is_closed());
        if let Some(Inbox { load, sender }) = in_turn.min_by_key(|inbox| inbox.load.load(Ordering::Relaxed)) {
            load.fetch_add(1, Ordering::Relaxed);
            drop(sender.send((job, Slot { load: load.clone(), _open: shared.open.token() })));
        }
    };
    let run = async |listener: Arc<Listener>, closing: CancellationToken| {
        if let Err(error) = listener.run(&shared, &closing, |accepted| hand_over(Job::Connection(accepted))).await {
            tracing::error!(address = %listener.address, %error, "the listener failed");
        }
    };
    let mut running: FuturesUnordered<_> =
        listeners.into_iter().map(|each| run(each, shared.draining.clone())).collect();
    loop {
        tokio::select! {
            Some(()) = running.next() => {}
            Some(Some(socket)) = shared.draining.run_until_cancelled(bound.recv()) => match socket {
                Bound::Tcp(listener, closing) => running.push(run(listener, closing)),
                Bound::Udp(socket) => hand_over(Job::Datagrams(socket)),
            },
            else => return,
        }
    }
}

async fn work(shared: Arc<Shared>, mut inbox: mpsc::UnboundedReceiver<(Job, Slot)>) {
    let _vital = Vital;
    let worker = Rc::new(Worker {
        recorder: Recorder::new(&shared.telemetry),
        pool: Pool::default(),
        resolver: Resolver::default(),
        latencies: Default::default(),
        mirrors: Rc::default(),
        draining: shared.draining.child_token(),
        shared,
    });
    let mut sweeps = tokio::time::interval(SWEEP_EVERY);
    loop {
        tokio::select! {
            Some((job, slot)) = inbox.recv() => {
                if let Job::Connection(accepted) = &job {
                    panics::tripwire("working", accepted.peer.ip());
                }
                let worker = worker.clone();
                spawn_local(async move {
                    match job {
                        Job::Connection(accepted) => match accepted.purpose {
                            Purpose::Service(port) => Box::pin(tcp::serve(worker, accepted, port)).await,
                            Purpose::Http | Purpose::Https => downstream::serve(worker, accepted).await,
                        },
                        Job::Datagrams(socket) => Box::pin(udp::serve(worker, socket)).await,
                    }
                    drop(slot);
                });
            }
            _ = sweeps.tick() => worker.pool.sweep(&worker.shared.snapshot.load().global.pool),
        }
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
