//! Long work, such as compression, runs in slices that take turns.
//!
//! A worker does one slice between two looks at its sockets, so other requests wait for one slice at most, however many
//! are queued. Each holder has one place in the queue, however many of its requests want one.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::{Accounts, Holder};
use crate::base::budget::Registry;

#[derive(Default)]
pub struct Turns {
    on_worker: Queue,
    off_worker: Queue,
}

/// tokio's mutex serves those that wait in order.
#[derive(Default)]
struct Queue {
    places: Registry<Holder, Mutex<()>>,
    turn: Arc<Mutex<()>>,
}

impl Turns {
    /// Runs a slice of a millisecond or so on the worker.
    pub async fn run<T>(&self, accounts: &Accounts, slice: impl FnOnce() -> T) -> T {
        let place = self.on_worker.places.get(&accounts.holder, Mutex::default);
        let _place = place.lock().await;
        let _turn = self.on_worker.turn.lock().await;
        // `yield_now` alone ends at its next poll, and hyper polls a body again without giving way.
        let _ = tokio::task::spawn_local(tokio::task::yield_now()).await;
        slice()
    }

    /// Runs a slice that cannot be made that short, on another thread. `None` if it panics.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        accounts: &Accounts,
        slice: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let place = self.off_worker.places.get(&accounts.holder, Mutex::default);
        let _place = place.lock().await;
        let turn = self.off_worker.turn.clone().lock_owned().await;
        // The turn lasts until the slice ends, even if its request has gone.
        let run = move || {
            let _turn = turn;
            slice()
        };
        tokio::task::spawn_blocking(run).await.ok()
    }
}
