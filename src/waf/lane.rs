//! One namespace's way to the threads that run the engine.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::base::budget::Account;

pub struct Lane {
    /// The namespace's requests that wait.
    pub waiting: Arc<Account>,
    /// Has a permit for each step that it may run at once.
    width: Semaphore,
    /// The thread that it can always have.
    own: Semaphore,
    /// Those that it shares with all other namespaces.
    spare: Arc<Semaphore>,
}

impl Lane {
    pub fn new(width: usize, spare: Arc<Semaphore>, waiting: Account) -> Self {
        Self {
            waiting: Arc::new(waiting),
            width: Semaphore::new(width),
            own: Semaphore::new(1),
            spare,
        }
    }

    /// Waits for a thread, and runs `work` on it. The runtime's other tasks move to another thread meanwhile.
    pub async fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let _width = self.width.acquire().await;
        let _thread = tokio::select! {
            biased;
            own = self.own.acquire() => own,
            spare = self.spare.acquire() => spare,
        };
        tokio::task::block_in_place(work)
    }
}
