//! Spreads reading over the cores.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::thread;

/// Fewer items are not worth a thread.
const MIN_SHARE: usize = 32;
/// The stack size of a main thread, since the parser recurses.
const STACK: usize = 8 << 20;

/// Maps `work` over the items on several threads. The results are in the order of the items.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let run = |share: &[T]| share.iter().map(&work).collect::<Vec<R>>();
    if items.len() < 2 * MIN_SHARE {
        return run(items);
    }
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let mut shares = items.chunks(items.len().div_ceil(cores).max(MIN_SHARE));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let spawn = |share| {
            (
                share,
                thread::Builder::new()
                    .stack_size(STACK)
                    .spawn_scoped(scope, move || run(share)),
            )
        };
        let others: Vec<_> = shares.map(spawn).collect();
        let mut results = run(own);
        for (share, thread) in others {
            results.extend(match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
                Err(_) => run(share),
            });
        }
        results
    })
}
