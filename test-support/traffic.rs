//! Steady requests in the background, while a test disturbs the proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Request, wait_until};

pub struct Traffic {
    stop: Arc<AtomicBool>,
    sent: Arc<AtomicUsize>,
    clients: Vec<JoinHandle<Vec<String>>>,
}

impl Traffic {
    /// Sends `request` from two clients: one keeps its connection, the other makes a new one each time.
    pub fn start(request: &Request) -> Self {
        let (stop, sent) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let client = |keep_alive: bool| {
            let (request, stop, sent) = (request.clone(), stop.clone(), sent.clone());
            thread::spawn(move || {
                let (mut kept, mut failures) = (None, Vec::new());
                while !stop.load(SeqCst) {
                    let wire = kept.take().map_or_else(|| request.connect(), Ok);
                    match wire.and_then(|mut wire| Ok((request.send_on(&mut wire)?, wire))) {
                        Ok((response, _)) if response.status() != 200 => failures.push(response.line),
                        Ok((response, wire)) if keep_alive && !response.header_has("connection", "close") => {
                            kept = Some(wire);
                        }
                        Ok(_) => {}
                        Err(error) => failures.push(error.to_string()),
                    }
                    sent.fetch_add(1, SeqCst);
                    thread::sleep(Duration::from_millis(10));
                }
                failures
            })
        };
        let traffic = Self { clients: vec![client(true), client(false)], stop, sent };
        traffic.wait_for_more();
        traffic
    }

    pub fn wait_for_more(&self) {
        let goal = self.sent.load(SeqCst) + 10;
        wait_until("more requests are sent", || self.sent.load(SeqCst) >= goal);
    }

    /// Stops, and fails unless every request got a 200.
    #[track_caller]
    pub fn assert_unharmed(mut self) {
        self.wait_for_more();
        self.stop.store(true, SeqCst);
        let failures: Vec<_> = self.clients.drain(..).flat_map(|client| client.join().unwrap()).collect();
        assert!(failures.is_empty(), "of {} requests, these failed: {failures:?}", self.sent.load(SeqCst));
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}
