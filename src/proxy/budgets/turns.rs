//! Long work, such as compression, runs in slices that take turns.
//!
//! A worker does one slice between two looks at its sockets, so other requests wait for one slice at most, however many
//! are queued. Each holder has one place in the queue, however many of its requests want one.
//!
//! The waiting is done by a task of its own. A body may stop being polled at any time, and must not hold up the queue.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::{spawn_blocking, spawn_local, yield_now};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{Accounts, Holder};
use crate::base::budget::Registry;

/// After a slice that took longer, the worker has as much time for other requests. Each needs several looks.
const LONG_SLICE: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Turns {
    on_worker: Queue,
    off_worker: Queue,
    /// No slice begins on the worker before this.
    rests_until: Rc<Cell<Option<Instant>>>,
}

/// tokio's mutex serves those that wait in order.
#[derive(Default)]
struct Queue {
    places: Registry<Holder, Mutex<()>>,
    turn: Arc<Mutex<()>>,
}

impl Turns {
    /// Runs a slice of a few milliseconds at most on the worker.
    pub async fn run<T>(&self, accounts: &Accounts, slice: impl FnOnce() -> T) -> T {
        let (place, turn) = self.on_worker.locks(accounts);
        let rests_until = self.rests_until.clone();
        let wait = async move {
            let _place = place.lock().await;
            let _turn = turn.lock().await;
            yield_now().await;
            if let Some(end) = rests_until.take() {
                sleep_until(end).await;
            }
        };
        // It fails only when the worker ends.
        let _ = AbortOnDropHandle::new(spawn_local(wait)).await;
        let began = Instant::now();
        let output = slice();
        let took = began.elapsed();
        if took > LONG_SLICE {
            self.rests_until.set(Some(began + 2 * took));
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
            let _place = place.lock().await;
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
    fn locks(&self, accounts: &Accounts) -> (Arc<Mutex<()>>, Arc<Mutex<()>>) {
        (self.places.get(&accounts.holder, Mutex::default), self.turn.clone())
    }
}
