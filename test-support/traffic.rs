//! Steady requests in the background, while a test disturbs the proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::RwLock;

use super::{Request, wait_until};

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    /// Each request holds it for reading.
    pause: RwLock<()>,
    sent: [AtomicUsize; 2],
}

pub struct Traffic {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<Vec<String>>>,
}

impl Traffic {
    /// Sends `request` from two clients: one keeps its connection, the other makes a new one each time.
    pub fn start(request: &Request) -> Self {
        Self::varying(request, |request, _| request)
    }

    /// Every other request is a POST, each with a body of its own.
    pub fn with_posts(request: &Request) -> Self {
        static ORDERS: AtomicUsize = AtomicUsize::new(0);
        Self::varying(request, |request, count| match count % 2 {
            0 => request,
            _ => request.post(format!("order {}", ORDERS.fetch_add(1, SeqCst))),
        })
    }

    fn varying(request: &Request, vary: fn(Request, usize) -> Request) -> Self {
        let shared = Arc::<Shared>::default();
        let client = |keep_alive: bool| {
            let (request, shared) = (request.clone(), shared.clone());
            thread::spawn(move || {
                let (mut kept, mut failures, sent) = (None, Vec::new(), &shared.sent[usize::from(keep_alive)]);
                while !shared.stop.load(SeqCst) {
                    let (request, running) = (vary(request.clone(), sent.load(SeqCst)), shared.pause.read());
                    let wire = kept.take().map_or_else(|| request.connect(), Ok);
                    match wire.and_then(|mut wire| Ok((request.send_on(&mut wire)?, wire))) {
                        Ok((response, _)) if response.status() != 200 => failures.push(response.line),
                        Ok((response, wire)) if keep_alive && !response.header_has("connection", "close") => {
                            kept = Some(wire);
                        }
                        Ok(_) => {}
                        Err(error) => failures.push(error.to_string()),
                    }
                    drop(running);
                    sent.fetch_add(1, SeqCst);
                    thread::sleep(Duration::from_millis(10));
                }
                failures
            })
        };
        let traffic = Self {
            clients: vec![client(true), client(false)],
            shared,
        };
        traffic.wait_for_more();
        traffic
    }

    /// By the time it returns, every request from before has been answered.
    pub fn wait_for_more(&self) {
        let sent = || self.shared.sent.iter().map(|sent| sent.load(SeqCst));
        let before: Vec<_> = sent().collect();
        wait_until("more requests are sent", || {
            sent().zip(&before).all(|(now, before)| now >= before + 5)
        });
    }

    /// No request is in flight during `work`.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _pause = self.shared.pause.write();
        work()
    }

    /// Stops, and fails unless every request got a 200.
    #[track_caller]
    pub fn assert_unharmed(mut self) {
        self.wait_for_more();
        self.shared.stop.store(true, SeqCst);
        let failures: Vec<_> = self
            .clients
            .drain(..)
            .flat_map(|client| client.join().unwrap())
            .collect();
        assert!(
            failures.is_empty(),
            "of {:?} requests, these failed: {failures:?}",
            self.shared.sent
        );
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.shared.stop.store(true, SeqCst);
    }
}
