//! Bounds the connections of the admin port or the webhook. A new one is never refused: an older one makes way for it.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rlimit::Resource;
use tokio::task::JoinHandle;

/// A listener may have one in this many of the process's descriptors, within these bounds. That is a quarter of what
/// the proxy keeps from its clients and backends.
const PART: u64 = 64;
const FEWEST: u64 = 16;
const MOST: u64 = 128;

/// The tasks that serve one listener's connections.
#[derive(Default)]
pub struct ConnectionCap {
    open: Vec<(JoinHandle<()>, Activity)>,
}

/// What one connection is doing, and since when.
#[derive(Clone)]
pub struct Activity(Arc<Mutex<State>>);

#[derive(Clone, Copy)]
struct State {
    is_busy: bool,
    since: Instant,
}

/// Marks a connection as busy until it is dropped.
pub struct Busy(Activity);

impl Activity {
    /// To be called once a whole request is in. Until then a connection counts as idle, however much it trickles.
    pub fn begin(&self) -> Busy {
        self.set(true);
        Busy(self.clone())
    }

    fn set(&self, is_busy: bool) {
        *self.0.lock() = State {
            is_busy,
            since: Instant::now(),
        };
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

impl ConnectionCap {
    /// Serves a connection in a task of its own, and closes others to stay within the cap.
    pub async fn spawn<F>(&mut self, serve: impl FnOnce(Activity) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.open.retain(|(task, _)| !task.is_finished());
        let descriptors = Resource::NOFILE.get_soft().unwrap_or_default();
        while self.open.len() as u64 >= (descriptors / PART).clamp(FEWEST, MOST)
            && let Some(at) = self.least_needed()
        {
            let (task, _) = self.open.swap_remove(at);
            task.abort();
            // Its descriptor is free only once the task is gone.
            let _ = task.await;
        }
        let activity = Activity(Arc::new(Mutex::new(State {
            is_busy: false,
            since: Instant::now(),
        })));
        self.open.push((tokio::spawn(serve(activity.clone())), activity));
        // In a flood, this lets each connection read its request before it is the oldest.
        tokio::task::yield_now().await;
    }

    /// The connection that has been idle for longest. If most are busy, it is the oldest of those instead, or else
    /// newcomers would only push each other out.
    fn least_needed(&self) -> Option<usize> {
        let states = self.open.iter().map(|(_, activity)| *activity.0.lock()).enumerate();
        let (busy, idle): (Vec<_>, Vec<_>) = states.partition(|(_, state)| state.is_busy);
        let larger = if busy.len() > idle.len() { busy } else { idle };
        let (at, _) = larger.into_iter().min_by_key(|(_, state)| state.since)?;
        Some(at)
    }
}
