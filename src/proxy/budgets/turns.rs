//! Long work, such as compression, runs in slices that take turns.
//!
//! A worker does one slice between two looks at its sockets, so other requests wait for one slice at most, however many
//! are queued. Each holder has one place in the queue, however many of its requests want one.
//!
//! The waiting is done by a task of its own. A body may stop being polled at any time, and must not hold up the queue.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::{spawn_blocking, spawn_local, yield_now};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{Accounts, Holder};
use crate::base::budget::Registry;

/// A slice that takes longer is followed by a rest of several times its length, in which no holder of such slices has a
/// turn. Another request needs several looks, and would otherwise wait for a slice before each.
const LONG_SLICE: Duration = Duration::from_millis(2);
const REST_FACTOR: u32 = 3;

#[derive(Default)]
pub struct Turns {
    on_worker: Queue,
    off_worker: Queue,
    rest: Rc<Rest>,
}

/// tokio's mutex serves those that wait in order.
#[derive(Default)]
struct Queue {
    places: Registry<Holder, Place>,
    turn: Arc<Mutex<()>>,
}

/// One holder's place in a queue.
#[derive(Default)]
struct Place {
    lock: Mutex<()>,
    had_long_slice: AtomicBool,
}

/// The rest after a long slice, and the queue of those that wait for its end.
#[derive(Default)]
struct Rest {
    end: Cell<Option<Instant>>,
    queue: Mutex<()>,
}

impl Turns {
    /// Runs a slice of a few milliseconds at most on the worker.
    pub async fn run<T>(&self, accounts: &Accounts, slice: impl FnOnce() -> T) -> T {
        let (place, turn) = self.on_worker.locks(accounts);
        let wait = wait_for_turn(place.clone(), turn, self.rest.clone());
        // It fails only when the worker ends.
        let _ = AbortOnDropHandle::new(spawn_local(wait)).await;
        let began = Instant::now();
        let output = slice();
        let took = began.elapsed();
        place.had_long_slice.store(took > LONG_SLICE, Relaxed);
        if took > LONG_SLICE {
            self.rest.end.set(Some(began + took + REST_FACTOR * took));
        }
        output
    }

    /// Runs a slice that cannot be made that short, on another thread. `None` if it panics.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        accounts: &Accounts,
        slice: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (place, turn) = self.off_worker.locks(accounts);
        let run = async move {
            let _place = place.lock.lock().await;
            let turn = turn.lock_owned().await;
            // The turn lasts until the slice ends, even if its request has gone.
            let with_turn = move || {
                let _turn = turn;
                slice()
            };
            spawn_blocking(with_turn).await.ok()
        };
        AbortOnDropHandle::new(spawn_local(run)).await.ok()?
    }
}

impl Queue {
    /// The holder's place in the queue, and the turn that all wait for.
    fn locks(&self, accounts: &Accounts) -> (Arc<Place>, Arc<Mutex<()>>) {
        (self.places.get(&accounts.holder, Place::default), self.turn.clone())
    }
}

async fn wait_for_turn(place: Arc<Place>, turn: Arc<Mutex<()>>, rest: Rc<Rest>) {
    let _place = place.lock.lock().await;
    take_turn(&turn).await;
    if place.had_long_slice.load(Relaxed) {
        let _resting = rest.queue.lock().await;
        take_turn(&turn).await;
        if let Some(end) = rest.end.take() {
            sleep_until(end).await;
        }
    }
}

/// Ends once the slices before have run, and the worker has looked at its sockets.
async fn take_turn(turn: &Mutex<()>) {
    let _turn = turn.lock().await;
    yield_now().await;
}
